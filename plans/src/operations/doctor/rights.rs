//! Whether the broker and its roles have the rights that this release needs.

use std::collections::BTreeSet;

use eks_broker_catalog::{BROKER_ACCOUNT, Catalog};
use itertools::Itertools;

use super::Check;
use crate::aws::{Identity, iam_policy};
use crate::components::control_plane::access_entry;
use crate::operations::iam_policy::{Policies, PolicyInputs, Subject};
use crate::scope::{Environment, Result, StepError};

const NAMED: usize = 12;

fn advice(environment: &Environment) -> String {
    match &*environment.aws.account_name {
        BROKER_ACCOUNT => "Run `eks-broker setup` as an administrator".to_owned(),
        name => format!("Run `eks-broker setup --account {name}` as its administrator"),
    }
}

/// Another account's role is in the file.
fn attaching(environment: &Environment) -> &'static str {
    if environment.aws.account_name == BROKER_ACCOUNT { ", with --role or --user" } else { "" }
}

pub(super) async fn check(
    environment: &Environment,
    id: &Identity,
    catalog: &Catalog,
) -> [Check; 2] {
    let settings = &environment.settings;
    let Some(arn) = &settings.governance.permissions_boundary else {
        let unset = "EKS_BROKER_PERMISSIONS_BOUNDARY is not set, so nothing limits the roles that \
            the broker makes, and through them the broker. Set it to the ARN that `eks-broker \
            setup` prints.";
        return [Check::needs("rights", "boundary"), Check::new("boundary", Err(unset))];
    };
    let aws = &environment.aws;
    let advice = advice(environment);
    let inputs = PolicyInputs::new(&environment.brokers_settings, catalog, &aws.account_name);
    let only = Some(Policies::BOUNDARY);
    // The simulator is asked about one region.
    let wanted =
        Policies::of(aws, id.clone(), &inputs, Some(std::slice::from_ref(&aws.region)), only).await;
    let rights = match &wanted {
        Ok(wanted) => simulated(environment, id, wanted).await,
        Err(error) => Err(StepError::needs_operator(format!(
            "they could not be worked out: {error} If the account is new: {advice}{}.",
            attaching(environment)
        ))),
    };
    let locations = environment.locations().iter().filter(|it| it.account == aws.account_name);
    let wanted = match &locations.map(|it| it.region.clone()).collect_vec()[..] {
        [_only] => wanted,
        regions => Policies::of(aws, id.clone(), &inputs, Some(regions), only).await,
    };
    let boundaries = boundaries(environment, id, arn, &inputs.own_catalog(), wanted.ok()).await;
    [Check::new("rights", rights), Check::new("boundary", boundaries)]
}

async fn simulated(environment: &Environment, id: &Identity, wanted: &Policies) -> Result<String> {
    let advice = advice(environment);
    let asked = async {
        let principal = access_entry::principal_arn(&environment.aws, id).await?;
        let subject = Subject {
            aws: &environment.aws,
            id,
            principal: &principal,
            role_path: &environment.settings.governance.role_path,
        };
        wanted.simulate(&subject).await
    };
    let denials = asked.await.map_err(|error| {
        StepError::needs_operator(format!(
            "IAM's policy simulator could not be asked: {error} {advice}."
        ))
    })?;
    let named = |all: &BTreeSet<String>| match all.len().saturating_sub(NAMED) {
        0 => all.iter().join(", "),
        more => format!("{} and {more} more", all.iter().take(NAMED).join(", ")),
    };
    if !denials.by_iam.is_empty() {
        return Err(StepError::needs_operator(format!(
            "IAM's policy simulator does not allow the broker {}. {advice}{}.",
            named(&denials.by_iam),
            attaching(environment)
        )));
    }
    let good = "IAM's policy simulator allows all that `iam-policy` prints";
    Ok(if denials.by_the_organization.is_empty() {
        good.to_owned()
    } else {
        format!(
            "{good}, but for what a service control policy may deny, which it cannot judge: {}",
            named(&denials.by_the_organization)
        )
    })
}

async fn boundaries(
    environment: &Environment,
    id: &Identity,
    arn: &str,
    catalog: &Catalog,
    wanted: Option<Policies>,
) -> Result<String> {
    let live = read(environment, id, arn, "EKS_BROKER_PERMISSIONS_BOUNDARY").await?;
    // One that the operator wrote is theirs to judge.
    if let Some(wanted) = wanted.as_ref().and_then(|all| all.document("boundary"))
        && Policies::is_ours("boundary", &environment.settings.deployment, &live)
        && !wanted.is_part_of(&live)
    {
        return Err(StepError::needs_operator(format!(
            "{arn} has been edited, or is from another release or for other settings or plans. {}.",
            advice(environment)
        )));
    }
    let other = environment.settings.governance.boundary_of_workloads();
    let Some(other) = other.filter(|_| !catalog.workload_identities().is_empty()) else {
        return Ok(arn.to_owned());
    };
    read(environment, id, &other, "EKS_BROKER_WORKLOAD_BOUNDARY").await?;
    Ok(format!("{arn}, and {other} for workloads"))
}

async fn read(
    environment: &Environment,
    id: &Identity,
    arn: &str,
    setting: &str,
) -> Result<String> {
    id.check_boundary(setting, arn)?;
    let is_listed = environment.aws.account_name != BROKER_ACCOUNT;
    let setting = if is_listed { "the file of accounts" } else { setting };
    let missing = || {
        StepError::needs_operator(format!(
            "there is no policy {arn}. {}, or correct {setting}.",
            advice(environment)
        ))
    };
    iam_policy::managed(&environment.aws, arn).await?.ok_or_else(missing)
}
