//! The EFS file system, for claims that several pods share.

pub(crate) mod efs_driver;
mod fargate_volumes;
pub(crate) mod file_system;
mod file_system_policy;
pub(crate) mod in_use;
pub(crate) mod inventory;
pub(crate) mod ownership;
pub(crate) mod permissions;
#[cfg(test)]
mod tests;

use std::time::Duration;

use eks_broker_catalog::Safeguard;
use eks_broker_engine::{Given, Handle, StepId};

use self::file_system::FileSystem;
use crate::aws::{RoleArn, iam_role};
use crate::components::compute::{PODS, Pods};
use crate::components::kube::Base;
use crate::components::network::security_rules::{self, Peer, VpcService};
use crate::components::network::{GroupId, Subnets, security_group};
use crate::scope::Stage::{Aws, K8s};
use crate::scope::Steps;

/// The file system, and where it is served.
pub(crate) struct Files {
    pub system: Handle<FileSystem>,
    pub service: VpcService,
    /// The driver's role, and the step that makes its class. Fargate has neither.
    driver: Option<(Handle<RoleArn>, StepId)>,
}

/// `restored` is the step that makes the file system from a backup.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    restored: Option<StepId>,
) -> Option<Files> {
    if !base.spec.efs {
        return None;
    }
    let (system, group) = add_file_system(g, &base.subnets, restored);
    let driver = pods.node_role.is_some().then(|| add_driver(g, base, pods, &system));
    if driver.is_none() {
        add_fargate_volumes(g, base, &system);
    }
    Some(Files { system, service: VpcService { group, port: file_system::NFS_PORT }, driver })
}

/// `restored` is the step after which restored files are in place.
pub(crate) fn add_policy(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    files: &Files,
    restored: Option<StepId>,
) {
    if !base.spec.has(Safeguard::FileSystemPolicy) {
        return;
    }
    let Base { identity, kube, .. } = base;
    let step = match files.driver.as_ref().zip(pods.node_role.as_ref()) {
        Some(((role, class), node_role)) => {
            let inputs = (identity, &files.system, kube, (role, node_role));
            g.step(Aws, "efs-policy", inputs, file_system_policy::for_nodes)
                .after([*class], "each later volume must mount as a role")
        }
        None => {
            g.step(Aws, "efs-policy", (identity, &files.system), file_system_policy::for_fargate)
        }
    };
    step.after(restored, "moving them takes root");
}

/// `tenants` is the group of those pods that are not in the cluster's.
pub(crate) fn admit_clients(
    g: &mut Steps,
    base: &Base,
    service: &VpcService,
    tenants: Option<&Handle<GroupId>>,
) {
    if base.spec.network.existing().is_some() {
        // Neighbours have addresses in the same subnets.
        let inputs = (&service.group, &base.cluster, tenants);
        security_rules::add(g, "efs-rules", inputs, |(group, cluster, tenants)| {
            let clients = tenants.map(|tenants| tenants.into()).into_iter();
            let clients = clients.chain([cluster.security_group]).map(Peer::Group);
            file_system::rules(group, clients)
        });
    } else {
        let inputs = (&service.group, &base.subnets);
        security_rules::add(g, "efs-rules", inputs, |(group, subnets)| {
            let clients = subnets.private.iter().map(|s| Peer::Range(s.cidr));
            file_system::rules(group, clients)
        });
    }
}

/// With its security group and its mount targets.
fn add_file_system(
    g: &mut Steps,
    subnets: &Handle<Subnets>,
    restored: Option<StepId>,
) -> (Handle<FileSystem>, Handle<GroupId>) {
    let system = g
        .step(Aws, "file-system", (), file_system::ensure)
        .after(restored, "it would make an empty one")
        .handle();
    let inputs = (Given("efs".to_owned()), subnets);
    let group = g.step(Aws, "efs-group", inputs, security_group::ensure).handle();
    let inputs = (&system, subnets, &group);
    g.step(Aws, file_system::MOUNT_TARGETS, inputs, file_system::ensure_mount_targets);
    (system, group)
}

fn add_fargate_volumes(g: &mut Steps, base: &Base, system: &Handle<FileSystem>) {
    let inputs = (&base.kube, system, Given(fargate_volumes::size(&base.spec)));
    let stock =
        g.step(Aws, "access-points", inputs, fargate_volumes::ensure_access_points).handle();
    let inputs = (&base.kube, system, &stock);
    g.step(K8s, "efs-volumes", inputs, fargate_volumes::ensure_volumes);
}

fn add_driver(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    system: &Handle<FileSystem>,
) -> (Handle<RoleArn>, StepId) {
    let Base { identity, issuer, cluster, kube, .. } = base;
    let role = iam_role::add(g, "efs-role", (identity, issuer), |_, (id, issuer)| {
        efs_driver::role(&id, &issuer)
    });
    let inputs = (cluster, &role, base.spec());
    g.step(Aws, "efs-driver", inputs, efs_driver::driver)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    let inputs = (kube, system, base.spec());
    let class = g.step(K8s, "efs-class", inputs, efs_driver::dynamic_class).id();
    (role, class)
}
