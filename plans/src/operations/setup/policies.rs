//! The documents that `iam-policy` prints, as managed policies.

use std::sync::Arc;

use eks_broker_engine::Effect;

use super::Grantee;
use crate::aws::{Identity, iam_policy, iam_role};
use crate::operations::iam_policy::{Policies, PolicyInputs};
use crate::scope::{
    Change, Observed, Optional, Present, Result, Seen, StepContext, StepError, list_all,
};

/// IAM keeps no more for a policy.
const MAX_VERSIONS: usize = 5;

#[derive(Clone, Debug)]
pub(super) struct Managed {
    /// The document's.
    pub name: &'static str,
    pub arn: String,
}

impl Managed {
    /// `inputs` have a boundary.
    pub fn all(id: &Identity, inputs: &PolicyInputs) -> Result<Vec<Self>> {
        let governance = inputs.own_governance()?;
        let boundary = governance.permissions_boundary.as_deref().present("the boundary")?;
        id.check_boundary("EKS_BROKER_PERMISSIONS_BOUNDARY", boundary)?;
        let assumes_roles = inputs.account.is_none() && !inputs.accounts.is_empty();
        let names = Policies::NAMES.into_iter().chain(assumes_roles.then_some(Policies::ACCOUNTS));
        let deployment = &inputs.deployment;
        let mut all: Vec<_> =
            names.map(|name| Self::beside(id, deployment, boundary, name)).collect();
        let has_workloads = !inputs.own_catalog().workload_identities().is_empty();
        if let Some(arn) = governance.boundary_of_workloads().filter(|_| has_workloads) {
            id.check_boundary("EKS_BROKER_WORKLOAD_BOUNDARY", &arn)?;
            all.push(Self { name: Policies::WORKLOAD_BOUNDARY, arn });
        }
        Ok(all)
    }

    /// The boundary, or one of the broker's own: `X-dns` beside `X-boundary`, or else `DEPLOYMENT-dns`.
    fn beside(id: &Identity, deployment: &str, boundary: &str, name: &'static str) -> Self {
        let own = id.arn("iam", "", "policy/");
        let stem = boundary.strip_suffix("-boundary").filter(|it| it.starts_with(&own));
        let stem = stem.map_or(format!("{own}{deployment}"), str::to_owned);
        let arn = match name {
            "boundary" => boundary.to_owned(),
            _ => format!("{stem}-{name}"),
        };
        Self { name, arn }
    }

    pub fn is_the_brokers(&self) -> bool {
        Policies::OF_THE_BROKER.contains(&self.name) || self.name == Policies::ACCOUNTS
    }

    fn path_and_name(&self) -> (&str, &str) {
        let whole = self.arn.split_once(":policy").map_or("", |(_, rest)| rest);
        whole.split_at(whole.rfind('/').map_or(0, |slash| slash + 1))
    }
}

/// Nothing that someone else wrote is replaced. Such a boundary serves as it is.
pub(super) async fn check_names(cx: StepContext, all: Vec<Managed>) -> Observed<()> {
    let deployment = &cx.settings.deployment;
    for it in all {
        let arn = &it.arn;
        let live = iam_policy::managed(&cx.aws, &it.arn).await?;
        let Some(live) = live else { continue };
        if Policies::is_ours(it.name, deployment, &live) {
            if it.name == "dns" {
                check_zone(&cx, arn, &live)?;
            }
            continue;
        }
        if it.is_the_brokers() {
            return Err(StepError::fatal(format!(
                "the policy {arn} exists, and was not made for the deployment {deployment}. The \
                 policies are named after the boundary, so set EKS_BROKER_PERMISSIONS_BOUNDARY to \
                 an ARN that ends in another NAME-boundary."
            )));
        }
        cx.findings.remark(format!(
            "{arn} was not made for this deployment, and stays as it is. It must allow what \
             `eks-broker iam-policy {}` prints.",
            it.name
        ));
    }
    Ok(Seen::InSync(()))
}

/// A mistyped zone would cut the broker off from the one that its clusters hang from.
fn check_zone(cx: &StepContext, arn: &str, live: &str) -> Result<()> {
    let zone = &cx.settings.parent_zone;
    let values = iam_policy::values(live, &["Resource", "Condition"]);
    let mut zones = values.iter().filter_map(|it| it.strip_prefix("*."));
    match zones.clone().next() {
        Some(other) if !zones.any(|it| it == zone) => Err(StepError::fatal(format!(
            "the policy {arn} is for the parent zone {other}, and AWS_ZONE is {zone}. Correct \
             AWS_ZONE. To change zones, first delete every instance, and then that policy."
        ))),
        _ => Ok(()),
    }
}

pub(super) async fn check_grantee(cx: StepContext, grantee: Grantee) -> Observed<()> {
    let exists = match &grantee {
        Grantee::Role(name) => iam_role::find(&cx.aws, name).await?.is_some(),
        Grantee::User(name) => {
            cx.aws.read.iam.get_user().user_name(name).send().await.optional()?.is_some()
        }
    };
    if exists {
        Ok(Seen::InSync(()))
    } else {
        Err(StepError::fatal(format!(
            "the account has no IAM {grantee}. Create it, or correct the name."
        )))
    }
}

pub(super) fn description(cx: &StepContext) -> String {
    format!("From `eks-broker setup`, for the deployment {}", cx.settings.deployment)
}

pub(super) async fn ensure(
    cx: StepContext,
    (id, inputs, it): (Identity, Arc<PolicyInputs>, Managed),
) -> Observed<()> {
    let deployment = &*cx.settings.deployment;
    let iam = &cx.aws.write.iam;
    let live = iam_policy::managed(&cx.aws, &it.arn).await?;
    if live.as_ref().is_some_and(|live| !Policies::is_ours(it.name, deployment, live)) {
        return Ok(Seen::InSync(()));
    }
    let all = Policies::of(&cx.aws, id, &inputs, None, Some(it.name)).await?;
    let document = all.document(it.name).present("the document")?;
    let (path, name) = it.path_and_name();
    let Some(live) = live else {
        let create = iam
            .create_policy()
            .path(path)
            .policy_name(name)
            .description(description(&cx))
            .policy_document(document.to_string());
        let create = Change::create("", format!("creating {}", it.arn), create.send());
        return Seen::needs_for(create, ());
    };
    if document.matches(&live) {
        return Ok(Seen::InSync(()));
    }
    let versions = list_all!(cx.aws.read.iam.list_policy_versions().policy_arn(&it.arn)).await?;
    let spare = versions.iter().filter(|version| !version.is_default_version);
    let oldest = spare.min_by_key(|version| version.create_date).and_then(|it| it.version_id());
    let room = oldest.filter(|_| versions.len() >= MAX_VERSIONS).map(|version| {
        let delete = iam.delete_policy_version().policy_arn(&it.arn).version_id(version);
        Change::delete("the unused version", &format!("{version} of {name}"), delete.send())
    });
    let create = iam.create_policy_version().policy_arn(&it.arn).set_as_default(true);
    let create = create.policy_document(document.to_string()).send();
    let activity = format!("giving {} a new version{}", it.arn, document.gains_over(&live));
    let version = Change::update("version", activity, create);
    Seen::after(room.into_iter().chain([version]).collect(), ())
}

pub(super) async fn attach(cx: StepContext, (grantee, it): (Grantee, Managed)) -> Observed<()> {
    let read = &cx.aws.read.iam;
    let write = &cx.aws.write.iam;
    let activity = format!("attaching {} to the {grantee}", it.arn);
    let (attached, attach) = match &grantee {
        Grantee::Role(name) => {
            let request = read.list_attached_role_policies().role_name(name);
            let attach = write.attach_role_policy().role_name(name).policy_arn(&it.arn);
            let attach = Change::update("attach", activity, attach.send());
            // A preview comes before an account's role is made.
            (list_all!(request).await.optional()?.unwrap_or_default(), attach)
        }
        Grantee::User(name) => {
            let request = read.list_attached_user_policies().user_name(name);
            let attach = write.attach_user_policy().user_name(name).policy_arn(&it.arn);
            let attach = Change::update("attach", activity, attach.send());
            (list_all!(request).await?, attach)
        }
    };
    let attach = attach.with_effect(Effect::Add);
    let is_attached = attached.iter().any(|one| one.policy_arn() == Some(&it.arn));
    Seen::after(Vec::from_iter((!is_attached).then_some(attach)), ())
}
