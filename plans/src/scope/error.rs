//! Why a step could not read or change something.

use std::error::Error;
use std::sync::Arc;

use eks_broker_engine::{ClassifiedError, ErrorKind, JournalError};

pub(crate) type Result<T, E = StepError> = std::result::Result<T, E>;

/// A failed call to AWS or to a cluster, or a state that the broker cannot go on from.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    pub(crate) kind: ErrorKind,
    /// For users: what failed, why, and what to do next.
    pub(crate) message: String,
    /// The step could not read, so this says nothing of its resource.
    pub(crate) is_inconclusive: bool,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl StepError {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_inconclusive: false, source: None }
    }

    pub(crate) fn not_yet(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotYet, message)
    }

    pub(crate) fn needs_operator(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NeedsOperator, message)
    }

    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    /// `what` held data, so an empty one must not quietly take its place.
    pub(crate) fn lost(what: &str) -> Self {
        let message = format!(
            "{what} is gone. It held data, so the broker does not make another. Restore it, update \
             the service to do without it, or create a new service."
        );
        Self::new(ErrorKind::WouldDestroy, message)
    }

    pub(crate) fn inconclusive(mut self) -> Self {
        self.is_inconclusive = true;
        self
    }

    pub(crate) fn caused_by(mut self, source: impl Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.kind.is_transient()
    }
}

impl ClassifiedError for StepError {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self::new(kind, message)
    }

    fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn is_inconclusive(&self) -> bool {
        self.is_inconclusive
    }
}

impl From<JournalError> for StepError {
    fn from(error: JournalError) -> Self {
        Self::new(ErrorKind::Journal, error.to_string()).caused_by(error)
    }
}
