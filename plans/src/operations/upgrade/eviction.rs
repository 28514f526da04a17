//! Moving pods: one of each workload at a time, and only as their disruption budgets allow.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::EvictParams;
use kube::{Api, Client, ResourceExt};

use super::disruption::{self, Hold, full_name, is_ready, phase};
use crate::components::ingress::lb_controller;
use crate::components::kube::errors::if_found;
use crate::components::kube::listing;
use crate::components::kube::namespaces::{INGRESS, SYSTEM};
use crate::scope::{Result, StepError};

/// In settling times. A replacement that takes longer is taken to be broken for its own reasons.
const START_TIME: u32 = 5;

/// Every pod of a cluster, and the budgets over them.
pub(super) struct Pods {
    pub all: Vec<Pod>,
    budgets: Vec<PodDisruptionBudget>,
}

pub(super) enum Turn<'a> {
    /// Empty once none is left to move.
    Evict(Vec<&'a Pod>),
    /// To follow the words "waiting for".
    Wait(String),
    Held(StepError),
}

impl Pods {
    pub async fn list(client: &Client) -> Result<Self> {
        Ok(Self { all: listing::all(client).await?, budgets: listing::all(client).await? })
    }

    pub fn hold_on(&self, pod: &Pod) -> Option<Hold> {
        disruption::hold_on(pod, &self.budgets)
    }

    /// What to do next about the unfinished pods that `must_move`.
    pub fn turn(&self, settle_time: Duration, must_move: impl Fn(&Pod) -> bool) -> Turn<'_> {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        let young_since = Timestamp::now() - settle_time * START_TIME;
        // On a dead node, or under a finalizer, a pod stays listed long after it was to stop.
        let is_overdue = |pod: &Pod| {
            pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| due.0 < young_since)
        };
        for pod in self.all.iter().filter(|pod| !has_finished(pod) && !is_overdue(pod)) {
            let workload = controller(pod).map_or(pod.metadata.uid.as_ref(), |by| Some(&by.uid));
            workloads.entry(workload).or_default().push(pod);
        }
        let is_young = |pod: &Pod| pod.creation_timestamp().is_some_and(|t| t.0 > young_since);
        let is_starting = |pod: &Pod| is_young(pod) && !is_ready(pod);
        // Only the controller tells the load balancer of Traefik's new pods, so it moves first.
        let controller_pod = workloads
            .values()
            .flatten()
            .copied()
            .find(|pod| is_lb_controller(pod) && (must_move(pod) || is_starting(pod)));
        let mut evict = Vec::new();
        let mut in_flux = None;
        let mut holds = Vec::new();
        for pods in workloads.values() {
            let find = |test: &dyn Fn(&Pod) -> bool| pods.iter().copied().find(|pod| test(pod));
            let unready = find(&|pod| must_move(pod) && !is_ready(pod));
            let Some(next) = unready.or_else(|| find(&must_move)) else {
                continue;
            };
            if let Some(pod) = controller_pod.filter(|_| is_in(next, INGRESS)) {
                if !must_move(pod) {
                    in_flux = Some(format!("pod {} to start", full_name(pod)));
                }
            } else if let Some(pod) = find(&|pod| pod.metadata.deletion_timestamp.is_some()) {
                in_flux = Some(format!("pod {} to stop", full_name(pod)));
            } else if let Some(pod) = find(&is_starting) {
                in_flux = Some(format!("pod {} to start", full_name(pod)));
            } else if let Some(hold) = self.hold_on(next) {
                holds.push(hold);
            } else {
                evict.push(next);
            }
        }
        if !evict.is_empty() {
            Turn::Evict(evict)
        } else if let Some(what) = in_flux {
            Turn::Wait(what)
        } else if let Some(why) = disruption::describe(holds.iter().filter(|hold| hold.lasting)) {
            Turn::Held(disruption::not_forced(&why))
        } else if let Some(why) = disruption::describe(&holds) {
            Turn::Wait(format!("more pods to be ready, since {why}"))
        } else {
            Turn::Evict(evict)
        }
    }
}

/// The call is made only once the future is polled.
pub(super) fn evict(client: &Client, pod: &Pod) -> impl Future<Output = Result<()>> + use<> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let full_name = full_name(pod);
    async move {
        tracing::info!("evicting pod {full_name}");
        if_found(pods.evict(&name, &EvictParams::default()).await).map(drop)
    }
}

fn is_in(pod: &Pod, namespace: &str) -> bool {
    pod.metadata.namespace.as_deref() == Some(namespace)
}

fn is_lb_controller(pod: &Pod) -> bool {
    let name = pod.labels().get("app.kubernetes.io/name");
    is_in(pod, SYSTEM) && name.is_some_and(|name| name == lb_controller::NAME)
}

pub(super) fn controller(pod: &Pod) -> Option<&OwnerReference> {
    pod.owner_references().iter().find(|owner| owner.controller == Some(true))
}

/// Such a pod belongs to its node, so no drain moves it.
pub(super) fn stays_with_its_node(pod: &Pod) -> bool {
    controller(pod).is_some_and(|by| ["DaemonSet", "Node"].contains(&&*by.kind))
}

pub(super) fn has_finished(pod: &Pod) -> bool {
    ["Succeeded", "Failed"].contains(&phase(pod))
}

pub(super) fn node_of(pod: &Pod) -> &str {
    let name = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
    name.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use serde_json::{from_value, json};

    use super::*;

    /// Just made. The node called `old` is to be emptied.
    fn pod(namespace: &str, app: &str, node: &str, ready: &str) -> Pod {
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app,
            "controller": true,
        });
        from_value(json!({
            "metadata": {
                "namespace": namespace, "name": app, "creationTimestamp": Timestamp::now(),
                "labels": {"app.kubernetes.io/name": app}, "ownerReferences": [owner],
            },
            "spec": {"containers": [], "nodeName": node},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]},
        }))
        .unwrap()
    }

    fn evicted(all: Vec<Pod>) -> Vec<String> {
        let budgets = Vec::new();
        let pods = Pods { all, budgets };
        match pods.turn(Duration::from_mins(1), |pod| node_of(pod) == "old") {
            Turn::Evict(next) => next.into_iter().map(ResourceExt::name_any).collect(),
            Turn::Wait(_) | Turn::Held(_) => Vec::new(),
        }
    }

    #[test]
    fn a_pod_that_should_have_stopped_long_ago_holds_nothing_up() {
        let with_one_due_at = |due| {
            let mut stopping = pod("team", "web", "old", "False");
            stopping.metadata.deletion_timestamp = Some(Time(due));
            evicted(vec![stopping, pod("team", "web", "old", "True")])
        };
        assert_eq!(with_one_due_at(Timestamp::now()), [""; 0]);
        assert_eq!(with_one_due_at(Timestamp::UNIX_EPOCH), ["web"]);
    }

    #[test]
    fn one_pod_of_a_workload_goes_at_a_time_and_traefik_after_the_load_balancer_controller() {
        let web = |node, ready| pod("team", "web", node, ready);
        assert_eq!(evicted(vec![web("old", "True"); 2]), ["web"]);
        assert_eq!(evicted(vec![web("old", "True"), web("new", "False")]), [""; 0]);

        let name = lb_controller::NAME;
        let with_controller = |node, ready| {
            let traefik = pod(INGRESS, "traefik", "old", "True");
            evicted(vec![traefik, pod(SYSTEM, name, node, ready)])
        };
        assert_eq!(with_controller("old", "True"), [name]);
        assert_eq!(with_controller("new", "False"), [""; 0]);
        assert_eq!(with_controller("new", "True"), ["traefik"]);
    }
}
