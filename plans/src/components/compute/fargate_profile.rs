//! The Fargate profile, and the role that its pods run under.

use aws_sdk_eks::types::{FargateProfile, FargateProfileSelector, FargateProfileStatus as Status};
use eks_broker_engine::{ChangeKey, explained};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::aws::iam_role::trust_service;
use crate::aws::tagging::EKS;
use crate::aws::{Identity, Issues, RoleArn, RoleSpec, eks_cluster};
use crate::components::control_plane::Logs;
use crate::components::network::Subnets;
use crate::scope::aws_errors::means_not_offered;
use crate::scope::clients::is_govcloud;
use crate::scope::{
    Change, ClusterScope, Observed, Optional, Present, Result, Seen, StepContext, StepError,
    aws_resource, digest, list_all,
};

aws_resource!(FargateProfile, "Fargate profile", EKS, fargate_profile_arn, fargate_profile_name);

pub(crate) fn role(scope: &ClusterScope, id: &Identity, logs: &Logs) -> RoleSpec {
    let profiles = format!("fargateprofile/{}/*", scope.cluster.name);
    let profiles = id.arn("eks", &scope.aws.region, &profiles);
    RoleSpec {
        purpose: "fargate",
        trust: trust_service("eks-fargate-pods.amazonaws.com").when(
            "ArnLike",
            "aws:SourceArn",
            [profiles],
        ),
        managed: vec![id.managed_policy("AmazonEKSFargatePodExecutionRolePolicy")],
        inline: vec![logs.may_write()],
    }
}

async fn describe(cx: &StepContext, name: &str) -> Result<Option<FargateProfile>> {
    let request = cx.aws.read.eks.describe_fargate_profile().cluster_name(&cx.cluster.name);
    let found = request.fargate_profile_name(name).send().await.optional()?;
    Ok(found.and_then(|found| found.fargate_profile))
}

pub(crate) async fn find(cx: &StepContext) -> Result<Vec<FargateProfile>> {
    let request = cx.aws.read.eks.list_fargate_profiles().cluster_name(&cx.cluster.name);
    let mut profiles = Vec::new();
    for name in list_all!(request).await.where_offered()?.unwrap_or_default() {
        profiles.extend(describe(cx, &name).await?);
    }
    Ok(profiles)
}

/// In preflight. The cluster need not exist: EKS looks at the account first.
pub(crate) async fn check_offered(cx: StepContext, (): ()) -> Observed<()> {
    let request = cx.aws.read.eks.list_fargate_profiles();
    let is_offered = !is_govcloud(&cx.aws.region)
        && match request.cluster_name(&cx.cluster.name).send().await {
            Err(error) if means_not_offered(&error) => false,
            listed => listed.optional().map(|_| true)?,
        };
    if is_offered {
        Ok(Seen::InSync(()))
    } else {
        Err(StepError::fatal(format!(
            "EKS has no Fargate in {}. Choose a plan with nodes.",
            cx.aws.region
        )))
    }
}

fn is_busy(profile: &FargateProfile) -> bool {
    matches!(profile.status(), Some(Status::Creating | Status::Deleting))
}

/// A cluster creates or deletes one profile at a time. `None` if it is at neither.
pub(crate) fn wait_for_turn(
    cx: &StepContext,
    profiles: &[FargateProfile],
    what: &str,
) -> Option<Observed<()>> {
    let busy = profiles.iter().find(|profile| is_busy(profile))?;
    let watched = (cx.clone(), busy.fargate_profile_name.clone()?);
    Some(Seen::waiting_while(explained(what, &busy.issues()), watched, |(cx, name)| async move {
        Ok(describe(&cx, &name).await?.as_ref().is_some_and(is_busy))
    }))
}

pub(crate) fn deletion(cx: &StepContext, name: &str) -> Change {
    let delete = cx.aws.write.eks.delete_fargate_profile().cluster_name(&cx.cluster.name);
    Change::delete("Fargate profile", name, delete.fargate_profile_name(name).send())
        .holding_up_for_seconds(128)
}

/// Its serialised form is stored data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub name: String,
    pub role: String,
    pub subnets: Vec<String>,
}

pub(crate) async fn ensure(cx: StepContext, (role, subnets): (RoleArn, Subnets)) -> Observed<()> {
    let subnets = subnets.private.iter().map(|subnet| subnet.id.to_string()).collect_vec();
    // A profile cannot change, so its settings are in its name.
    let name = format!("all-{}", digest(&format!("{} {}", role.0, subnets.join(" ")), 8));
    ensure_with(cx, Settings { name, role: role.0, subnets }).await
}

pub(crate) async fn ensure_with(cx: StepContext, settings: Settings) -> Observed<()> {
    let Settings { name, role, subnets } = settings;
    let profiles = find(&cx).await?;
    let ours = profiles.iter().find(|p| p.fargate_profile_name() == Some(&name));
    match ours.and_then(|profile| profile.status()) {
        Some(Status::Active) => {
            if let Some(profile) = ours {
                cx.keep(profile)?;
            }
            Ok(Seen::InSync(()))
        }
        _ if let Some(waiting) = wait_for_turn(&cx, &profiles, "the Fargate profile") => waiting,
        Some(_) => {
            let failed = explained(
                "a Fargate profile that failed",
                &ours.map(Issues::issues).unwrap_or_default(),
            );
            Seen::needs(deletion(&cx, &name).described(format!("replacing {failed}")))
        }
        None => {
            let create = cx
                .aws
                .write
                .eks
                .create_fargate_profile()
                .cluster_name(&cx.cluster.name)
                .fargate_profile_name(&name)
                .pod_execution_role_arn(role)
                .set_subnets(Some(subnets))
                .selectors(FargateProfileSelector::builder().namespace("*").build())
                .set_tags(cx.tags("fargate").map());
            let key = ChangeKey::create(&name);
            let create = Change::with_token(key, "creating the Fargate profile", |token| {
                create.client_request_token(token).send()
            });
            // Only a cluster's first profile is slow.
            Seen::needs(create.holding_up_for_seconds(if profiles.is_empty() { 128 } else { 17 }))
        }
    }
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    if eks_cluster::find_ours(&cx).await?.is_none() {
        return Ok(Seen::InSync(()));
    }
    let profiles = find(&cx).await?;
    for profile in &profiles {
        let name = profile.fargate_profile_name().present("a profile's name")?;
        // Anyone's profile would block the cluster's deletion.
        if cx.is_teardown() || cx.discards(name, profile.tags()) {
            return wait_for_turn(&cx, &profiles, "the Fargate profile to go")
                .unwrap_or_else(|| Seen::needs(deletion(&cx, name)));
        }
    }
    Ok(Seen::InSync(()))
}
