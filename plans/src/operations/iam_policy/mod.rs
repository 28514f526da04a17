//! The IAM policies that the broker needs, and the boundary of the roles that it makes.

mod inputs;
mod simulation;
mod workloads;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::inputs::PolicyInputs;
pub(crate) use self::simulation::Subject;
use crate::aws::iam_policy::{self, Policy};
use crate::aws::permissions::EQUALS;
use crate::aws::{Identity, PolicyScope, allow, identity};
use crate::components;
use crate::components::dns::zone;
use crate::scope::{Aws, Pacing, Result, StepError, tags};

/// What IAM allows a managed policy, without white space.
const MAX_POLICY_SIZE: usize = 6144;
pub(super) const ASSUME_ROLE: &str = "sts:AssumeRole";

/// Policy documents by name. The boundaries are for the clusters' roles, and the rest for the broker.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Policies {
    documents: BTreeMap<&'static str, Policy>,
    #[serde(skip)]
    examples: Vec<(&'static str, &'static str)>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PoliciesError(String);

impl From<StepError> for PoliciesError {
    fn from(error: StepError) -> Self {
        Self(error.message)
    }
}

impl Policies {
    pub const BOUNDARY: &str = "boundary";
    pub const NAMES: [&str; 7] =
        [Self::BOUNDARY, "backups", "clusters", "dns", "guards", "network", "roles"];
    /// Those that are attached to the broker.
    pub(crate) const OF_THE_BROKER: [&str; 6] =
        ["backups", "clusters", "dns", "guards", "network", "roles"];
    /// There is one only if some plan has `workload_identities`.
    pub const WORKLOAD_BOUNDARY: &str = "workload-boundary";
    /// Lets the broker assume its roles. There is one only if it has other accounts.
    pub const ACCOUNTS: &str = "accounts";

    /// Asks AWS for the account and the ids of the parent zone and of those above it. With `only`,
    /// another document may be left out.
    pub async fn look_up(inputs: &PolicyInputs, only: Option<&str>) -> Result<Self, PoliciesError> {
        inputs.listed_account()?;
        let aws = Aws::from_environment(&Pacing::default()).await;
        let aws = aws.map_err(|error| PoliciesError(error.to_string()))?;
        let id = identity::of_caller(&aws).await?;
        Ok(Self::of(&aws, id, inputs, None, only).await?)
    }

    /// `aws` is in the account that they are for. With no `regions`, they are for all of its own.
    pub(crate) async fn of(
        aws: &Aws,
        id: Identity,
        inputs: &PolicyInputs,
        regions: Option<&[String]>,
        only: Option<&str>,
    ) -> Result<Self> {
        inputs.check_caller(&id)?;
        let PolicyInputs { deployment, parent_zone, .. } = inputs;
        let account = inputs.listed_account()?;
        let governance = inputs.own_governance()?;
        let catalog = inputs.own_catalog();
        let regions = match (regions, account) {
            (Some(regions), _) => regions.to_vec(),
            (None, Some(account)) => account.regions.clone(),
            (None, None) => inputs.accounts.regions_of_the_broker(&aws.region),
        };
        let Some(boundary) = &governance.permissions_boundary else {
            let example = id.arn("iam", "", &format!("policy/{deployment}-boundary"));
            return Err(StepError::needs_operator(format!(
                "EKS_BROKER_PERMISSIONS_BOUNDARY is not set, and a broker that makes roles \
                 without a boundary can grant itself anything. Set it to the ARN that the \
                 boundary is to have, such as {example}"
            )));
        };
        id.check_boundary("EKS_BROKER_PERMISSIONS_BOUNDARY", boundary)?;
        let identities = catalog.workload_identities();
        let scope = PolicyScope {
            workload_boundary: governance
                .boundary_of_workloads()
                .filter(|_| !identities.is_empty()),
            existing_vpcs: catalog
                .services()
                .iter()
                .flat_map(|service| &service.plans)
                .filter_map(|plan| plan.network().existing().cloned())
                .collect(),
            guarded_zones: guarded_zones(aws, &id, parent_zone, account.is_none()).await?,
            id,
            regions: &regions,
            deployment,
            parent_zone,
            boundary,
            role_path: &governance.role_path,
        };
        let mut policies = Self::within(&scope)?;
        if !identities.is_empty() && only.is_none_or(|name| name == Self::WORKLOAD_BOUNDARY) {
            let boundary = workloads::boundary(aws, &scope, &identities).await?;
            policies.documents.insert(Self::WORKLOAD_BOUNDARY, boundary);
        }
        if account.is_none() && !inputs.accounts.is_empty() {
            let roles = inputs.accounts.iter().map(|(_, account)| account.role.to_string());
            let policy = Policy::new([allow([ASSUME_ROLE]).on(roles)]);
            if policy.to_string().len() > MAX_POLICY_SIZE {
                return Err(StepError::fatal(format!(
                    "the roles in EKS_BROKER_ACCOUNTS are over the {MAX_POLICY_SIZE} characters \
                     that IAM allows a policy. Give them shorter names and paths"
                )));
            }
            policies.documents.insert(Self::ACCOUNTS, policy);
        }
        Ok(policies)
    }

    fn within(scope: &PolicyScope) -> Result<Self> {
        let mut all = components::permissions(scope);
        all.roles.push(
            allow(["iam:CreateServiceLinkedRole"]).on([scope.iam("role/aws-service-role/*")]).when(
                EQUALS,
                "iam:AWSServiceName",
                all.linked_services,
            ),
        );
        let statements =
            [all.boundary, all.backups, all.clusters, all.dns, all.guards, all.network, all.roles];
        let policies = Self::NAMES.into_iter().zip(statements.map(Policy::merged));
        let policies: BTreeMap<_, _> = policies.collect();
        let too_long = |policy: &Policy| policy.to_string().len() > MAX_POLICY_SIZE;
        match policies.iter().find(|(_, policy)| too_long(policy)) {
            Some((name, _)) => Err(StepError::fatal(format!(
                "the {name} policy is over IAM's {MAX_POLICY_SIZE} characters. Shorten \
                 EKS_BROKER_ROLE_PATH, or the path of EKS_BROKER_PERMISSIONS_BOUNDARY, or name \
                 fewer existing VPCs in the plans"
            ))),
            None => Ok(Self { documents: policies, examples: all.examples }),
        }
    }

    pub(crate) fn document(&self, name: &str) -> Option<&Policy> {
        self.documents.get(name)
    }

    /// Whether some release printed `document` under that name, for this deployment.
    pub(crate) fn is_ours(name: &str, deployment: &str, document: &str) -> bool {
        match name {
            Self::ACCOUNTS => iam_policy::values(document, &["Action"]).iter().eq([ASSUME_ROLE]),
            Self::WORKLOAD_BOUNDARY => workloads::NEVER.iter().all(|it| document.contains(it)),
            _ => {
                document.contains(tags::DEPLOYMENT)
                    && document.contains(&format!("\"{deployment}\""))
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&impl Serialize> {
        self.documents.get(name)
    }
}

/// The parent zone, and the account's zones above it, which its chain of trust hangs from.
async fn guarded_zones(
    aws: &Aws,
    id: &Identity,
    parent: &str,
    must_have_it: bool,
) -> Result<Vec<String>> {
    let mut arns = Vec::new();
    for name in std::iter::successors(Some(parent), |name| Some(name.split_once('.')?.1)) {
        let zones = zone::named(aws, name).await?;
        arns.extend(zones.iter().map(|z| id.hosted_zone(&zone::id_of(z))));
        if arns.is_empty() && must_have_it {
            return Err(StepError::needs_operator(format!(
                "the account {} has no public hosted zone {parent}. Make it with `eks-broker setup`, or correct AWS_ZONE",
                id.account
            )));
        }
    }
    Ok(arns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sized(path: &str) -> Result<Policies> {
        let id = Identity {
            partition: "aws-us-gov".into(),
            account: "123456789012".into(),
            caller_arn: String::new(),
            principal_id: String::new(),
        };
        Policies::within(&PolicyScope {
            regions: &["us-gov-west-1".to_owned()],
            deployment: &"d".repeat(64),
            parent_zone: &"z".repeat(62),
            guarded_zones: vec![id.hosted_zone(&"Z".repeat(32)); 4],
            boundary: &id.arn("iam", "", &format!("policy{path}{}", "b".repeat(128))),
            workload_boundary: None,
            role_path: path,
            existing_vpcs: Vec::new(),
            id,
        })
    }

    #[test]
    fn long_settings_fit_and_a_policy_that_iam_would_refuse_is_not_printed() {
        let path = |length| format!("/{}/", "p".repeat(length));
        sized(&path(510)).unwrap();
        let refusal = sized(&path(1000)).unwrap_err().message;
        assert!(refusal.starts_with("the roles policy is over"), "{refusal}");
    }
}
