//! Requests in any order, against a model of what the specification says each must get.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::cloud::Act;
use super::*;
use crate::model::Kind::{Deprovision, Provision, Update};
use crate::model::Phase::{
    self, CreateFailed, Creating, DeleteFailed, Deleted, Deleting, Ready, Updating,
};

#[derive(Clone, Copy, Debug)]
enum Event {
    Create {
        namespace: &'static str,
    },
    Update,
    Delete,
    Bind {
        id: &'static str,
        role: &'static str,
    },
    Unbind {
        id: &'static str,
    },
    /// The cloud lets the running operation end.
    End {
        well: bool,
    },
}

struct Model {
    phase: Phase,
    namespace: &'static str,
    operation: Value,
    built: bool,
    roles: BTreeMap<&'static str, &'static str>,
}

fn events() -> impl Strategy<Value = Vec<(&'static str, Event)>> {
    let of = |choices: &'static [&'static str]| prop::sample::select(choices);
    let event = prop_oneof![
        3 => of(&["one", "one", "two"]).prop_map(|namespace| Event::Create { namespace }),
        1 => Just(Event::Update),
        1 => Just(Event::Delete),
        3 => (of(&["x", "y"]), of(&["edit", "view"])).prop_map(|(id, role)| Event::Bind { id, role }),
        2 => of(&["x", "y"]).prop_map(|id| Event::Unbind { id }),
        3 => prop::bool::weighted(0.75).prop_map(|well| Event::End { well }),
    ];
    prop::collection::vec((of(&["a", "a", "b"]), event), 20..60)
}

impl Model {
    fn absent() -> Self {
        Self {
            phase: Deleted,
            namespace: "",
            operation: Value::Null,
            built: false,
            roles: BTreeMap::new(),
        }
    }

    async fn step(&mut self, broker: &Broker, instance: &str, event: Event) {
        let binding = |id| format!("{instance}/service_bindings/{id}");
        match event {
            Event::Create { namespace } => {
                let reply = broker.provision(instance, json!({ "namespaces": [namespace] })).await;
                match self.phase {
                    Deleted => {
                        *self = Self {
                            phase: Creating,
                            namespace,
                            operation: reply.is(202),
                            ..Self::absent()
                        }
                    }
                    _ if namespace != self.namespace => drop(reply.is(409)),
                    Creating | CreateFailed => assert_eq!(reply.is(202), self.operation),
                    Ready | Updating => drop(reply.is(200)),
                    Deleting => reply.says(422, "ConcurrencyError"),
                    DeleteFailed => drop(reply.is(409)),
                }
            }
            Event::Update => match (self.phase, broker.update(instance, json!({})).await) {
                (Deleted, reply) => drop(reply.is(404)),
                (Ready, reply) => (self.phase, self.operation) = (Updating, reply.is(202)),
                (Updating, reply) => assert_eq!(reply.is(202), self.operation),
                (_, reply) => drop(reply.is(422)),
            },
            Event::Delete => match (self.phase, broker.delete(instance).await) {
                (Deleted, reply) => drop(reply.is(410)),
                (Deleting, reply) => assert_eq!(reply.is(202), self.operation),
                (_, reply) => {
                    let earlier = std::mem::replace(&mut self.operation, reply.is(202));
                    assert_ne!(earlier, self.operation);
                    self.phase = Deleting;
                }
            },
            Event::Bind { id, role } => {
                let status = match (self.phase, self.roles.get(id)) {
                    (Deleted, _) => 404,
                    (Creating | Deleting, _) => 422,
                    (CreateFailed | DeleteFailed, _) => 400,
                    (Ready | Updating, Some(&held)) if held == role => 200,
                    (Ready | Updating, Some(_)) => 409,
                    (Ready | Updating, None) => 201,
                };
                broker.bind(&binding(id), true, json!({ "role": role })).await.is(status);
                if status == 201 {
                    self.roles.insert(id, role);
                }
            }
            Event::Unbind { id } => {
                broker.delete(&binding(id)).await.is(self.roles.remove(id).map_or(410, |_| 200));
            }
            Event::End { well } => self.end(broker, instance, well).await,
        }
        broker.get(instance).await.is(match self.phase {
            Updating => 422,
            _ if self.built => 200,
            _ => 404,
        });
        for id in ["x", "y"] {
            let bound = self.roles.contains_key(id);
            broker.get(&binding(id)).await.is(if bound { 200 } else { 404 });
            assert_eq!(
                broker.cloud.world().tokens.contains_key(&(instance.into(), id.into())),
                bound
            );
        }
    }

    async fn end(&mut self, broker: &Broker, instance: &str, well: bool) {
        let (kind, phase) = match (self.phase, well) {
            (Creating, true) => (Provision, Ready),
            (Creating, false) => (Provision, CreateFailed),
            (Updating, _) => (Update, Ready),
            (Deleting, true) => (Deprovision, Deleted),
            (Deleting, false) => (Deprovision, DeleteFailed),
            _ => return,
        };
        broker.poll(instance).await.says(200, "in progress");
        broker.cloud.will(kind, instance, if well { Act::Succeed } else { Act::Fail });
        broker.ends(instance, if well { "succeeded" } else { "failed" }).await;
        broker.cloud.will(kind, instance, Act::Hang);
        assert_eq!(
            broker.cloud.world().clusters.contains(instance) || phase == DeleteFailed,
            phase != Deleted
        );
        self.built |= phase == Ready;
        self.phase = phase;
        if phase == Deleted {
            *self = Self::absent();
        }
    }
}

async fn play(events: Vec<(&'static str, Event)>) {
    let broker = Broker::start().await;
    let mut models = BTreeMap::from(["a", "b"].map(|id| (id, Model::absent())));
    for id in models.keys() {
        broker.cloud.will(Provision, id, Act::Hang);
        broker.cloud.will(Update, id, Act::Hang);
        broker.cloud.will(Deprovision, id, Act::Hang);
    }
    let ending =
        models.keys().flat_map(|&id| [(id, Event::Delete), (id, Event::End { well: true })]);
    for (id, event) in events.into_iter().chain(ending.collect::<Vec<_>>()) {
        models.get_mut(id).unwrap().step(&broker, id, event).await;
    }
    let world = broker.cloud.world();
    assert!(world.clusters.is_empty() && world.tokens.is_empty() && world.overlaps == 0);
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(217),
        max_shrink_time: 30_000,
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn requests_in_any_order_get_the_specified_answers_and_leak_nothing(events in events()) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play(events));
    }
}
