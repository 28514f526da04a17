//! Looking again at finished steps, for a deletion.
//!
//! A create that was in flight can land after the step that removes its kind has finished. It then
//! holds up a later step, which cannot remove it. So a step that lasts has its sources run again.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use tokio::sync::Mutex;
use tracing::Instrument;

use crate::board::{Board, Row};
use crate::driver::{Driver, Halt};
use crate::{Graph, Phase, RunOptions, Scope, Stage, StepContext};

/// In settling times.
const REVISIT_EVERY: u32 = 5;

/// Shows a step as finished again, however its second run ends.
struct Restore<'a, S: Scope> {
    board: &'a Board<S>,
    index: usize,
    row: Row<S>,
}

impl<S: Scope> Drop for Restore<'_, S> {
    fn drop(&mut self) {
        self.board.set(self.index, self.row.clone());
    }
}

impl<S: Scope> Graph<S> {
    /// Ends only if a source fails. Steps have sources in common, so each has its `turns`.
    pub(crate) async fn revisit_sources(
        &self,
        index: usize,
        root: &StepContext<S>,
        board: &Board<S>,
        options: RunOptions,
        turns: &[Mutex<()>],
    ) -> Halt {
        if !self.revisits {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(options.settle_time * REVISIT_EVERY).await;
            for source in self.all_sources(index) {
                let node = &self.nodes[source];
                let _turn = turns[source].lock().await;
                let restore = Restore { board, index: source, row: board.row(source) };
                let started_at = restore.row.0.started_at.unwrap_or_else(Timestamp::now);
                // Most often it has nothing to do, so its first look is not shown.
                let has_looked = AtomicBool::new(false);
                let show = |work| {
                    if has_looked.swap(true, Ordering::Relaxed) {
                        board.show(source, started_at, work);
                    }
                };
                let driver = Driver::new(node, None, root.for_step(&node.name), options, show);
                let span = tracing::info_span!("revisit", step = &*node.name);
                if let Err(halt) = driver.afresh().run(false).instrument(span).await {
                    return halt;
                }
            }
        }
    }

    /// Direct or not, in the graph's order, and without the checks.
    fn all_sources(&self, index: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut next = vec![index];
        while let Some(index) = next.pop() {
            let sources = self.nodes[index].sources().map(|id| id.0);
            next.extend(sources.filter(|source| found.insert(*source)));
        }
        found.retain(|source| self.nodes[*source].stage.phase() != Phase::Check);
        found
    }
}
