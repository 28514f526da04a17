//! Whether the system's own workloads run.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::Client;

use super::connection::Kube;
use super::{listing, namespaces, reasons};
use crate::scope::{Observed, Result, Seen, StepContext};

/// Where a Deployment, a DaemonSet or a StatefulSet stands.
pub(crate) struct Rollout {
    pub namespace: String,
    pub name: String,
    pub selector: LabelSelector,
    pub wanted: i32,
    pub available: i32,
    /// Its controller has seen its spec, and no pod is of an older one.
    pub is_current: bool,
    /// Why its controller cannot make a pod, where that is among its conditions.
    pub failure: Option<String>,
}

impl Rollout {
    fn of(metadata: ObjectMeta, observed: Option<i64>, selector: LabelSelector) -> Self {
        Self {
            is_current: observed >= metadata.generation,
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            selector,
            wanted: 0,
            available: 0,
            failure: None,
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is_short(&self) -> bool {
        self.available < self.wanted
    }
}

impl From<Deployment> for Rollout {
    fn from(it: Deployment) -> Self {
        let spec = it.spec.unwrap_or_default();
        let status = it.status.unwrap_or_default();
        let mut rollout = Self::of(it.metadata, status.observed_generation, spec.selector);
        rollout.wanted = spec.replicas.unwrap_or(1);
        rollout.available = status.available_replicas.unwrap_or(0);
        let counts = [status.replicas, status.updated_replicas];
        rollout.is_current &= counts.map(|count| count.unwrap_or(0)) == [rollout.wanted; 2];
        let mut conditions = status.conditions.into_iter().flatten();
        let failure = conditions.find(|it| it.type_ == "ReplicaFailure" && it.status == "True");
        rollout.failure = failure.and_then(|it| it.message);
        rollout
    }
}

impl From<DaemonSet> for Rollout {
    fn from(it: DaemonSet) -> Self {
        let spec = it.spec.unwrap_or_default();
        let status = it.status.unwrap_or_default();
        let mut rollout = Self::of(it.metadata, status.observed_generation, spec.selector);
        rollout.wanted = status.desired_number_scheduled;
        rollout.available = status.number_available.unwrap_or(0);
        rollout.is_current &= status.updated_number_scheduled.unwrap_or(0) >= rollout.wanted;
        rollout
    }
}

/// Its pods need not be updated: that may be left to whoever deletes them.
impl From<StatefulSet> for Rollout {
    fn from(it: StatefulSet) -> Self {
        let spec = it.spec.unwrap_or_default();
        let status = it.status.unwrap_or_default();
        let mut rollout = Self::of(it.metadata, status.observed_generation, spec.selector);
        rollout.wanted = spec.replicas.unwrap_or(1);
        rollout.available = status.available_replicas.unwrap_or(0);
        rollout
    }
}

async fn system_namespaces(client: &Client) -> Result<Vec<String>> {
    let ours = namespaces::of_use(client, "system").await?.into_iter().filter_map(|it| it.name);
    Ok(["kube-system".to_owned()].into_iter().chain(ours).collect())
}

pub(crate) async fn within(client: &Client, namespace: &str) -> Result<Vec<Rollout>> {
    let deployments = listing::within::<Deployment>(client, namespace).await?.into_iter();
    let daemons = listing::within::<DaemonSet>(client, namespace).await?.into_iter();
    let stateful = listing::within::<StatefulSet>(client, namespace).await?.into_iter();
    let rollouts = deployments.map(Rollout::from).chain(daemons.map(Rollout::from));
    Ok(rollouts.chain(stateful.map(Rollout::from)).collect())
}

pub(crate) async fn all(client: &Client) -> Result<Vec<Rollout>> {
    let mut rollouts = Vec::new();
    for namespace in system_namespaces(client).await? {
        rollouts.extend(within(client, &namespace).await?);
    }
    Ok(rollouts)
}

pub(crate) async fn available(_: StepContext, kube: Kube) -> Observed<()> {
    let client = kube.client().await?;
    for namespace in system_namespaces(&client).await? {
        let mut rollouts = within(&client, &namespace).await?.into_iter();
        if let Some(rollout) = rollouts.find(|it| it.is_short() || !it.is_current) {
            let why = reasons::of_workload(&client, &rollout).await?;
            return Seen::waiting_with(format!("{} to be available", rollout.title()), &why.text);
        }
    }
    Ok(Seen::InSync(()))
}
