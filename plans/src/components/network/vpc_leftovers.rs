//! What a cluster leaves in a VPC that is not ours, where only tags can tell whose a thing is.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::Filter;

use super::security_group;
use super::vpc::Vpcs;
use crate::aws::eks_cluster;
use crate::aws::tagging::elb_tags;
use crate::scope::tags::DEPLOYMENT;
use crate::scope::{Result, StepContext, Tagged, filter};

/// EKS, the CNI and the Load Balancer Controller put the cluster's name in these.
const NAMING_TAGS: [&str; 3] =
    ["aws:eks:cluster-name", "cluster.k8s.amazonaws.com/name", "elbv2.k8s.aws/cluster"];

/// Kubernetes' own mark. Its value is `owned`, or `shared` on what must outlive the cluster.
fn kubernetes_tag(cx: &StepContext) -> String {
    format!("kubernetes.io/cluster/{}", cx.cluster.name)
}

/// The VPCs that the cluster has a security group in. All else that it has there lies behind one
/// of those, or goes before them, so they lead to it for as long as it exists.
pub(crate) async fn vpcs_entered(cx: &StepContext) -> Result<BTreeSet<String>> {
    let mut groups = security_group::find(&cx.aws, cx.owned()).await?;
    if cx.is_teardown() {
        let marked = filter(&format!("tag:{}", kubernetes_tag(cx)), ["owned"]);
        groups.extend(security_group::find(&cx.aws, Some(vec![marked])).await?);
    }
    Ok(groups.into_iter().filter_map(|g| g.vpc_id).collect())
}

pub(crate) struct Leftovers<'a> {
    cx: &'a StepContext,
    vpcs: &'a Vpcs,
    /// Others' tags name no deployment, so they count only while no cluster has that name.
    name_is_free: bool,
}

impl<'a> Leftovers<'a> {
    pub async fn of(cx: &'a StepContext, vpcs: &'a Vpcs) -> Result<Self> {
        let name_is_free =
            cx.is_teardown() && !vpcs.borrowed.is_empty() && eks_cluster::find(cx).await?.is_none();
        Ok(Self { cx, vpcs, name_is_free })
    }

    /// The VPCs to look into for what goes only with the whole cluster.
    pub fn filter(&self) -> Option<Filter> {
        let borrowed = self.vpcs.borrowed.iter().filter(|_| self.cx.is_teardown());
        let ids: Vec<_> = self.vpcs.unwanted.iter().chain(borrowed).collect();
        (!ids.is_empty()).then(|| filter("vpc-id", ids))
    }

    fn may_lie_in(&self, vpc_id: Option<&str>) -> bool {
        self.cx.is_teardown() && self.vpcs.borrowed.iter().any(|id| Some(&**id) == vpc_id)
    }

    /// Whether cleanup is to remove it.
    pub fn include<'t>(&self, vpc_id: Option<&str>, id: &str, tags: impl Tagged<'t>) -> bool {
        let name = Some(&*self.cx.cluster.name);
        let is_marked = tags.tag(&kubernetes_tag(self.cx)) == Some("owned")
            || NAMING_TAGS.iter().any(|key| tags.tag(key) == name);
        self.vpcs.is_unwanted(vpc_id)
            || self.cx.discards(id, tags)
            || is_marked && self.name_is_free && tags.tag(DEPLOYMENT).is_none()
    }

    /// Of ELB's resources, each given as its ARN and its VPC, the ARNs of those that are to go.
    pub async fn in_elb(&self, all: Vec<(&str, Option<&str>)>) -> Result<Vec<String>> {
        let mut going = Vec::new();
        let mut unsure = Vec::new();
        // A create that lands late can leave a target group where no security group is left.
        let named_as_ours = format!("/{}", self.cx.name(""));
        for (arn, vpc_id) in all {
            if self.vpcs.is_unwanted(vpc_id) {
                going.push(arn.to_owned());
            } else if self.may_lie_in(vpc_id) || arn.contains(&named_as_ours) {
                unsure.push(arn.to_owned());
            }
        }
        let tagged = elb_tags(&self.cx.aws, &unsure).await?.into_iter();
        let ours = tagged.filter(|(arn, tags)| self.include(None, arn, &**tags));
        going.extend(ours.map(|(arn, _)| arn));
        Ok(going)
    }
}
