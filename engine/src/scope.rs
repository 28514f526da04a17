//! What the engine asks of its caller.

use std::fmt::Display;

use crate::ClassifiedError;

/// The state that the steps of one graph share.
pub trait Scope: Send + Sync + 'static {
    type Error: ClassifiedError;
    type Stage: Stage;
}

/// A part of an operation, under the name that users see.
pub trait Stage: Copy + Eq + Display + Send + Sync + 'static {
    fn phase(self) -> Phase;
}

/// What a stage means to the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Its steps pass before any other starts. Until then, what would block the run fails it.
    Check,
    Apply,
    /// Its steps judge the result, so a dry run leaves them out.
    Confirm,
}
