//! What of a backup a new cluster could not hold, as far as its spec alone tells.

use eks_broker_catalog::{ClusterSpec, Compute, NodePool, Operator, PodSecurity, QuotaResource};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::Deserialize;
use serde_json::Value;

use super::claims;
use super::restoration::named;
use crate::components::backups::contents::{CLAIM, Contents, SavedObject};
use crate::components::ebs::ebs_driver;
use crate::components::efs::efs_driver;
use crate::components::extras::secrets_store;
use crate::components::kube::quantity;

/// The groups of namespaced kinds that every cluster has.
const BUILT_IN: [&str; 8] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
];
const COUNTED: [(QuotaResource, &str); 5] = [
    (QuotaResource::PersistentVolumeClaims, CLAIM),
    (QuotaResource::Services, "Service"),
    (QuotaResource::Ingresses, "Ingress"),
    (QuotaResource::Secrets, "Secret"),
    (QuotaResource::ConfigMaps, "ConfigMap"),
];

/// The error is for the user.
pub(crate) fn check(contents: &Contents, spec: &ClusterSpec) -> Result<(), String> {
    let mut misfits = Vec::new();
    for namespace in contents.objects.iter().map(SavedObject::namespace).unique() {
        if !spec.namespaces.contains(namespace) {
            misfits.push(format!("{namespace} is not among its namespaces"));
            continue;
        }
        let own: Vec<_> =
            contents.objects.iter().filter(|it| it.namespace() == namespace).collect();
        for saved in &own {
            misfits.extend(
                misfit(saved, contents, spec).map(|why| format!("{} {why}", saved.title())),
            );
        }
        misfits.extend(over_quota(&own, spec).map(|why| format!("{namespace} {why}")));
    }
    if misfits.is_empty() {
        return Ok(());
    }
    Err(format!(
        "The new instance cannot hold all of the backup: {}. Choose a plan and parameters that \
         can, or list what to leave out in restore_except.",
        named(&misfits)
    ))
}

fn misfit(saved: &SavedObject, contents: &Contents, spec: &ClusterSpec) -> Option<String> {
    let is_fargate = spec.compute == Compute::Fargate;
    let name = saved.claim_name();
    let has_class = |class: &str| {
        let own = &saved.object.data["spec"];
        let templates = own["volumeClaimTemplates"].as_array().into_iter().flatten();
        let mut claims = templates.map(|it| &it["spec"]).chain(name.as_ref().map(|_| own));
        claims.any(|claim| claim["storageClassName"] == class)
    };
    let is_ebs = name.is_some() && contents.volumes.iter().any(|it| it.claim == name);
    let is_efs = contents.directories.iter().any(|it| Some(&it.claim) == name.as_ref());
    let group = saved.resource().group;
    let why = if is_fargate && (is_ebs || has_class(ebs_driver::CLASS)) {
        "needs EBS, which Fargate lacks"
    } else if !spec.efs && (is_efs || has_class(efs_driver::CLASS)) {
        "needs efs"
    } else if is_fargate && saved.kind() == "DaemonSet" {
        "cannot run on Fargate"
    } else if !may_have(&group, spec) {
        return Some(format!("needs {group}, which it would lack"));
    } else {
        return pod_of(saved).and_then(|pod| pod_misfit(&pod, spec));
    };
    Some(why.to_owned())
}

/// Only a cluster can tell which kinds a plan's own additions bring.
fn may_have(group: &str, spec: &ClusterSpec) -> bool {
    let is_brokers = match group {
        "solr.apache.org" | "zookeeper.pravega.io" => spec.operators.contains(&Operator::Solr),
        secrets_store::GROUP => spec.secrets_store,
        _ if group.ends_with(".toolkit.fluxcd.io") => spec.gitops.is_some(),
        _ => BUILT_IN.contains(&group),
    };
    is_brokers || !spec.additions.is_empty()
}

fn pod_of(saved: &SavedObject) -> Option<PodSpec> {
    let spec = &saved.object.data["spec"];
    let pod: &Value = match saved.kind() {
        "Pod" => spec,
        "CronJob" => &spec["jobTemplate"]["spec"]["template"]["spec"],
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => &spec["template"]["spec"],
        _ => return None,
    };
    PodSpec::deserialize(pod).ok()
}

fn pod_misfit(pod: &PodSpec, spec: &ClusterSpec) -> Option<String> {
    let containers = || pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let mut images = containers().filter_map(|container| container.image.as_deref());
    if let Some(image) = images.find(|image| !spec.allowed_registries.allow(image)) {
        return Some(format!("has the image {image:.100}, whose registry the plan does not allow"));
    }
    let pool = pod.node_selector.as_ref().and_then(|labels| labels.get(NodePool::NAME_LABEL));
    let pools = spec.compute.pools();
    if let Some(pool) = pool.filter(|name| pools.iter().all(|it| it.name.as_ref() != Some(name))) {
        return Some(format!("needs the node pool {pool}"));
    }
    let is_restricted = containers().all(|container| is_restricted(container, pod));
    (spec.pod_security == PodSecurity::Restricted && !is_restricted)
        .then(|| "does not meet the restricted Pod Security Standard".to_owned())
}

/// What that standard asks beyond the baseline, which every saved workload has met.
fn is_restricted(container: &Container, pod: &PodSpec) -> bool {
    let own = container.security_context.clone().unwrap_or_default();
    let shared = pod.security_context.clone().unwrap_or_default();
    let capabilities = own.capabilities.unwrap_or_default();
    own.allow_privilege_escalation == Some(false)
        && own.run_as_non_root.or(shared.run_as_non_root) == Some(true)
        && own.run_as_user.or(shared.run_as_user) != Some(0)
        && own.seccomp_profile.or(shared.seccomp_profile).is_some_and(|it| it.type_ != "Unconfined")
        && capabilities.drop.iter().flatten().any(|name| name == "ALL")
        && capabilities.add.iter().flatten().all(|name| name == "NET_BIND_SERVICE")
}

fn over_quota(objects: &[&SavedObject], spec: &ClusterSpec) -> Option<String> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |it| it.kind() == kind);
    let asked =
        of_kind(CLAIM).filter_map(|it| quantity::value(claims::requested(&claims::spec_of(it))?));
    let storage = (QuotaResource::Storage, (asked.sum::<f64>() / f64::from(1 << 30)).ceil() as u64);
    let counts = COUNTED.map(|(resource, kind)| (resource, of_kind(kind).count() as u64));
    let limits = spec.quota.limits();
    counts.into_iter().chain([storage]).find_map(|(resource, used)| {
        let limit = limits.get(&resource).filter(|limit| used > **limit)?;
        Some(format!("has {used} of {resource}, and the plan's quota is {limit}"))
    })
}
