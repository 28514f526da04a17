//! The roles of a plan's `workload_identities`.

use std::collections::{BTreeMap, BTreeSet};

use eks_broker_catalog::{ClusterSpec, WorkloadIdentity};
use itertools::Itertools;

use crate::aws::Identity;
use crate::aws::iam_policy::Policy;
use crate::aws::iam_role::{self, Role};
use crate::components::control_plane::Issuer;
use crate::scope::{
    ClusterScope, Observed, Optional, Result, Seen, StepContext, StepError, digest,
};

/// With the cluster's name and the hash, this makes IAM's 64 characters.
const READABLE: usize = 31;

/// Ends the role's name, and so is stored data. The ARN stays when the policies change.
fn purpose(identity: &WorkloadIdentity) -> String {
    let account = format!("{}.{}", identity.namespace, identity.service_account);
    format!("id-{account:.READABLE$}-{}", digest(&account, 8))
}

pub(crate) fn role(
    scope: &ClusterScope,
    spec: &ClusterSpec,
    issuer: &Issuer,
    identity: &WorkloadIdentity,
) -> Role {
    let references = scope.references(spec);
    let inline = identity.policy.as_ref().map(|policy| {
        Policy::new([]).and(policy.statement.iter().map(|each| each.fill(&references)))
    });
    Role {
        purpose: purpose(identity),
        trust: issuer.trust(&identity.namespace, &identity.service_account),
        boundary: scope.settings.governance.boundary_of_workloads(),
        managed: identity.policy_arns.iter().unique().cloned().collect(),
        inline,
    }
}

/// In preflight, since IAM's answer to a missing policy looks like its answer to a new role.
pub(crate) async fn check_policies(
    cx: StepContext,
    (id, identities): (Identity, Vec<WorkloadIdentity>),
) -> Observed<()> {
    let mut new = identities;
    new.retain(|identity| !cx.had(|old| old.workload_identities.contains(identity)));
    let arns: BTreeSet<_> = new.iter().flat_map(|new| new.policy_arns.clone()).collect();
    for arn in arns {
        if !exists(&cx, &id, &arn).await? {
            return Err(StepError::needs_operator(format!(
                "the plan's workload_identities name the policy {arn}, which account {} in \
                 partition {} does not have. Create it, or correct the plan.",
                id.account, id.partition
            )));
        }
    }
    if let Some(arn) = cx.settings.governance.boundary_of_workloads()
        && !new.is_empty()
        && !exists(&cx, &id, &arn).await?
    {
        return Err(StepError::needs_operator(format!(
            "the plan's workload_identities need the permissions boundary {arn}, which does not \
             exist. Create it from `eks-broker iam-policy workload-boundary`."
        )));
    }
    Ok(Seen::InSync(()))
}

async fn exists(scope: &ClusterScope, id: &Identity, arn: &str) -> Result<bool> {
    let is_local =
        arn.starts_with(&id.arn("iam", "", "")) || arn.starts_with(&id.managed_policy(""));
    let request = scope.aws.read.iam.get_policy().policy_arn(arn);
    Ok(is_local && request.send().await.optional()?.is_some())
}

/// The ARNs of a namespace's roles, by service account. A role keeps the path that it was made with.
pub(crate) async fn arns(
    scope: &ClusterScope,
    spec: &ClusterSpec,
    namespace: &str,
) -> Result<BTreeMap<String, String>> {
    let mut arns = BTreeMap::new();
    for identity in &spec.workload_identities {
        if identity.namespace == namespace {
            let role = iam_role::find(&scope.aws, &scope.name(&purpose(identity))).await?;
            arns.extend(role.map(|role| (identity.service_account.clone(), role.arn)));
        }
    }
    Ok(arns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_iam_and_stay_apart() {
        let name = |end: &str| {
            let identity = WorkloadIdentity {
                namespace: "n".repeat(40),
                service_account: "s".repeat(62) + end,
                policy_arns: Vec::new(),
                policy: None,
            };
            format!("k8s-0123456789abcdef-{}", purpose(&identity))
        };
        assert_eq!(name("a").len(), 64);
        assert_ne!(name("a"), name("b"));
    }
}
