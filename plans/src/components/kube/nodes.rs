//! Which of a cluster's nodes are not ready.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Client, ResourceExt};

use super::listing;
use crate::scope::Result;

pub(crate) struct Unready {
    pub name: String,
    pub why: String,
    pub since: Option<Timestamp>,
}

/// How many there are in all, and those that are not ready. One that is being removed is neither.
pub(crate) async fn survey(client: &Client) -> Result<(usize, Vec<Unready>)> {
    let mut nodes = listing::all::<Node>(client).await?;
    nodes.retain(|node| node.metadata.deletion_timestamp.is_none());
    Ok((nodes.len(), nodes.into_iter().filter_map(unready).collect()))
}

fn unready(node: Node) -> Option<Unready> {
    let name = node.name_any();
    let created = node.creation_timestamp();
    let mut conditions = node.status.into_iter().flat_map(|it| it.conditions).flatten();
    let ready = conditions.find(|it| it.type_ == "Ready").unwrap_or_default();
    (ready.status != "True").then(|| Unready {
        name,
        why: ready.message.or(ready.reason).unwrap_or_default(),
        since: ready.last_transition_time.or(created).map(|time| time.0),
    })
}
