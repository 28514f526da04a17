//! Finding node groups, Fargate profiles and launch templates without their tags.

use aws_sdk_eks::types::Cluster;

use super::{fargate_profile, node_group};
use crate::aws::ownership::{Found, Link, Search};
use crate::components::control_plane::ownership::{can_have_parts, role_name};
use crate::scope::{Result, filter, list_all};

/// Node groups and Fargate profiles have one of these stems, a hyphen and a hash.
fn link_of_compute(name: Option<&str>) -> Link {
    let parts = name.and_then(|name| name.rsplit_once('-'));
    Link::in_place_if(parts.is_some_and(|(stem, hash)| {
        (stem == "nodes" || stem == "all" || stem.starts_with("pool-"))
            && hash.len() == 8
            && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    }))
}

pub(crate) async fn find(search: &Search<'_>, cluster: Option<&Cluster>) -> Result<Vec<Found>> {
    let cx = search.cx;
    let mut found = Vec::new();
    if can_have_parts(cluster) {
        for group in node_group::all(cx).await? {
            let template = group.launch_template().and_then(|it| it.id.clone());
            found.push(Found {
                uses: role_name(group.node_role()).into_iter().chain(template).collect(),
                ..Found::of(&group, link_of_compute(group.nodegroup_name()))
            });
        }
        for profile in fargate_profile::find(cx).await? {
            found.push(Found {
                uses: Vec::from_iter(role_name(profile.pod_execution_role_arn())),
                ..Found::of(&profile, link_of_compute(profile.fargate_profile_name()))
            });
        }
    }
    let named = filter("launch-template-name", [cx.name("*")]);
    for template in list_all!(cx.aws.read.ec2.describe_launch_templates().filters(named)).await? {
        found.push(Found::of(&template, Link::Namesake));
    }
    Ok(found)
}
