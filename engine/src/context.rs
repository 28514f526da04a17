//! What a running step can reach.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::{Attempt, AttemptOutcome, Journal, JournalError, NullJournal, Scope};

/// The graph's own state `S`, which it derefs to, and the journal as one step sees it.
#[derive(derive_more::Deref)]
pub struct StepContext<S: Scope> {
    #[deref(forward)]
    state: Arc<S>,
    pub(crate) step: Arc<str>,
    pub(crate) memory: Arc<Memory<S::Stage>>,
    requested_at: Timestamp,
}

/// A write-through copy of the journal's attempts.
pub(crate) struct Memory<Stage> {
    journal: Arc<dyn Journal<Stage>>,
    attempts: Mutex<BTreeMap<(String, String), Attempt>>,
}

impl<Stage> Memory<Stage> {
    pub async fn load(journal: Arc<dyn Journal<Stage>>) -> Result<Self, JournalError> {
        let attempts = journal.attempts().await?.into_iter().map(|a| (key_of(&a), a)).collect();
        Ok(Self { journal, attempts: Mutex::new(attempts) })
    }

    fn attempts(&self) -> MutexGuard<'_, BTreeMap<(String, String), Attempt>> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn record(&self, attempt: Attempt) -> Result<(), JournalError> {
        self.journal.record(&attempt).await?;
        self.attempts().insert(key_of(&attempt), attempt);
        Ok(())
    }
}

fn key_of(attempt: &Attempt) -> (String, String) {
    (attempt.step.clone(), attempt.change.clone())
}

impl<S: Scope> StepContext<S> {
    pub(crate) fn root(
        state: Arc<S>,
        memory: Arc<Memory<S::Stage>>,
        requested_at: Timestamp,
    ) -> Self {
        Self { state, step: "".into(), memory, requested_at }
    }

    /// For looking only: what it notes is not stored.
    pub fn outside_a_run(state: S, attempts: Vec<Attempt>) -> Self {
        let memory = Memory {
            journal: Arc::new(NullJournal::default()),
            attempts: Mutex::new(attempts.into_iter().map(|a| (key_of(&a), a)).collect()),
        };
        Self::root(Arc::new(state), Arc::new(memory), Timestamp::now())
    }

    pub(crate) fn for_step(&self, name: &Arc<str>) -> Self {
        Self { step: name.clone(), ..self.clone() }
    }

    /// When this step first acted in the running operation, before any restart.
    pub(crate) fn first_change(&self) -> Option<Timestamp> {
        self.own_history("").into_iter().filter(|a| self.is_current(a)).map(|a| a.at).min()
    }

    /// This step's latest try at a change, if the running operation made it.
    pub fn current_attempt(&self, change: &str) -> Option<Attempt> {
        self.attempt(change).filter(|it| self.is_current(it))
    }

    /// This step's latest try at a change, in any operation.
    pub fn attempt(&self, change: &str) -> Option<Attempt> {
        self.attempt_of(&self.step, change)
    }

    pub fn attempt_of(&self, step: &str, change: &str) -> Option<Attempt> {
        let key = (step.to_owned(), change.to_owned());
        self.memory.attempts().get(&key).cloned()
    }

    /// Keeps `text` for later operations, as the receipt of an attempt that changes nothing.
    pub async fn note(&self, step: &str, key: &str, text: String) -> Result<(), JournalError> {
        let note = Attempt { receipt: Some(text), ..Attempt::noted(step, key, self.requested_at) };
        self.memory.record(note).await
    }

    pub fn requested_at(&self) -> Timestamp {
        self.requested_at
    }

    /// The tries that may have changed something, of every step and operation, oldest first.
    pub fn history(&self) -> Vec<Attempt> {
        let attempts = self.memory.attempts();
        let acted = attempts.values().filter(|a| a.may_have_acted());
        let mut history: Vec<_> = acted.cloned().collect();
        history.sort_by_key(|attempt| attempt.at);
        history
    }

    /// This step's newest try that may have acted, among changes whose key starts so.
    pub fn latest(&self, key_prefix: &str) -> Option<Attempt> {
        self.own_history(key_prefix).into_iter().max_by_key(|attempt| attempt.at)
    }

    /// This step's part of the history, among changes whose key starts so, in no order.
    pub(crate) fn own_history(&self, key_prefix: &str) -> Vec<Attempt> {
        let attempts = self.memory.attempts();
        let onward =
            attempts.range((self.step.to_string(), key_prefix.to_owned())..).map(|(_, a)| a);
        let own = onward.take_while(|a| a.step == *self.step && a.change.starts_with(key_prefix));
        own.filter(|a| a.may_have_acted()).cloned().collect()
    }

    /// As [`Self::latest`], if the running operation made it.
    pub fn current_latest(&self, key_prefix: &str) -> Option<Attempt> {
        self.latest(key_prefix).filter(|it| self.is_current(it))
    }

    /// Whether the running operation made it, rather than an earlier one.
    pub fn is_current(&self, attempt: &Attempt) -> bool {
        attempt.requested_at == self.requested_at
    }

    /// How long ago this step first got here with this `event`, across restarts.
    pub async fn since_first(&self, event: &str) -> Result<Duration, JournalError> {
        if let Some(noted) = self.attempt(event) {
            return Ok(noted.age());
        }
        let note = Attempt::noted(&self.step, event, self.requested_at);
        self.memory.record(note).await?;
        Ok(Duration::ZERO)
    }
}

impl Attempt {
    pub fn noted(step: &str, event: &str, requested_at: Timestamp) -> Self {
        Self {
            step: step.to_owned(),
            change: event.to_owned(),
            nonce: String::new(),
            at: Timestamp::now(),
            requested_at,
            outcome: AttemptOutcome::Noted,
            receipt: None,
            repeated: false,
        }
    }

    pub fn age(&self) -> Duration {
        age(self.at)
    }
}

/// Zero for a time that another replica's clock put in the future.
pub(crate) fn age(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default()
}

impl<S: Scope> Clone for StepContext<S> {
    fn clone(&self) -> Self {
        Self {
            state: self.state.clone(),
            step: self.step.clone(),
            memory: self.memory.clone(),
            requested_at: self.requested_at,
        }
    }
}
