//! Preparing one of the broker's other accounts: the role that it assumes, and that role's policies.

use std::collections::BTreeSet;

use eks_broker_engine::{Given, Preview, Stopped};

use super::common::{Common, Show};
use super::{Grantee, policies};
use crate::aws::iam_policy::{self, Policy, Principal};
use crate::aws::permissions::EQUALS;
use crate::aws::{allow, iam_role};
use crate::operations::iam_policy::{ASSUME_ROLE, PoliciesError, PolicyInputs};
use crate::operations::provisioner::Provisioner;
use crate::scope::Stage::{Aws, Preflight};
use crate::scope::accounts::Account;
use crate::scope::{Change, Observed, Present, Seen, StepContext, StepError, Steps};

/// The provisioner has the credentials of that account's administrator.
pub struct AccountSetup {
    common: Common,
    account: Account,
    trusted: Option<String>,
}

impl AccountSetup {
    /// `trusted` is the ARN of the broker's own role or user. Without it the role must exist, and
    /// whom it trusts stays as it is.
    pub async fn new(
        provisioner: Provisioner,
        inputs: PolicyInputs,
        trusted: Option<String>,
    ) -> Result<Self, PoliciesError> {
        let account = inputs.listed_account()?.present("the account")?.clone();
        if let Some(brokers) = &trusted {
            inputs.accounts.check_lacks_account_of(brokers).map_err(StepError::fatal)?;
        }
        Ok(Self { common: Common::new(provisioner, inputs).await?, account, trusted })
    }

    /// Also gives remarks on what it would leave alone.
    pub async fn preview(&self) -> (Preview, Vec<String>) {
        self.common.preview(&self.steps()).await
    }

    pub async fn apply(&self, show: impl Show) -> Result<(), Stopped> {
        self.common.run(&self.steps(), show).await
    }

    fn steps(&self) -> Steps {
        let mut g = Steps::new();
        let identity = self.common.add_checks(&mut g);
        let account = Given(self.account.clone());
        let role = match self.trusted.clone() {
            Some(trusted) => g.step(Aws, "role", (account, Given(trusted)), ensure_role).handle(),
            None => g.step(Preflight, "role", account, check_role).handle(),
        };
        let grantee = Grantee::Role(self.account.role.name.clone());
        self.common.add_policies(&mut g, &identity, &role, Some(&grantee));
        g
    }
}

/// A role's name is unique, but STS finds it only under its own path.
async fn find(
    cx: &StepContext,
    account: &Account,
) -> Result<Option<aws_sdk_iam::types::Role>, StepError> {
    match iam_role::find(&cx.aws, &account.role.name).await? {
        Some(role) if role.arn != account.role.to_string() => Err(StepError::fatal(format!(
            "the role of that name is {}, and the file of accounts has {}. Correct the file.",
            role.arn, account.role
        ))),
        role => Ok(role),
    }
}

fn trust_values(role: &aws_sdk_iam::types::Role, element: &str) -> BTreeSet<String> {
    let document = iam_policy::decoded(role.assume_role_policy_document().unwrap_or_default());
    iam_policy::values(&document, &[element])
}

async fn check_role(cx: StepContext, account: Account) -> Observed<()> {
    match find(&cx, &account).await? {
        Some(live) if trust_values(&live, "Condition").contains(&account.external_id) => {
            Ok(Seen::InSync(()))
        }
        Some(_) => Err(StepError::fatal(format!(
            "the trust policy of {} does not have the file's external_id. Add --trust with the ARN \
             of the broker's own role or user, or change that policy yourself.",
            account.role
        ))),
        None => Err(StepError::fatal(format!(
            "there is no role {}. To create it, add --trust with the ARN of the broker's own role \
             or user.",
            account.role
        ))),
    }
}

async fn ensure_role(cx: StepContext, (account, trusted): (Account, String)) -> Observed<()> {
    let role = &account.role;
    let trust = allow([ASSUME_ROLE]).to(Principal::Aws(trusted.clone()));
    let trust = Policy::new([trust.when(EQUALS, "sts:ExternalId", [&account.external_id])]);
    let iam = &cx.aws.write.iam;
    let Some(live) = find(&cx, &account).await? else {
        let create = iam
            .create_role()
            .path(&role.path)
            .role_name(&role.name)
            .description(policies::description(&cx))
            .assume_role_policy_document(trust.to_string());
        let activity = format!("creating {role}, which trusts {trusted}");
        return Seen::needs_for(Change::create("", activity, create.send()), ());
    };
    if iam_role::says(&trust, live.assume_role_policy_document().unwrap_or_default()) {
        return Ok(Seen::InSync(()));
    }
    let update = iam.update_assume_role_policy().role_name(&role.name);
    let update = update.policy_document(trust.to_string()).send();
    let others = trust_values(&live, "Principal").into_iter().filter(|it| *it != trusted);
    let others = others.map(|it| format!(", and no longer {it}")).collect::<String>();
    let activity = format!("having {role} trust only {trusted}, under the external id{others}");
    Seen::needs_for(Change::update("trust", activity, update), ())
}
