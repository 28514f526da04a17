//! Policies on a cluster's role that the broker did not put there.
//!
//! One that only denies is an account's guard rail, and taking it off would widen the role.

use super::iam_policy;
use crate::scope::{Aws, Result};

/// What Systems Manager's Quick Setup and CloudWatch attach to every instance's role, and attach
/// again when they find it gone.
const AGENTS: [&str; 7] = [
    "AWSQuickSetupPatchPolicyBaselineAccess",
    "AmazonSSMDirectoryServiceAccess",
    "AmazonSSMManagedEC2InstanceDefaultPolicy",
    "AmazonSSMManagedInstanceCore",
    "AmazonSSMPatchAssociation",
    "CloudWatchAgentAdminPolicy",
    "CloudWatchAgentServerPolicy",
];

pub(crate) async fn managed_widens(aws: &Aws, purpose: &str, arn: &str) -> Result<bool> {
    let of_aws = arn.split_once(":iam::aws:policy/").map(|(_, name)| name);
    if purpose == "node" && of_aws.is_some_and(|name| AGENTS.contains(&name)) {
        return Ok(false);
    }
    Ok(iam_policy::managed(aws, arn).await?.is_none_or(|text| allows(&text)))
}

/// `document` is as IAM hands it back.
pub(crate) fn inline_widens(purpose: &str, name: &str, document: &str) -> bool {
    let is_an_agents = purpose == "node" && name.to_ascii_lowercase().contains("quicksetup");
    !is_an_agents && allows(&iam_policy::decoded(document))
}

fn allows(text: &str) -> bool {
    iam_policy::statements(text).iter().any(|statement| statement["Effect"] != "Deny")
}
