//! The EFS file system, for claims that several pods share.

pub(crate) mod efs_driver;
pub(crate) mod fargate_volumes;
pub(crate) mod file_system;
pub(crate) mod file_system_policy;
pub(crate) mod in_use;
pub(crate) mod inventory;
pub(crate) mod ownership;
pub(crate) mod permissions;

use std::time::Duration;

use eks_broker_catalog::Safeguard;
use eks_broker_engine::{Given, Handle};

use crate::aws::iam_role;
use crate::components::compute::{PODS, Pods};
use crate::components::kube::base::Base;
use crate::components::network::security_group::{self, GroupId};
use crate::components::network::security_rules::{self, Peer, VpcService};
use crate::scope::Stage::{Aws, K8s};
use crate::scope::Steps;

/// Returns where the file system is served, if there is one.
pub(crate) fn add(g: &mut Steps, base: &Base, pods: &Pods) -> Option<VpcService> {
    base.spec.efs.then(|| VpcService {
        group: add_file_system(g, base, pods),
        port: file_system::NFS_PORT,
    })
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
        g.step(Aws, "efs-rules", inputs, |cx, (group, cluster, tenants)| {
            let clients = tenants.map(|tenants| tenants.into()).into_iter();
            let clients = clients.chain([cluster.security_group]).map(Peer::Group);
            security_rules::ensure(cx, file_system::rules(group, clients))
        });
    } else {
        let inputs = (&service.group, &base.subnets);
        g.step(Aws, "efs-rules", inputs, |cx, (group, subnets)| {
            let clients = subnets.private.iter().map(|s| Peer::Range(s.cidr));
            security_rules::ensure(cx, file_system::rules(group, clients))
        });
    }
}

fn add_file_system(g: &mut Steps, base: &Base, pods: &Pods) -> Handle<GroupId> {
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
        let inputs = (kube, &system, Given(fargate_volumes::size(&base.spec)));
        let stock = g
            .step(
                Aws,
                "access-points",
                inputs,
                fargate_volumes::ensure_access_points,
            )
            .handle();
        let inputs = (kube, &system, &stock);
        g.step(K8s, "efs-volumes", inputs, fargate_volumes::ensure_volumes);
        if has_policy {
            let inputs = (identity, &system);
            g.step(Aws, "efs-policy", inputs, file_system_policy::for_fargate);
        }
        return group;
    };
    let role = g
        .step(Aws, "efs-role", (identity, issuer), |cx, (id, issuer)| {
            iam_role::ensure(cx, efs_driver::role(&id, &issuer))
        })
        .handle();
    let inputs = (cluster, &role, base.spec());
    g.step(Aws, "efs-driver", inputs, efs_driver::driver)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    let inputs = (kube, &system, base.spec());
    let class = g
        .step(K8s, "efs-class", inputs, efs_driver::dynamic_class)
        .id();
    if has_policy {
        let inputs = (identity, &system, kube, (&role, node_role));
        g.step(Aws, "efs-policy", inputs, file_system_policy::for_nodes)
            .after([class], "each later volume must mount as a role");
    }
    group
}
