//! The service accounts of a plan's `workload_identities`.

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};

use crate::aws::RoleArn;
use crate::components::kube::parts::{named_in, pairs};
use crate::components::kube::rbac::service_account;
use crate::components::kube::{Object, objects};
use crate::scope::{Change, ClusterScope, Result};

/// Stored data. It tells them from the accounts of bindings and controllers.
pub(crate) const LABEL: &str = "eks-broker/workload-identity";

pub(crate) fn account(namespace: &str, name: &str, role: &RoleArn) -> Object {
    service_account(ObjectMeta {
        labels: pairs([(LABEL, "true")]),
        annotations: pairs([("eks.amazonaws.com/role-arn", &*role.0)]),
        ..named_in(namespace, name)
    })
}

/// Deletes those that the build did not keep, whose namespaces may stay.
pub(crate) async fn removals(scope: &ClusterScope, client: &Client) -> Result<Vec<Change>> {
    let accounts = Api::<ServiceAccount>::all(client.clone());
    let mut changes = Vec::new();
    for account in accounts.list_metadata(&ListParams::default().labels(LABEL)).await? {
        let namespace = account.namespace().unwrap_or_default();
        let name = account.name_any();
        let title = format!("ServiceAccount {namespace}/{name}");
        if !scope.keeps(&title) && account.metadata.deletion_timestamp.is_none() {
            let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
            changes.push(objects::deletion(accounts, name, &title));
        }
    }
    Ok(changes)
}
