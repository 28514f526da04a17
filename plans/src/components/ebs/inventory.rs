//! The volumes of a deployment's claims.

use aws_sdk_ec2::types::VolumeState;

use crate::aws::inventory::{Listing, ResourceKind, Search};

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let request = search.aws.read.ec2.describe_volumes();
    let pages = request.filters(search.filter()).into_paginator();
    let mut volumes = pages.items().send().try_collect().await?;
    volumes.retain(|volume| volume.state != Some(VolumeState::Deleted));
    let ours = volumes
        .iter()
        .filter_map(|it| search.ours(ResourceKind::Data("volume"), it.volume_id(), it.tags()));
    Ok(ours.collect())
}
