//! The AWS Load Balancer Controller, reduced to registering pods in the broker's target groups.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use serde_json::json;

use super::release::{self, Release, Workload};
use super::values;
use crate::aws::oidc::Issuer;
use crate::aws::policy::allow;
use crate::aws::role::{RoleArn, RoleSpec};
use crate::aws::subnet::Subnets;
use crate::aws::target_group::TargetGroups;
use crate::k8s::Kube;
use crate::k8s::image::Image;
use crate::k8s::namespaces::{INGRESS, SYSTEM};
use crate::k8s::placement::Placement;
use crate::site::Cx;
use crate::step::Observed;

pub(crate) const NAME: &str = "aws-load-balancer-controller";

pub(crate) fn role(issuer: &Issuer, groups: &TargetGroups, spec: &ClusterSpec) -> RoleSpec {
    let register = allow([
        "elasticloadbalancing:RegisterTargets",
        "elasticloadbalancing:DeregisterTargets",
    ]);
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
    cx: Cx,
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
        "vpcId": subnets.vpc_id,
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
    let release = Release {
        chart: NAME,
        namespace: SYSTEM,
        workload: Workload::Deployment,
        values: Placement::system(&spec).values(values),
    };
    release::ensure(&cx, &kube, &spec, release).await
}
