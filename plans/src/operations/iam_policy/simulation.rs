//! Asking IAM's policy simulator whether a principal has what the policies grant.

use std::collections::BTreeSet;

use aws_sdk_iam::types::{
    ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType,
};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use itertools::Itertools;

use super::Policies;
use crate::aws::permissions::ANY_CLUSTER;
use crate::aws::{Identity, Statement};
use crate::scope::{Aws, Result, list_all};

/// The actions that are not allowed.
#[derive(Default)]
pub(crate) struct Denials {
    pub by_iam: BTreeSet<String>,
    /// The simulator lacks most of what a service control policy tests, so these may be false.
    pub by_the_organization: BTreeSet<String>,
}

/// Whose rights are tried, and where.
pub(crate) struct Subject<'a> {
    pub aws: &'a Aws,
    pub id: &'a Identity,
    pub principal: &'a str,
    pub role_path: &'a str,
}

impl Policies {
    /// Each grant is tried with a context that it is meant for.
    pub(crate) async fn simulate(&self, subject: &Subject<'_>) -> Result<Denials> {
        let policies = Self::OF_THE_BROKER.iter().filter_map(|name| self.documents.get(name));
        let mut denials = Denials::default();
        for grant in policies.flat_map(|policy| policy.grants()) {
            let by_resources = grant
                .action
                .iter()
                .into_group_map_by(|it| subject.resources(it, grant, &self.examples));
            for (resources, actions) in by_resources {
                let results = subject.ask(grant, &resources, &actions).await?;
                for action in actions {
                    let mut own = results.iter().filter(|it| it.eval_action_name == *action);
                    if own.clone().any(is_allowed_somewhere) {
                        continue;
                    }
                    if own.any(is_the_organizations_denial) {
                        denials.by_the_organization.insert(action.clone());
                    } else {
                        denials.by_iam.insert(action.clone());
                    }
                }
            }
        }
        Ok(denials)
    }
}

fn is_allowed_somewhere(result: &EvaluationResult) -> bool {
    let each = result.resource_specific_results().iter();
    let mut decisions = each.map(|it| &it.eval_resource_decision).chain([&result.eval_decision]);
    decisions.contains(&PolicyEvaluationDecisionType::Allowed)
}

fn is_the_organizations_denial(result: &EvaluationResult) -> bool {
    result.organizations_decision_detail().is_some_and(|it| !it.allowed_by_organizations)
}

impl Subject<'_> {
    /// The simulator denies an action on a resource of another type, so each action is tried on all
    /// of its service's `examples`.
    fn resources(&self, action: &str, grant: &Statement, examples: &[(&str, &str)]) -> Vec<String> {
        let id = self.id;
        let region = &*self.aws.region;
        let service = action.split(':').next().unwrap_or_default();
        if grant.resource == ["*"] {
            return grant.resource.clone();
        }
        // These grants name one type of resource each.
        let is_snapshot = |arn: &String| arn.contains("::snapshot/");
        if ["backup", "s3"].contains(&service) || grant.resource.iter().any(is_snapshot) {
            return grant.resource.iter().map(|arn| example(arn)).collect();
        }
        // Those in an existing VPC are named by their ids, in any account.
        let named =
            grant.resource.iter().map(|arn| arn.replacen(":*:", &format!(":{}:", id.account), 1));
        if service == "ec2" && named.clone().all(|arn| !arn.contains('*')) {
            return named.collect();
        }
        let own = examples.iter().filter(|(of, _)| *of == service);
        let arn = |(_, pattern): &(_, &str)| {
            let resource = pattern
                .replace("CLUSTER", &example(ANY_CLUSTER))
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
    ) -> Result<Vec<EvaluationResult>> {
        let request = self
            .aws
            .read
            .iam
            .simulate_principal_policy()
            .policy_source_arn(self.principal)
            .set_action_names(Some(actions.iter().copied().cloned().collect()))
            .set_resource_arns(Some(resources.to_vec()))
            .set_context_entries(Some(context(self.aws, grant)));
        match list_all!(request).await {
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
        entry.context_key_values(value).context_key_type(kind).build()
    };
    let mut entries =
        vec![entry("aws:RequestedRegion", aws.region.clone(), ContextKeyTypeEnum::String)];
    for (operator, keys) in &grant.condition {
        let kind = if operator.starts_with("For") {
            ContextKeyTypeEnum::StringList
        } else {
            ContextKeyTypeEnum::String
        };
        for (key, values) in keys {
            entries.extend(values.first().map(|it| entry(key, example(it), kind.clone())));
        }
    }
    entries
}

/// Something that the pattern matches.
fn example(pattern: &str) -> String {
    pattern.replace(['*', '?'], "0")
}
