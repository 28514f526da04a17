//! Trivy Operator, which scans the cluster's images and objects and files reports beside them.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use k8s_openapi::api::rbac::v1::Subject;
use serde_json::{Value, json};

use super::operator_rights;
use crate::aws::{Identity, RoleArn, RoleSpec, allow};
use crate::components::control_plane::Issuer;
use crate::components::kube::helm::{release, values};
use crate::components::kube::rbac::{
    READ, added_to_role, cluster_role, cluster_role_binding, rule,
};
use crate::components::kube::{Image, Kube, Object, Placement, Release, Workload, namespaces};
use crate::scope::{ClusterScope, Observed, Result, StepContext};

const NAME: &str = "trivy-operator";
pub(crate) const NAMESPACE: &str = "eks-broker-scanning";
const GROUP: &str = "aquasecurity.github.io";
const NAMESPACED_REPORTS: [&str; 6] = [
    "configauditreports",
    "exposedsecretreports",
    "infraassessmentreports",
    "rbacassessmentreports",
    "sbomreports",
    "vulnerabilityreports",
];

pub(crate) fn objects(spec: &ClusterSpec) -> Vec<Object> {
    let reports = vec![rule(GROUP, NAMESPACED_REPORTS, READ)];
    let read_reports = added_to_role("view", "read-scan-reports", reports);
    let namespace = |level| namespaces::namespace(NAMESPACE, "system", level);
    let mut objects = if spec.compute == Compute::Fargate {
        vec![namespace("restricted"), read_reports]
    } else {
        // The node collector mounts the node's folders.
        let own = [namespace("privileged"), read_reports];
        own.into_iter().chain(read_compliance()).collect()
    };
    if spec.has(Safeguard::TenantFence) {
        objects.extend(operator_rights::scanner(spec, NAMESPACE, NAME));
    }
    objects
}

/// Compliance reports belong to no namespace. As summaries they hold counts, and name nothing.
fn read_compliance() -> [Object; 2] {
    let name = "eks-broker:read-compliance-reports";
    let every_binding = Subject {
        kind: "Group".to_owned(),
        name: format!("system:serviceaccounts:{}", namespaces::BINDINGS),
        api_group: Some("rbac.authorization.k8s.io".to_owned()),
        namespace: None,
    };
    [
        cluster_role(name, vec![rule(GROUP, ["clustercompliancereports"], READ)]),
        cluster_role_binding(name, name, vec![every_binding]),
    ]
}

/// Scans pull what the nodes can pull, which includes the add-ons' images in AWS's accounts.
pub(crate) fn role(id: &Identity, issuer: &Issuer) -> RoleSpec {
    let pull = allow([
        "ecr:BatchCheckLayerAvailability",
        "ecr:BatchGetImage",
        "ecr:GetDownloadUrlForLayer",
    ]);
    RoleSpec {
        purpose: "scanner",
        trust: issuer.trust(NAMESPACE, NAME),
        managed: Vec::new(),
        inline: vec![
            pull.on([format!("arn:{}:ecr:*:*:repository/*", id.partition)]),
            allow(["ecr:GetAuthorizationToken"]).on(["*"]),
        ],
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, role, spec): (Kube, RoleArn, Arc<ClusterSpec>),
) -> Observed<()> {
    let values = values(&cx, &spec, &role)?;
    let release = Release::built_in(NAME, NAMESPACE, Workload::Deployment, values);
    release::ensure(&cx, &kube, &spec, release).await
}

fn values(scope: &ClusterScope, spec: &ClusterSpec, role: &RoleArn) -> Result<Value> {
    let pinned = |name| Image::pinned(scope, spec, name);
    let parts = |i: Image| json!({"registry": i.registry, "repository": i.path, "tag": i.tag});
    let java_db = pinned("trivy-java-db")?;
    let db = pinned("trivy-db")?;
    let on_nodes = spec.compute != Compute::Fargate;
    let benchmarks: &[&str] = if on_nodes { &["eks-cis-1.4", "k8s-nsa-1.0"] } else { &[] };
    let mut values = json!({
        "image": parts(pinned(NAME)?),
        "nodeCollector": parts(pinned("trivy-node-collector")?),
        "policiesBundle": parts(pinned("trivy-checks")?),
        "serviceAccount": values::service_account(NAME, role),
        "securityContext": values::restricted(),
        "resources": values::resources("100m", "768Mi"),
        "operator": {
            // Each scan is a pod, for which Fargate bills or the autoscaler may add a node.
            "scanJobsConcurrentLimit": 2,
            // It includes the wait for that capacity.
            "scanJobTimeout": "10m",
            "infraAssessmentScannerEnabled": on_nodes,
            "clusterComplianceEnabled": on_nodes,
        },
        "compliance": {"specs": benchmarks, "reportType": "summary"},
        "trivy": {
            "image": parts(pinned("trivy")?),
            "dbRegistry": db.registry,
            "dbRepository": format!("{}:{}", db.path, db.tag),
            "javaDbRegistry": java_db.registry,
            "javaDbRepository": format!("{}:{}", java_db.path, java_db.tag),
            "resources": values::resources("100m", "768Mi"),
        },
    });
    if spec.has(Safeguard::TenantFence) {
        values["rbac"] = json!({"create": false});
    }
    if !on_nodes {
        // Fargate wants a limit to equal its request. This drops the chart's, which is higher.
        values["trivy"]["resources"]["limits"]["cpu"] = json!("");
        // Not on nodes: the node collector shares it, and must be root to read a node's files.
        values["trivyOperator"] =
            json!({"scanJobPodTemplateContainerSecurityContext": values::restricted()});
    }
    let system = Placement::system(spec);
    if spec.compute.has_system_pool() {
        values["trivyOperator"] =
            system.values_as("scanJobNodeSelector", "scanJobTolerations", Value::Null);
    }
    values["nodeCollector"] = Placement::everywhere(spec).values(values["nodeCollector"].take());
    Ok(system.values(values))
}
