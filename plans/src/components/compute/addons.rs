//! The add-ons that every pod relies on.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Compute, IpFamily, Safeguard};
use serde_json::json;

use crate::aws::{Identity, RoleArn, RoleSpec, allow};
use crate::components::control_plane::addon_offer::{
    CNI, COREDNS, KUBE_PROXY, METRICS_SERVER, NODE_MONITORING,
};
use crate::components::control_plane::{ControlPlane, Issuer};
use crate::components::kube::addon::ensure;
use crate::components::kube::{Addon, Placement};
use crate::components::network::nat64;
use crate::scope::{Observed, StepContext};

/// The CNI has a role of its own, so that the nodes' role cannot change the network.
pub(crate) fn cni_role(id: &Identity, region: &str, issuer: &Issuer, family: IpFamily) -> RoleSpec {
    let (managed, inline) = match family {
        IpFamily::Ipv4 => (vec![id.managed_policy("AmazonEKS_CNI_Policy")], Vec::new()),
        // AWS manages no policy for IPv6. This follows docs/iam-policy.md of the CNI.
        IpFamily::Ipv6 => {
            let look = allow([
                "ec2:DescribeInstanceTypes",
                "ec2:DescribeInstances",
                "ec2:DescribeNetworkInterfaces",
                "ec2:DescribeSecurityGroups",
                "ec2:DescribeSubnets",
                "ec2:DescribeTags",
            ]);
            let assign = allow(["ec2:AssignIpv6Addresses", "ec2:CreateTags"]);
            let interfaces = id.arn("ec2", region, "network-interface/*");
            // That page leaves this out, though the CNI calls it at each start.
            let regroup = allow(["ec2:ModifyNetworkInterfaceAttribute"]);
            let groups = id.arn("ec2", region, "security-group/*");
            let regroup = regroup.on([&interfaces, &groups]);
            (Vec::new(), vec![look.on(["*"]), assign.on([interfaces]), regroup])
        }
    };
    RoleSpec { purpose: "cni", trust: issuer.trust("kube-system", "aws-node"), managed, inline }
}

pub(crate) async fn cni(
    cx: StepContext,
    (cluster, role, spec): (ControlPlane, RoleArn, Arc<ClusterSpec>),
) -> Observed<()> {
    let interface_tags = json!(cx.inherited_tags().0).to_string();
    let mut env = json!({ "ADDITIONAL_ENI_TAGS": interface_tags });
    if spec.network.existing().is_some() {
        // Or pods would get addresses in any subnet that a neighbour has tagged for its own CNI.
        env["ENABLE_SUBNET_DISCOVERY"] = json!("false");
    }
    if nat64::is_used(&spec) {
        env["ENABLE_V4_EGRESS"] = json!("false");
    }
    let addon = Addon {
        role: Some(role),
        values: Some(json!({
            "enableNetworkPolicy": "true",
            "env": env,
        })),
        ..Addon::running(CNI, "aws-node")
    };
    ensure(cx, cluster, addon).await
}

pub(crate) async fn kube_proxy(cx: StepContext, cluster: ControlPlane) -> Observed<()> {
    ensure(cx, cluster, Addon::running(KUBE_PROXY, "kube-proxy")).await
}

pub(crate) async fn metrics_server(
    cx: StepContext,
    (cluster, spec): (ControlPlane, Arc<ClusterSpec>),
) -> Observed<()> {
    let addon = Addon {
        values: Placement::system(&spec).alone(),
        ..Addon::running(METRICS_SERVER, METRICS_SERVER)
    };
    ensure(cx, cluster, addon).await
}

/// Without it, node repair sees only whether a node is `Ready`.
pub(crate) async fn node_monitoring(cx: StepContext, cluster: ControlPlane) -> Observed<()> {
    ensure(cx, cluster, Addon::named(NODE_MONITORING)).await
}

pub(crate) async fn coredns(
    cx: StepContext,
    (cluster, spec): (ControlPlane, Arc<ClusterSpec>),
) -> Observed<()> {
    let addon = Addon {
        values: match spec.compute {
            Compute::Fargate => Some(json!({ "computeType": "Fargate" })),
            _ if nat64::is_used(&spec) => {
                Some(Placement::system(&spec).values(json!({ "corefile": nat64::COREFILE })))
            }
            _ => Placement::system(&spec).alone(),
        },
        ..Addon::running(COREDNS, COREDNS)
    };
    ensure(cx, cluster, addon).await
}

/// Those that a cluster cannot do without.
pub(crate) fn required(spec: &ClusterSpec) -> Vec<&'static str> {
    if spec.compute != Compute::Fargate {
        vec![COREDNS, KUBE_PROXY, CNI]
    } else if spec.has(Safeguard::KubeProxy) {
        vec![COREDNS, KUBE_PROXY]
    } else {
        vec![COREDNS]
    }
}
