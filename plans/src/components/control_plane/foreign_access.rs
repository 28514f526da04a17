//! Access entries that the broker did not make. Its policies do not let it delete them.

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Problem, ProblemKind};
use itertools::Itertools;

use super::access_entry;
use crate::scope::{Result, StepContext};

const NAMED: usize = 5;

/// `None` also if AWS does not say, which the rest of a check shows.
pub(crate) async fn problem(cx: &StepContext, spec: &ClusterSpec) -> Option<Problem> {
    let strangers = find(cx, spec).await.ok()?;
    let first = strangers.first()?;
    Some(Problem {
        step: "access-entries".to_owned(),
        kind: ProblemKind::Widened,
        message: format!(
            "the cluster has access entries that its plan does not name: {}. Add them to the \
             plan's admin_principals, or delete each, as with `aws eks delete-access-entry \
             --region {} --cluster-name {} --principal-arn {first}`.",
            strangers.iter().take(NAMED).join(", "),
            cx.aws.region,
            cx.cluster.name,
        ),
    })
}

async fn find(cx: &StepContext, spec: &ClusterSpec) -> Result<Vec<String>> {
    let compute = ["node", "fargate"].map(|purpose| format!("/{}", cx.name(purpose)));
    let mut strangers = Vec::new();
    for principal in access_entry::principals(cx).await? {
        // EKS makes entries for the cluster's compute, and for AWS's own services.
        let is_expected = principal.contains(":role/aws-service-role/")
            || compute.iter().any(|role| principal.ends_with(role))
            || spec.admin_principals.contains(&principal);
        if !is_expected
            && let Some(entry) = access_entry::find(cx, &principal).await?
            && !cx.owns(entry.tags())
        {
            strangers.push(principal);
        }
    }
    Ok(strangers)
}
