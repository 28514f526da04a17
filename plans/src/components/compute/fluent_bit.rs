//! Fluent Bit, which sends the containers' logs from each node to the workload log group.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, IpFamily, Safeguard};
use serde_json::json;

use crate::aws::{RoleArn, RoleSpec};
use crate::components::control_plane::{Issuer, Logs};
use crate::components::kube::helm::{release, values};
use crate::components::kube::{Image, Kube, Object, Release, Workload, namespaces};
use crate::scope::{Observed, StepContext};

const NAME: &str = "aws-for-fluent-bit";
pub(crate) const NAMESPACE: &str = "eks-broker-logs";
/// The chart's settings listen on 0.0.0.0, where the liveness probe of an IPv6 pod finds nothing.
const IPV6_SERVICE: &str = "\
HTTP_Server On
HTTP_Listen [::]
HTTP_PORT 2020
Health_Check On
HC_Errors_Count 5
HC_Retry_Failure_Count 5
HC_Period 5
";

/// Only `privileged` lets a pod mount the node's logs.
pub(crate) fn objects() -> Vec<Object> {
    vec![namespaces::namespace(NAMESPACE, "system", "privileged")]
}

pub(crate) fn role(issuer: &Issuer, logs: &Logs) -> RoleSpec {
    RoleSpec {
        purpose: "fluent-bit",
        trust: issuer.trust(NAMESPACE, NAME),
        managed: Vec::new(),
        inline: vec![logs.may_write()],
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, role, logs, spec): (Kube, RoleArn, Logs, Arc<ClusterSpec>),
) -> Observed<()> {
    let mut values = json!({
        "image": values::image(&Image::pinned(&cx, &spec, NAME)?),
        "serviceAccount": values::service_account(NAME, &role),
        "containerSecurityContext": {
            "allowPrivilegeEscalation": false,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        // The chart would also mount Docker's folder, which no EKS node has.
        "volumes": [{"name": "varlog", "hostPath": {"path": "/var/log"}}],
        "volumeMounts": [{"name": "varlog", "mountPath": "/var/log"}],
        "cloudWatchLogs": {
            "region": cx.aws.region,
            "logGroupName": logs.name,
            "autoCreateGroup": false,
        },
    });
    if spec.has(Safeguard::TenantFence) {
        // Or the annotation fluentbit.io/exclude would keep a pod's output from the log group.
        values["filter"] = json!({"k8sLoggingExclude": "Off"});
    }
    if spec.ip_family == IpFamily::Ipv6 {
        values["service"] = json!({"extraService": IPV6_SERVICE});
    }
    let release = Release::built_in(NAME, NAMESPACE, Workload::DaemonSet, values);
    release::ensure(&cx, &kube, &spec, release).await
}
