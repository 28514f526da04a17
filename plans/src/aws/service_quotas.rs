//! The account's quotas, as Service Quotas has them.

use eks_broker_catalog::BROKER_ACCOUNT;

use crate::scope::{Aws, Optional, Present, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quota {
    /// What it counts, in the plural.
    pub things: &'static str,
    service: &'static str,
    code: &'static str,
}

impl Quota {
    pub const VPCS: Self = Self::new("VPCs", "vpc", "L-F678F1CE");
    pub const ADDRESSES: Self = Self::new("Elastic IPs", "ec2", "L-0263D0A3");
    pub const LOAD_BALANCERS: Self =
        Self::new("Network Load Balancers", "elasticloadbalancing", "L-69A177A2");
    pub const CLUSTERS: Self = Self::new("EKS clusters", "eks", "L-1194D53C");
    pub const STANDARD_VCPUS: Self = Self::new("on-demand vCPUs", "ec2", "L-1216C47A");
    pub const SPOT_VCPUS: Self = Self::new("Spot vCPUs", "ec2", "L-34B43A08");
    pub const G_VCPUS: Self = Self::new("vCPUs of G and VT instances", "ec2", "L-DB2E81BA");
    pub const P_VCPUS: Self = Self::new("vCPUs of P instances", "ec2", "L-417A185B");
    pub const FARGATE_VCPUS: Self = Self::new("Fargate vCPUs", "fargate", "L-3032A538");

    const fn new(things: &'static str, service: &'static str, code: &'static str) -> Self {
        Self { things, service, code }
    }

    pub async fn limit(self, aws: &Aws) -> Result<u32> {
        let applied = aws.read.quotas.get_service_quota();
        let applied = applied.service_code(self.service).quota_code(self.code);
        let quota = match applied.send().await.optional()? {
            Some(applied) => applied.quota,
            // Some accounts have no value of their own until it is raised.
            None => {
                let default = aws.read.quotas.get_aws_default_service_quota();
                let default = default.service_code(self.service).quota_code(self.code);
                default.send().await?.quota
            }
        };
        Ok(quota.and_then(|quota| quota.value).present("the quota")? as u32)
    }

    pub fn command_to_raise(self, aws: &Aws, to: u32) -> String {
        let Self { service, code, .. } = self;
        let account = match &*aws.account_name {
            BROKER_ACCOUNT => String::new(),
            name => format!(" # in the account {name}"),
        };
        format!(
            "aws service-quotas request-service-quota-increase --region {} --service-code \
             {service} --quota-code {code} --desired-value {to}{account}",
            aws.region
        )
    }
}
