//! Running a graph: starts each step when its sources are in sync, and reports progress.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

use crate::board::{Board, Row, pending};
use crate::context::Memory;
use crate::driver::{Driver, Halt};
use crate::{
    Change, Effect, Graph, Journal, JournalError, Phase, Scope, Stage, StepContext, StepId,
    StepState,
};

/// Why an operation ended short of success.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    /// Final. The text is for users.
    #[error("{0}")]
    Failed(String),
    /// Not final: whoever claims the operation next goes on with it.
    #[error("the operation's journal could not be kept: {0}")]
    Journal(#[from] JournalError),
}

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    pub poll_interval: Duration,
    /// How long a read may lag behind a write.
    pub settle_time: Duration,
    pub requested_at: Timestamp,
    /// How long a step may be blocked before it fails.
    pub blocked_limit: Duration,
    /// An earlier run got past the checks. Failing now would strand what it built, so an error
    /// in a check only blocks.
    pub begun: bool,
    pub destruction: Destruction,
}

/// Whether a run may make a change that destroys something, or that leads to one.
#[derive(Clone, Copy, Debug)]
pub enum Destruction {
    Allowed,
    /// Gives the message for users, from the activity that is not done.
    Refused(fn(&str) -> String),
}

impl Destruction {
    /// Why these changes are not made.
    pub(crate) fn refusal<E: 'static>(self, changes: &[Change<E>]) -> Option<String> {
        let Self::Refused(explain) = self else {
            return None;
        };
        let mut outlook = changes.iter().flat_map(Change::outlook);
        let (_, activity) = outlook.find(|(effect, _)| *effect == Effect::Destroy)?;
        Some(explain(&activity))
    }
}

impl<S: Scope> Graph<S> {
    /// Runs until every step is in sync or one fails. Dropping the future stops it safely.
    pub async fn run(
        &self,
        state: Arc<S>,
        journal: Arc<dyn Journal<S::Stage>>,
        options: RunOptions,
    ) -> Result<(), Stopped> {
        let memory = Arc::new(Memory::load(journal.clone()).await?);
        let root = StepContext::root(state, memory, options.requested_at);
        let board = Board::new(&self.nodes);
        let (end, ended) = oneshot::channel();
        let walking = async {
            let result = self.walk(&root, &board, options).await;
            drop(end);
            Ok(result)
        };
        let reporting = self.report(board.0.subscribe(), ended, &*journal, options);
        let (result, ()) = tokio::try_join!(walking, reporting)?;
        let last = self.progress(&board.0.borrow());
        if let Some(last) = last {
            journal.report(&last).await?;
        }
        result
    }

    async fn walk(
        &self,
        root: &StepContext<S>,
        board: &Board<S>,
        options: RunOptions,
    ) -> Result<(), Stopped> {
        let turns = &Vec::from_iter(self.nodes.iter().map(|_| tokio::sync::Mutex::new(())));
        let mut unstarted: Vec<_> = (0..self.nodes.len()).collect();
        let mut done = vec![false; self.nodes.len()];
        let mut running = FuturesUnordered::new();
        let mut withheld = Vec::new();
        let mut set_aside = Vec::new();
        loop {
            let ready = self.take_ready(&mut unstarted, &done).into_iter();
            let early = self.take(&mut unstarted, &done, |index, source| {
                self.nodes[index].head_start_on == Some(source) && !set_aside.contains(&index)
            });
            let early = early.into_iter().map(|index| (index, true));
            for (index, head_start) in ready.map(|index| (index, false)).chain(early) {
                let node = &self.nodes[index];
                let cx = root.for_step(&node.name);
                let started_at = cx.first_change().unwrap_or_else(Timestamp::now);
                let show = move |work| board.show(index, started_at, work);
                let driver = Driver::new(node, self.before_making_again, cx, options, show);
                let span = tracing::info_span!("step", step = &*node.name);
                let run = async move {
                    let result = tokio::select! {
                        result = driver.run(head_start) => result,
                        halt = self.revisit_sources(index, root, board, options, turns) => Err(halt),
                    };
                    (index, head_start, result)
                };
                running.push(run.instrument(span));
            }
            let Some((index, head_start, result)) = running.next().await else {
                return if withheld.is_empty() {
                    Ok(())
                } else {
                    Err(Stopped::Failed(format!("Not all could be done. {}", withheld.join(" "))))
                };
            };
            if head_start && result.is_ok() {
                board.set(index, pending(&self.nodes[index]));
                set_aside.push(index);
                unstarted.push(index);
                continue;
            }
            done[index] = result.is_ok();
            let state = if done[index] { StepState::Done } else { StepState::Failed };
            board.finish(index, state);
            match result {
                Ok(()) => {}
                Err(Halt::WouldDestroy(why)) => withheld.push(why),
                Err(Halt::Stop(stopped)) => return Err(stopped),
            }
        }
    }

    /// Takes the steps whose sources are done.
    pub(crate) fn take_ready(&self, unstarted: &mut Vec<usize>, done: &[bool]) -> Vec<usize> {
        self.take(unstarted, done, |_, _| false)
    }

    /// Takes the steps whose sources are each done or `excused`. The checks come before all else.
    fn take(
        &self,
        unstarted: &mut Vec<usize>,
        done: &[bool],
        excused: impl Fn(usize, StepId) -> bool,
    ) -> Vec<usize> {
        let mut steps = self.nodes.iter().zip(done);
        let cleared = steps.all(|(node, done)| node.stage.phase() != Phase::Check || *done);
        let ready = |index: &mut usize| {
            let node = &self.nodes[*index];
            (cleared || node.stage.phase() == Phase::Check)
                && node.sources().all(|id| done[id.0] || excused(*index, id))
        };
        unstarted.extract_if(.., ready).collect()
    }

    /// Until the walk has `ended`. A report is never dropped halfway, since a database may still
    /// carry it out, and after the last.
    async fn report(
        &self,
        mut board: watch::Receiver<Vec<Row<S>>>,
        mut ended: oneshot::Receiver<()>,
        journal: &dyn Journal<S::Stage>,
        options: RunOptions,
    ) -> Result<(), JournalError> {
        let mut reported = None;
        let mut pause = Duration::ZERO;
        loop {
            let next_change = async {
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
                board.changed().await
            };
            tokio::select! {
                biased;
                _ = &mut ended => return Ok(()),
                _ = next_change => {}
            }
            pause = Duration::ZERO;
            let progress = self.progress(&board.borrow_and_update());
            if let Some(progress) = progress.filter(|new| Some(new) != reported.as_ref()) {
                journal.report(&progress).await?;
                reported = Some(progress);
                pause = options.poll_interval.min(Duration::from_secs(1));
            }
        }
    }
}
