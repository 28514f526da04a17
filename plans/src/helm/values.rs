//! Pieces that the charts' values share. Helm ignores a key that a chart does not know, so check
//! each new one against the chart, as `docs/operators/charts.md` describes.

use serde_json::{Value, json};

use crate::aws::role::RoleArn;
use crate::k8s::image::Image;

const NOBODY: u32 = 65532;

pub(super) fn image(image: &Image) -> Value {
    json!({"repository": image.repository(), "tag": image.tag})
}

pub(super) fn service_account(name: &str, role: &RoleArn) -> Value {
    json!({"name": name, "annotations": {"eks.amazonaws.com/role-arn": role.0}})
}

/// Fargate sizes a pod by its requests alone, so the memory limit is no higher.
pub(super) fn resources(cpu: &str, memory: &str) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}})
}

/// A container's security context that passes Pod Security `restricted`.
pub(super) fn restricted() -> Value {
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
