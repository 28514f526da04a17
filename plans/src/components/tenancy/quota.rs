//! The ResourceQuota of each tenant namespace. Its name and annotation are stored data.

use std::collections::BTreeMap;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, QuotaResource};
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, Pod, ResourceQuota, ResourceQuotaSpec, Secret, Service,
};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::components::ingress::traefik::Cached;
use crate::components::kube::parts::{named_in, pairs};
use crate::components::kube::{Kube, Object, listing, objects, quantity};
use crate::scope::{Observed, Result, StepContext};

pub(crate) const NAME: &str = "eks-broker";
const BASIS: &str = "eks-broker/basis";

type Limits = BTreeMap<QuotaResource, u64>;

/// Usage is measured only when the plan's limits are new to a namespace, or each pod that came or
/// went would show as drift.
#[derive(Serialize, Deserialize)]
struct Basis {
    planned: Limits,
    /// In place of those that the namespace was over already.
    raised: Limits,
}

pub(crate) async fn ensure(
    _: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<Cached> {
    let client = kube.client().await?;
    let planned = spec.quota.limits();
    let mut all = Vec::new();
    let mut cached = 0;
    for namespace in &spec.namespaces {
        let basis = basis(&client, namespace, &planned).await?;
        let mut limits = planned.clone();
        limits.extend(&basis.raised);
        for resource in [QuotaResource::Secrets, QuotaResource::ConfigMaps] {
            cached += limits.get(&resource).unwrap_or(&0);
        }
        all.push(quota(namespace, &limits, &basis));
    }
    Ok(objects::ensure(kube, all).await?.giving(Cached(cached)))
}

async fn basis(client: &Client, namespace: &str, planned: &Limits) -> Result<Basis> {
    let quotas = Api::<ResourceQuota>::namespaced(client.clone(), namespace);
    let live = quotas.get_metadata_opt(NAME).await?;
    let stored = live.as_ref().and_then(|live| live.annotations().get(BASIS));
    let stored = stored.and_then(|text| serde_json::from_str::<Basis>(text).ok());
    if let Some(stored) = stored.filter(|stored| stored.planned == *planned) {
        return Ok(stored);
    }
    let mut raised = Limits::new();
    for (&resource, &limit) in planned {
        let used = usage(client, namespace, resource).await?;
        // A rollout needs room. Only the first quota gives it, or changing plans would add more.
        let room = if live.is_none() { used.div_ceil(4) } else { 0 };
        if used > limit {
            raised.insert(resource, used + room);
        }
    }
    let planned = planned.clone();
    Ok(Basis { planned, raised })
}

async fn usage(client: &Client, namespace: &str, resource: QuotaResource) -> Result<u64> {
    let mut counted = ListParams::default();
    let kind = match resource {
        QuotaResource::Storage => return claimed_gibibytes(client, namespace).await,
        QuotaResource::Pods => {
            counted = counted.fields("status.phase!=Succeeded,status.phase!=Failed");
            ApiResource::erase::<Pod>(&())
        }
        QuotaResource::PersistentVolumeClaims => ApiResource::erase::<PersistentVolumeClaim>(&()),
        QuotaResource::Services => ApiResource::erase::<Service>(&()),
        QuotaResource::Ingresses => ApiResource::erase::<Ingress>(&()),
        QuotaResource::Secrets => ApiResource::erase::<Secret>(&()),
        QuotaResource::ConfigMaps => ApiResource::erase::<ConfigMap>(&()),
    };
    let objects = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    Ok(objects.list_metadata(&counted).await?.items.len() as u64)
}

async fn claimed_gibibytes(client: &Client, namespace: &str) -> Result<u64> {
    let claims = listing::within::<PersistentVolumeClaim>(client, namespace).await?.into_iter();
    let requests = claims.filter_map(|claim| claim.spec?.resources?.requests?.remove("storage"));
    let bytes: f64 = requests.filter_map(|one| quantity::value(&one)).sum();
    // A claim can ask for more than a quota can state.
    let gibibytes = (bytes / 1024_f64.powi(3)).ceil() as u32;
    Ok(gibibytes.into())
}

fn quota(namespace: &str, limits: &Limits, basis: &Basis) -> Object {
    let hard = limits.iter().map(|(resource, &limit)| {
        let amount = match resource {
            QuotaResource::Storage => quantity::mebibytes(limit * 1024),
            _ => quantity::count(limit),
        };
        (resource.to_string(), amount)
    });
    let basis = serde_json::to_string(basis).unwrap_or_default();
    Object::new(ResourceQuota {
        metadata: ObjectMeta {
            annotations: pairs([(BASIS, &*basis)]),
            ..named_in(namespace, NAME)
        },
        spec: Some(ResourceQuotaSpec {
            hard: Some(hard.collect()),
            ..ResourceQuotaSpec::default()
        }),
        status: None,
    })
}
