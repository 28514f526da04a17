//! The role that AWS Backup acts as. It also needs it to delete what has expired.

use std::time::Duration;

use crate::aws::{Identity, RoleSpec, iam_role};
use crate::scope::StepContext;

pub(crate) const PURPOSE: &str = "backup";
pub(crate) const SERVICE: &str = "backup.amazonaws.com";
const POLICY: &str = "service-role/AWSBackupServiceRolePolicyFor";

pub(crate) fn spec(id: &Identity) -> RoleSpec {
    RoleSpec {
        purpose: PURPOSE,
        trust: iam_role::trust_service(SERVICE),
        managed: ["Backup", "Restores"]
            .map(|it| id.managed_policy(&format!("{POLICY}{it}")))
            .into(),
        inline: Vec::new(),
    }
}

/// AWS Backup accepts a job whose role is too new to have its rights, and then fails it.
pub(crate) fn time_until_usable(cx: &StepContext) -> Option<Duration> {
    let attached = cx.history().into_iter().rfind(|attempt| attempt.change.contains(POLICY))?;
    cx.settings.pacing.settle_time.checked_sub(attached.age())
}
