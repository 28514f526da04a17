//! Why something in a cluster is not ready, in the words of its conditions and events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod, PodStatus};
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};

use super::connection::Kube;
use super::workloads::{self, Rollout};
use crate::components::control_plane::addon_offer::CNI;
use crate::scope::Result;

/// These say only that a pod is not ready.
const EMPTY_REASONS: [&str; 5] = [
    "ContainerCreating",
    "ContainersNotInitialized",
    "ContainersNotReady",
    "PodInitializing",
    "ReadinessGatesNotReady",
];

#[derive(Default)]
pub(crate) struct Reason {
    /// Empty if nothing gives one.
    pub text: String,
    /// When the oldest pod that is not ready was made, or last stopped being ready.
    pub since: Option<Timestamp>,
}

pub(crate) async fn of_workload(client: &Client, rollout: &Rollout) -> Result<Reason> {
    let Ok(selector) = Selector::try_from(rollout.selector.clone()) else {
        return Ok(Reason::default());
    };
    let pods = Api::<Pod>::namespaced(client.clone(), &rollout.namespace);
    let pods = pods.list(&ListParams::default().labels_from(&selector)).await?;
    let unready = pods.into_iter().filter_map(|pod| Some((unready_since(&pod)?, pod)));
    let Some((since, pod)) = unready.min_by_key(|(since, _)| *since) else {
        let text = match &rollout.failure {
            Some(failure) => Some(failure.clone()),
            None => latest_warning(client, &rollout.namespace, &rollout.name).await?,
        };
        return Ok(Reason { text: text.unwrap_or_default(), since: None });
    };
    let name = pod.name_any();
    let complaints = complaints(pod.status.unwrap_or_default());
    let telling = complaints.iter().find(|(reason, _)| !EMPTY_REASONS.contains(&reason.as_str()));
    let spell = |(reason, message): &(String, String)| format!("{reason}: {message}");
    let text = match telling {
        Some(complaint) => Some(spell(complaint)),
        None => latest_warning(client, &rollout.namespace, &name).await?,
    };
    Ok(Reason {
        text: text.or(complaints.first().map(spell)).unwrap_or_default(),
        since: Some(since),
    })
}

/// Of the workload that is named like the add-on, as `ebs-csi-node` is like `aws-ebs-csi-driver`.
pub(crate) async fn of_addon(kube: &Kube, addon: &str) -> Result<Option<String>> {
    let client = kube.client().await?;
    let stem = match addon {
        CNI => "aws-node",
        _ => addon.trim_start_matches("aws-").trim_end_matches("-driver"),
    };
    let mut rollouts = workloads::within(&client, "kube-system").await?.into_iter();
    let Some(rollout) = rollouts.find(|it| it.is_short() && it.name.starts_with(stem)) else {
        return Ok(None);
    };
    Ok(Some(of_workload(&client, &rollout).await?.text).filter(|text| !text.is_empty()))
}

/// `None` if it is ready, or on its way out.
fn unready_since(pod: &Pod) -> Option<Timestamp> {
    let mut conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
    let since = match conditions.find(|it| it.type_ == "Ready") {
        _ if pod.metadata.deletion_timestamp.is_some() => return None,
        Some(ready) if ready.status == "True" => return None,
        ready => ready.and_then(|it| it.last_transition_time.as_ref()),
    };
    Some(since.or(pod.metadata.creation_timestamp.as_ref())?.0)
}

/// Each reason with its message, the containers' first.
fn complaints(status: PodStatus) -> Vec<(String, String)> {
    let containers = [status.init_container_statuses, status.container_statuses];
    let containers = containers.into_iter().flatten().flatten();
    let waiting = containers.filter_map(|it| it.state?.waiting).map(|it| (it.reason, it.message));
    let unmet = status.conditions.into_iter().flatten().filter(|it| it.status == "False");
    let all = waiting.chain(unmet.map(|it| (it.reason, it.message)));
    all.filter_map(|(reason, message)| reason.zip(message)).collect()
}

/// About the object of that name.
pub(crate) async fn latest_warning(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<String>> {
    let about = ListParams::default().fields(&format!("type=Warning,involvedObject.name={name}"));
    let events = Api::<Event>::namespaced(client.clone(), namespace);
    let time = |event: &Event| {
        let last = event.last_timestamp.as_ref();
        last.or(event.metadata.creation_timestamp.as_ref()).map(|time| time.0)
    };
    let latest = events.list(&about).await?.into_iter().max_by_key(time);
    // That is a probe which has passed, so the failures before it are over.
    let latest = latest.filter(|event| event.reason.as_deref() != Some("ProbeWarning"));
    Ok(latest.and_then(|event| Some(format!("{}: {}", event.reason?, event.message?))))
}
