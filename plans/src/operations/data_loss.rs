//! Refusing an update that would take a tenant's data with it.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Operator};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::discovery::{Discovery, Scope, verbs};
use kube::{Api, Client, ResourceExt};

use crate::aws::availability::Machines;
use crate::components::control_plane::cluster;
use crate::components::ebs::volume_zones;
use crate::components::efs::{efs_driver, file_system};
use crate::components::extras::{in_use, operator_rights, solr};
use crate::components::kube::connection::Kube;
use crate::components::kube::namespaces::dropped_by;
use crate::components::kube::tracked_objects;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::step::{Observed, Seen};

/// What Kubernetes or the broker puts in every namespace, as kind and name.
const FURNITURE: [(&str, &str); 5] = [
    ("ConfigMap", "kube-root-ca.crt"),
    (
        "NetworkPolicy",
        crate::components::tenancy::network_policy::NAME,
    ),
    ("ResourceQuota", crate::components::tenancy::quota::NAME),
    (
        "RoleBinding",
        crate::components::ingress::traefik::ROLE_BINDING,
    ),
    ("ServiceAccount", "default"),
];
/// Groups that hold only what is derived from other things.
const DERIVED_GROUPS: [&str; 4] = [
    "aquasecurity.github.io",
    "events.k8s.io",
    "metrics.k8s.io",
    "vpcresources.k8s.aws",
];

/// In preflight. An update that drops nothing needs no API, as it may be what opens the API again.
pub(crate) async fn check(cx: Cx, (spec, machines): (Arc<ClusterSpec>, Machines)) -> Observed<()> {
    let nodes = volume_zones::outlook(&cx, &spec, &machines).await?;
    let drops = cx.had(|old| {
        !old.namespaces.is_subset(&spec.namespaces)
            || !old.operators.is_subset(&spec.operators)
            || old.efs && !spec.efs
            || in_use::may_drop(old, &spec)
    });
    if nodes.is_none() && !drops {
        return Ok(Seen::InSync(()));
    }
    let checked = async {
        let cluster = cluster::find_ours(&cx).await?;
        let cluster = cluster.ok_or_else(|| StepError::lost("the cluster"))?;
        let client = Kube::new(&cx, cluster.try_into()?).client().await?;
        if let Some(nodes) = &nodes {
            nodes.check(&client).await?;
        }
        nothing_dropped_is_used(&cx, &client, &spec).await
    };
    checked
        .await
        .map(Seen::InSync)
        .map_err(|fault| match fault.is_transient() {
            true => StepError::not_yet(format!(
                "what the update drops cannot be checked for use: {fault}"
            )),
            false => fault,
        })
}

/// Right before anything is removed: a tenant may have begun to use it since preflight, or an
/// update that failed may have added it.
pub(crate) async fn check_again(
    cx: Cx,
    (kube, spec, machines): (Kube, Arc<ClusterSpec>, Machines),
) -> Observed<()> {
    let client = kube.client().await?;
    if let Some(nodes) = volume_zones::outlook(&cx, &spec, &machines).await? {
        nodes.check(&client).await?;
    }
    nothing_dropped_is_used(&cx, &client, &spec)
        .await
        .map(Seen::InSync)
}

pub(crate) async fn is_empty(client: &Client, namespace: &str) -> Result<(), StepError> {
    let what = format!("the update would delete namespace {namespace}");
    let user = occupant(client, namespace).await?;
    user.map_or(Ok(()), |user| Err(refusal(&what, &user)))
}

pub(crate) fn refusal(what: &str, user: &str) -> StepError {
    StepError::fatal(format!(
        "{what}, and there is still {user}. Delete what you no longer need, then update again. \
         That destroys the data in it, so copy out first what you want to keep."
    ))
}

async fn nothing_dropped_is_used(
    cx: &Cx,
    client: &Client,
    spec: &ClusterSpec,
) -> Result<(), StepError> {
    for name in dropped_by(client, spec).await? {
        is_empty(client, &name).await?;
    }
    let namespaces = Api::<Namespace>::all(client.clone());
    // A claim may name the class where there never was a file system.
    if !spec.efs
        && (cx.had(|old| old.efs) || file_system::exists(cx).await?)
        && let Some(user) = file_system_user(client).await?
    {
        return Err(refusal("the update would delete the file system", &user));
    }
    if !spec.operators.contains(&Operator::Solr)
        && (namespaces.get_metadata_opt(solr::NAMESPACE).await?).is_some()
        && let Some(user) = solr_user(client).await?
    {
        return Err(refusal("the update would remove the Solr operator", &user));
    }
    in_use::check(cx, client, spec).await
}

/// Anything that a tenant put in the namespace, or a binding to it.
async fn occupant(client: &Client, namespace: &str) -> Result<Option<String>, StepError> {
    let discovery = Discovery::new(client.clone())
        .exclude(&DERIVED_GROUPS)
        .run()
        .await?;
    for (kind, can) in discovery
        .groups()
        .flat_map(|group| group.resources_by_stability())
    {
        if can.scope != Scope::Namespaced
            || !can.supports_operation(verbs::LIST)
            || kind.kind == "Event"
        {
            continue;
        }
        let objects = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
        let objects = objects
            .list_metadata(&ListParams::default())
            .await?
            .into_iter();
        let mut names = objects
            .filter(|o| o.owner_references().is_empty() || kind.kind == "PersistentVolumeClaim")
            .filter(|o| {
                !o.labels()
                    .contains_key(crate::components::tenancy::workload_accounts::LABEL)
            })
            .filter(|o| {
                !tracked_objects::is_listed(&o.metadata) || kind.kind == "PersistentVolumeClaim"
            })
            .map(|o| o.name_any());
        let is_furniture = |name: &str| {
            FURNITURE.contains(&(&*kind.kind, name))
                || kind.kind == "RoleBinding" && operator_rights::BINDINGS.contains(&name)
        };
        match names.find(|name| !is_furniture(name)) {
            Some(name) if name.starts_with(crate::operations::bind::BINDING_PREFIX) => {
                return Ok(Some("a binding or service key for it".to_owned()));
            }
            Some(name) => return Ok(Some(format!("{} {name} in it", kind.kind))),
            None => {}
        }
    }
    Ok(None)
}

/// A claim that waits for its volume has only a class, and one on Fargate may have none.
async fn file_system_user(client: &Client) -> Result<Option<String>, StepError> {
    let claims = Api::<PersistentVolumeClaim>::all(client.clone());
    let mut claims = claims.list(&ListParams::default()).await?.into_iter();
    let of_class = |claim: &PersistentVolumeClaim| {
        let class = claim
            .spec
            .as_ref()
            .and_then(|s| s.storage_class_name.as_deref());
        class == Some(efs_driver::CLASS)
    };
    if let Some(claim) = claims.find(of_class) {
        let namespace = claim.namespace().unwrap_or_default();
        return Ok(Some(format!("claim {namespace}/{}", claim.name_any())));
    }
    let volumes = bound_volumes(client, efs_driver::DRIVER).await?;
    Ok(volumes.first().map(claim_of))
}

pub(crate) async fn bound_volumes(
    client: &Client,
    driver: &str,
) -> Result<Vec<PersistentVolume>, StepError> {
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let mut volumes = volumes.list(&ListParams::default()).await?.items;
    volumes.retain(|volume| {
        let phase = volume.status.as_ref().and_then(|it| it.phase.as_deref());
        let source = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref());
        phase == Some("Bound") && source.is_some_and(|source| source.driver == driver)
    });
    Ok(volumes)
}

pub(crate) fn claim_of(volume: &PersistentVolume) -> String {
    let claim = volume.spec.as_ref().and_then(|spec| spec.claim_ref.clone());
    let claim = claim.unwrap_or_default();
    let [namespace, name] = [claim.namespace, claim.name].map(Option::unwrap_or_default);
    format!("claim {namespace}/{name}")
}

async fn solr_user(client: &Client) -> Result<Option<String>, StepError> {
    for (group, kind) in [
        ("solr.apache.org", "SolrCloud"),
        ("zookeeper.pravega.io", "ZookeeperCluster"),
    ] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1beta1", kind));
        let all = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let found = match all.list_metadata(&ListParams::default().limit(1)).await {
            // The operator was never installed.
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            listed => listed?.into_iter().next(),
        };
        if let Some(user) = found {
            return Ok(Some(format!(
                "{kind} {}/{}",
                user.namespace().unwrap_or_default(),
                user.name_any()
            )));
        }
    }
    Ok(None)
}
