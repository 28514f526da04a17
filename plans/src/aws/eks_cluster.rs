//! Finding the EKS cluster, which most components ask about.

use aws_sdk_eks::types::Cluster;

use super::tagging::EKS;
use crate::scope::{ClusterScope, Optional, Present, Result, StepError, aws_resource};

aws_resource!(Cluster, "EKS cluster", EKS, arn, name);

/// The cluster of our name, whoever's it is.
pub(crate) async fn find(scope: &ClusterScope) -> Result<Option<Cluster>> {
    let request = scope.aws.read.eks.describe_cluster().name(&scope.cluster.name);
    Ok(request.send().await.optional()?.and_then(|found| found.cluster))
}

/// `None` if there is none, or a deletion has found it to be another deployment's. Any other that
/// is not tagged as ours is an error, and never absent.
pub(crate) async fn find_ours(scope: &ClusterScope) -> Result<Option<Cluster>> {
    let Some(cluster) = find(scope).await? else {
        return Ok(None);
    };
    if cluster.arn().is_some_and(|arn| scope.findings.leaves(arn)) {
        return Ok(None);
    }
    let arn = cluster.arn().present("the cluster's ARN")?;
    scope.check_owned(EKS, "EKS cluster", arn, cluster.tags())?;
    Ok(Some(cluster))
}

/// The cluster of an instance that was built.
pub(crate) async fn require(scope: &ClusterScope) -> Result<Cluster> {
    find_ours(scope).await?.ok_or_else(|| StepError::lost("the cluster"))
}
