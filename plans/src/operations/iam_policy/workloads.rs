//! The most that a role of a plan's `workload_identities` can do: what some plan allows one.
//!
//! It is a boundary of its own, so that no plan widens what nodes and controllers can do.

use eks_broker_catalog::{IamEffect, IamPolicy, IamStatement, References, WorkloadIdentity};
use itertools::Itertools;
use serde_json::json;

use super::MAX_POLICY_SIZE;
use crate::aws::iam_policy::{self, Policy};
use crate::aws::permissions::ANY_CLUSTER;
use crate::aws::{PolicyScope, deny};
use crate::scope::{Aws, Result, StepError};

/// Whatever a plan says. Each would let the broker give itself any right.
pub(super) const NEVER: [&str; 5] =
    ["account:*", "iam:*", "identitystore:*", "organizations:*", "sso:*"];
const OWN_BOUNDARY: &str = "or write this boundary yourself, as EKS_BROKER_WORKLOAD_BOUNDARY";

pub(super) async fn boundary(
    aws: &Aws,
    scope: &PolicyScope<'_>,
    identities: &[WorkloadIdentity],
) -> Result<Policy> {
    let mut statements = Vec::new();
    // A condition may compare the region exactly, so each gets the grants anew.
    for region in scope.regions {
        let any_instance = References {
            cluster_name: ANY_CLUSTER.to_owned(),
            domain_name: format!("*.{}", scope.parent_zone),
            region: region.clone(),
        };
        let policies = identities.iter().filter_map(|identity| identity.policy.clone());
        let all = policies.flat_map(grants);
        statements.extend(all.map(|grant| for_any_instance(grant).fill(&any_instance)));
    }
    let arns = identities.iter().flat_map(|identity| &identity.policy_arns);
    for arn in arns.sorted().dedup() {
        for grant in grants(read(aws, arn).await?) {
            grant.check_is_bounded().map_err(|why| {
                StepError::fatal(format!(
                    "a plan's workload_identities name {arn}, with which the broker could make an \
                     administrator: {why}, {OWN_BOUNDARY}"
                ))
            })?;
            statements.push(json!(grant));
        }
    }
    let denials =
        [deny(NEVER).on(["*"])].into_iter().chain(scope.deny_in_guarded_zones(["route53:*"]));
    let policy = Policy::new(denials).and(statements.into_iter().unique_by(ToString::to_string));
    if policy.to_string().len() > MAX_POLICY_SIZE {
        return Err(StepError::fatal(format!(
            "together, the policies of the plans' workload_identities are over the \
             {MAX_POLICY_SIZE} characters that IAM allows a boundary. Shorten them, {OWN_BOUNDARY}"
        )));
    }
    Ok(policy)
}

/// One plan's denial must not hold for another's roles, and two may use the same `Sid`.
fn grants(policy: IamPolicy) -> impl Iterator<Item = IamStatement> {
    let statements = policy.statement.into_iter();
    statements
        .filter(|statement| statement.effect == IamEffect::Allow)
        .map(|statement| IamStatement { sid: None, ..statement })
}

/// A condition may compare exactly, where no wildcard could stand for the instance's name.
fn for_any_instance(mut statement: IamStatement) -> IamStatement {
    let is_shared =
        |text: &str| !text.contains("${cluster_name}") && !text.contains("${domain_name}");
    for keys in statement.condition.values_mut() {
        keys.retain(|_, value| is_shared(&value.to_string()));
    }
    // With a wildcard, what one instance is refused would be refused to all.
    statement.not_resource.retain(|arn| is_shared(arn));
    if statement.resource.is_empty() && statement.not_resource.is_empty() {
        statement.resource.push("*".into());
    }
    statement.condition.retain(|_, keys| !keys.is_empty());
    statement
}

/// A boundary cannot refer to a managed policy, so it holds a copy of today's version.
async fn read(aws: &Aws, arn: &str) -> Result<IamPolicy> {
    let Some(document) = iam_policy::managed(aws, arn).await? else {
        return Err(StepError::fatal(format!(
            "a plan's workload_identities name the policy {arn}, which does not exist. Create it, \
             or correct the plan"
        )));
    };
    serde_json::from_str(&document).map_err(|error| {
        StepError::fatal(format!(
            "{arn} cannot be read ({error}). Use another policy, {OWN_BOUNDARY}"
        ))
    })
}
