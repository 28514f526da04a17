//! Network interfaces. The broker makes none, but the CNI leaks them.

use aws_sdk_ec2::types::{NetworkInterface, NetworkInterfaceStatus};

use super::security_group;
use super::vpc::Vpcs;
use super::vpc_leftovers::Leftovers;
use crate::scope::{Change, Observed, Present, Seen, StepContext, list_all};

pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    let leftovers = Leftovers::of(&cx, &vpcs).await?;
    let Some(inside) = leftovers.filter() else {
        return Ok(Seen::InSync(()));
    };
    let request = cx.aws.read.ec2.describe_network_interfaces().filters(inside.clone());
    let interfaces = list_all!(request).await?;
    let mut groups = Vec::new();
    if !vpcs.borrowed.is_empty() {
        groups = security_group::find(&cx.aws, Some(vec![inside])).await?;
        groups
            .retain(|g| leftovers.include(g.vpc_id(), g.group_id().unwrap_or_default(), g.tags()));
    }
    let is_in_our_group = |interface: &NetworkInterface| {
        let mut joined = interface.groups().iter();
        joined.any(|joined| groups.iter().any(|ours| ours.group_id == joined.group_id))
    };
    // The control plane's have no tags.
    let of_control_plane = format!("Amazon EKS {}", cx.cluster.name);

    let mut changes = Vec::new();
    let mut held = None;
    for interface in &interfaces {
        let id = interface.network_interface_id().present("an interface's id")?;
        let is_ours = leftovers.include(interface.vpc_id(), id, interface.tag_set())
            || is_in_our_group(interface) && interface.description() == Some(&of_control_plane);
        // Even one that a service of AWS made: having detached it, the service may leave it to us.
        if is_ours && interface.status == Some(NetworkInterfaceStatus::Available) {
            let delete = cx.aws.write.ec2.delete_network_interface();
            let delete = delete.network_interface_id(id).send();
            changes.push(Change::delete("network interface", id, delete));
        } else if is_ours || is_in_our_group(interface) {
            let instance = interface.attachment().and_then(|a| a.instance_id());
            let holder = instance.or(interface.description()).unwrap_or_default();
            held = Some(format!("network interface {id} ({holder})"));
        }
    }
    Seen::gone_after(changes, held)
}
