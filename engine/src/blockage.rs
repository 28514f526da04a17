//! How long a step has been blocked in one operation, across restarts.
//!
//! Spells add up. A resource that fails, is made again and fails again must still meet the limit,
//! and the hours that a step worked between two spells must not count.

use std::time::Duration;

use jiff::Timestamp;

use crate::context::age;
use crate::{Attempt, JournalError, Scope, StepContext};

/// The key of a note. Its receipt is the milliseconds of the spells that have ended.
const BLOCKED: &str = "blocked";
/// Appended to that receipt while a spell lasts, which began at the note's time.
const LASTING: &str = "+";

#[derive(Default)]
pub(crate) struct Blockage {
    ended: Duration,
    since: Option<Timestamp>,
}

impl Blockage {
    pub fn of<S: Scope>(cx: &StepContext<S>) -> Self {
        let Some(note) = cx.current_attempt(BLOCKED) else {
            return Self::default();
        };
        let receipt = note.receipt.unwrap_or_default();
        let millis = receipt.trim_end_matches(LASTING).parse().unwrap_or(0);
        Self {
            ended: Duration::from_millis(millis),
            since: receipt.ends_with(LASTING).then_some(note.at),
        }
    }

    pub fn total(&self) -> Duration {
        self.ended + self.since.map_or(Duration::ZERO, age)
    }

    /// When the present spell began.
    pub fn since(&self) -> Option<Timestamp> {
        self.since
    }

    pub async fn set<S: Scope>(
        &mut self,
        cx: &StepContext<S>,
        blocked: bool,
    ) -> Result<(), JournalError> {
        if self.since.is_some() == blocked {
            return Ok(());
        }
        let mut note = Attempt::noted(&cx.step, BLOCKED, cx.requested_at());
        self.ended = self.total();
        self.since = blocked.then_some(note.at);
        let mark = if blocked { LASTING } else { "" };
        note.receipt = Some(format!("{}{mark}", self.ended.as_millis()));
        cx.memory.record(note).await
    }
}
