//! What a step's error means for the run.

use std::error::Error;

use crate::JournalError;

/// An error of the caller's, which the engine tells apart by its kind alone. Its `Display` is
/// shown to users: what failed, why, and what to do next.
pub trait ClassifiedError: Error + From<JournalError> + Send + Sync + 'static {
    fn new(kind: ErrorKind, message: String) -> Self;

    fn kind(&self) -> ErrorKind;

    /// The step could not read, so the error says nothing of its resource.
    fn is_inconclusive(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Refused for now; nothing happened. Retried quietly until the step's deadline.
    NotYet,
    /// As `NotYet`, but the call may have taken effect.
    OutcomeUnknown,
    /// A refusal that the caller does not know. Retried for a while, and then as `NeedsOperator`.
    Unexpected,
    /// An operator can fix it. The run is blocked, and the step is retried meanwhile.
    NeedsOperator,
    /// Trying again cannot help.
    Fatal,
    /// Going on would replace data, or delete where that is refused. All that does not depend on
    /// the step is still done, and then the run fails.
    WouldDestroy,
    /// The journal refused a write, so this worker must stop.
    Journal,
}

impl ErrorKind {
    /// Whether it may end with nobody's help.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::NotYet | Self::OutcomeUnknown | Self::Unexpected)
    }
}
