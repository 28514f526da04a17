//! `workload_identities`: IAM roles for named service accounts.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::iam_policy::IamPolicy;
use crate::message::problem::{Problem, Problems, problem};
use crate::message::quoted;
use crate::values::names::{is_alphanumeric_or, is_dns_name};
use crate::values::structured::{Shape, check_each, check_list};

const MAX_IDENTITIES: usize = 20;
/// IAM's default quota for a role.
const MAX_MANAGED_POLICIES: usize = 10;
const MAX_NAME: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkloadIdentity {
    /// One of the instance's namespaces, or that of one of the plan's charts.
    pub namespace: String,
    /// The broker creates it.
    pub service_account: String,
    /// Managed policies to attach to the role.
    #[serde(default)]
    pub policy_arns: Vec<String>,
    /// The role's inline policy. It can refer to ${cluster_name}, ${domain_name} and ${region}.
    /// Write a variable of IAM as $${aws:username}.
    #[serde(default)]
    pub policy: Option<IamPolicy>,
}

impl WorkloadIdentity {
    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        let name = &self.service_account;
        if name.len() > MAX_NAME || !is_dns_name(name) {
            problems.add(format!(
                "service_account: {} is not a name of up to {MAX_NAME} lower-case letters and digits, with hyphens or dots between them",
                quoted(name)
            ));
        }
        if self.policy_arns.is_empty() && self.policy.is_none() {
            problems.add("policy: give it or policy_arns, or the role could do nothing");
        }
        if self.policy_arns.len() > MAX_MANAGED_POLICIES {
            problems.add(format!(
                "policy_arns: IAM allows a role {MAX_MANAGED_POLICIES}, and there are {}",
                self.policy_arns.len()
            ));
        }
        for arn in &self.policy_arns {
            problems.check("policy_arns: ", check_policy_arn(arn));
        }
        if let Some(policy) = &self.policy {
            problems.add_under("policy.", policy.check());
        }
        problems
    }
}

fn check_policy_arn(arn: &str) -> Result<(), Problem> {
    let is_account = |id: &str| id.len() == 12 && id.bytes().all(|b| b.is_ascii_digit());
    match arn.split(':').collect_vec()[..] {
        ["arn", _, "iam", "", "aws", "policy/AdministratorAccess" | "policy/PowerUserAccess"] => {
            Err(problem!(
                "{} allows actions of every service. Choose narrower policies",
                quoted(arn)
            ))
        }
        ["arn", partition, "iam", "", account, resource]
            if partition.starts_with("aws")
                && (account == "aws" || is_account(account))
                && resource.starts_with("policy/")
                && !resource.ends_with('/')
                && is_alphanumeric_or(arn, ":+=,.@_-/") =>
        {
            Ok(())
        }
        _ => Err(problem!(
            "{} is not a policy's ARN, such as arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess",
            quoted(arn)
        )),
    }
}

impl Shape for Vec<WorkloadIdentity> {
    const ALLOWED: &'static str = "a list of up to 20 items, each with namespace, service_account, and policy_arns or policy or both";

    fn check(&self) -> Problems {
        let mut problems = check_list(self, MAX_IDENTITIES, WorkloadIdentity::check);
        let accounts = self.iter().map(|i| (&i.namespace, &i.service_account));
        for (namespace, name) in accounts.duplicates() {
            problems.add(format!(
                "{} is there twice, and a service account has one role",
                quoted(&format!("{namespace}/{name}"))
            ));
        }
        problems
    }

    fn check_items(value: &Value) -> Problems {
        check_each(value, WorkloadIdentity::check)
    }
}
