//! Typed edges: a step that takes another's handle depends on it.

use std::sync::{Arc, OnceLock};

use crate::StepId;

/// The output of a step, once it is in sync.
pub struct Handle<T> {
    pub id: StepId,
    pub(crate) output: Arc<OnceLock<T>>,
}

impl<T> Handle<T> {
    /// For whoever ran the graph, or made a dry run of it.
    pub fn get(&self) -> Option<&T> {
        self.output.get()
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, output: self.output.clone() }
    }
}

/// An input that is known when the graph is made.
pub struct Given<T>(pub T);

/// Gives a step its input, or `None` while a source is not in sync.
pub(crate) type Reader<T> = Box<dyn Fn() -> Option<T> + Send + Sync>;

pub trait Inputs {
    type Value: Send + 'static;

    /// Adds the steps that it comes from to `sources`.
    fn connect(self, sources: &mut Vec<StepId>) -> Reader<Self::Value>;
}

impl Inputs for () {
    type Value = ();

    fn connect(self, _: &mut Vec<StepId>) -> Reader<()> {
        Box::new(|| Some(()))
    }
}

impl<T: Clone + Send + Sync + 'static> Inputs for Given<T> {
    type Value = T;

    fn connect(self, _: &mut Vec<StepId>) -> Reader<T> {
        Box::new(move || Some(self.0.clone()))
    }
}

impl<T: Clone + Send + Sync + 'static> Inputs for &Handle<T> {
    type Value = T;

    fn connect(self, sources: &mut Vec<StepId>) -> Reader<T> {
        sources.push(self.id);
        let output = self.output.clone();
        Box::new(move || output.get().cloned())
    }
}

impl<I: Inputs> Inputs for Option<I> {
    type Value = Option<I::Value>;

    fn connect(self, sources: &mut Vec<StepId>) -> Reader<Self::Value> {
        let reader = self.map(|input| input.connect(sources));
        Box::new(move || reader.as_ref().map_or(Some(None), |read| read().map(Some)))
    }
}

macro_rules! tuple_inputs {
    ($($input:ident . $index:tt),+) => {
        impl<$($input: Inputs),+> Inputs for ($($input,)+) {
            type Value = ($($input::Value,)+);

            fn connect(self, sources: &mut Vec<StepId>) -> Reader<Self::Value> {
                let readers = ($(self.$index.connect(sources),)+);
                Box::new(move || Some(($(readers.$index()?,)+)))
            }
        }
    };
}

tuple_inputs!(A.0, B.1);
tuple_inputs!(A.0, B.1, C.2);
tuple_inputs!(A.0, B.1, C.2, D.3);
tuple_inputs!(A.0, B.1, C.2, D.3, E.4);
tuple_inputs!(A.0, B.1, C.2, D.3, E.4, F.5);
