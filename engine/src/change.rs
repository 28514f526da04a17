//! A changing call that a step asks for.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize};

use crate::{ClassifiedError, ErrorKind};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    Add,
    Change,
    Destroy,
}

/// What a preview says of a change whose input is yet to be made.
const UNFORESEEABLE: &str = "known once the changes before it are made";
/// A stored attempt has only its key to show that it made a resource.
pub(crate) const CREATE: &str = "create";

/// Names a change within its step, and says what it does. Its text is stored data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeKey {
    text: String,
    effect: Effect,
}

impl ChangeKey {
    /// Makes a resource. `subject` tells it from the step's others, and may be empty.
    pub fn create(subject: impl AsRef<str>) -> Self {
        Self::with_verb(Effect::Add, CREATE, subject.as_ref())
    }

    /// Removes a resource. `subject` may be empty.
    pub fn delete(subject: impl AsRef<str>) -> Self {
        Self::with_verb(Effect::Destroy, "delete", subject.as_ref())
    }

    /// Changes a resource in place. `text` is a verb, and then what it acts on.
    pub fn update(text: impl Into<String>) -> Self {
        Self::new(Effect::Change, text)
    }

    /// For a call with a verb of its own that adds or destroys something.
    pub fn new(effect: Effect, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { text, effect }
    }

    fn with_verb(effect: Effect, verb: &str, subject: &str) -> Self {
        match subject {
            "" => Self::new(effect, verb),
            subject => Self::new(effect, format!("{verb} {subject}")),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn effect(&self) -> Effect {
        self.effect
    }
}

type Action<E> = Box<dyn FnOnce(String) -> BoxFuture<'static, Result<Option<String>, E>> + Send>;

/// One changing call, not yet made.
pub struct Change<E> {
    pub(crate) key: ChangeKey,
    /// For users: "creating the network".
    pub(crate) activity: String,
    pub(crate) is_idempotent: bool,
    pub(crate) takes_at_least: Duration,
    /// Effects and activities that a run finds only once this is made.
    sequels: Vec<(Effect, String)>,
    pub(crate) action: Action<E>,
}

impl<E: 'static> Change<E> {
    /// `call` is a future that has not been polled, such as the result of a client's `send()`.
    pub fn new<T, Refusal: Into<E> + 'static>(
        key: ChangeKey,
        activity: impl Into<String>,
        call: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Self {
        Self::with_token(key, activity, |_| call)
    }

    /// Makes a resource, under [`ChangeKey::create`].
    pub fn create<T, Refusal: Into<E> + 'static>(
        subject: impl AsRef<str>,
        activity: impl Into<String>,
        call: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Self {
        Self::new(ChangeKey::create(subject), activity, call)
    }

    /// Changes a resource in place, under [`ChangeKey::update`].
    pub fn update<T, Refusal: Into<E> + 'static>(
        key: impl Into<String>,
        activity: impl Into<String>,
        call: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Self {
        Self::new(ChangeKey::update(key), activity, call)
    }

    /// `call` is given the attempt's nonce, to use as its client token.
    pub fn with_token<T, Refusal: Into<E> + 'static, F>(
        key: ChangeKey,
        activity: impl Into<String>,
        call: impl FnOnce(String) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    {
        Self::tracked(key, activity, |nonce| call(nonce).map_ok(|_| None).map_err(Into::into))
    }

    /// `call` is given the attempt's nonce, and what it returns is kept as the receipt.
    pub fn tracked<F>(
        key: ChangeKey,
        activity: impl Into<String>,
        call: impl FnOnce(String) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<String>, E>> + Send + 'static,
    {
        Self {
            key,
            activity: activity.into(),
            is_idempotent: true,
            takes_at_least: Duration::ZERO,
            sequels: Vec::new(),
            action: Box::new(|nonce| call(nonce).boxed()),
        }
    }

    pub fn delete<T, Refusal: Into<E> + 'static>(
        kind: &str,
        id: &str,
        call: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Self {
        Self::new(ChangeKey::delete(id), format!("deleting {kind} {id}"), call)
    }

    /// What the step will go on to change in the thing that this creates.
    pub fn followed_by(mut self, activity: impl Into<String>) -> Self {
        self.sequels.push((Effect::Change, activity.into()));
        self
    }

    /// What the step will ask for once this is done. Only a preview or a repair looks at them.
    pub fn leading_to(mut self, later: impl IntoIterator<Item = Self>) -> Self {
        self.sequels.extend(later.into_iter().flat_map(|change| change.outlook()));
        self
    }

    /// Its own effect and activity, then those of its sequels.
    pub(crate) fn outlook(&self) -> Vec<(Effect, String)> {
        let own = (self.key.effect, self.activity.clone());
        [own].into_iter().chain(self.sequels.clone()).collect()
    }

    /// Where the key is made in one place and only the caller knows what the call does.
    pub fn with_effect(mut self, effect: Effect) -> Self {
        self.key.effect = effect;
        self
    }

    pub fn described(mut self, activity: String) -> Self {
        self.activity = activity;
        self
    }

    /// Rewords its refusal.
    pub fn explaining(self, explain: impl FnOnce(E) -> E + Send + 'static) -> Self {
        let action = self.action;
        Self { action: Box::new(|nonce| action(nonce).map_err(explain).boxed()), ..self }
    }

    /// The least that the call has been reported to need. Until then the step is seldom polled.
    pub fn taking_seconds(mut self, at_least: u64) -> Self {
        self.takes_at_least = Duration::from_secs(at_least);
        self
    }

    /// As [`Self::taking_seconds`], for a call that the operation's length depends on. So that
    /// the service may be faster than reported, the step is seldom polled for only half the time.
    pub fn holding_up_for_seconds(self, at_least: u64) -> Self {
        self.taking_seconds(at_least / 2)
    }

    /// For a create with neither a token nor a unique name: a repeat would make a second one.
    pub fn not_idempotent(mut self) -> Self {
        self.is_idempotent = false;
        self
    }
}

impl<E: ClassifiedError> Change<E> {
    /// For a step whose input is only foreseen, and so never in a run.
    pub fn unforeseeable(effect: Effect) -> Self {
        let message = "the step ran on a foreseen input".to_owned();
        let never = async { Err::<(), _>(E::new(ErrorKind::Fatal, message)) };
        Self::new(ChangeKey::new(effect, ""), UNFORESEEABLE, never)
    }
}
