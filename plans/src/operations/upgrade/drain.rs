//! Emptying a node group that another replaces.
//!
//! `DeleteNodegroup` gives pods some minutes and then stops them whatever their budgets say, so
//! the broker drains the nodes itself first.

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::eviction::{Pods, Turn, evict, node_of, stays_with_its_node};
use crate::components::compute::node_group;
use crate::components::kube::Kube;
use crate::scope::{Change, Observed, Present, Result, Seen, StepContext, StepError, digest};

/// On a node that the broker has cordoned: when. It is stored data.
const CORDONED_AT: &str = "eks-broker/cordoned-at";

pub(crate) async fn unwanted_groups(cx: StepContext, kube: Kube) -> Observed<()> {
    let mut groups = Vec::new();
    for group in node_group::ours(&cx).await? {
        groups.push(group.nodegroup_name.present("a node group's name")?);
    }
    // Those that stay come first, so that there is somewhere for the pods to go.
    groups.sort_by_key(|name| !cx.keeps(name));
    let client = kube.client().await?;
    let mut changes = Vec::new();
    let mut leaving = Vec::new();
    for name in &groups {
        let nodes = nodes_of(&client, name).await?;
        if cx.keeps(name) {
            changes.extend(reopen(&client, name, nodes));
        } else {
            changes.extend(cordon(&client, name, &nodes));
            leaving.push((name, nodes));
        }
    }
    // All are cordoned before any is drained, or a pod could move from one to the next.
    if !changes.is_empty() {
        return Seen::after(changes, ());
    }
    for (name, nodes) in leaving {
        let seen = drain(&cx, &client, name, nodes).await?;
        if !seen.is_in_sync() {
            return Ok(seen);
        }
    }
    Ok(Seen::InSync(()))
}

pub(super) async fn nodes_of(client: &Client, group: &str) -> Result<Vec<Node>> {
    let members = ListParams::default().labels(&format!("eks.amazonaws.com/nodegroup={group}"));
    Ok(Api::all(client.clone()).list(&members).await?.items)
}

/// An update that failed may have begun to drain the group that is now to stay.
fn reopen(client: &Client, group: &str, mut nodes: Vec<Node>) -> Option<Change> {
    nodes.retain(|node| cordoned_at(node).is_some());
    (!nodes.is_empty()).then(|| {
        let key = format!("reopen {group}");
        let activity = "letting pods onto node group";
        let uncordon = set_cordon(client.clone(), nodes, None);
        Change::update(key, format!("{activity} {group}"), uncordon)
    })
}

fn cordon(client: &Client, group: &str, nodes: &[Node]) -> Option<Change> {
    let is_closed = |node: &Node| {
        let spec = node.spec.as_ref();
        cordoned_at(node).is_some() && spec.is_some_and(|spec| spec.unschedulable == Some(true))
    };
    let open: Vec<_> = nodes.iter().filter(|n| !is_closed(n)).cloned().collect();
    (!open.is_empty()).then(|| {
        let key = format!("cordon {}", fingerprint(&open));
        let cordon = set_cordon(client.clone(), open, Some(Timestamp::now()));
        Change::update(key, activity(group), cordon)
    })
}

fn activity(group: &str) -> String {
    format!("draining node group {group}")
}

async fn drain(cx: &StepContext, client: &Client, group: &str, closed: Vec<Node>) -> Observed<()> {
    // A pod that came later tolerates the cordon, so it would only come back.
    let was_there = |pod: &Pod| {
        let node = closed.iter().find(|node| node.name_any() == node_of(pod));
        let since = node.and_then(cordoned_at);
        since.is_some() && pod.creation_timestamp().map(|time| time.0) <= since
    };
    let pods = Pods::list(client).await?;
    match pods
        .turn(cx.settings.pacing.settle_time, |pod| was_there(pod) && !stays_with_its_node(pod))
    {
        Turn::Wait(what) => Seen::waiting(what),
        Turn::Held(error) => Err(error),
        Turn::Evict(next) if next.is_empty() => Ok(Seen::InSync(())),
        Turn::Evict(next) => {
            let key = format!("evict {}", fingerprint(next.iter().copied()));
            let evictions: Vec<_> = next.into_iter().map(|pod| evict(client, pod)).collect();
            Seen::needs(Change::update(key, activity(group), async {
                for eviction in evictions {
                    eviction.await?;
                }
                Ok::<_, StepError>(())
            }))
        }
    }
}

async fn set_cordon(client: Client, nodes: Vec<Node>, at: Option<Timestamp>) -> Result<()> {
    let patch = Patch::Merge(json!({
        "metadata": {"annotations": {CORDONED_AT: at}},
        "spec": {"unschedulable": at.is_some()},
    }));
    let api = Api::<Node>::all(client);
    let params = PatchParams::default();
    for node in nodes {
        api.patch(&node.name_any(), &params, &patch).await?;
    }
    Ok(())
}

fn cordoned_at(node: &Node) -> Option<Timestamp> {
    node.annotations().get(CORDONED_AT)?.parse().ok()
}

fn fingerprint<'a, K: ResourceExt + 'a>(objects: impl IntoIterator<Item = &'a K>) -> String {
    digest(&objects.into_iter().filter_map(K::uid).join(" "), 16)
}
