//! What each step of a run is doing, and the progress that sums it up.

use std::cmp::Reverse;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::driver::Work;
use crate::graph::Node;
use crate::{Graph, Progress, Scope, StepState, StepTime};

/// A step's times, and what it does or last did.
pub(crate) type Row<S> = (StepTime<<S as Scope>::Stage>, Option<Work>);

pub(crate) struct Board<S: Scope>(pub watch::Sender<Vec<Row<S>>>);

impl<S: Scope> Board<S> {
    pub fn new(nodes: &[Node<S>]) -> Self {
        Self(watch::Sender::new(nodes.iter().map(pending).collect()))
    }

    pub fn row(&self, index: usize) -> Row<S> {
        self.0.borrow()[index].clone()
    }

    pub fn set(&self, index: usize, row: Row<S>) {
        self.0.send_modify(|rows| rows[index] = row);
    }

    pub fn show(&self, index: usize, started_at: Timestamp, work: Work) {
        self.0.send_modify(|rows| {
            let (time, shown) = &mut rows[index];
            time.state = if work.blocked { StepState::Blocked } else { StepState::Working };
            time.started_at = Some(started_at);
            time.finished_at = None;
            *shown = Some(work);
        });
    }

    pub fn finish(&self, index: usize, state: StepState) {
        self.0.send_modify(|rows| {
            let (time, _) = &mut rows[index];
            time.state = state;
            time.finished_at = Some(Timestamp::now());
        });
    }
}

pub(crate) fn pending<S: Scope>(node: &Node<S>) -> Row<S> {
    let time = StepTime {
        name: node.name.to_string(),
        stage: node.stage,
        state: StepState::Pending,
        started_at: None,
        finished_at: None,
    };
    (time, None)
}

impl<S: Scope> Graph<S> {
    pub(crate) fn progress(&self, board: &[Row<S>]) -> Option<Progress<S::Stage>> {
        let started = self.nodes.iter().zip(board);
        let started = started.filter_map(|(node, (time, work))| Some((node, time, work.as_ref()?)));
        let (node, time, work) = started.min_by_key(|(node, time, _)| {
            let ended = time.finished_at.unwrap_or(Timestamp::MAX);
            Reverse((ended, time.state == StepState::Blocked, node.deadline))
        })?;
        let steps: Vec<_> = board.iter().map(|(time, _)| time.clone()).collect();
        Some(Progress {
            blocked: time.state == StepState::Blocked,
            stage: node.stage,
            done: steps.iter().filter(|step| step.state == StepState::Done).count(),
            total: steps.len(),
            activity: work.activity.clone(),
            since: work.since,
            steps,
        })
    }
}
