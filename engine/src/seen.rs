//! What a step answers.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::Change;

pub type Observed<O, E> = Result<Seen<O, E>, E>;

pub enum Seen<O, E> {
    InSync(O),
    /// What it waits for, to follow the words "waiting for".
    Waiting(String, Until<E>),
    /// Made in this order, stopping at the first that fails. If the output is known already, a
    /// preview can go on to the steps that need it.
    Differs(Vec<Change<E>>, Option<O>),
}

/// Whether the wait goes on.
pub type Probe<E> = Box<dyn Fn() -> BoxFuture<'static, Result<bool, E>> + Send + Sync>;

/// How the end of a wait shows.
pub enum Until<E> {
    NextLook,
    /// Once so much more time has passed.
    Time(Duration),
    Probe(Probe<E>),
}

impl<O, E> Seen<O, E> {
    pub fn waiting(what: impl Into<String>) -> Observed<O, E> {
        Ok(Self::Waiting(what.into(), Until::NextLook))
    }

    /// With what its object reports, if that is anything.
    pub fn waiting_with(what: impl Into<String>, reported: &str) -> Observed<O, E> {
        Self::waiting(explained(what, reported))
    }

    /// For a wait that only time ends, such as a TTL.
    pub fn waiting_out(what: impl Into<String>, rest: Duration) -> Observed<O, E> {
        Ok(Self::Waiting(what.into(), Until::Time(rest)))
    }

    /// For a look that takes several calls, where one tells whether the wait `goes_on`.
    pub fn waiting_while<S, F>(
        what: impl Into<String>,
        state: S,
        goes_on: impl Fn(S) -> F + Send + Sync + 'static,
    ) -> Observed<O, E>
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<bool, E>> + Send + 'static,
    {
        let probe = Box::new(move || goes_on(state.clone()).boxed());
        Ok(Self::Waiting(what.into(), Until::Probe(probe)))
    }

    pub fn needs(change: Change<E>) -> Observed<O, E> {
        Ok(Self::Differs(vec![change], None))
    }

    pub fn is_in_sync(&self) -> bool {
        matches!(self, Self::InSync(_))
    }

    /// For a step in parts: this part's output, or the answer to give until there is one.
    pub fn output<P>(self) -> Result<O, Seen<P, E>> {
        match self {
            Self::InSync(output) => Ok(output),
            Self::Waiting(what, until) => Err(Seen::Waiting(what, until)),
            Self::Differs(changes, _) => Err(Seen::Differs(changes, None)),
        }
    }

    /// As [`Self::after`], where `output` is whole only if there is nothing to change.
    pub fn unless(changes: Vec<Change<E>>, output: O) -> Observed<O, E> {
        Ok(if changes.is_empty() { Self::InSync(output) } else { Self::Differs(changes, None) })
    }

    /// As [`Self::needs`], where it is plain what the output will be.
    pub fn needs_for(change: Change<E>, output: O) -> Observed<O, E> {
        Self::after(vec![change], output)
    }

    /// Several answers as one. Changes do not wait for what another part waits for.
    pub fn all(parts: Vec<Self>) -> Seen<Vec<O>, E> {
        let mut outputs = Vec::new();
        let mut changes = Vec::new();
        let mut waiting = None;
        for part in parts {
            match part {
                Self::InSync(output) => outputs.push(Some(output)),
                Self::Waiting(what, _) => waiting = Some(what),
                Self::Differs(more, output) => {
                    changes.extend(more);
                    outputs.push(output);
                }
            }
        }
        let outputs = outputs.into_iter().collect::<Option<Vec<_>>>();
        match (outputs, waiting) {
            (_, Some(what)) if changes.is_empty() => Seen::Waiting(what, Until::NextLook),
            (Some(outputs), None) if changes.is_empty() => Seen::InSync(outputs),
            (outputs, waiting) => Seen::Differs(changes, outputs.filter(|_| waiting.is_none())),
        }
    }

    /// In sync unless there are changes to make.
    pub fn after(changes: Vec<Change<E>>, output: O) -> Observed<O, E> {
        Ok(if changes.is_empty() {
            Self::InSync(output)
        } else {
            Self::Differs(changes, Some(output))
        })
    }
}

/// What is waited for, with the reason that its object reports.
pub fn explained(what: impl Into<String>, reported: &str) -> String {
    match reported.trim() {
        "" => what.into(),
        reported => format!("{}, which reports: {reported:.400}", what.into()),
    }
}

impl<E> Seen<(), E> {
    /// The same, for a step whose output does not depend on how the changes turn out.
    pub fn giving<O>(self, output: O) -> Seen<O, E> {
        match self {
            Self::InSync(()) => Seen::InSync(output),
            Self::Waiting(what, until) => Seen::Waiting(what, until),
            Self::Differs(changes, _) => Seen::Differs(changes, Some(output)),
        }
    }

    /// The same, for a step that ends once its work is asked for. Another is to wait for that.
    pub fn once_begun(self) -> Self {
        match self {
            Self::Waiting(..) => Self::InSync(()),
            other => other,
        }
    }

    /// For a removal: in sync once there is nothing to delete and nothing is still `going`.
    pub fn gone_after(
        changes: Vec<Change<E>>,
        going: Option<impl std::fmt::Display>,
    ) -> Observed<(), E> {
        match going {
            Some(what) if changes.is_empty() => Self::waiting(format!("{what} to go")),
            _ => Self::after(changes, ()),
        }
    }
}
