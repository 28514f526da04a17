//! A deployment's certificates, and its load balancers in others' VPCs.

use super::certificate;
use crate::aws::ResourceKind;
use crate::aws::inventory::{Found, Listing, Search};
use crate::components::network::inventory::is_own_vpc;
use crate::scope::{Optional, list_all};

/// `network` is what that component has listed.
pub(crate) async fn list(search: Search<'_>, network: &[Found]) -> Listing {
    let elb = &search.aws.read.elb;
    let mut found = certificates(search).await?;
    let mut candidates = Vec::new();
    for it in list_all!(elb.describe_load_balancers()).await? {
        candidates.push((ResourceKind::LoadBalancer, it.load_balancer_arn, it.vpc_id));
    }
    let request = elb.describe_target_groups();
    for it in list_all!(request).await? {
        candidates.push((ResourceKind::TargetGroup, it.target_group_arn, it.vpc_id));
    }
    for (kind, arn, vpc_id) in candidates {
        if let Some(arn) = arn.filter(|arn| arn.contains("/k8s-"))
            && !is_own_vpc(network, vpc_id.as_deref())
            && let request = elb.describe_tags().resource_arns(&arn)
            && let Some(tagged) = request.send().await.optional()?
            && let Some(described) = tagged.tag_descriptions().first()
        {
            found.extend(search.ours(kind, Some(&arn), described.tags()));
        }
    }
    Ok(found)
}

async fn certificates(search: Search<'_>) -> Listing {
    let mut found = Vec::new();
    for summary in certificate::all(search.aws).await? {
        if let Some(arn) = summary.certificate_arn()
            && let Some(tags) = certificate::tags(search.aws, arn).await?
        {
            found.extend(search.ours(ResourceKind::Certificate, Some(arn), &*tags));
        }
    }
    Ok(found)
}
