//! One operation under faults: how it is started, and what can be seen of it.

use std::cell::Cell;
use std::collections::BTreeSet;

use eks_broker_e2e::{
    Broker, Call, Fault, Instance, Json, Poll, Request, Sandbox, State, wait_for,
};
use serde_json::{Value, json};

/// One of the few refusals that the broker takes to be hopeless.
pub const FOR_GOOD: &str = "UnsupportedAvailabilityZoneException";

pub struct Operation<'a> {
    pub sandbox: &'a Sandbox,
    pub broker: &'a mut Broker,
    instance: &'a Instance,
    start: Start<'a>,
    id: String,
    /// How many of the sandbox's calls have been looked at.
    seen: Cell<usize>,
    /// Holds `CreateCluster`, if the operation is to get no further.
    brake: Option<Fault<'a>>,
}

enum Start<'a> {
    Request(Request),
    /// An operator's, such as `roll-key`. The platform sees nothing of its operation.
    Command(&'static str),
    /// The broker's own, which has got as far as this hold.
    Held(Option<Fault<'a>>),
}

impl<'a> Operation<'a> {
    pub fn new(
        sandbox: &'a Sandbox,
        broker: &'a mut Broker,
        instance: &'a Instance,
        request: Request,
    ) -> Self {
        Self {
            sandbox,
            broker,
            instance,
            start: Start::Request(request),
            id: String::new(),
            seen: Cell::new(0),
            brake: None,
        }
    }

    pub fn by_command(self, command: &'static str) -> Self {
        Self { start: Start::Command(command), ..self }
    }

    pub fn held_by(self, hold: Fault<'a>) -> Self {
        Self { start: Start::Held(Some(hold)), ..self }
    }

    /// A rule for this instance's calls alone, but for the `spared` steps and calls.
    pub fn fault(&self, mut rule: Value, spared: &BTreeSet<String>) -> Fault<'a> {
        rule["cluster"] = json!(self.instance.cluster_name());
        rule["spare"] = json!(spared);
        self.sandbox.fault(rule)
    }

    /// The operation then counts as done once all that needs no cluster is.
    pub fn stop_short_of_a_cluster(&mut self) {
        let rule = json!({"action": "hold_before", "operation": "CreateCluster"});
        self.brake = Some(self.fault(rule, &BTreeSet::new()));
    }

    /// Fails an operation that stopped short, so that it fixes nothing from now on.
    pub fn end(mut self) {
        if let Some(brake) = self.brake.take() {
            let rule = json!({"action": "error", "operation": "CreateCluster", "code": FOR_GOOD});
            self.fault(rule, &BTreeSet::new());
            brake.lift_and_drop();
            self.instance.wait_until_failed();
        }
    }

    #[track_caller]
    pub fn start(&mut self) {
        let latest = || self.broker.show(&self.instance.id)["history"][0]["id"].text().to_owned();
        self.id = match &mut self.start {
            Start::Request(request) => request.send().has(202).operation(),
            Start::Command(command) => {
                self.broker.cli(&[command, &self.instance.id, "--no-wait"]).succeeds();
                latest()
            }
            Start::Held(hold) => {
                hold.take().unwrap().lift();
                latest()
            }
        };
    }

    #[track_caller]
    fn standing(&self) -> Poll {
        if let Start::Request(_) = self.start {
            return self.instance.poll_request().query("operation", &self.id).poll();
        }
        let history = self.broker.show(&self.instance.id)["history"].take();
        let own = history.items().iter().find(|it| it["id"] == self.id).unwrap();
        serde_json::from_value(own.clone()).unwrap()
    }

    #[track_caller]
    pub fn poll(&self) -> Poll {
        let braked = self.brake.as_ref().is_some_and(|brake| brake.fired() > 0);
        let stands_still = || braked && self.running_steps().len() == 1;
        // Asked twice, as the log may be read between one step's end and the next one's start.
        let stood_still = stands_still();
        let mut poll = self.standing();
        if poll.state == State::InProgress && stood_still && stands_still() {
            poll.state = State::Succeeded;
        }
        poll
    }

    /// Waits for `event`, or with `None` for success. It must not fail meanwhile.
    #[track_caller]
    pub fn next<T>(&self, mut event: impl FnMut(&str) -> Result<T, String>) -> Option<T> {
        wait_for("the operation to go on", || {
            let Poll { state, description } = self.poll();
            match state {
                State::Succeeded => Ok(None),
                State::Failed => panic!("{description}"),
                State::InProgress => event(&description).map(Some),
            }
        })
    }

    #[track_caller]
    pub fn wait_until_succeeded(&self) {
        self.next::<()>(|description| Err(description.to_owned()));
    }

    /// The calls made since this was last asked.
    pub fn new_calls(&self) -> Vec<Call> {
        let calls = self.sandbox.calls_after(self.seen.get());
        self.seen.set(self.seen.get() + calls.len());
        self.own(calls)
    }

    pub fn held(&self) -> Vec<Call> {
        let mut held = self.own(self.sandbox.held());
        held.retain(|call| self.brake.is_none() || call.operation != "CreateCluster");
        held
    }

    fn own(&self, mut calls: Vec<Call>) -> Vec<Call> {
        let cluster = Some(self.instance.cluster_name());
        calls.retain(|call| call.cluster == cluster);
        calls
    }

    /// The steps that have started and are not yet in sync, oldest first.
    pub fn running_steps(&self) -> Vec<String> {
        let log = self.broker.log();
        let mut running = Vec::new();
        let lines = log.lines().filter(|line| line.contains(&self.id));
        let events = ["\"started\"", "\"in sync\"", "\"set aside\""];
        let lines = lines.filter(|line| events.iter().any(|event| line.contains(event)));
        // The last line may be half written.
        for line in lines.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            if line["span"]["name"] == "revisit" {
                continue;
            }
            let step = || line["span"]["step"].text().to_owned();
            match line["message"].text() {
                "started" => running.push(step()),
                "in sync" | "set aside" => running.retain(|name| *name != step()),
                _ => {}
            }
        }
        running
    }
}

#[track_caller]
pub fn step_of(call: &Call) -> String {
    let step = call.step.clone();
    step.unwrap_or_else(|| panic!("no step is named in {call:?}"))
}
