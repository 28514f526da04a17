//! What a component uses to state the IAM actions that it needs.
//!
//! Resources and condition keys follow AWS's Service Authorization Reference. A key that an
//! action does not carry is absent from its requests, so a condition on it would deny them all.
//! Reads are not held to a tag: what does not exist has none, and a denial never means absent.

use std::collections::BTreeSet;

use eks_broker_catalog::ExistingVpc;

use super::iam_policy::{Statement, allow, deny};
use super::identity::Identity;
use crate::scope::tags;

pub(crate) const ANY: [&str; 1] = ["*"];
/// Matches the name of any cluster.
pub(crate) const ANY_CLUSTER: &str = "k8s-????????????????";

pub(crate) const EQUALS: &str = "StringEquals";

pub(crate) const LIKE: &str = "StringLike";

/// The statements of each policy. Those that differ only in their actions are merged when it is
/// printed, since IAM limits a policy's size.
#[derive(Default)]
pub(crate) struct Permissions {
    pub backups: Vec<Statement>,
    /// Firewalls, flow logs, GuardDuty, identity providers, prices and what fills a quota.
    pub guards: Vec<Statement>,
    pub network: Vec<Statement>,
    pub clusters: Vec<Statement>,
    pub roles: Vec<Statement>,
    /// Zones, with their keys and certificates. The other keys are here too.
    pub dns: Vec<Statement>,
    /// The most that a cluster's role can do, whatever its own policies say. The broker writes those
    /// and says who may assume the roles, so it can gain all that is here. Hence this is narrower
    /// than AWS's managed policies, which reach the whole account.
    pub boundary: Vec<Statement>,
    /// The services whose service-linked roles a first call makes.
    pub linked_services: BTreeSet<&'static str>,
    /// A service and one resource of each type that the broker changes, for IAM's simulator.
    pub examples: Vec<(&'static str, &'static str)>,
}

/// What the policies are narrowed to.
pub(crate) struct PolicyScope<'a> {
    pub id: Identity,
    pub regions: &'a [String],
    pub deployment: &'a str,
    pub parent_zone: &'a str,
    /// ARNs. An account that lacks the parent zone has none.
    pub guarded_zones: Vec<String>,
    pub boundary: &'a str,
    /// If some plan has `workload_identities`.
    pub workload_boundary: Option<String>,
    pub role_path: &'a str,
    /// Those that plans name.
    pub existing_vpcs: Vec<ExistingVpc>,
}

impl PolicyScope<'_> {
    /// A wildcard if there are several, since a policy has no room to name all for each.
    pub fn region(&self) -> &str {
        match self.regions {
            [only] => only,
            _ => "*",
        }
    }

    pub fn deny_in_guarded_zones<const N: usize>(&self, actions: [&str; N]) -> Option<Statement> {
        (!self.guarded_zones.is_empty()).then(|| deny(actions).on(&self.guarded_zones))
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        self.id.arn(service, self.region(), resource)
    }

    pub fn iam(&self, resource: &str) -> String {
        self.id.arn("iam", "", resource)
    }

    pub fn ec2(&self, kinds: &[&str]) -> Vec<String> {
        let arn = |kind| self.arn("ec2", &format!("{kind}/*"));
        kinds.iter().map(arn).collect()
    }

    /// Lets an action name what `ids` picks from the plans' VPCs, which has none of our tags.
    pub fn in_existing_vpcs<'s, I: IntoIterator<Item = &'s String>>(
        &'s self,
        action: &str,
        kind: &str,
        ids: impl Fn(&'s ExistingVpc) -> I,
    ) -> Option<Statement> {
        let partition = &self.id.partition;
        let region = self.region();
        // Another account may have shared it with this one.
        let arn = |id| format!("arn:{partition}:ec2:{region}:*:{kind}/{id}");
        let arns: BTreeSet<_> = self.existing_vpcs.iter().flat_map(ids).map(arn).collect();
        (!arns.is_empty()).then(|| allow([action]).on(arns))
    }

    /// For mount targets, nodes and pods.
    pub fn interfaces_in_existing_vpcs(&self) -> Option<Statement> {
        let action = "ec2:CreateNetworkInterface";
        self.in_existing_vpcs(action, "subnet", |vpc| &vpc.private_subnet_ids)
    }

    pub fn all_of_ec2(&self) -> [String; 1] {
        [self.arn("ec2", "*")]
    }

    /// What has a cluster's name in its ARN.
    pub fn named_after_clusters(&self) -> [String; 4] {
        [
            self.arn("eks", &format!("cluster/{ANY_CLUSTER}")),
            self.arn("eks", &format!("*/{ANY_CLUSTER}/*")),
            self.arn("elasticloadbalancing", &format!("*/{ANY_CLUSTER}-*")),
            self.log_groups(),
        ]
    }

    pub fn below_parent_zone(&self) -> [String; 1] {
        [format!("*.{}", self.parent_zone)]
    }

    pub fn log_groups(&self) -> String {
        self.arn("logs", &format!("log-group:/aws/eks/{ANY_CLUSTER}/*"))
    }
}

fn deployment_tag(of: &str) -> String {
    format!("aws:{of}Tag/{}", tags::DEPLOYMENT)
}

impl Statement {
    pub fn if_ours(self, scope: &PolicyScope) -> Self {
        self.when(EQUALS, deployment_tag("Resource"), [scope.deployment])
    }

    pub fn if_not_ours(self, scope: &PolicyScope) -> Self {
        let key = deployment_tag("Resource");
        self.when("StringNotEquals", key, [scope.deployment])
    }

    pub fn if_tagging_as_ours(self, scope: &PolicyScope) -> Self {
        self.when(EQUALS, deployment_tag("Request"), [scope.deployment])
    }

    pub fn unless_another_deployments(self, scope: &PolicyScope) -> Self {
        let key = deployment_tag("Resource");
        self.when("StringEqualsIfExists", key, [scope.deployment])
    }

    /// The security group that EKS makes for a cluster has none of the cluster's tags.
    pub fn if_made_by_eks(self) -> Self {
        self.when(LIKE, "aws:ResourceTag/aws:eks:cluster-name", [ANY_CLUSTER])
    }

    /// Tagging what exists would make anything ours.
    pub fn while_creating(self, service: &str) -> Self {
        self.when("Null", format!("{service}:CreateAction"), ["false"])
    }
}
