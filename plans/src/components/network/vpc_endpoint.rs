//! VPC endpoints. The broker makes none, but GuardDuty adds one to a cluster's VPC.

use super::vpc::Vpcs;
use crate::scope::{Change, Observed, Present, Seen, StepContext, list_all};

pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    let Some(inside) = vpcs.unwanted_filter() else {
        return Ok(Seen::InSync(()));
    };
    let endpoints = list_all!(cx.aws.read.ec2.describe_vpc_endpoints().filters(inside)).await?;
    let mut changes = Vec::new();
    let mut deleting = None;
    for endpoint in endpoints.iter().filter(|e| vpcs.is_unwanted(e.vpc_id())) {
        let id = endpoint.vpc_endpoint_id().present("an endpoint's id")?;
        // The model spells these states with a capital, and EC2 sends them without.
        let state = endpoint.state().map(|s| s.as_str().to_ascii_lowercase());
        match state.as_deref() {
            Some("deleted") => {}
            Some("deleting") => deleting = Some(format!("VPC endpoint {id}")),
            _ => {
                let delete = cx.aws.write.ec2.delete_vpc_endpoints().vpc_endpoint_ids(id);
                changes.push(Change::delete("VPC endpoint", id, delete.send()));
            }
        }
    }
    Seen::gone_after(changes, deleting)
}
