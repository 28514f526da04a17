//! A deployment's launch templates, which can outlast their node groups.

use crate::aws::inventory::{Listing, ResourceKind, Search};

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let request = search.aws.read.ec2.describe_launch_templates();
    let pages = request.filters(search.filter()).into_paginator();
    let templates = pages.items().send().try_collect().await?;
    let ours = templates.iter().filter_map(|it| {
        search.ours(ResourceKind::LaunchTemplate, it.launch_template_id(), it.tags())
    });
    Ok(ours.collect())
}
