//! Removing our own objects that the build no longer asks for.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};

use super::{bind, namespace_contents};
use crate::components::extras::operator_rights;
use crate::components::kube::namespaces::USE_LABEL;
use crate::components::kube::objects::{self, FIELD_MANAGER, MANAGED_BY};
use crate::components::kube::{ApiVersion, Kube};
use crate::components::tenancy::workload_accounts;
use crate::scope::{Observed, Seen, StepContext};

/// What lives in a namespace goes with it, so only cluster-wide kinds are listed.
fn kinds() -> [ApiResource; 8] {
    [
        ApiResource::erase::<Namespace>(&()),
        ApiResource::erase::<PersistentVolume>(&()),
        ApiResource::erase::<StorageClass>(&()),
        ApiResource::erase::<CSIDriver>(&()),
        ApiResource::erase::<ClusterRoleBinding>(&()),
        ApiResource::erase::<ClusterRole>(&()),
        ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&()),
        ApiResource::erase::<ValidatingAdmissionPolicy>(&()),
    ]
}

pub(crate) async fn remove(cx: StepContext, kube: Kube) -> Observed<()> {
    let ours = ListParams::default().labels(&format!("{MANAGED_BY}={FIELD_MANAGER}"));
    let client = kube.client().await?;
    let mut changes = Vec::new();
    let mut going = None;
    changes.extend(workload_accounts::removals(&cx, &client).await?);
    changes.extend(operator_rights::removals(&cx, &client).await?);
    let mutating = ApiVersion::discover(&client).await?.into_iter();
    for kind in kinds().into_iter().chain(mutating.flat_map(ApiVersion::resources)) {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        for object in api.list_metadata(&ours).await? {
            let api = api.clone();
            let name = object.name_any();
            let title = format!("{} {name}", kind.kind);
            // A binding is no part of the build.
            if cx.keeps(&title) || name.starts_with(bind::BINDING_PREFIX) {
                continue;
            }
            if object.metadata.deletion_timestamp.is_some() {
                going = Some(title);
                continue;
            }
            // The steps since the last check may have taken long.
            if kind.kind == "Namespace"
                && object.labels().get(USE_LABEL).is_some_and(|of| of == "tenant")
            {
                namespace_contents::is_empty(&client, &name).await?;
            }
            changes.push(objects::deletion(api, name, &title));
        }
    }
    Seen::gone_after(changes, going)
}
