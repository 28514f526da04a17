//! The ways to make an operation suffer. Each starts it, and sees it to its end.

use std::collections::BTreeSet;

use eks_broker_e2e::{Broker, Call, Poll, State, assert_mentions, wait_for};
use serde_json::json;

use super::operation::{FOR_GOOD, Operation, step_of};

/// In AWS's seconds: the broker's default settling time.
const READ_LAG: u32 = 60;

pub fn kill_before_each_reply(operation: &mut Operation) {
    keep_back_each_reply(operation, Broker::restart);
}

/// Reads lag too, so that the next look misses what the call made.
pub fn lose_each_reply(operation: &mut Operation) {
    let sandbox = operation.sandbox;
    sandbox.post("settings", json!({"read_lag": READ_LAG}));
    keep_back_each_reply(operation, |_| {});
    sandbox.post("settings", json!({"read_lag": 0}));
}

/// Once a change has taken effect, does `meanwhile` and closes the connection. A refusal is
/// answered, and so is an exact repeat, or the operation might never end.
fn keep_back_each_reply(operation: &mut Operation, meanwhile: fn(&mut Broker)) {
    let rule = json!({"action": "hold_after", "changing": true});
    let replies = operation.fault(rule, &BTreeSet::new());
    operation.start();
    let mut lost = BTreeSet::new();
    let mut rounds = 0;
    while let Some(held) = operation.next(|description| {
        let mut held = operation.held();
        // An operation that stops short of a cluster has a call held for that.
        held.retain(|call| call.fault.as_deref() == Some("hold_after"));
        (!held.is_empty()).then_some(held).ok_or_else(|| description.to_owned())
    }) {
        let is_new = |call: &Call| {
            // A backup's contents say when they were read, so they never repeat exactly.
            let what =
                if call.operation == "PutObject" { &call.params["Key"] } else { &call.params };
            call.succeeded() && lost.insert((call.operation.clone(), what.to_string()))
        };
        let (new, answered): (Vec<_>, Vec<_>) = held.into_iter().partition(is_new);
        for call in &answered {
            operation.sandbox.release(call, false);
        }
        if !new.is_empty() {
            meanwhile(operation.broker);
            rounds += 1;
        }
        for call in &new {
            operation.sandbox.release(call, true);
        }
    }
    replies.lift();
    println!("lost {} replies in {rounds} rounds", lost.len());
    assert!(!lost.is_empty());
}

/// Which calls are refused for good.
#[derive(Clone, Copy)]
pub enum Refuse {
    Changes,
    ReadsToo,
}

/// Fails the operation at the first call that is not among `failed`, and adds that as
/// `STEP OPERATION`. False if none was left, and the operation succeeded.
pub fn fail_another_call(
    operation: &mut Operation,
    refuse: Refuse,
    failed: &mut BTreeSet<String>,
) -> bool {
    let changing = matches!(refuse, Refuse::Changes).then_some(true);
    let rule = json!({"action": "error", "code": FOR_GOOD, "changing": changing});
    let errors = operation.fault(rule, failed);
    operation.start();
    let Poll { state, description } = wait_for("the operation to end", || match operation.poll() {
        poll if poll.state == State::InProgress => Err(poll.description),
        poll => Ok(poll),
    });
    let struck = errors.fired();
    errors.lift();
    if state == State::Succeeded {
        assert_eq!(struck, 0, "a step took a refusal for an answer");
        return false;
    }
    assert_mentions(&description, &[FOR_GOOD, " failed at step "]);
    let (_, rest) = description.split_once(" failed at step ").unwrap();
    let (step, rest) = rest.split_once(": AWS refused ").unwrap();
    let action = rest.split([':', ' ']).nth(1).unwrap();
    let call = Call::operation_of(action);
    assert!(failed.insert(format!("{step} {call}")), "{description}");
    true
}

/// Denies each step its changes until the operation shows as blocked and names the action.
pub fn deny_each_step(operation: &mut Operation) {
    let rule = json!({"action": "deny", "changing": true});
    let mut allowed = BTreeSet::new();
    let mut denied = BTreeSet::new();
    let mut denials = operation.fault(rule.clone(), &allowed);
    operation.start();
    while let Some(named) = operation.next(|description| {
        if !description.contains(": blocked (") {
            return Err(description.to_owned());
        }
        let calls = operation.new_calls().into_iter();
        denied.extend(calls.filter(|c| c.fault.is_some()).map(|c| (step_of(&c), c.operation)));
        let named = denied.iter().filter(|(_, call)| {
            description.contains(&format!(":{} was denied", Call::action_of(call)))
        });
        match &named.map(|(step, _)| step.clone()).collect::<BTreeSet<_>>() - &allowed {
            steps if steps.is_empty() => Err(description.to_owned()),
            steps => Ok(steps),
        }
    }) {
        allowed.extend(named);
        let next = operation.fault(rule.clone(), &allowed);
        std::mem::replace(&mut denials, next).lift();
    }
    denials.lift();
    println!("denied {} steps", allowed.len());
    assert!(!allowed.is_empty());
}

/// Which steps of an operation were held back, over any number of lives.
#[derive(Clone, Default)]
pub struct Holds {
    /// Of steps that start together, the first in the graph is let go first, and not the last.
    mirrored: bool,
    held: BTreeSet<String>,
    /// Held until nothing else could run.
    last: BTreeSet<String>,
}

impl Holds {
    pub fn new(mirrored: bool) -> Self {
        Self { mirrored, ..Self::default() }
    }

    /// Holds each step at its first call, and lets one go only when no other is at work. A step
    /// that lacks an edge then starts too early, and does harm or never ends.
    ///
    /// The newest goes first, so one branch of the graph runs to its end while the others wait. A
    /// step that was last in an earlier life is not kept waiting again, so others get their turn.
    pub fn hold_back_each_step(&mut self, operation: &mut Operation) {
        let rule = json!({"action": "hold_before"});
        let mut free = self.last.clone();
        let mut stack = Vec::new();
        let mut holds = operation.fault(rule.clone(), &free);
        operation.start();
        while let Some(waiting) = operation.next(|description| {
            let held: BTreeSet<_> = operation.held().iter().map(step_of).collect();
            let running = operation.running_steps();
            let busy: Vec<_> = running.iter().filter(|s| !held.contains(*s)).collect();
            if busy.is_empty() && !running.is_empty() {
                return Ok(running);
            }
            Err(format!(
                "{busy:?} did not end while {held:?} were held back; is an edge missing? \
                 {description}"
            ))
        }) {
            stack.retain(|step| waiting.contains(step));
            let known = stack.len();
            for step in &waiting {
                if !stack.contains(step) {
                    stack.push(step.clone());
                }
            }
            if self.mirrored {
                stack[known..].reverse();
            }
            let newest = stack.last().unwrap().clone();
            if waiting.len() == 1 {
                self.last.insert(newest.clone());
            }
            self.held.extend(waiting);
            free.insert(newest.clone());
            let next = operation.fault(rule.clone(), &free);
            std::mem::replace(&mut holds, next).withdraw();
            for call in operation.held().iter().filter(|c| step_of(c) == newest) {
                operation.sandbox.release(call, false);
            }
        }
        holds.lift();
        let held = self.held.len();
        let last = self.last.len();
        println!("held back {held} steps, {last} of them until nothing else could run");
        assert!(last > 0);
    }

    pub fn each_was_last(&self) -> bool {
        self.held == self.last
    }
}

/// Answers the first of each step's calls of each operation, reads too, with a code that no
/// service has.
pub fn surprise_each_call(operation: &mut Operation) {
    let rule = json!({"action": "error", "code": "NeverHeardOf", "message": "?", "each": 1});
    let errors = operation.fault(rule, &BTreeSet::new());
    operation.start();
    operation.wait_until_succeeded();
    println!("surprised {} calls", errors.fired());
    assert!(errors.fired() > 50);
    errors.lift();
}

/// AWS takes down to a quarter of the least that it has been seen to, or four times the most, so
/// steps end in an order that no other test has.
pub fn spread_the_delays(operation: &mut Operation) {
    operation.sandbox.post("settings", json!({"delay_spread": 4}));
    operation.start();
    operation.wait_until_succeeded();
}

/// Throttles a tenth of the calls and answers a tenth with 5xx, with lag and pages of one.
pub fn make_aws_unreliable(operation: &mut Operation) {
    let sandbox = operation.sandbox;
    let none = BTreeSet::new();
    sandbox.post("settings", json!({"read_lag": READ_LAG, "page_size": 1}));
    // The second rule sees only the nine tenths that the first lets pass.
    let faults = [("throttle", 1.0 / 10.0), ("server_error", 1.0 / 9.0)]
        .map(|(action, p)| operation.fault(json!({"action": action, "probability": p}), &none));
    operation.start();
    operation.wait_until_succeeded();
    for fault in faults {
        assert!(fault.fired() > 0);
        fault.lift();
    }
    sandbox.post("settings", json!({"read_lag": 0, "page_size": null}));
}
