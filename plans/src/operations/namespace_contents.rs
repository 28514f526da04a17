//! Whether a tenant has left anything in a namespace.

use kube::api::{DynamicObject, ListParams};
use kube::discovery::{Discovery, Scope, verbs};
use kube::{Api, Client, ResourceExt};

use super::bind;
use crate::components::extras::operator_rights;
use crate::components::ingress::traefik;
use crate::components::kube::in_use::refusal;
use crate::components::kube::listing::DERIVED_GROUPS;
use crate::components::kube::tracked_objects;
use crate::components::tenancy::{network_policy, quota, workload_accounts};
use crate::scope::Result;

/// What Kubernetes or the broker puts in every namespace, as kind and name.
const DEFAULT_OBJECTS: [(&str, &str); 5] = [
    ("ConfigMap", "kube-root-ca.crt"),
    ("NetworkPolicy", network_policy::NAME),
    ("ResourceQuota", quota::NAME),
    ("RoleBinding", traefik::ROLE_BINDING),
    ("ServiceAccount", "default"),
];

pub(crate) async fn is_empty(client: &Client, namespace: &str) -> Result<()> {
    let what = format!("the update would delete namespace {namespace}");
    let user = occupant(client, namespace).await?;
    user.map_or(Ok(()), |user| Err(refusal(&what, &user)))
}

/// Anything that a tenant put in the namespace, or a binding to it.
async fn occupant(client: &Client, namespace: &str) -> Result<Option<String>> {
    let discovery = Discovery::new(client.clone()).exclude(&DERIVED_GROUPS).run().await?;
    for (kind, can) in discovery.groups().flat_map(|group| group.resources_by_stability()) {
        if can.scope != Scope::Namespaced
            || !can.supports_operation(verbs::LIST)
            || kind.kind == "Event"
        {
            continue;
        }
        let objects = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
        let objects = objects.list_metadata(&ListParams::default()).await?.into_iter();
        let mut names = objects
            .filter(|o| o.owner_references().is_empty() || kind.kind == "PersistentVolumeClaim")
            .filter(|o| !o.labels().contains_key(workload_accounts::LABEL))
            .filter(|o| {
                !tracked_objects::is_listed(&o.metadata) || kind.kind == "PersistentVolumeClaim"
            })
            .map(|o| o.name_any());
        let is_default_object = |name: &str| {
            DEFAULT_OBJECTS.contains(&(&*kind.kind, name))
                || kind.kind == "RoleBinding" && operator_rights::BINDINGS.contains(&name)
        };
        match names.find(|name| !is_default_object(name)) {
            Some(name) if name.starts_with(bind::BINDING_PREFIX) => {
                return Ok(Some("a binding or service key for it".to_owned()));
            }
            Some(name) => return Ok(Some(format!("{} {name} in it", kind.kind))),
            None => {}
        }
    }
    Ok(None)
}
