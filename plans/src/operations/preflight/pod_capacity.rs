//! Whether a cluster's nodes can hold its own pods. With IPv4, a small node has few addresses.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, IpFamily};
use itertools::Itertools;

use crate::aws::Machines;
use crate::components::kube::PodCount;
use crate::components::system_pods;
use crate::scope::{Observed, Seen, StepContext, StepError};

pub(crate) async fn check(
    cx: StepContext,
    (spec, machines): (Arc<ClusterSpec>, Machines),
) -> Observed<()> {
    let own = system_pods(&spec);
    let PodCount { on_each_node: daemons, in_each_cluster: needed } = own;
    let runs_already = |old: &ClusterSpec| old.compute == spec.compute && system_pods(old) == own;
    if spec.ip_family == IpFamily::Ipv6 || cx.had(runs_already) {
        return Ok(Seen::InSync(()));
    }
    let mut room = 0;
    let mut described = Vec::new();
    for (pool, hardware) in &machines.pools {
        let Some(pods) = hardware.pods else {
            return Ok(Seen::InSync(()));
        };
        let setting = pool.instance_types_setting();
        let types = pool.instance_types.join(" or ");
        if pods <= daemons {
            return Err(StepError::fatal(format!(
                "a node of {types} holds {pods} pods, and the cluster's own take {daemons} on each \
                 node. Give {setting} larger types, such as m5.large."
            )));
        }
        if spec.compute.runs_system_pods_on(pool) {
            // A new cluster's autoscaler is among the pods that would have no room.
            let nodes = if cx.revision().is_some() { pool.max } else { pool.desired };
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
