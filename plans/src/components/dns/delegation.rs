//! An instance's name in the parent zone.
//!
//! One atomic batch creates its NS records and a TXT record, `<subdomain>._eks-broker.<parent>`,
//! that names the deployment, the cluster and any account but the broker's own. NS and DS are
//! touched only while that TXT is ours. Its name and value are stored data.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_route53::types::{ChangeAction, ResourceRecordSet, RrType};
use eks_broker_engine::{Attempt, ChangeKey};
use serde_json::json;

use super::parent::{self, Parent};
use super::zone::{self, Zone};
use crate::aws::route53::{self, name_of, record_set, values};
use crate::scope::accounts::Accounts;
use crate::scope::{Aws, Observed, Result, Seen, StepContext, StepError};

const ACCOUNT: &str = " account=";
const CLAIMS_LABEL: &str = "_eks-broker";

/// The names that the cluster holds and is to give up.
#[derive(Clone, Debug)]
pub(crate) struct Claims {
    pub(crate) parents: Vec<Parent>,
    held: Vec<(Parent, String)>,
}

fn claim_name(domain: &str) -> String {
    domain.replacen('.', &format!(".{CLAIMS_LABEL}."), 1)
}

fn claimed_domain(claim: &ResourceRecordSet) -> String {
    name_of(claim).replacen(&format!(".{CLAIMS_LABEL}"), "", 1)
}

fn claim_text(cx: &StepContext) -> String {
    // An instance's id, and so its cluster's name, can be used again in another account.
    let account = cx.settings.accounts.id_of(&cx.cluster.location.account);
    let account = account.map(|id| format!("{ACCOUNT}{id}")).unwrap_or_default();
    format!("\"deployment={} cluster={}{account}\"", cx.cluster.deployment, cx.cluster.name)
}

fn is_ours(cx: &StepContext, claim: &ResourceRecordSet) -> bool {
    claim.r#type == RrType::Txt && values(claim).contains(&*claim_text(cx))
}

pub(crate) async fn find_ours(
    cx: &StepContext,
    parent: &Parent,
    domain: &str,
) -> Result<Option<ResourceRecordSet>> {
    let claim = route53::find(&cx.parent_aws, &parent.id, &claim_name(domain), RrType::Txt).await?;
    Ok(claim.filter(|claim| is_ours(cx, claim)))
}

/// Whether we hold the name already. Fails if anyone else uses it.
async fn held(cx: &StepContext, parent: &Parent, domain: &str) -> Result<bool> {
    // In this order, so that a claim of ours that lands in between is still seen as ours.
    let used = route53::subtree(&cx.parent_aws, &parent.id, domain).await?;
    let claim = route53::find(&cx.parent_aws, &parent.id, &claim_name(domain), RrType::Txt).await?;
    let taken = match (&claim, used.first()) {
        (Some(claim), _) if is_ours(cx, claim) => return Ok(true),
        (None, None) => return Ok(false),
        _ if zone::is_delegated_to_ours(cx, parent, domain).await? => {
            return Err(unproven(cx, parent, domain));
        }
        (Some(_), _) => "another cluster holds it".to_owned(),
        (None, Some(set)) => {
            format!("the parent zone has a {} record {}", set.r#type, name_of(set))
        }
    };
    Err(StepError::fatal(format!(
        "the name {domain} is taken: {taken}. Have the broker's operator free it, or create a \
         service with another subdomain. Deleting this one destroys any data that it holds."
    )))
}

fn unproven(cx: &StepContext, parent: &Parent, domain: &str) -> StepError {
    let name = claim_name(domain);
    let ttl = cx.settings.pacing.delegation_ttl.as_secs();
    let record = json!({
        "Name": name, "Type": "TXT", "TTL": ttl, "ResourceRecords": [{"Value": claim_text(cx)}],
    });
    let batch = json!({"Changes": [{"Action": "UPSERT", "ResourceRecordSet": record}]});
    StepError::needs_operator(format!(
        "{domain} is delegated to this instance's zone, but the TXT record {name} does not say so, \
         so the broker will not touch the delegation. In the broker's own account, restore the \
         record with `aws route53 change-resource-record-sets --hosted-zone-id {} --change-batch '{batch}'`.",
        parent.id
    ))
}

/// A delegation that cannot be withdrawn would stop a deletion part of the way.
pub(crate) async fn check_delegations(cx: &StepContext) -> Result<()> {
    let zones = zone::ours(cx).await?;
    if zones.is_empty() {
        return Ok(());
    }
    for parent in parent::candidates(&cx.parent_aws, &cx.cluster.parent_zone).await? {
        for domain in zones.iter().map(|zone| zone.name.trim_end_matches('.')) {
            if find_ours(cx, &parent, domain).await?.is_none()
                && zone::is_delegated_to_ours(cx, &parent, domain).await?
            {
                return Err(unproven(cx, &parent, domain));
            }
        }
    }
    Ok(())
}

pub(crate) async fn check_free(
    cx: StepContext,
    (parent, subdomain): (Parent, String),
) -> Observed<()> {
    let domain = format!("{subdomain}.{}", cx.cluster.parent_zone);
    held(&cx, &parent, &domain).await.map(|_| Seen::InSync(()))
}

pub(crate) async fn ensure(cx: StepContext, (parent, zone): (Parent, Zone)) -> Observed<()> {
    let domain = &zone.domain;
    let ttl = cx.settings.pacing.delegation_ttl.as_secs();
    let servers = zone.name_servers.iter().map(|server| format!("{server}."));
    let delegation = record_set(domain, RrType::Ns, ttl, servers)?;
    let (key, action, sets) = if held(&cx, &parent, domain).await? {
        let live = route53::find(&cx.parent_aws, &parent.id, domain, RrType::Ns).await?;
        if live.is_some_and(|live| values(&live) == values(&delegation)) {
            return route53::once_served(&cx, &cx.parent_aws, "the delegation", ()).await;
        }
        (ChangeKey::update(format!("delegate {domain}")), ChangeAction::Upsert, vec![delegation])
    } else {
        let claim = record_set(&claim_name(domain), RrType::Txt, ttl, [claim_text(&cx)])?;
        (ChangeKey::create(domain), ChangeAction::Create, vec![delegation, claim])
    };
    let activity = format!("delegating {domain}");
    Seen::needs(route53::batch(&cx.parent_aws, &parent.id, key, activity, action, sets)?)
}

pub(crate) async fn list_unwanted(cx: StepContext, (): ()) -> Observed<Claims> {
    let all = format!("{CLAIMS_LABEL}.{}", cx.cluster.parent_zone);
    let parents = parent::candidates(&cx.parent_aws, &cx.cluster.parent_zone).await?;
    let mut held = Vec::new();
    for parent in &parents {
        let claims = route53::subtree(&cx.parent_aws, &parent.id, &all).await?;
        let ours = claims.iter().filter(|claim| is_ours(&cx, claim));
        let domains = ours.map(claimed_domain);
        held.extend(domains.filter(|d| !cx.keeps(d)).map(|domain| (parent.clone(), domain)));
    }
    Ok(Seen::InSync(Claims { parents, held }))
}

/// A name that one of the deployment's clusters holds.
pub(crate) struct Delegated {
    pub cluster: String,
    pub domain: String,
    /// `None` for the broker's own account.
    pub account_id: Option<String>,
}

pub(crate) async fn of_deployment(
    parent_aws: &Aws,
    parent_zone: &str,
    deployment: &str,
) -> Result<Vec<Delegated>> {
    let all = format!("{CLAIMS_LABEL}.{parent_zone}");
    let start = format!("\"deployment={deployment} cluster=");
    let mut held = Vec::new();
    for parent in parent::candidates(parent_aws, parent_zone).await? {
        for claim in route53::subtree(parent_aws, &parent.id, &all).await? {
            let texts = values(&claim).into_iter();
            for owner in texts.filter_map(|text| text.strip_prefix(&start)?.strip_suffix('"')) {
                let (cluster, account_id) = owner.split_once(ACCOUNT).unzip();
                held.push(Delegated {
                    cluster: cluster.unwrap_or(owner).to_owned(),
                    domain: claimed_domain(&claim),
                    account_id: account_id.map(str::to_owned),
                });
            }
        }
    }
    Ok(held)
}

/// The accounts that have clusters of the deployment and that the broker was not told of, each
/// with what to do.
pub(crate) fn unlisted_accounts(
    delegated: &[Delegated],
    listed: &Accounts,
) -> Vec<(String, String)> {
    let mut ids = BTreeSet::from_iter(delegated.iter().filter_map(|it| it.account_id.as_ref()));
    ids.retain(|id| listed.iter().all(|(_, account)| account.role.account_id != **id));
    let why = |id| {
        format!(
            "the parent zone delegates to clusters in the account {id}, which is not in the file \
             that EKS_BROKER_ACCOUNTS names. List it there."
        )
    };
    ids.into_iter().map(|id| (id.clone(), why(id))).collect()
}

pub(crate) async fn undelegate(cx: StepContext, claims: Claims) -> Observed<()> {
    withdraw(&cx, &claims, RrType::Ns).await
}

/// Deletes each name's `kind` records from the parent, and waits until no resolver has them.
pub(crate) async fn withdraw(cx: &StepContext, claims: &Claims, kind: RrType) -> Observed<()> {
    for (parent, domain) in &claims.held {
        if let Some(set) = route53::find(&cx.parent_aws, &parent.id, domain, kind.clone()).await? {
            if find_ours(cx, parent, domain).await?.is_none() {
                continue;
            }
            let key = Withdrawal::key(domain, set.ttl.unwrap_or_default());
            let activity = format!("deleting the {kind} records of {domain}");
            return Seen::needs(route53::batch(
                &cx.parent_aws,
                &parent.id,
                key,
                activity,
                ChangeAction::Delete,
                [set],
            )?);
        }
        let mut ttl = cx.settings.pacing.delegation_ttl.as_secs();
        let mut event = format!("gone {domain}");
        if let Some(Withdrawal { deletion, record_ttl }) = Withdrawal::latest(cx, domain) {
            ttl = record_ttl.unwrap_or(ttl);
            event = format!("{event} {}", deletion.nonce);
            if cx.attempt(&event).is_none()
                && !route53::is_served(cx, &cx.parent_aws, &deletion).await?
            {
                let what = format!("Route 53 to drop the {kind} records of {domain}");
                return Seen::waiting_while(what, (cx.clone(), deletion), |(cx, it)| async move {
                    Ok(!route53::is_served(&cx, &cx.parent_aws, &it).await?)
                });
            }
        }
        if let Some(rest) = Duration::from_secs(ttl).checked_sub(cx.since_first(&event).await?) {
            let what = format!("resolvers to forget the {kind} records of {domain}");
            return Seen::waiting_out(what, rest);
        }
    }
    Ok(Seen::InSync(()))
}

/// The deletion of a record in the parent zone. Its key holds the record's TTL, which must be
/// waited out when the record is no longer there to tell it.
struct Withdrawal {
    deletion: Attempt,
    record_ttl: Option<u64>,
}

impl Withdrawal {
    fn prefix(domain: &str) -> String {
        format!("withdraw {domain} ")
    }

    fn key(domain: &str, ttl: i64) -> ChangeKey {
        ChangeKey::update(format!("{}{ttl}", Self::prefix(domain)))
    }

    fn latest(cx: &StepContext, domain: &str) -> Option<Self> {
        let prefix = Self::prefix(domain);
        let deletion = cx.latest(&prefix)?;
        let record_ttl = deletion.change.strip_prefix(&prefix)?.parse().ok();
        Some(Self { deletion, record_ttl })
    }
}

pub(crate) async fn release(cx: StepContext, claims: Claims) -> Observed<()> {
    let mut changes = Vec::new();
    for (parent, domain) in &claims.held {
        if let Some(claim) = find_ours(&cx, parent, domain).await? {
            let key = format!("release {domain}");
            let activity = format!("releasing {domain}");
            changes.push(route53::batch(
                &cx.parent_aws,
                &parent.id,
                ChangeKey::update(key),
                activity,
                ChangeAction::Delete,
                [claim],
            )?);
        }
    }
    Seen::after(changes, ())
}
