//! The AWS Load Balancer Controller, reduced to registering pods in the broker's target groups.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use serde_json::json;

use super::target_group::TargetGroups;
use crate::aws::{RoleArn, RoleSpec, allow};
use crate::components::control_plane::Issuer;
use crate::components::kube::helm::{release, values};
use crate::components::kube::namespaces::{INGRESS, SYSTEM};
use crate::components::kube::{Image, Kube, Placement, Release, Workload};
use crate::components::network::Subnets;
use crate::scope::{Observed, StepContext};

pub(crate) const NAME: &str = "aws-load-balancer-controller";

pub(crate) fn role(issuer: &Issuer, groups: &TargetGroups, spec: &ClusterSpec) -> RoleSpec {
    let register =
        allow(["elasticloadbalancing:RegisterTargets", "elasticloadbalancing:DeregisterTargets"]);
    // These cannot be narrowed to a resource.
    let look = allow([
        "ec2:DescribeInstances",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeVpcs",
        "elasticloadbalancing:DescribeTargetGroups",
        "elasticloadbalancing:DescribeTargetHealth",
    ]);
    let mut inline = vec![register.on([&groups.http, &groups.https]), look.on(["*"])];
    if spec.has(Safeguard::TargetRights) {
        // ELB makes these calls in the name of whoever registers a target.
        inline.push(allow(["ec2:DescribeInternetGateways", "ec2:DescribeSubnets"]).on(["*"]));
    }
    RoleSpec {
        purpose: "lb-controller",
        trust: issuer.trust(SYSTEM, NAME),
        managed: Vec::new(),
        inline,
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, role, subnets, spec): (Kube, RoleArn, Subnets, Arc<ClusterSpec>),
) -> Observed<()> {
    let values = json!({
        "image": values::image(&Image::pinned(&cx, &spec, NAME)?),
        "serviceAccount": values::service_account(NAME, &role),
        "securityContext": values::restricted(),
        "resources": values::resources("50m", "256Mi"),
        // Traffic flows without it, and Fargate bills each pod.
        "replicaCount": if spec.compute == Compute::Fargate { 1 } else { 2 },
        // No pod can ask the instance metadata service for these.
        "clusterName": cx.cluster.name,
        "region": cx.aws.region,
        "vpcId": *subnets.vpc_id,
        // It sees no TargetGroupBinding, Service or pod elsewhere.
        "watchNamespace": INGRESS,
        // The first render makes the webhook's key. Without this, so would every later one.
        "keepTLSSecret": true,
        "createIngressClassResource": false,
        "enableServiceMutatorWebhook": false,
        "webhookConfig": {"disableIngressValidation": true},
        "enableBackendSecurityGroup": false,
        "enableShield": false,
        "enableWaf": false,
        "enableWafv2": false,
        "controllerConfig": {"featureGates": {
            "EnableServiceController": false,
            "ALBGatewayAPI": false,
            "NLBGatewayAPI": false,
        }},
    });
    let release = Release::built_in(
        NAME,
        SYSTEM,
        Workload::Deployment,
        Placement::system(&spec).values(values),
    );
    release::ensure(&cx, &kube, &spec, release).await
}
