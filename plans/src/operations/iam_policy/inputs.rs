//! What one account's policies are made from.

use std::sync::Arc;

use eks_broker_catalog::{BROKER_ACCOUNT, Catalog};

use crate::aws::Identity;
use crate::scope::accounts::{Account, Accounts};
use crate::scope::{Governance, Result, Settings, StepError};

#[derive(Clone)]
pub struct PolicyInputs {
    pub deployment: String,
    pub parent_zone: String,
    /// The broker's own, whichever account the policies are for.
    pub governance: Governance,
    pub accounts: Arc<Accounts>,
    pub catalog: Catalog,
    /// The name of the account that they are for. `None` is the broker's own.
    pub account: Option<String>,
}

impl PolicyInputs {
    pub(crate) fn new(settings: &Settings, catalog: &Catalog, account: &str) -> Self {
        Self {
            deployment: settings.deployment.clone(),
            parent_zone: settings.parent_zone.clone(),
            governance: settings.governance.clone(),
            accounts: settings.accounts.clone(),
            catalog: catalog.clone(),
            account: (account != BROKER_ACCOUNT).then(|| account.to_owned()),
        }
    }

    /// `None` for the broker's own.
    pub(crate) fn listed_account(&self) -> Result<Option<&Account>> {
        let account = self.account.as_ref().map(|name| self.accounts.named(name));
        account.transpose().map_err(StepError::fatal)
    }

    pub(crate) fn own_governance(&self) -> Result<Governance> {
        let listed = self.listed_account()?.map(|account| account.governance(&self.governance));
        Ok(listed.unwrap_or_else(|| self.governance.clone()))
    }

    /// What a plan needs is granted only where its clusters may go.
    pub(crate) fn own_catalog(&self) -> Catalog {
        self.catalog.of_account(self.account.as_deref().unwrap_or(BROKER_ACCOUNT))
    }

    /// The policies would otherwise be made for, or put into, the wrong account.
    pub(crate) fn check_caller(&self, id: &Identity) -> Result<()> {
        let Some((name, account)) = self.account.as_ref().zip(self.listed_account()?) else {
            return self.accounts.check_lacks_account_of(&id.caller_arn).map_err(StepError::fatal);
        };
        if let Some(brokers) = &self.governance.permissions_boundary {
            self.accounts.check_lacks_account_of(brokers).map_err(StepError::fatal)?;
        }
        if account.role.account_id == id.account {
            return Ok(());
        }
        Err(StepError::fatal(format!(
            "{name} is the account {}, and these credentials are of {}. Use those of an \
             administrator of {name}",
            account.role.account_id, id.account
        )))
    }
}
