//! Who the broker is, and whether that is where the cluster lives.

use std::sync::Arc;

use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use eks_broker_catalog::BROKER_ACCOUNT;

use crate::scope::{
    Aws, ClusterJournal, ClusterScope, Observed, Present, Result, Seen, StepContext, StepError,
};

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub partition: String,
    pub account: String,
    /// As STS gives it: for a role, the ARN of a session.
    pub caller_arn: String,
    /// Differs between a principal and a later one of the same name.
    pub principal_id: String,
}

impl Identity {
    /// `region` is empty for a global service.
    pub fn arn(&self, service: &str, region: &str, resource: &str) -> String {
        let Self { partition, account, .. } = self;
        format!("arn:{partition}:{service}:{region}:{account}:{resource}")
    }

    pub fn managed_policy(&self, path_and_name: &str) -> String {
        format!("arn:{}:iam::aws:policy/{path_and_name}", self.partition)
    }

    pub fn hosted_zone(&self, id: &str) -> String {
        format!("arn:{}:route53:::hostedzone/{id}", self.partition)
    }

    pub fn check_boundary(&self, setting: &str, arn: &str) -> Result<()> {
        let own = self.arn("iam", "", "policy/");
        if arn.starts_with(&own) || arn.starts_with(&self.managed_policy("")) {
            return Ok(());
        }
        Err(StepError::needs_operator(format!(
            "{setting} names a policy of another account or partition. \
             Use one whose ARN starts with {own}"
        )))
    }
}

pub(crate) async fn check(cx: StepContext, (): ()) -> Observed<Identity> {
    verify_location(&cx).await.map(Seen::InSync)
}

/// For work on the account itself, which belongs to no deployment.
pub(crate) async fn caller(cx: StepContext, (): ()) -> Observed<Identity> {
    of_caller(&cx.aws).await.map(Seen::InSync)
}

/// A broker that looked in another account would take everything for deleted. In a region that it
/// does not have, it makes no call at all.
pub(crate) async fn verify_location(scope: &ClusterScope) -> Result<Identity> {
    let home = &scope.cluster;
    let settings = &scope.settings;
    same("AWS_ZONE", &home.parent_zone, &settings.parent_zone)?;
    same("EKS_BROKER_DEPLOYMENT", &home.deployment, &settings.deployment)?;

    let account_id = home.account.as_deref();
    if let Some(why) =
        account_id.and_then(|id| settings.accounts.why_repointed(&home.location.account, id))
    {
        return Err(StepError::needs_operator(why).inconclusive());
    }

    let id = of_caller(&scope.aws).await?;
    let expected = home.account.as_ref().unwrap_or(&id.account);
    same("AWS account", expected, &id.account)?;
    Ok(id)
}

pub(crate) async fn of_caller(aws: &Aws) -> Result<Identity> {
    let caller = aws.read.sts.get_caller_identity().send().await.map_err(|error| {
        // A session that STS has just issued is unknown only where the account is.
        if aws.account_name != BROKER_ACCOUNT && error.code() == Some("InvalidClientTokenId") {
            let why = format!(
                "AWS does not know the broker in {}. Check how that region is spelt, and enable it in the account.",
                aws.location()
            );
            return StepError::needs_operator(why).inconclusive();
        }
        error.into()
    })?;
    let account = caller.account.present("the broker's account")?;
    let caller_arn = caller.arn.present("the broker's ARN")?;
    let user_id = caller.user_id.unwrap_or_default();
    Ok(Identity {
        partition: caller_arn.split(':').nth(1).unwrap_or("aws").to_owned(),
        principal_id: user_id.split(':').next().unwrap_or_default().to_owned(),
        account,
        caller_arn,
    })
}

fn same(what: &str, clusters: &str, brokers: &str) -> Result<()> {
    if clusters == brokers {
        return Ok(());
    }
    let message = format!(
        "this cluster's {what} is {clusters}, but the broker's is now {brokers}. Run the broker \
         with the cluster's."
    );
    Err(StepError::needs_operator(message).inconclusive())
}

pub(crate) async fn pin(
    cx: StepContext,
    (identity, journal): (Identity, Arc<dyn ClusterJournal>),
) -> Observed<()> {
    if cx.cluster.account.is_none() {
        journal.pin_account(&identity.account).await?;
    }
    Ok(Seen::InSync(()))
}

pub(crate) const SAME_LOCATION: &str = "the broker must be where the cluster is";
