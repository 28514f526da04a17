//! How much of a quota is in use. Service Quotas does not say.

use aws_sdk_elasticloadbalancingv2::types::LoadBalancerTypeEnum;

use crate::scope::{Aws, Result, list_all};

pub(crate) async fn vpcs(aws: &Aws) -> Result<usize> {
    Ok(list_all!(aws.read.ec2.describe_vpcs()).await?.len())
}

pub(crate) async fn addresses(aws: &Aws) -> Result<usize> {
    let listed = aws.read.ec2.describe_addresses().send().await?;
    // Those that a service manages, such as a load balancer's, are outside the quota.
    Ok(listed.addresses().iter().filter(|it| it.service_managed().is_none()).count())
}

pub(crate) async fn load_balancers(aws: &Aws) -> Result<usize> {
    let all = list_all!(aws.read.elb.describe_load_balancers()).await?;
    Ok(all.iter().filter(|it| it.r#type == Some(LoadBalancerTypeEnum::Network)).count())
}

pub(crate) async fn clusters(aws: &Aws) -> Result<usize> {
    Ok(list_all!(aws.read.eks.list_clusters()).await?.len())
}
