//! Asking IAM's policy simulator whether a principal has what the policies grant.

use std::collections::BTreeSet;

use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType,
};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use itertools::Itertools;

use super::{CLUSTER, Policies};
use crate::aws::iam_policy::Statement;
use crate::aws::identity::Identity;
use crate::scope::clients::Aws;
use crate::scope::error::StepError;

/// The actions that are not allowed.
#[derive(Default)]
pub(crate) struct Denials {
    pub by_iam: BTreeSet<String>,
    /// The simulator lacks most of what a service control policy tests, so these may be false.
    pub by_the_organization: BTreeSet<String>,
}

/// One of each type that the broker changes, after the service. The simulator denies an action
/// on a resource of another type, so each action is tried on all of its service's.
const RESOURCES: [(&str, &str); 31] = [
    ("ec2", "egress-only-internet-gateway/eigw-0"),
    ("ec2", "elastic-ip/eipalloc-0"),
    ("ec2", "internet-gateway/igw-0"),
    ("ec2", "launch-template/lt-0"),
    ("ec2", "natgateway/nat-0"),
    ("ec2", "network-interface/eni-0"),
    ("ec2", "route-table/rtb-0"),
    ("ec2", "security-group-rule/sgr-0"),
    ("ec2", "security-group/sg-0"),
    ("ec2", "subnet/subnet-0"),
    ("ec2", "volume/vol-0"),
    ("ec2", "vpc-endpoint/vpce-0"),
    ("ec2", "vpc/vpc-0"),
    ("eks", "access-entry/CLUSTER/role/ACCOUNT/CLUSTER-node/0"),
    ("eks", "addon/CLUSTER/coredns/0"),
    ("eks", "cluster/CLUSTER"),
    ("eks", "fargateprofile/CLUSTER/all/0"),
    ("eks", "nodegroup/CLUSTER/nodes/0"),
    ("elasticfilesystem", "access-point/fsap-0"),
    ("elasticfilesystem", "file-system/fs-0"),
    ("elasticloadbalancing", "listener/net/CLUSTER-ingress/0/0"),
    ("elasticloadbalancing", "loadbalancer/net/CLUSTER-ingress/0"),
    ("elasticloadbalancing", "targetgroup/CLUSTER-http/0"),
    ("iam", "instance-profile/eks-0"),
    ("iam", "oidc-provider/oidc.eks.REGION.amazonaws.com/id/0"),
    (
        "iam",
        "role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS",
    ),
    ("iam", "rolePATHCLUSTER-node"),
    ("kms", "alias/CLUSTER-storage"),
    ("logs", "log-group:/aws/eks/CLUSTER/cluster"),
    ("logs", "log-group:/aws/eks/CLUSTER/cluster:log-stream:"),
    ("route53", "hostedzone/Z0"),
];

/// Whose rights are tried, and where.
pub(crate) struct Subject<'a> {
    pub aws: &'a Aws,
    pub id: &'a Identity,
    pub principal: &'a str,
    pub role_path: &'a str,
}

impl Policies {
    /// Each grant is tried with a context that it is meant for.
    pub(crate) async fn simulate(&self, subject: &Subject<'_>) -> Result<Denials, StepError> {
        let policies = Self::OF_THE_BROKER
            .iter()
            .filter_map(|name| self.0.get(name));
        let mut denials = Denials::default();
        for grant in policies.flat_map(|policy| policy.grants()) {
            let by_resources =
                (grant.action.iter()).into_group_map_by(|it| subject.resources(it, grant));
            for (resources, actions) in by_resources {
                let results = subject.ask(grant, &resources, &actions).await?;
                for action in actions {
                    let mut own = results.iter().filter(|it| it.eval_action_name == *action);
                    if own.clone().any(is_allowed_somewhere) {
                        continue;
                    }
                    match own.any(is_the_organizations_denial) {
                        true => denials.by_the_organization.insert(action.clone()),
                        false => denials.by_iam.insert(action.clone()),
                    };
                }
            }
        }
        Ok(denials)
    }
}

fn is_allowed_somewhere(result: &EvaluationResult) -> bool {
    let each = result.resource_specific_results().iter();
    let mut decisions = each
        .map(|it| &it.eval_resource_decision)
        .chain([&result.eval_decision]);
    decisions.contains(&PolicyEvaluationDecisionType::Allowed)
}

fn is_the_organizations_denial(result: &EvaluationResult) -> bool {
    (result.organizations_decision_detail()).is_some_and(|it| !it.allowed_by_organizations)
}

impl Subject<'_> {
    fn resources(&self, action: &str, grant: &Statement) -> Vec<String> {
        let (id, region) = (self.id, &*self.aws.region);
        let service = action.split(':').next().unwrap_or_default();
        if grant.resource == ["*"] {
            return grant.resource.clone();
        }
        // Those in an existing VPC are named by their ids, in any account.
        let named = grant
            .resource
            .iter()
            .map(|arn| arn.replacen(":*:", &format!(":{}:", id.account), 1));
        if service == "ec2" && named.clone().all(|arn| !arn.contains('*')) {
            return named.collect();
        }
        let own = RESOURCES.iter().filter(|(of, _)| *of == service);
        let arn = |(_, pattern): &(_, &str)| {
            let resource = (pattern.replace("CLUSTER", &example(CLUSTER)))
                .replace("ACCOUNT", &id.account)
                .replace("REGION", region)
                .replace("PATH", self.role_path);
            match service {
                "route53" => format!("arn:{}:route53:::{resource}", id.partition),
                "iam" => id.arn(service, "", &resource),
                _ => id.arn(service, region, &resource),
            }
        };
        own.map(arn).collect()
    }

    async fn ask(
        &self,
        grant: &Statement,
        resources: &[String],
        actions: &[&String],
    ) -> Result<Vec<EvaluationResult>, StepError> {
        let request = (self.aws.read.iam.simulate_principal_policy())
            .policy_source_arn(self.principal)
            .set_action_names(Some(actions.iter().copied().cloned().collect()))
            .set_resource_arns(Some(resources.to_vec()))
            .set_context_entries(Some(context(self.aws, grant)));
        match request.into_paginator().items().send().try_collect().await {
            // It refuses to try some actions together, as needing different information.
            Err(error) if error.code() == Some("InvalidInput") && actions.len() > 1 => {
                let mut results = Vec::new();
                for action in actions.chunks(1) {
                    results.extend(Box::pin(self.ask(grant, resources, action)).await?);
                }
                Ok(results)
            }
            results => Ok(results?),
        }
    }
}

fn context(aws: &Aws, grant: &Statement) -> Vec<ContextEntry> {
    let entry = |key: &str, value: String, kind| {
        let entry = ContextEntry::builder().context_key_name(key);
        entry
            .context_key_values(value)
            .context_key_type(kind)
            .build()
    };
    let mut entries = vec![entry(
        "aws:RequestedRegion",
        aws.region.clone(),
        ContextKeyTypeEnum::String,
    )];
    for (operator, keys) in &grant.condition {
        let kind = match operator.starts_with("For") {
            true => ContextKeyTypeEnum::StringList,
            false => ContextKeyTypeEnum::String,
        };
        for (key, values) in keys {
            entries.extend(
                values
                    .first()
                    .map(|it| entry(key, example(it), kind.clone())),
            );
        }
    }
    entries
}

/// Something that the pattern matches.
fn example(pattern: &str) -> String {
    pattern.replace(['*', '?'], "0")
}
