//! Runs a graph of steps until each is in sync.
//!
//! A step is an async function that only reads. It answers with what it has [`Seen`]: all is as it
//! should be, something is under way, or these changes are needed. The engine journals each
//! change, makes it, and has the step read again. Outputs live in memory, so a resumed run
//! simply reads again, and a first run, a resumed one and a repair are the same path.
//!
//! Start at [`Graph::step`], which states what a step must do. The engine knows nothing of what
//! the steps act on: their state, errors and stages come from the caller's [`Scope`].

mod blockage;
mod board;
mod change;
mod context;
mod drawing;
mod driver;
mod dry_run;
mod error;
mod graph;
mod inputs;
mod journal;
mod pace;
mod progress;
mod revisit;
mod run;
mod scope;
mod seen;
#[cfg(test)]
mod tests;

pub use change::{Change, ChangeKey, Effect};
pub use context::StepContext;
pub use dry_run::{DryRun, PlannedChange, Preview, Problem, ProblemKind};
pub use error::{ClassifiedError, ErrorKind};
pub use graph::{Added, Graph, PreviewFallback, StepId};
pub use inputs::{Given, Handle, Inputs};
pub use journal::{Attempt, AttemptOutcome, Journal, JournalError, NullJournal};
pub use progress::{Progress, StepState, StepTime};
pub use run::{Destruction, RunOptions, Stopped};
pub use scope::{Phase, Scope, Stage};
pub use seen::{Observed, Seen, Until, explained};

tokio::task_local! {
    /// The name of the step that is being polled.
    pub static CURRENT_STEP: std::sync::Arc<str>;
}
