//! EKS managed add-ons. One step serves them all.

use std::sync::Arc;

use aws_sdk_eks::types::{self, AddonStatus as Status, ResolveConflicts};
use eks_broker_catalog::{ClusterSpec, Compute, IpFamily};
use eks_broker_engine::{ChangeKey, Effect};
use itertools::Itertools;
use serde_json::{Value, json};

use super::connection::Kube;
use super::placement::Placement;
use super::{addon_workloads, reasons};
use crate::aws::iam_policy::allow;
use crate::aws::iam_role::{RoleArn, RoleSpec};
use crate::aws::identity::Identity;
use crate::aws::tagging::Tagger;
use crate::components::control_plane::addon_offer::{
    self, CNI, COREDNS, KUBE_PROXY, METRICS_SERVER, NODE_MONITORING, OPTIONAL,
};
use crate::components::control_plane::cluster::ControlPlane;
use crate::components::control_plane::oidc::Issuer;
use crate::components::network::nat64;
use crate::scope::aws_errors::Optional;
use crate::scope::cluster_scope::{Cx, digest};
use crate::scope::error::StepError;
use crate::scope::step::{Change, Observed, Seen};

pub(crate) struct Addon<'a> {
    pub name: &'a str,
    pub role: Option<RoleArn>,
    /// Each add-on has its own schema for these.
    pub values: Option<Value>,
}

impl<'a> Addon<'a> {
    pub fn named(name: &'a str) -> Self {
        Self {
            name,
            role: None,
            values: None,
        }
    }
}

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
            (
                Vec::new(),
                vec![look.on(["*"]), assign.on([interfaces]), regroup],
            )
        }
    };
    RoleSpec {
        purpose: "cni",
        trust: issuer.trust("kube-system", "aws-node"),
        managed,
        inline,
    }
}

pub(crate) async fn cni(
    cx: Cx,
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
        name: CNI,
        role: Some(role),
        values: Some(json!({
            "enableNetworkPolicy": "true",
            "env": env,
        })),
    };
    ensure(cx, cluster, addon).await
}

pub(crate) async fn kube_proxy(cx: Cx, cluster: ControlPlane) -> Observed<()> {
    ensure(cx, cluster, Addon::named(KUBE_PROXY)).await
}

pub(crate) async fn metrics_server(
    cx: Cx,
    (cluster, spec): (ControlPlane, Arc<ClusterSpec>),
) -> Observed<()> {
    let addon = Addon {
        values: Placement::system(&spec).alone(),
        ..Addon::named(METRICS_SERVER)
    };
    ensure(cx, cluster, addon).await
}

/// Without it, node repair sees only whether a node is `Ready`.
pub(crate) async fn node_monitoring(cx: Cx, cluster: ControlPlane) -> Observed<()> {
    ensure(cx, cluster, Addon::named(NODE_MONITORING)).await
}

pub(crate) async fn coredns(
    cx: Cx,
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
        ..Addon::named(COREDNS)
    };
    ensure(cx, cluster, addon).await
}

pub(crate) async fn ensure(cx: Cx, cluster: ControlPlane, addon: Addon<'_>) -> Observed<()> {
    ensure_at(cx, cluster, addon, None).await
}

/// With no `version` it is installed at EKS's default, and only an upgrade moves it.
pub(crate) async fn ensure_at(
    cx: Cx,
    cluster: ControlPlane,
    addon: Addon<'_>,
    version: Option<&str>,
) -> Observed<()> {
    let (eks, name) = (&cx.aws.write.eks, addon.name);
    let role = addon.role.map(|role| role.0);
    let values = addon.values.as_ref().map(Value::to_string);
    cx.keep(name);
    let Some(live) = find(&cx, name).await? else {
        let version = match version {
            Some(version) => version.to_owned(),
            None if OPTIONAL.contains(&name) => {
                let Some(offer) = addon_offer::find(&cx, name, &cluster.version).await? else {
                    let region = &cx.aws.region;
                    cx.findings.remark(format!(
                        "It has no {name}, which EKS does not offer in {region}."
                    ));
                    return Ok(Seen::InSync(()));
                };
                offer.default
            }
            None => {
                addon_offer::require(&cx, name, &cluster.version)
                    .await?
                    .default
            }
        };
        let create = (eks
            .create_addon()
            .cluster_name(&cx.cluster.name)
            .addon_name(name))
        .addon_version(version)
        .set_service_account_role_arn(role)
        .set_configuration_values(values)
        .resolve_conflicts(ResolveConflicts::Overwrite)
        .set_tags(cx.tags(name).map());
        let create = Change::with_token(
            ChangeKey::create(""),
            format!("installing {name}"),
            |token| create.client_request_token(token).send(),
        );
        return Seen::needs(create.taking_seconds(14));
    };

    cx.check_labels(Tagger::Eks, live.addon_arn(), live.tags());
    let issues = issues(&live);
    let kube = Kube::new(&cx, cluster.clone());
    // An update makes a deleted workload again. A new cluster's may not be there yet.
    let lost = match live.status() {
        Some(Status::Degraded) if cx.revision.is_some() => {
            addon_workloads::missing(&kube, name).await.ok().flatten()
        }
        _ => None,
    };
    let waiting = async || {
        // EKS says little more than that pods are missing.
        let why = match issues.is_empty() {
            true => None,
            false => reasons::of_addon(&kube, name).await.ok().flatten(),
        };
        Seen::waiting_with(
            format!("the {name} add-on"),
            why.as_ref().unwrap_or(&issues),
        )
    };
    let live_values = live
        .configuration_values()
        .and_then(|text| serde_json::from_str(text).ok());
    let version = version.filter(|version| live.addon_version() != Some(version));
    let as_wanted = live.service_account_role_arn == role
        && version.is_none()
        && lost.is_none()
        && live_values.filter(|values| *values != json!({})) == addon.values;
    match live.status() {
        Some(Status::CreateFailed) => {
            let delete = eks
                .delete_addon()
                .cluster_name(&cx.cluster.name)
                .addon_name(name);
            let activity = format!("removing {name}, which failed to install ({issues})");
            Seen::needs(Change::new(ChangeKey::delete(""), activity, delete.send()))
        }
        Some(Status::Active) if as_wanted => Ok(Seen::InSync(())),
        // DEGRADED only means that its pods are not all ready yet.
        Some(Status::Degraded) if as_wanted => waiting().await,
        // An update that names no role keeps the one that there is. Its pods stay meanwhile.
        Some(Status::Active | Status::Degraded | Status::UpdateFailed)
            if role.is_none() && live.service_account_role_arn.is_some() =>
        {
            let delete = eks.delete_addon().cluster_name(&cx.cluster.name);
            let delete = delete.addon_name(name).preserve(true).send();
            let release = Change::new(
                ChangeKey::update("release"),
                format!("taking the role from {name}"),
                delete,
            );
            let install =
                Change::unforeseeable(Effect::Add).described(format!("installing {name}"));
            Seen::needs(release.leading_to([install]))
        }
        Some(Status::Active | Status::Degraded | Status::UpdateFailed) => {
            let mut key = format!("configure {}", digest(&format!("{role:?} {values:?}"), 8));
            let mut activity = format!("configuring {name}");
            if let Some(version) = version {
                key += &format!(" {version}");
                activity += &format!(" at {version}");
            }
            if let Some(workload) = lost {
                activity += &format!(", to bring back {workload}");
            }
            let update = (eks
                .update_addon()
                .cluster_name(&cx.cluster.name)
                .addon_name(name))
            .set_addon_version(version.map(str::to_owned))
            .set_service_account_role_arn(role)
            .configuration_values(values.unwrap_or_else(|| "{}".to_owned()))
            .resolve_conflicts(ResolveConflicts::Overwrite);
            Seen::needs(Change::with_token(
                ChangeKey::update(key),
                activity,
                |token| update.client_request_token(token).send(),
            ))
        }
        _ => waiting().await,
    }
}

pub(crate) fn issues(addon: &types::Addon) -> String {
    let issues = addon.health().map(|h| h.issues()).unwrap_or_default();
    issues.iter().filter_map(|issue| issue.message()).join(" ")
}

async fn find(cx: &Cx, name: &str) -> Result<Option<types::Addon>, StepError> {
    let request = cx
        .aws
        .read
        .eks
        .describe_addon()
        .cluster_name(&cx.cluster.name);
    let found = request.addon_name(name).send().await.optional()?;
    Ok(found.and_then(|found| found.addon))
}

pub(crate) async fn all(cx: &Cx) -> Result<Vec<types::Addon>, StepError> {
    let names = cx.aws.read.eks.list_addons().cluster_name(&cx.cluster.name);
    let mut addons = Vec::new();
    for name in names.into_paginator().items().send().try_collect().await? {
        addons.extend(find(cx, &name).await?);
    }
    Ok(addons)
}

pub(crate) async fn ours(cx: &Cx) -> Result<Vec<types::Addon>, StepError> {
    let mut addons = all(cx).await?;
    addons.retain(|addon| cx.owns(addon.tags()));
    Ok(addons)
}

/// For a cluster that stays. Otherwise they go with it.
pub(crate) async fn remove(cx: Cx, (): ()) -> Observed<()> {
    let (mut changes, mut going) = (Vec::new(), None);
    for addon in ours(&cx).await? {
        match addon.addon_name().filter(|name| !cx.keeps(name)) {
            Some(name) if addon.status == Some(Status::Deleting) => going = Some(name.to_owned()),
            Some(name) => {
                let delete = cx
                    .aws
                    .write
                    .eks
                    .delete_addon()
                    .cluster_name(&cx.cluster.name);
                changes.push(Change::delete(
                    "add-on",
                    name,
                    delete.addon_name(name).send(),
                ));
            }
            None => {}
        }
    }
    Seen::gone_after(changes, going)
}
