//! What the engine needs kept across a crash.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Progress;
use crate::change::CREATE;

/// Durable memory for one subject, held under a lease.
#[async_trait]
pub trait Journal<Stage>: Send + Sync {
    /// The subject's attempts, from all of its operations.
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError>;

    /// Replaces the attempt of the same step and change, durably. It is called right before each
    /// change, and must fail once the lease is lost: that is what stops a stale worker.
    async fn record(&self, attempt: &Attempt) -> Result<(), JournalError>;

    async fn report(&self, progress: &Progress<Stage>) -> Result<(), JournalError>;
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JournalError(pub String);

/// The latest try at one change. Its serialised form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub step: String,
    pub change: String,
    /// Client tokens derive from it. It is renewed only once the outcome is known.
    pub nonce: String,
    /// When the call ended or, if that was never seen, began.
    pub at: Timestamp,
    /// When its operation was requested, which tells one operation from another whatever the clocks.
    #[serde(default)]
    pub requested_at: Timestamp,
    pub outcome: AttemptOutcome,
    /// The id that the reply gave, of a resource, change or update.
    pub receipt: Option<String>,
    /// An earlier try may have taken effect too, so there may be duplicates.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptOutcome {
    Unknown,
    Accepted,
    Refused,
    /// No change at all: the time at which a step first saw something.
    Noted,
}

impl Attempt {
    /// Whether it was to make a resource.
    pub fn is_create(&self) -> bool {
        self.change.starts_with(CREATE)
    }

    pub fn may_have_acted(&self) -> bool {
        self.repeated || matches!(self.outcome, AttemptOutcome::Unknown | AttemptOutcome::Accepted)
    }

    /// For the operation that was asked for at that time.
    pub fn may_have_acted_for(&self, requested_at: Timestamp) -> bool {
        self.may_have_acted() && self.requested_at == requested_at
    }
}

/// Stores nothing: for a preview, or a short graph whose every change is safe to repeat.
#[derive(Default)]
pub struct NullJournal(pub Vec<Attempt>);

#[async_trait]
impl<Stage: Sync> Journal<Stage> for NullJournal {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        Ok(self.0.clone())
    }

    async fn record(&self, _: &Attempt) -> Result<(), JournalError> {
        Ok(())
    }

    async fn report(&self, _: &Progress<Stage>) -> Result<(), JournalError> {
        Ok(())
    }
}
