//! What claims are served from.

use std::time::Duration;

use eks_broker_catalog::{Compute, Safeguard};

use super::compute::{PODS, Pods};
use super::foundation::Base;
use crate::aws::security_group::{self, GroupId};
use crate::aws::security_rules::{self, Peer};
use crate::aws::{file_system, file_system_policy, role};
use crate::k8s::{block_storage, shared_storage, volume_stock};
use crate::site::Steps;
use crate::step::Stage::{Aws, K8s};
use crate::step::{Given, Handle};

/// Returns the file system's group, if there is one, for [`admit_clients`].
pub(super) fn add(g: &mut Steps, base: &Base, pods: &Pods) -> Option<Handle<GroupId>> {
    if base.spec.compute != Compute::Fargate {
        ebs(g, base, pods);
    }
    base.spec.efs.then(|| efs(g, base, pods))
}

/// `tenants` is the group of those pods that are not in the cluster's.
pub(super) fn admit_clients(
    g: &mut Steps,
    base: &Base,
    files: &Handle<GroupId>,
    tenants: Option<&Handle<GroupId>>,
) {
    if base.spec.network.existing().is_some() {
        // Neighbours have addresses in the same subnets.
        let inputs = (files, &base.cluster, tenants);
        g.step(Aws, "efs-rules", inputs, |cx, (group, cluster, tenants)| {
            let clients = tenants.map(|tenants| tenants.0).into_iter();
            let clients = clients.chain([cluster.security_group]).map(Peer::Group);
            security_rules::ensure(cx, file_system::rules(group, clients))
        });
    } else {
        let inputs = (files, &base.subnets);
        g.step(Aws, "efs-rules", inputs, |cx, (group, subnets)| {
            let clients = subnets.private.iter().map(|s| Peer::Range(s.cidr));
            security_rules::ensure(cx, file_system::rules(group, clients))
        });
    }
}

fn ebs(g: &mut Steps, base: &Base, pods: &Pods) {
    let Base {
        identity,
        issuer,
        cluster,
        kube,
        subnets,
        machines,
        ..
    } = base;
    let key = g
        .step(Aws, "storage-key", identity, block_storage::key)
        .handle();
    let role = g
        .step(
            Aws,
            "ebs-role",
            (identity, issuer, &key),
            |cx, (id, issuer, key)| role::ensure(cx, block_storage::role(&id, &issuer, &key)),
        )
        .handle();
    let inputs = (cluster, &role, base.spec());
    g.step(Aws, "ebs-driver", inputs, block_storage::driver)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    let inputs = (kube, &key, base.spec(), subnets, machines);
    g.step(K8s, "ebs-class", inputs, block_storage::class);
}

fn efs(g: &mut Steps, base: &Base, pods: &Pods) -> Handle<GroupId> {
    let Base {
        identity,
        issuer,
        cluster,
        kube,
        subnets,
        ..
    } = base;
    let system = g.step(Aws, "file-system", (), file_system::ensure).handle();
    let purpose = Given("efs".to_owned());
    let group = g
        .step(Aws, "efs-group", (purpose, subnets), security_group::ensure)
        .handle();
    g.step(
        Aws,
        "mount-targets",
        (&system, subnets, &group),
        file_system::ensure_mount_targets,
    );

    let has_policy = base.spec.has(Safeguard::FileSystemPolicy);
    let Some(node_role) = &pods.node_role else {
        let inputs = (kube, &system, Given(volume_stock::size(&base.spec)));
        let stock = g
            .step(
                Aws,
                "access-points",
                inputs,
                volume_stock::ensure_access_points,
            )
            .handle();
        let inputs = (kube, &system, &stock);
        g.step(K8s, "efs-volumes", inputs, volume_stock::ensure_volumes);
        if has_policy {
            let inputs = (identity, &system);
            g.step(Aws, "efs-policy", inputs, file_system_policy::for_fargate);
        }
        return group;
    };
    let role = g
        .step(Aws, "efs-role", (identity, issuer), |cx, (id, issuer)| {
            role::ensure(cx, shared_storage::role(&id, &issuer))
        })
        .handle();
    let inputs = (cluster, &role, base.spec());
    g.step(Aws, "efs-driver", inputs, shared_storage::driver)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    let inputs = (kube, &system, base.spec());
    let class = g
        .step(K8s, "efs-class", inputs, shared_storage::dynamic_class)
        .id();
    if has_policy {
        let inputs = (identity, &system, kube, (&role, node_role));
        g.step(Aws, "efs-policy", inputs, file_system_policy::for_nodes)
            .after([class], "each later volume must mount as a role");
    }
    group
}
