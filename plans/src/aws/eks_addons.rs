//! Finding a cluster's add-ons.

use aws_sdk_eks::types;

use super::tagging::EKS;
use crate::scope::{Optional, Result, StepContext, aws_resource, list_all};

aws_resource!(types::Addon, "add-on", EKS, addon_arn, addon_name);

pub(crate) async fn find(cx: &StepContext, name: &str) -> Result<Option<types::Addon>> {
    let request = cx.aws.read.eks.describe_addon().cluster_name(&cx.cluster.name);
    let found = request.addon_name(name).send().await.optional()?;
    Ok(found.and_then(|found| found.addon))
}

pub(crate) async fn all(cx: &StepContext) -> Result<Vec<types::Addon>> {
    let names = cx.aws.read.eks.list_addons().cluster_name(&cx.cluster.name);
    let mut addons = Vec::new();
    for name in list_all!(names).await? {
        addons.extend(find(cx, &name).await?);
    }
    Ok(addons)
}

pub(crate) async fn ours(cx: &StepContext) -> Result<Vec<types::Addon>> {
    let mut addons = all(cx).await?;
    addons.retain(|addon| cx.owns(addon.tags()));
    Ok(addons)
}
