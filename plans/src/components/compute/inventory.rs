//! A deployment's launch templates, which can outlast their node groups.

use crate::aws::ResourceKind;
use crate::aws::inventory::{Listing, Search};
use crate::scope::list_all;

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let request = search.aws.read.ec2.describe_launch_templates().filters(search.filter());
    let templates = list_all!(request).await?;
    let ours = templates.iter().filter_map(|it| {
        search.ours(ResourceKind::LaunchTemplate, it.launch_template_id(), it.tags())
    });
    Ok(ours.collect())
}
