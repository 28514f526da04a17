//! The store as the engine sees it: one cluster's attempts, written under one lease.

use async_trait::async_trait;
use eks_broker_plans::{Attempt, ClusterJournal, Journal, JournalError, Progress, Stage};
use jiff::Timestamp;

use crate::model::ClusterId;
use crate::store::{Grant, Store, StoreError};

pub(super) struct StoredJournal {
    pub store: Store,
    pub cluster_id: ClusterId,
    pub grant: Grant,
}

impl From<StoreError> for JournalError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}

#[async_trait]
impl Journal<Stage> for StoredJournal {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        let mut session = self.store.session().await?;
        Ok(session.attempts(&self.cluster_id).await?)
    }

    async fn record(&self, attempt: &Attempt) -> Result<(), JournalError> {
        let mut session = self.store.session().await?;
        Ok(session.record_attempt(&self.grant, attempt).await?)
    }

    async fn report(&self, progress: &Progress) -> Result<(), JournalError> {
        tracing::debug!(progress = progress.describe(Timestamp::now()), "progress");
        let mut session = self.store.session().await?;
        Ok(session.report_progress(&self.grant, progress).await?)
    }
}

#[async_trait]
impl ClusterJournal for StoredJournal {
    async fn pin_account(&self, account: &str) -> Result<(), JournalError> {
        let mut session = self.store.session().await?;
        Ok(session.pin_account(&self.grant, account).await?)
    }

    async fn backup_waived_by(&self) -> Result<Option<String>, JournalError> {
        let mut session = self.store.session().await?;
        Ok(session.backup_waived_by(&self.grant.operation_id).await?)
    }
}
