//! Whether a cluster's nodes can hold its own pods. With IPv4, a small node has few addresses.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, IpFamily};
use itertools::Itertools;

use crate::aws::availability::Machines;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::step::{Observed, Seen};

/// The CNI, kube-proxy, node monitoring, the EBS driver and Fluent Bit.
const ON_EACH_NODE: u32 = 5;
/// Two each of CoreDNS, metrics-server, the EBS controller, the Load Balancer Controller and
/// Traefik, and the autoscaler and external-dns.
const IN_EACH_CLUSTER: u32 = 12;

fn on_each_node(spec: &ClusterSpec) -> u32 {
    ON_EACH_NODE + u32::from(spec.efs) + 2 * u32::from(spec.secrets_store)
}

fn in_each_cluster(spec: &ClusterSpec) -> u32 {
    let pairs = [spec.efs, spec.gitops.is_some(), !spec.operators.is_empty()];
    IN_EACH_CLUSTER + u32::from(spec.scanning) + 2 * pairs.map(u32::from).iter().sum::<u32>()
}

pub(crate) async fn check(cx: Cx, (spec, machines): (Arc<ClusterSpec>, Machines)) -> Observed<()> {
    let (daemons, needed) = (on_each_node(&spec), in_each_cluster(&spec));
    let runs_already = |old: &ClusterSpec| {
        old.compute == spec.compute
            && (on_each_node(old), in_each_cluster(old)) == (daemons, needed)
    };
    if spec.ip_family == IpFamily::Ipv6 || cx.had(runs_already) {
        return Ok(Seen::InSync(()));
    }
    let (mut room, mut described) = (0, Vec::new());
    for (pool, hardware) in &machines.pools {
        let Some(pods) = hardware.pods else {
            return Ok(Seen::InSync(()));
        };
        let (setting, types) = (
            pool.instance_types_setting(),
            pool.instance_types.join(" or "),
        );
        if pods <= daemons {
            return Err(StepError::fatal(format!(
                "a node of {types} holds {pods} pods, and the cluster's own take {daemons} on each \
                 node. Give {setting} larger types, such as m5.large."
            )));
        }
        if spec.compute.runs_system_pods_on(pool) {
            // A new cluster's autoscaler is among the pods that would have no room.
            let nodes = if cx.revision.is_some() {
                pool.max
            } else {
                pool.desired
            };
            room += u32::from(nodes) * (pods - daemons);
            described.push(format!("{nodes} of {types}, which holds {pods} pods"));
        }
    }
    if room >= needed {
        return Ok(Seen::InSync(()));
    }
    Err(StepError::fatal(format!(
        "the nodes ({}) are too small for the cluster's own pods: {daemons} on each node, and \
         {needed} more. Ask for more nodes, or for larger instance types, such as m5.large.",
        described.iter().join("; ")
    )))
}
