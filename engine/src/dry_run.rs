//! A preview: the same walk as a run, but no change is made.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::context::Memory;
use crate::graph::Node;
use crate::{
    Attempt, Change, ClassifiedError, Destruction, Effect, ErrorKind, Graph, NullJournal, Observed,
    Phase, PreviewFallback, Scope, Seen, Stage, StepContext,
};

/// How often a step is asked before a passing error is reported.
const LOOKS: u32 = 4;

/// What a run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    pub changes: Vec<PlannedChange>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedChange {
    pub step: String,
    pub effect: Effect,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub step: String,
    pub kind: ProblemKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProblemKind {
    /// The run would fail or block here.
    Refused,
    /// It held data, and is not made again.
    Lost,
    /// Someone else gave access that a run may not take away. A run goes on regardless.
    Widened,
    /// It could not be checked, or is in flux.
    Unknown,
}

impl Preview {
    pub fn is_clean(&self) -> bool {
        self.changes.is_empty() && self.problems.is_empty()
    }

    fn change<S: Scope>(&mut self, node: &Node<S>, change: Change<S::Error>) {
        for (effect, summary) in change.outlook() {
            let planned = PlannedChange {
                step: node.name.to_string(),
                effect: node.effect_of(effect),
                summary,
            };
            if !self.changes.contains(&planned) {
                self.changes.push(planned);
            }
        }
    }

    fn problem<S: Scope>(&mut self, node: &Node<S>, kind: ProblemKind, message: String) {
        let step = node.name.to_string();
        self.problems.push(Problem { step, kind, message });
    }
}

/// The run that a dry run stands in for.
pub struct DryRun<S: Scope> {
    pub attempts: Vec<Attempt>,
    /// The graph that built what is there, if anything is.
    pub built_by: Option<Graph<S>>,
    pub destruction: Destruction,
    /// Before a step is asked again.
    pub pause: Duration,
}

impl<S: Scope> Graph<S> {
    /// Looks once at every step but those that confirm. Use a graph for one dry run only.
    pub async fn dry_run(&self, state: Arc<S>, dry_run: DryRun<S>) -> Preview {
        let DryRun { attempts, built_by, destruction, pause } = dry_run;
        let Ok(memory) = Memory::load(Arc::new(NullJournal(attempts))).await else {
            return Preview::default();
        };
        let root = StepContext::root(state, Arc::new(memory), Timestamp::now());
        let mut unstarted: Vec<_> = (0..self.nodes.len()).collect();
        unstarted.retain(|index| self.nodes[*index].stage.phase() != Phase::Confirm);
        let mut passed = vec![false; self.nodes.len()];
        let mut looking = FuturesUnordered::new();
        let mut preview = Preview::default();
        // Cleanup would list whatever a step that could not look did not get to keep.
        let mut blind = None;
        // Steps that are in flux, and those that need them.
        let mut stalled = Vec::new();
        loop {
            for index in self.take_ready(&mut unstarted, &passed) {
                let node = &self.nodes[index];
                let cx = root.for_step(&self.nodes[index].name);
                if !(node.is_cleanup && (blind.is_some() || !stalled.is_empty())) {
                    looking.push(async move { (index, look(node, cx, pause).await) });
                }
            }
            let Some((index, seen)) = looking.next().await else {
                break;
            };
            let node = &self.nodes[index];
            let problems = preview.problems.len();
            let stalls = match &seen {
                Some(seen) => matches!(seen, Ok(Seen::Waiting(..))),
                None => node.inputs.iter().any(|id| stalled.contains(&id.0)),
            };
            match seen {
                Some(seen) => note(&mut preview, node, seen, destruction),
                None if stalls
                    || node.preview_fallback == PreviewFallback::Idle
                    || node.is_cleanup => {}
                None => {
                    let mut earlier = built_by.iter().flat_map(|graph| &graph.nodes);
                    let existed = earlier.any(|earlier| earlier.name == node.name);
                    let changes =
                        existed && node.preview_fallback == PreviewFallback::AddsOrChanges;
                    let effect = if changes { Effect::Change } else { Effect::Add };
                    preview.change(node, Change::unforeseeable(effect));
                    blind = blind.or(changes.then_some(node));
                }
            }
            // As in a run, nothing goes on from a step with a problem that does not pass.
            passed[index] = stalls || preview.problems.len() == problems;
            stalled.extend(stalls.then_some(index));
        }
        if let Some(node) = blind.filter(|_| self.nodes.iter().any(|node| node.is_cleanup)) {
            let message = "what would be destroyed is known only once this is fixed. Repair first.";
            preview.problem(node, ProblemKind::Unknown, message.to_owned());
        }
        let position = |step: &str| self.nodes.iter().position(|node| *node.name == *step);
        preview.changes.sort_by_key(|change| position(&change.step));
        preview.problems.sort_by_key(|problem| position(&problem.step));
        preview
    }
}

async fn look<S: Scope>(
    node: &Node<S>,
    cx: StepContext<S>,
    pause: Duration,
) -> Option<Observed<(), S::Error>> {
    for _ in 1..LOOKS {
        match (node.observe)(cx.clone(), true)?.await {
            Err(error) if error.kind().is_transient() => tokio::time::sleep(pause).await,
            seen => return Some(seen),
        }
    }
    Some((node.observe)(cx, true)?.await)
}

fn note<S: Scope>(
    preview: &mut Preview,
    node: &Node<S>,
    seen: Observed<(), S::Error>,
    destruction: Destruction,
) {
    match seen {
        Ok(Seen::InSync(())) => {}
        Ok(Seen::Differs(changes, _)) => match destruction.refusal(&changes) {
            Some(why) => preview.problem(node, ProblemKind::Refused, why),
            None => changes.into_iter().for_each(|it| preview.change(node, it)),
        },
        Ok(Seen::Waiting(what, _)) => {
            preview.problem(node, ProblemKind::Unknown, format!("waiting for {what}"));
        }
        Err(error) => {
            let kind = match error.kind() {
                _ if error.is_inconclusive() => ProblemKind::Unknown,
                ErrorKind::NeedsOperator | ErrorKind::Fatal => ProblemKind::Refused,
                ErrorKind::WouldDestroy => ProblemKind::Lost,
                ErrorKind::NotYet
                | ErrorKind::OutcomeUnknown
                | ErrorKind::Unexpected
                | ErrorKind::Journal => ProblemKind::Unknown,
            };
            preview.problem(node, kind, error.to_string());
        }
    }
}
