//! The operator's file of accounts.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use eks_broker_plans::Accounts;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct AccountsArgs {
    /// A YAML file of the AWS accounts that the broker serves besides its own [default: none]
    #[arg(long, env = "EKS_BROKER_ACCOUNTS", value_name = "EKS_BROKER_ACCOUNTS")]
    accounts: Option<PathBuf>,
}

impl AccountsArgs {
    pub(crate) fn read(&self) -> anyhow::Result<Arc<Accounts>> {
        let accounts = self.accounts.as_deref().map(Accounts::read).transpose();
        let accounts = accounts.map_err(|why| anyhow!("cannot use EKS_BROKER_ACCOUNTS: {why}"))?;
        Ok(Arc::new(accounts.unwrap_or_default()))
    }
}
