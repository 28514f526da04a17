//! Pieces that the charts' values share. Helm ignores a key that a chart does not know, so check
//! each new one against the chart, as `docs/operators/charts.md` describes.

use serde_json::{Value, json};

use crate::aws::RoleArn;
use crate::components::kube::image::Image;
use crate::components::kube::parts::NOBODY;

pub(crate) fn image(image: &Image) -> Value {
    json!({"repository": image.repository(), "tag": image.tag})
}

pub(crate) fn service_account(name: &str, role: &RoleArn) -> Value {
    json!({"name": name, "annotations": {"eks.amazonaws.com/role-arn": role.0}})
}

/// Fargate sizes a pod by its requests alone, so the memory limit is no higher.
pub(crate) fn resources(cpu: &str, memory: &str) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}})
}

/// A container's security context that passes Pod Security `restricted`.
pub(crate) fn restricted() -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
        "runAsUser": NOBODY,
        "runAsGroup": NOBODY,
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}
