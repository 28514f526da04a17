//! Lists of a cluster's objects.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::scope::Result;

/// Groups that hold only what is derived from other things.
pub(crate) const DERIVED_GROUPS: [&str; 4] =
    ["aquasecurity.github.io", "events.k8s.io", "metrics.k8s.io", "vpcresources.k8s.aws"];

pub(crate) async fn all<K>(client: &Client) -> Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    Ok(Api::all(client.clone()).list(&ListParams::default()).await?.items)
}

pub(crate) async fn within<K>(client: &Client, namespace: &str) -> Result<Vec<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    Ok(Api::namespaced(client.clone(), namespace).list(&ListParams::default()).await?.items)
}
