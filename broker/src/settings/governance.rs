//! The settings that shape what the broker may do in IAM.

use std::collections::BTreeMap;

use eks_broker_catalog::{BROKER_ACCOUNT, Catalog, parent_zone};
use eks_broker_plans::{Governance, PolicyInputs};

use super::{AccountsArgs, PakArgs, deployment};

// All that the policies depend on, for `setup` and `iam-policy`.
#[derive(clap::Args)]
pub(crate) struct PolicyArgs {
    /// The parent zone, under which each instance gets its own
    #[arg(long, env = "AWS_ZONE", value_name = "AWS_ZONE", value_parser = parent_zone)]
    pub zone: String,

    /// The deployment whose resources the policies reach
    #[arg(long, env = "EKS_BROKER_DEPLOYMENT", value_name = "EKS_BROKER_DEPLOYMENT", value_parser = deployment)]
    deployment: String,

    #[command(flatten)]
    governance: GovernanceArgs,

    #[command(flatten)]
    pub pak: PakArgs,

    #[command(flatten)]
    accounts: AccountsArgs,

    /// For this account of EKS_BROKER_ACCOUNTS, with its administrator's credentials [default: the broker's own]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
}

impl PolicyArgs {
    pub(crate) fn inputs(&self, catalog: Catalog) -> anyhow::Result<PolicyInputs> {
        Ok(PolicyInputs {
            deployment: self.deployment.clone(),
            parent_zone: self.zone.clone(),
            governance: self.governance.clone().into(),
            accounts: self.accounts.read()?,
            catalog,
            account: self.account.clone().filter(|name| name != BROKER_ACCOUNT),
        })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct GovernanceArgs {
    /// The ARN of the permissions boundary for the roles that the broker makes
    #[arg(long, env = "EKS_BROKER_PERMISSIONS_BOUNDARY", value_name = "EKS_BROKER_PERMISSIONS_BOUNDARY", value_parser = Governance::parse_boundary)]
    permissions_boundary: Option<String>,

    /// The same for the roles of plans' workload_identities [default: that ARN with -workloads added]
    #[arg(long, env = "EKS_BROKER_WORKLOAD_BOUNDARY", value_name = "EKS_BROKER_WORKLOAD_BOUNDARY", value_parser = Governance::parse_boundary)]
    workload_boundary: Option<String>,

    /// The IAM path of the roles that the broker makes
    #[arg(long, env = "EKS_BROKER_ROLE_PATH", value_name = "EKS_BROKER_ROLE_PATH", value_parser = Governance::parse_role_path, default_value = "/")]
    role_path: String,

    /// Tags for all that the broker makes, as KEY=VALUE with commas between
    #[arg(long, env = "EKS_BROKER_EXTRA_TAGS", value_name = "EKS_BROKER_EXTRA_TAGS", value_parser = Governance::parse_tags)]
    extra_tags: Option<BTreeMap<String, String>>,
}

impl From<GovernanceArgs> for Governance {
    fn from(args: GovernanceArgs) -> Self {
        Self {
            permissions_boundary: args.permissions_boundary,
            workload_boundary: args.workload_boundary,
            role_path: args.role_path,
            extra_tags: args.extra_tags.unwrap_or_default(),
        }
    }
}
