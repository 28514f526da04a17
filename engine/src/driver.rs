//! Driving one step until it is in sync.
//!
//! The rule that prevents duplicates lives here. A change is journalled before it is made. If the
//! step then still asks for it, that may only be a stale read, so it is not made again until the
//! settling time has passed. If its outcome is unknown, it is made again with the same nonce.

use std::collections::HashMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::blockage::Blockage;
use crate::context::age;
use crate::graph::{Guard, Node};
use crate::pace::Pace;
use crate::progress::GOES_ON;
use crate::seen::{Probe, Until};
use crate::{
    Attempt, AttemptOutcome, Change, ClassifiedError, ErrorKind, JournalError, Phase, RunOptions,
    Scope, Seen, Stage, StepContext, Stopped,
};

/// How often one change may be accepted without effect before the step is blocked.
const MAX_FRUITLESS_CHANGES: u32 = 4;
/// In settling times. A service can hide a new id for minutes.
const NOT_IDEMPOTENT_SETTLING: u32 = 5;
/// In settling times: how long an unknown refusal is retried before it shows as blocked.
const UNEXPECTED_PATIENCE: u32 = 2;

/// A probe sees only one thing, and another may have changed.
const WHOLE_LOOK_EVERY: u64 = 24;
/// Before anything is built, the user is better served by a failure than by a long wait.
const CHECK_PATIENCE_POLLS: u32 = 60;

#[derive(Clone, Debug)]
pub(crate) struct Work {
    pub activity: String,
    pub since: Timestamp,
    pub blocked: bool,
}

#[derive(derive_more::From)]
pub(crate) enum Halt {
    /// The whole run ends.
    #[from]
    Stop(Stopped),
    /// Only this step ends, and those that wait for it never start.
    WouldDestroy(String),
}

enum Round<E> {
    InSync,
    Changed,
    Waiting(String, Until<E>),
}

pub(crate) struct Driver<'a, S: Scope, F> {
    node: &'a Node<S>,
    before_making_again: Option<Guard<S>>,
    cx: StepContext<S>,
    options: RunOptions,
    show: F,
    /// When the step began or last had a change accepted. Its deadline counts from here.
    since: Timestamp,
    blockage: Blockage,
    /// When each unknown refusal was first met, since the step last went without any. A step that
    /// meets one after another is getting further, so each has its own time.
    surprised_at: HashMap<String, Timestamp>,
    pace: Pace,
    accepted: HashMap<String, u32>,
}

impl<'a, S: Scope, F: Fn(Work)> Driver<'a, S, F> {
    pub fn new(
        node: &'a Node<S>,
        before_making_again: Option<Guard<S>>,
        cx: StepContext<S>,
        options: RunOptions,
        show: F,
    ) -> Self {
        let resumed = cx.current_latest("");
        // The time for which it was set aside is not its own.
        let resumed = resumed.filter(|_| node.head_start_on.is_none());
        Self {
            node,
            before_making_again,
            blockage: Blockage::of(&cx),
            cx,
            options,
            show,
            since: resumed.map_or_else(Timestamp::now, |attempt| attempt.at),
            surprised_at: HashMap::new(),
            pace: Pace::new(options.poll_interval, node.eager),
            accepted: HashMap::new(),
        }
    }

    /// For a step that had finished: its deadline counts from now.
    pub fn afresh(self) -> Self {
        Self { since: Timestamp::now(), ..self }
    }

    /// With a `head_start`, it ends as soon as the step has no change left to make.
    pub async fn run(mut self, head_start: bool) -> Result<(), Halt> {
        (self.show)(Work {
            activity: format!("checking {}", self.node.name.replace('-', " ")),
            since: self.since,
            blocked: false,
        });
        tracing::debug!("started");
        let mut watched = None;
        for turn in 1_u64.. {
            let probed = watched.take().filter(|_| turn % WHOLE_LOOK_EVERY != 0);
            let round = crate::CURRENT_STEP.scope(self.node.name.clone(), self.round(probed)).await;
            if round.is_ok() {
                self.surprised_at.clear();
            }
            let pause = match round {
                Ok(Round::Changed) => continue,
                Ok(_) if head_start => {
                    tracing::debug!("set aside");
                    break;
                }
                Ok(Round::InSync) => {
                    tracing::debug!("in sync");
                    break;
                }
                // Its end is known, so it has no deadline.
                Ok(Round::Waiting(what, Until::Time(rest))) => {
                    self.go_on(format!("waiting for {what}")).await?;
                    self.pace.waiting(Some(rest))
                }
                Ok(Round::Waiting(what, until)) => {
                    self.delayed(format!("waiting for {what}")).await?;
                    if let Until::Probe(probe) = until {
                        watched = Some((what, probe));
                    }
                    self.pace.waiting(None)
                }
                Err(error) => {
                    self.failed(error).await?;
                    self.pace.failing(self.is_blocked())
                }
            };
            tokio::time::sleep(pause).await;
        }
        Ok(self.set_blocked(false).await?)
    }

    async fn round(
        &mut self,
        watched: Option<(String, Probe<S::Error>)>,
    ) -> Result<Round<S::Error>, S::Error> {
        if let Some((what, goes_on)) = watched
            && goes_on().await?
        {
            return Ok(Round::Waiting(what, Until::Probe(goes_on)));
        }
        let looked_at = Timestamp::now();
        let early = || {
            S::Error::new(ErrorKind::Fatal, "the step ran before its inputs were ready".to_owned())
        };
        let observing = (self.node.observe)(self.cx.clone(), false).ok_or_else(early)?;
        let changes = match observing.await? {
            Seen::InSync(()) => return self.settle_doubts().await.map(|()| Round::InSync),
            Seen::Waiting(what, until) => return Ok(Round::Waiting(what, until)),
            Seen::Differs(changes, _) => changes,
        };
        if let Some(why) = self.options.destruction.refusal(&changes) {
            return Err(S::Error::new(ErrorKind::WouldDestroy, why));
        }
        let mut round = None;
        for change in changes {
            let earlier = self.cx.attempt(change.key.as_str());
            if earlier.as_ref().is_some_and(|a| self.settling(a, &change, looked_at)) {
                let what = format!("the result of {}", change.activity);
                round.get_or_insert(Round::Waiting(what, Until::NextLook));
            } else {
                self.apply(change, earlier).await?;
                round = Some(Round::Changed);
            }
        }
        Ok(round.unwrap_or_else(|| Round::Waiting(self.node.name.to_string(), Until::NextLook)))
    }

    /// A step in sync shows that its lost replies were yeses, so their nonces are spent.
    async fn settle_doubts(&self) -> Result<(), S::Error> {
        for mut attempt in self.cx.own_history("") {
            if attempt.outcome == AttemptOutcome::Unknown {
                attempt.outcome = AttemptOutcome::Accepted;
                self.cx.memory.record(attempt).await?;
            }
        }
        Ok(())
    }

    /// A slow look is as stale as its first read, so the time counts up to its start.
    fn settling(&self, earlier: &Attempt, change: &Change<S::Error>, looked_at: Timestamp) -> bool {
        let settling_times = match (earlier.outcome, change.is_idempotent) {
            (AttemptOutcome::Accepted, false) => NOT_IDEMPOTENT_SETTLING,
            (AttemptOutcome::Accepted, true) | (AttemptOutcome::Unknown, false) => 1,
            _ => 0,
        };
        // What an earlier operation did was seen to be done, or is drift by now.
        let in_doubt = self.cx.is_current(earlier) || !change.is_idempotent;
        in_doubt
            && earlier.age().saturating_sub(age(looked_at))
                < self.options.settle_time * settling_times
    }

    async fn apply(
        &mut self,
        change: Change<S::Error>,
        earlier: Option<Attempt>,
    ) -> Result<(), S::Error> {
        let key = change.key.as_str();
        let activity = &change.activity;
        let accepted = self.accepted.get(key).copied().unwrap_or_default();
        let rested = self.options.settle_time * NOT_IDEMPOTENT_SETTLING;
        let fruitless = accepted >= MAX_FRUITLESS_CHANGES;
        if fruitless && !(change.is_idempotent && age(self.since) > rested) {
            return Err(S::Error::new(
                ErrorKind::NeedsOperator,
                format!(
                    "{activity} was accepted {accepted} times without lasting effect. \
                 Find and stop whatever undoes it."
                ),
            ));
        }
        let made_before = earlier
            .as_ref()
            .is_some_and(|a| a.is_create() && a.outcome == AttemptOutcome::Accepted);
        if let Some(guard) = self.before_making_again.filter(|_| made_before) {
            guard(self.cx.clone()).await?;
        }
        if !self.is_blocked() {
            self.working(activity.clone());
        }
        let in_doubt = earlier.as_ref().filter(|a| a.outcome == AttemptOutcome::Unknown);
        let mut attempt = Attempt {
            step: self.node.name.to_string(),
            change: key.to_owned(),
            nonce: in_doubt.map_or_else(new_nonce, |attempt| attempt.nonce.clone()),
            at: Timestamp::now(),
            requested_at: self.options.requested_at,
            outcome: AttemptOutcome::Unknown,
            receipt: None,
            repeated: earlier.as_ref().is_some_and(Attempt::may_have_acted),
        };
        self.cx.memory.record(attempt.clone()).await?;
        tracing::info!(effect = %self.node.effect_of(change.key.effect()), "{activity}");
        let reply = (change.action)(attempt.nonce.clone()).await;
        // A slow call may have acted at its very end, so reads lag from there.
        attempt.at = Timestamp::now();
        match reply {
            Ok(receipt) => {
                attempt.outcome = AttemptOutcome::Accepted;
                attempt.receipt = receipt;
                self.since = attempt.at;
                self.pace.changed(change.takes_at_least);
                self.accepted.insert(key.to_owned(), accepted + 1);
                self.cx.memory.record(attempt).await?;
                Ok(self.blockage.set(&self.cx, false).await?)
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                self.cx.memory.record(attempt).await?;
                Err(error)
            }
            Err(error) => {
                attempt.outcome = AttemptOutcome::Refused;
                // A refusal of this try says nothing about an earlier one whose reply was lost.
                let standing = in_doubt.cloned().unwrap_or(attempt);
                self.cx.memory.record(standing).await?;
                Err(error)
            }
        }
    }

    async fn failed(&mut self, error: S::Error) -> Result<(), Halt> {
        let retrying = format!("trying again, because {error}");
        let result = match error.kind() {
            ErrorKind::WouldDestroy => {
                return Err(Halt::WouldDestroy(format!("{}: {error}", self.node.name)));
            }
            ErrorKind::Journal => Err(JournalError(error.to_string()).into()),
            ErrorKind::Fatal => Err(self.failure(&error.to_string())),
            ErrorKind::NeedsOperator => self.block(error.to_string()).await,
            ErrorKind::Unexpected => {
                if self.is_blocked() || self.has_lasted(&error) {
                    self.block(error.to_string()).await
                } else {
                    tracing::info!(%error, "an unknown refusal; will try again");
                    self.delayed(retrying).await
                }
            }
            ErrorKind::NotYet | ErrorKind::OutcomeUnknown => {
                tracing::debug!(%error, "will try again");
                self.delayed(retrying).await
            }
        };
        Ok(result?)
    }

    fn has_lasted(&mut self, refusal: &S::Error) -> bool {
        // Its request id or its time is new at each try.
        let words = refusal.to_string().replace(|c: char| c.is_ascii_hexdigit(), "");
        let first_met = self.surprised_at.entry(words).or_insert_with(Timestamp::now);
        age(*first_met) > self.options.settle_time * UNEXPECTED_PATIENCE
    }

    async fn delayed(&mut self, activity: String) -> Result<(), Stopped> {
        let deadline = if self.fails_at_once() {
            self.options.poll_interval * CHECK_PATIENCE_POLLS
        } else {
            self.node.deadline
        };
        if age(self.since) <= deadline {
            return self.go_on(activity).await;
        }
        let deadline = spoken(deadline);
        let activity = activity.trim_end_matches('.');
        self.block(format!("past its deadline of {deadline} and still {activity}.")).await
    }

    async fn go_on(&mut self, activity: String) -> Result<(), Stopped> {
        self.set_blocked(false).await?;
        self.working(activity);
        Ok(())
    }

    async fn block(&mut self, cause: String) -> Result<(), Stopped> {
        if self.fails_at_once() {
            return Err(self.failure(&cause));
        }
        if !self.is_blocked() {
            tracing::warn!(cause, "blocked");
        }
        self.set_blocked(true).await?;
        if self.blockage.total() > self.options.blocked_limit {
            return Err(self.failure(&format!("it stayed blocked for too long: {cause}")));
        }
        self.working(format!("{cause}{GOES_ON} once that is fixed."));
        Ok(())
    }

    fn is_blocked(&self) -> bool {
        self.blockage.since().is_some()
    }

    async fn set_blocked(&mut self, blocked: bool) -> Result<(), Stopped> {
        Ok(self.blockage.set(&self.cx, blocked).await?)
    }

    fn fails_at_once(&self) -> bool {
        self.node.stage.phase() == Phase::Check && !self.options.begun
    }

    fn failure(&self, cause: &str) -> Stopped {
        let Node { stage, name, .. } = self.node;
        Stopped::Failed(format!("{stage} failed at step {name}: {cause}"))
    }

    fn working(&self, activity: String) {
        (self.show)(Work {
            activity,
            since: self.blockage.since().unwrap_or(self.since),
            blocked: self.is_blocked(),
        });
    }
}

fn spoken(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}")
}

/// A UUID with its hyphens: some services refuse a client token of fewer than 33 characters.
fn new_nonce() -> String {
    uuid::Uuid::new_v4().to_string()
}
