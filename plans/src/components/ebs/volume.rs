//! EBS volumes. The broker makes none, but those of tenants' claims outlive the cluster.

use aws_sdk_ec2::types::{Filter, Volume, VolumeState};

use crate::scope::aws_errors::Present;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::step::{Change, Observed, Seen};
use crate::scope::tags::filter;

pub(crate) async fn matching(
    cx: &Cx,
    filters: Option<Vec<Filter>>,
) -> Result<Vec<Volume>, StepError> {
    let request = cx.aws.read.ec2.describe_volumes().set_filters(filters);
    let pages = request.into_paginator();
    Ok(pages.items().send().try_collect().await?)
}

/// Whether the driver has made any for a claim.
pub(crate) async fn is_claimed(cx: &Cx) -> Result<bool, StepError> {
    let request = cx.aws.read.ec2.describe_volumes().set_filters(cx.owned());
    let request = request.filters(filter("tag:ebs.csi.aws.com/cluster", ["true"]));
    let mut volumes = request.into_paginator().items().send();
    Ok(volumes.try_next().await?.is_some())
}

pub(crate) async fn remove(cx: Cx, (): ()) -> Observed<()> {
    if !cx.is_doomed() {
        return Ok(Seen::InSync(()));
    }
    let volumes = matching(&cx, cx.owned()).await?;
    let (mut changes, mut held) = (Vec::new(), None);
    for volume in volumes.iter().filter(|volume| cx.owns(volume.tags())) {
        let id = volume.volume_id().present("a volume's id")?;
        match volume.state() {
            Some(VolumeState::Deleted) => {}
            Some(VolumeState::Available | VolumeState::Error) => {
                let delete = cx.aws.write.ec2.delete_volume().volume_id(id);
                changes.push(Change::delete("volume", id, delete.send()));
            }
            state => {
                held = Some(format!(
                    "volume {id} ({})",
                    state.map_or("", VolumeState::as_str)
                ))
            }
        }
    }
    Seen::gone_after(changes, held)
}
