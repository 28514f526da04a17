//! IPv6 pods get their addresses by prefix delegation, which only some machines have.

use aws_sdk_ec2::types::InstanceTypeHypervisor;
use itertools::Itertools;

use crate::scope::{Observed, Seen, StepContext, StepError, filter, list_all};

/// A type that the region lacks is left for `availability` to name.
pub(crate) async fn check(cx: StepContext, instance_types: Vec<String>) -> Observed<()> {
    let request = cx.aws.read.ec2.describe_instance_types();
    let known = list_all!(request.filters(filter("instance-type", instance_types))).await?;
    let unfit = known.iter().filter(|info| {
        info.hypervisor != Some(InstanceTypeHypervisor::Nitro) && info.bare_metal != Some(true)
    });
    let names = unfit.filter_map(|info| Some(info.instance_type()?.as_str()));
    match names.sorted().join(", ") {
        none if none.is_empty() => Ok(Seen::InSync(())),
        names => Err(StepError::fatal(format!(
            "{names} cannot run IPv6 pods, which need a Nitro or bare-metal instance type. Choose \
             a newer one, such as m5.large."
        ))),
    }
}
