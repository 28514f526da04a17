//! Making a graph. It does no I/O, and a step can only name earlier ones, so there is no cycle.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::inputs::Inputs;
use crate::{Effect, Handle, Observed, Scope, Seen, StepContext};

const DEFAULT_DEADLINE: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId(pub(crate) usize);

/// Gives `None` while an input is missing. With `true`, an output that is only foreseen counts.
type Observer<S> = Box<
    dyn Fn(StepContext<S>, bool) -> Option<BoxFuture<'static, Observed<(), <S as Scope>::Error>>>
        + Send
        + Sync,
>;

pub(crate) type Guard<S> =
    fn(StepContext<S>) -> BoxFuture<'static, Observed<(), <S as Scope>::Error>>;

/// What a preview says of a step that it cannot look at, because its input is yet to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreviewFallback {
    /// It adds what it stands for or, if the subject was built with this step, changes that.
    AddsOrChanges,
    /// It adds a new one beside any old one, which cleanup then removes.
    Replaces,
    /// It has nothing to do on something new.
    Idle,
}

pub(crate) struct Node<S: Scope> {
    /// Stored data: attempts are filed under it.
    pub name: Arc<str>,
    pub stage: S::Stage,
    pub deadline: Duration,
    pub preview_fallback: PreviewFallback,
    /// It removes what the other steps did not keep.
    pub is_cleanup: bool,
    pub inputs: Vec<StepId>,
    /// Edges that carry no data, each with its reason.
    pub after: Vec<(StepId, &'static str)>,
    /// The one of those that it may make its changes before.
    pub head_start_on: Option<StepId>,
    pub eager: bool,
    pub observe: Observer<S>,
}

impl<S: Scope> Node<S> {
    /// Whatever cleanup does, it does to destroy something.
    pub fn effect_of(&self, change: Effect) -> Effect {
        if self.is_cleanup { Effect::Destroy } else { change }
    }

    pub fn sources(&self) -> impl Iterator<Item = StepId> {
        let ordered = self.after.iter().map(|(id, _)| *id);
        self.inputs.iter().copied().chain(ordered)
    }
}

pub struct Graph<S: Scope> {
    pub(crate) nodes: Vec<Node<S>>,
    pub(crate) before_making_again: Option<Guard<S>>,
    pub(crate) revisits: bool,
    adding_cleanup: bool,
}

/// A step that was just added, open to more edges.
pub struct Added<'a, S: Scope, O> {
    node: &'a mut Node<S>,
    handle: Handle<O>,
}

impl<S: Scope> Default for Graph<S> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            before_making_again: None,
            revisits: false,
            adding_cleanup: false,
        }
    }
}

impl<S: Scope> Graph<S> {
    pub fn new() -> Self {
        Self::default()
    }

    /// `guard` must pass before a step repeats a create that was accepted: what that made may
    /// still be there, in a state that the step does not recognise.
    pub fn before_making_again(&mut self, guard: Guard<S>) {
        self.before_making_again = Some(guard);
    }

    /// While a step lasts, the steps before it are run again now and then.
    pub fn revisit_finished_steps(&mut self) {
        self.revisits = true;
    }

    /// The steps that `add` adds are cleanup: they remove what the others did not keep.
    pub fn cleanup(&mut self, add: impl FnOnce(&mut Self)) {
        self.adding_cleanup = true;
        add(self);
        self.adding_cleanup = false;
    }

    /// Adds a step, which starts once the steps behind `inputs` are in sync.
    ///
    /// # Flow
    ///
    /// The engine calls `observe`, which reads one resource and answers:
    ///
    /// - [`Seen::InSync`]: its output goes to the steps that took its handle, and they start.
    /// - [`Seen::Waiting`]: the engine shows what for, pauses, and calls it again.
    /// - [`Seen::Differs`]: the engine journals and makes each change in order, and calls it again.
    /// - An error, whose [`ErrorKind`](crate::ErrorKind) decides between retry, block and failure.
    ///
    /// # What a step must do
    ///
    /// - Only read. A dry run calls it too, so each write is a [`Change`](crate::Change) that it
    ///   returns and does not await.
    /// - Never sleep, and hold nothing between calls. A later call may come in another process,
    ///   so what it must remember goes in the journal, through its [`StepContext`].
    /// - Work from any partial state, and wait only for what comes about without it.
    /// - Keep its `name` and the keys of its changes, under which its attempts are stored.
    ///
    /// # What the engine guarantees
    ///
    /// - No change is made unless its attempt was stored first.
    /// - An accepted change is not repeated within the settling time, so a stale read is harmless.
    /// - A change whose reply was lost is repeated with the same token.
    /// - A step that waits past its deadline shows as blocked, and is still retried.
    ///
    /// # Caveats
    ///
    /// - A create with neither a token nor a unique name can still be made twice. Mark it
    ///   [`not_idempotent`](crate::Change::not_idempotent), and have cleanup remove the spare.
    /// - The first output that a step gives stands for the whole run.
    pub fn step<I, O, F>(
        &mut self,
        stage: S::Stage,
        name: &str,
        inputs: I,
        observe: impl Fn(StepContext<S>, I::Value) -> F + Send + Sync + 'static,
    ) -> Added<'_, S, O>
    where
        I: Inputs,
        O: Send + Sync + 'static,
        F: Future<Output = Observed<O, S::Error>> + Send + 'static,
    {
        let index = self.nodes.len();
        let handle = Handle { id: StepId(index), output: Arc::new(OnceLock::new()) };
        let mut sources = Vec::new();
        let read = inputs.connect(&mut sources);
        let slot = handle.output.clone();
        let observe = move |cx, foresee: bool| {
            let observing = observe(cx, read()?);
            let slot = slot.clone();
            let erased = async move {
                let (seen, output) = match observing.await? {
                    Seen::InSync(output) => (Seen::InSync(()), Some(output)),
                    Seen::Waiting(what, until) => (Seen::Waiting(what, until), None),
                    Seen::Differs(changes, output) => {
                        (Seen::Differs(changes, None), output.filter(|_| foresee))
                    }
                };
                if let Some(output) = output {
                    slot.get_or_init(|| output);
                }
                Ok(seen)
            };
            Some(erased.boxed())
        };
        self.nodes.push(Node {
            name: name.into(),
            stage,
            deadline: DEFAULT_DEADLINE,
            preview_fallback: PreviewFallback::AddsOrChanges,
            is_cleanup: self.adding_cleanup,
            inputs: sources,
            after: Vec::new(),
            head_start_on: None,
            eager: false,
            observe: Box::new(observe),
        });
        let node = &mut self.nodes[index];
        Added { node, handle }
    }

    /// Has `sources`, and each step so far that waits for one of them, be in sync without a look.
    /// They give no output, so a later step may come after them but cannot take their handles.
    pub fn pass_over(&mut self, sources: &[StepId]) {
        let mut passed = sources.to_vec();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if sources.contains(&StepId(index)) || node.sources().any(|id| passed.contains(&id)) {
                passed.push(StepId(index));
                node.observe = Box::new(|_, _| Some(async { Ok(Seen::InSync(())) }.boxed()));
            }
        }
    }

    /// The steps that no other waits for yet. To be after these is to be after all.
    pub fn ends(&self) -> Vec<StepId> {
        let awaited: Vec<_> = self.nodes.iter().flat_map(Node::sources).collect();
        let all = (0..self.nodes.len()).map(StepId);
        all.filter(|id| !awaited.contains(id)).collect()
    }
}

impl<S: Scope, O> Added<'_, S, O> {
    pub fn after(self, steps: impl IntoIterator<Item = StepId>, reason: &'static str) -> Self {
        let edges = steps.into_iter().map(|id| (id, reason));
        self.node.after.extend(edges);
        self
    }

    /// The step makes its changes without waiting for `source`, is set aside, and runs again
    /// after it. So slow work overlaps, and nothing is polled that cannot yet be ready.
    pub fn head_start_on(self, source: StepId, reason: &'static str) -> Self {
        self.node.head_start_on = Some(source);
        self.after([source], reason)
    }

    /// For a short wait that the whole operation ends on, and whose looks cost little.
    pub fn eager(self) -> Self {
        self.eager_if(true)
    }

    pub fn eager_if(self, is_awaited: bool) -> Self {
        self.node.eager = is_awaited;
        self
    }

    /// How long the step may wait before the operation shows as blocked. The running step with
    /// the longest deadline is the one that progress names.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.node.deadline = deadline;
        self
    }

    pub fn preview_fallback(self, preview_fallback: PreviewFallback) -> Self {
        self.node.preview_fallback = preview_fallback;
        self
    }

    pub fn handle(self) -> Handle<O> {
        self.handle
    }

    pub fn id(self) -> StepId {
        self.handle.id
    }
}
