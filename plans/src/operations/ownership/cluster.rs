//! The control plane, what hangs from it, and what is named after it.

use aws_sdk_eks::types::{Cluster, ClusterStatus};

use super::{Found, Link, Purpose, Search};
use crate::aws::iam_role;
use crate::aws::tagging::Tagger;
use crate::components::compute::{fargate_profile, node_group};
use crate::components::control_plane::access_entry::{self, PRINCIPAL_ID};
use crate::components::control_plane::log_group;
use crate::components::kube::addon;
use crate::scope::aws_errors::Optional;
use crate::scope::error::StepError;
use crate::scope::tags::{DEPLOYMENT, Tagged, filter};

fn role_name(arn: Option<&str>) -> Option<String> {
    Some(arn?.rsplit('/').next()?.to_owned())
}

pub(super) fn control_plane(cluster: &Cluster) -> Found {
    let (arn, tags) = (cluster.arn(), cluster.tags());
    Found {
        uses: Vec::from_iter(role_name(cluster.role_arn())),
        ..Found::new("EKS cluster", Tagger::Eks, arn, Link::InPlace, tags)
    }
}

/// Node groups and Fargate profiles have one of these stems, a hyphen and a hash.
fn link_of_compute(name: Option<&str>) -> Link {
    let parts = name.and_then(|name| name.rsplit_once('-'));
    Link::in_place_if(parts.is_some_and(|(stem, hash)| {
        (stem == "nodes" || stem == "all" || stem.starts_with("pool-"))
            && hash.len() == 8
            && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    }))
}

impl Search<'_> {
    pub(super) async fn parts_of(
        &self,
        cluster: Option<&Cluster>,
        purpose: Purpose,
    ) -> Result<Vec<Found>, StepError> {
        let (cx, mut found) = (self.cx, Vec::new());
        // Nothing hangs from one that is not yet made.
        let unmade = [Some(ClusterStatus::Creating), Some(ClusterStatus::Pending)];
        if cluster.is_none_or(|cluster| unmade.contains(&cluster.status)) {
            return Ok(found);
        }
        for group in node_group::all(cx).await? {
            let (arn, link) = (
                group.nodegroup_arn(),
                link_of_compute(group.nodegroup_name()),
            );
            let template = group.launch_template().and_then(|it| it.id.clone());
            found.push(Found {
                uses: role_name(group.node_role())
                    .into_iter()
                    .chain(template)
                    .collect(),
                ..Found::new("node group", Tagger::Eks, arn, link, group.tags())
            });
        }
        for profile in fargate_profile::find(cx).await? {
            let arn = profile.fargate_profile_arn();
            let link = link_of_compute(profile.fargate_profile_name());
            found.push(Found {
                uses: Vec::from_iter(role_name(profile.pod_execution_role_arn())),
                ..Found::new("Fargate profile", Tagger::Eks, arn, link, profile.tags())
            });
        }
        if purpose != Purpose::Change {
            return Ok(found);
        }
        for addon in addon::all(cx).await? {
            let arn = addon.addon_arn();
            found.push(Found {
                uses: Vec::from_iter(role_name(addon.service_account_role_arn())),
                ..Found::new("add-on", Tagger::Eks, arn, Link::None, addon.tags())
            });
        }
        for principal in access_entry::principals(cx).await? {
            if let Some(entry) = access_entry::find(cx, &principal).await? {
                let (arn, tags) = (entry.access_entry_arn(), entry.tags());
                let link = Link::in_place_if(tags.tag(PRINCIPAL_ID).is_some());
                found.push(Found::new("access entry", Tagger::Eks, arn, link, tags));
            }
        }
        Ok(found)
    }

    pub(super) async fn roles_and_templates(&self) -> Result<Vec<Found>, StepError> {
        let (read, prefix, mut found) = (&self.cx.aws.read, self.cx.name(""), Vec::new());
        for role in iam_role::named_like(&self.cx.aws, |name| name.starts_with(&prefix)).await? {
            let (name, tags) = (Some(&*role.role_name), role.tags());
            found.push(Found::new(
                "IAM role",
                Tagger::Role,
                name,
                Link::Namesake,
                tags,
            ));
        }
        let named = filter("launch-template-name", [format!("{prefix}*")]);
        let request = read.ec2.describe_launch_templates().filters(named);
        for template in request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await?
        {
            let (id, tags) = (template.launch_template_id(), template.tags());
            found.push(Found::new(
                "launch template",
                Tagger::Ec2,
                id,
                Link::Namesake,
                tags,
            ));
        }
        Ok(found)
    }

    pub(super) async fn oidc_providers(
        &self,
        cluster: Option<&Cluster>,
    ) -> Result<Vec<Found>, StepError> {
        let mut arns = self.known_like(|id| id.contains(":oidc-provider/"));
        arns.extend(
            cluster
                .and_then(provider_arn)
                .filter(|arn| !self.known.contains(arn)),
        );
        let mut found = Vec::new();
        for arn in &arns {
            let request = self.cx.aws.read.iam.get_open_id_connect_provider();
            let request = request.open_id_connect_provider_arn(arn);
            if let Some(provider) = request.send().await.optional()? {
                let (tagger, tags) = (Tagger::OidcProvider, provider.tags());
                found.push(Found::new(
                    "OIDC provider",
                    tagger,
                    Some(arn),
                    Link::InPlace,
                    tags,
                ));
            }
        }
        Ok(found)
    }

    /// Only those that name another deployment, since EKS makes its group again with no tags.
    pub(super) async fn log_groups(&self) -> Result<Vec<Found>, StepError> {
        let (cx, mut found) = (self.cx, Vec::new());
        for group in log_group::all(cx).await? {
            let arn = log_group::arn(&group)?;
            let tags = log_group::tags(&cx.aws, &group).await?;
            let tags = tags.as_ref();
            if tags.tag(DEPLOYMENT).is_some() && !cx.owns(tags) {
                found.push(Found::new(
                    "log group",
                    Tagger::Logs,
                    Some(arn),
                    Link::Namesake,
                    tags,
                ));
            }
        }
        Ok(found)
    }
}

fn provider_arn(cluster: &Cluster) -> Option<String> {
    let issuer = cluster.identity()?.oidc()?.issuer()?;
    let issuer = issuer.trim_start_matches("https://");
    let mut parts = cluster.arn()?.split(':');
    let (partition, account) = (parts.nth(1)?, parts.nth(2)?);
    Some(format!(
        "arn:{partition}:iam::{account}:oidc-provider/{issuer}"
    ))
}
