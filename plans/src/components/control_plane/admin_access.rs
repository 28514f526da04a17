//! The platform team's way into the cluster: the plan's `admin_principals`.

use std::collections::BTreeSet;

use super::access_entry::{self, Admin};
use crate::aws::{Identity, iam_role};
use crate::scope::{Observed, Optional, Result, Seen, StepContext, StepError, digest};

const ADVICE: &str = "Ask the broker's operator to correct the plan.";

/// In preflight. It leaves out the broker, which has its entry anyway.
pub(crate) async fn look_up(
    cx: StepContext,
    (id, arns): (Identity, BTreeSet<String>),
) -> Observed<Vec<Admin>> {
    let refusal = |arn: &str, why: &str| {
        StepError::needs_operator(format!(
            "the plan's admin_principals names {arn}, {why}. {ADVICE}"
        ))
    };
    let mut admins = Vec::new();
    for arn in arns {
        if !arn.starts_with(&format!("arn:{}:", id.partition)) {
            let why = format!("but the broker is in the partition {}", id.partition);
            return Err(refusal(&arn, &why));
        }
        let found = if arn.starts_with(&id.arn("iam", "", "")) {
            of_that_name(&cx, &arn).await?
        } else {
            Some((arn.clone(), digest(&arn, 16)))
        };
        match found {
            Some((real, hidden_id)) if real == arn => {
                admins.push(Admin { title: arn.clone(), arn, id: hidden_id, purpose: "admin" })
            }
            // Someone who has left must not keep every team from updating.
            _ if cx.had(|old| old.admin_principals.contains(&arn)) => {
                tracing::warn!(arn, "a principal in admin_principals no longer exists");
            }
            Some((real, _)) => return Err(refusal(&arn, &format!("but IAM knows it as {real}"))),
            None => return Err(refusal(&arn, "which does not exist")),
        }
    }
    admins.retain(|admin| admin.id != id.principal_id);
    Ok(Seen::InSync(admins))
}

/// The ARN and hidden id of the account's role or user of that name, under whatever path.
async fn of_that_name(cx: &StepContext, arn: &str) -> Result<Option<(String, String)>> {
    let name = arn.rsplit('/').next().unwrap_or_default();
    let is_role = arn.split('/').next().is_some_and(|start| start.ends_with(":role"));
    Ok(if is_role {
        iam_role::find(&cx.aws, name).await?.map(|role| (role.arn, role.role_id))
    } else {
        let found = cx.aws.read.iam.get_user().user_name(name).send().await.optional()?;
        found.and_then(|found| found.user).map(|user| (user.arn, user.user_id))
    })
}

pub(crate) async fn ensure(cx: StepContext, (id, admins): (Identity, Vec<Admin>)) -> Observed<()> {
    let mut changes = Vec::new();
    for admin in admins {
        let arn = admin.arn.clone();
        let entry = access_entry::find(&cx, &arn).await?;
        if entry.as_ref().is_none_or(|entry| cx.owns(entry.tags())) {
            let explain = move |error| explained(&arn, error);
            let change = access_entry::next_change(&cx, &id, &admin, entry).await?;
            changes.extend(change.map(|change| change.explaining(explain)));
        } else if !access_entry::is_admin(&cx, &id, &arn).await? {
            return Err(StepError::needs_operator(format!(
                "someone else made an access entry for {arn} that is not cluster admin, and the \
                 broker changes only its own. Delete that entry."
            )));
        }
    }
    Seen::after(changes, ())
}

/// Only EKS can tell whether a principal of another account exists.
fn explained(arn: &str, error: StepError) -> StepError {
    if !error.message.contains("invalid principal") {
        return error;
    }
    StepError::needs_operator(format!(
        "the plan's admin_principals names {arn}, which EKS cannot find. It must exist, with \
         exactly that path."
    ))
}
