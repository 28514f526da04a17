//! EKS managed add-ons. One step serves them all.

use aws_sdk_eks::types::{AddonStatus as Status, ResolveConflicts};
use eks_broker_engine::{ChangeKey, Effect};
use serde_json::{Value, json};

use super::connection::Kube;
use super::{addon_workloads, reasons};
use crate::aws::eks_addons::{find, ours};
use crate::aws::tagging::EKS;
use crate::aws::{Issues, RoleArn};
use crate::components::control_plane::ControlPlane;
use crate::components::control_plane::addon_offer::{self, OPTIONAL};
use crate::scope::{Change, Observed, Seen, StepContext, digest};

pub(crate) struct Addon<'a> {
    pub name: &'a str,
    /// Its main Deployment or DaemonSet in `kube-system`, where the broker knows it.
    pub workload: Option<&'static str>,
    pub role: Option<RoleArn>,
    /// Each add-on has its own schema for these.
    pub values: Option<Value>,
}

impl<'a> Addon<'a> {
    pub fn named(name: &'a str) -> Self {
        Self { name, workload: None, role: None, values: None }
    }

    pub fn running(name: &'a str, workload: &'static str) -> Self {
        Self { workload: Some(workload), ..Self::named(name) }
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    cluster: ControlPlane,
    addon: Addon<'_>,
) -> Observed<()> {
    ensure_at(cx, cluster, addon, None).await
}

/// With no `version` it is installed at EKS's default, and only an upgrade moves it.
pub(crate) async fn ensure_at(
    cx: StepContext,
    cluster: ControlPlane,
    addon: Addon<'_>,
    version: Option<&str>,
) -> Observed<()> {
    let eks = &cx.aws.write.eks;
    let name = addon.name;
    let role = addon.role.map(|role| role.0);
    let values = addon.values.as_ref().map(Value::to_string);
    cx.keep_named(name);
    let Some(live) = find(&cx, name).await? else {
        let version = match version {
            Some(version) => version.to_owned(),
            None if OPTIONAL.contains(&name) => {
                let Some(offer) = addon_offer::find(&cx, name, &cluster.version).await? else {
                    let region = &cx.aws.region;
                    cx.findings
                        .remark(format!("It has no {name}, which EKS does not offer in {region}."));
                    return Ok(Seen::InSync(()));
                };
                offer.default
            }
            None => addon_offer::require(&cx, name, &cluster.version).await?.default,
        };
        let create = eks
            .create_addon()
            .cluster_name(&cx.cluster.name)
            .addon_name(name)
            .addon_version(version)
            .set_service_account_role_arn(role)
            .set_configuration_values(values)
            .resolve_conflicts(ResolveConflicts::Overwrite)
            .set_tags(cx.tags(name).map());
        let create =
            Change::with_token(ChangeKey::create(""), format!("installing {name}"), |token| {
                create.client_request_token(token).send()
            });
        return Seen::needs(create.taking_seconds(14));
    };

    cx.check_labels(EKS, live.addon_arn(), live.tags());
    let issues = live.issues();
    let kube = Kube::new(&cx, cluster.clone());
    // An update makes a deleted workload again. A new cluster's may not be there yet.
    let lost = match (live.status(), addon.workload) {
        (Some(Status::Degraded), Some(workload)) if cx.revision().is_some() => {
            addon_workloads::is_missing(&kube, workload).await.unwrap_or(false).then_some(workload)
        }
        _ => None,
    };
    let waiting = async || {
        // EKS says little more than that pods are missing.
        let why = if issues.is_empty() {
            None
        } else {
            reasons::of_addon(&kube, name).await.ok().flatten()
        };
        Seen::waiting_with(format!("the {name} add-on"), why.as_ref().unwrap_or(&issues))
    };
    let live_values = live.configuration_values().and_then(|text| serde_json::from_str(text).ok());
    let version = version.filter(|version| live.addon_version() != Some(version));
    let as_wanted = live.service_account_role_arn == role
        && version.is_none()
        && lost.is_none()
        && live_values.filter(|values| *values != json!({})) == addon.values;
    match live.status() {
        Some(Status::CreateFailed) => {
            let delete = eks.delete_addon().cluster_name(&cx.cluster.name).addon_name(name);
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
            let release = Change::update("release", format!("taking the role from {name}"), delete);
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
            let update = eks
                .update_addon()
                .cluster_name(&cx.cluster.name)
                .addon_name(name)
                .set_addon_version(version.map(str::to_owned))
                .set_service_account_role_arn(role)
                .configuration_values(values.unwrap_or_else(|| "{}".to_owned()))
                .resolve_conflicts(ResolveConflicts::Overwrite);
            Seen::needs(Change::with_token(ChangeKey::update(key), activity, |token| {
                update.client_request_token(token).send()
            }))
        }
        _ => waiting().await,
    }
}

/// For a cluster that stays. Otherwise they go with it.
pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    let mut changes = Vec::new();
    let mut going = None;
    for addon in ours(&cx).await? {
        match addon.addon_name().filter(|name| !cx.keeps(name)) {
            Some(name) if addon.status == Some(Status::Deleting) => going = Some(name.to_owned()),
            Some(name) => {
                let delete = cx.aws.write.eks.delete_addon().cluster_name(&cx.cluster.name);
                changes.push(Change::delete("add-on", name, delete.addon_name(name).send()));
            }
            None => {}
        }
    }
    Seen::gone_after(changes, going)
}
