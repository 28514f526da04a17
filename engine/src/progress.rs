//! Where a run stands, as users see it.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Starts the last sentence of what a blocked step shows.
pub(crate) const GOES_ON: &str = " It goes on by itself";

/// Where an operation stands. Its serialised form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress<Stage> {
    /// An operator must act before it can go on.
    pub blocked: bool,
    pub(crate) stage: Stage,
    pub(crate) done: usize,
    pub(crate) total: usize,
    pub(crate) activity: String,
    pub(crate) since: Timestamp,
    /// Every step, in the graph's order.
    #[serde(default = "Vec::new")]
    pub steps: Vec<StepTime<Stage>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepTime<Stage> {
    pub name: String,
    pub stage: Stage,
    pub state: StepState,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepState {
    Pending,
    Working,
    Blocked,
    Done,
    Failed,
}

impl<Stage: Display> Progress<Stage> {
    /// Where it stood, for an operation that will not go on.
    pub fn describe_as_ended(&self, now: Timestamp) -> String {
        self.describe(now).split(GOES_ON).next().unwrap_or_default().to_owned()
    }

    /// For example "build 14/31: waiting for the network (4m10s)".
    pub fn describe(&self, now: Timestamp) -> String {
        let Self { stage, done, total, activity, .. } = self;
        let elapsed = clock_time(now.duration_since(self.since).as_secs().max(0));
        if self.blocked {
            format!("{stage} {done}/{total}: blocked ({elapsed}): {activity}")
        } else {
            format!("{stage} {done}/{total}: {activity} ({elapsed})")
        }
    }
}

fn clock_time(seconds: i64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (hours, minutes, _) => format!("{hours}h{minutes:02}m"),
    }
}
