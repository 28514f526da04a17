//! A cluster's journal.

use async_trait::async_trait;
use eks_broker_engine::{Journal, JournalError, NullJournal};

use super::step::Stage;

#[async_trait]
pub trait ClusterJournal: Journal<Stage> {
    /// Stores [`Cluster::account`], before the first change is made.
    async fn pin_account(&self, account: &str) -> Result<(), JournalError>;

    /// Who has let the running operation go on without its last backup. It can come at any time.
    async fn backup_waived_by(&self) -> Result<Option<String>, JournalError> {
        Ok(None)
    }
}

#[async_trait]
impl ClusterJournal for NullJournal {
    async fn pin_account(&self, _: &str) -> Result<(), JournalError> {
        Ok(())
    }
}
