//! KMS keys. A key has no name and its create no token, so it is known by an alias, and until it
//! has one by the create's receipt or, failing that, by its tags.

use std::collections::BTreeSet;

use aws_sdk_kms::Client;
use aws_sdk_kms::types::{AliasListEntry, KeyMetadata, KeySpec, KeyState, KeyUsageType, Tag};
use eks_broker_engine::{Attempt, ChangeKey, Effect, ErrorKind};

use super::iam_policy::{Policy, Principal, Statement, allow};
use super::identity::Identity;
use super::ownership::memory;
use crate::scope::clients::Clients;
use crate::scope::listings::Listed;
use crate::scope::{
    Change, ClusterScope, Observed, Optional, Present, Result, Seen, StepContext, StepError,
    TagSyntax, Tagger, list_all,
};

const ROTATING: &str = "turning on key rotation";
pub(crate) const CREATE: &str = "create-key";
/// The least that KMS allows.
pub(crate) const DELETION_DAYS: i32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum KeyKind {
    /// Signs a hosted zone, from the one region that Route 53 takes keys from.
    Dnssec,
    /// Encrypts data, in the cluster's region.
    Storage,
    /// Encrypts what the control plane stores.
    Secrets,
    /// Encrypts the log groups.
    Logs,
}

impl KeyKind {
    pub fn tagger(self) -> Tagger {
        match self {
            Self::Dnssec => DNSSEC_TAGGER,
            Self::Storage | Self::Secrets | Self::Logs => TAGGER,
        }
    }

    pub fn client(self, clients: &Clients) -> &Client {
        match self {
            Self::Dnssec => &clients.dnssec_kms,
            Self::Storage | Self::Secrets | Self::Logs => &clients.kms,
        }
    }
}

pub(crate) struct KeyPlan {
    pub kind: KeyKind,
    /// Ends the key's alias, so it has no dots.
    pub purpose: String,
    pub policy: Policy,
    /// The domain that it signs. Another domain has another key.
    pub signs: Option<String>,
    /// Otherwise an earlier run may have left a key without its alias, and no receipt.
    pub is_journalled: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct KeyArn(pub String);

/// Lets the account's IAM policies decide, so that the key outlives any one principal.
pub(crate) fn account_may_manage(id: &Identity) -> Statement {
    allow(["kms:*"]).to(Principal::Aws(id.arn("iam", "", "root"))).on(["*"])
}

pub(crate) struct Key {
    pub metadata: KeyMetadata,
    pub tags: Vec<Tag>,
}

impl Key {
    pub fn is_leaving(&self) -> bool {
        self.metadata.key_state == Some(KeyState::PendingDeletion)
    }
}

pub(crate) fn alias(scope: &ClusterScope, purpose: &str) -> String {
    format!("alias/{}", scope.name(purpose))
}

/// The most that KMS gives in a page.
const ALIASES_A_PAGE: u8 = 100;

/// Those that are named after the cluster, in the region of that kind's keys.
pub(crate) async fn aliases(cx: &StepContext, kind: KeyKind) -> Result<Listed<AliasListEntry>> {
    let request = kind.client(&cx.aws.read).list_aliases().limit(ALIASES_A_PAGE.into());
    let all = async { Ok(list_all!(request).await?) };
    let listing = match kind {
        KeyKind::Dnssec => &cx.listings.dnssec_aliases,
        KeyKind::Storage | KeyKind::Secrets | KeyKind::Logs => &cx.listings.aliases,
    };
    let prefix = alias(cx, "");
    let is_ours =
        |it: &AliasListEntry| it.alias_name().is_some_and(|name| name.starts_with(&prefix));
    listing.get(cx, ALIASES_A_PAGE.into(), all, is_ours).await
}

/// Those of that kind's keys, as they are now.
async fn current_aliases(cx: &StepContext, kind: KeyKind) -> Result<Vec<AliasListEntry>> {
    let Listed { mut items, is_reused } = aliases(cx, kind).await?;
    let prefix = alias(cx, &kind.to_string());
    items.retain(|it| it.alias_name().is_some_and(|name| name.starts_with(&prefix)));
    if is_reused {
        for entry in &mut items {
            let request =
                kind.client(&cx.aws.read).describe_key().set_key_id(entry.alias_name.clone());
            let key = request.send().await.optional()?.and_then(|found| found.key_metadata);
            entry.target_key_id = key.map(|key| key.key_id);
        }
        items.retain(|it| it.target_key_id.is_some());
    }
    Ok(items)
}

pub(crate) async fn describe(kms: &Client, id: &str) -> Result<Option<Key>> {
    let found = kms.describe_key().key_id(id).send().await.optional()?;
    let Some(metadata) = found.and_then(|found| found.key_metadata) else {
        return Ok(None);
    };
    let tags = list_all!(kms.list_resource_tags().key_id(&metadata.key_id)).await?;
    Ok(Some(Key { metadata, tags }))
}

/// The ids of the keys that these tries made. If a reply was lost, every key's tags are read.
async fn made_by(cx: &StepContext, kms: &Client, tries: &[Attempt]) -> Result<BTreeSet<String>> {
    let mut ids: BTreeSet<_> = tries.iter().filter_map(|t| t.receipt.clone()).collect();
    if tries.iter().any(|t| t.repeated || t.receipt.is_none()) {
        ids.extend(by_tags(cx, kms).await?);
    }
    Ok(ids)
}

async fn by_tags(cx: &StepContext, kms: &Client) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    let request = kms.list_keys().limit(1000);
    for id in list_all!(request).await?.into_iter().filter_map(|key| key.key_id) {
        let tags = list_all!(kms.list_resource_tags().key_id(&id)).await.unless_hidden()?;
        if tags.is_some_and(|tags| cx.owns(&*tags)) {
            ids.insert(id);
        }
    }
    Ok(ids)
}

pub(crate) async fn ensure(cx: StepContext, plan: KeyPlan) -> Observed<KeyArn> {
    let read = plan.kind.client(&cx.aws.read);
    let write = plan.kind.client(&cx.aws.write);
    let kind = plan.kind;
    let alias = alias(&cx, &plan.purpose);
    let Some(key) = describe(read, &alias).await? else {
        return create(&cx, &plan, &alias).await;
    };
    let id = &key.metadata.key_id;
    cx.check_owned(kind.tagger(), "KMS key", id, &*key.tags)?;
    cx.keep_named(id);
    cx.keep_named(&alias);
    cx.check_labels(kind.tagger(), Some(id), &*key.tags);
    let arn = KeyArn(key.metadata.arn.clone().present("the key's ARN")?);
    if let Some(change) = revival(write, &key.metadata) {
        return Seen::needs_for(change, arn);
    }
    let policy = read.get_key_policy().key_id(id).policy_name("default").send().await?;
    if !plan.policy.matches(policy.policy().unwrap_or_default()) {
        let put = write.put_key_policy().key_id(id).policy_name("default");
        let put = put.policy(plan.policy.to_string()).send();
        let activity = format!("setting the {kind} key's policy");
        return Seen::needs_for(Change::update("put-policy", activity, put), arn);
    }
    // KMS cannot rotate a signing key.
    if kind != KeyKind::Dnssec {
        let rotation = read.get_key_rotation_status().key_id(id).send().await?;
        if !rotation.key_rotation_enabled {
            let enable = write.enable_key_rotation().key_id(id).send();
            return Seen::needs_for(Change::update("rotate", ROTATING, enable), arn);
        }
    }
    Ok(Seen::InSync(arn))
}

async fn create(cx: &StepContext, plan: &KeyPlan, alias: &str) -> Observed<KeyArn> {
    let read = plan.kind.client(&cx.aws.read);
    let write = plan.kind.client(&cx.aws.write);
    let KeyPlan { kind, purpose, .. } = plan;
    let change_key = ChangeKey::new(Effect::Add, format!("{CREATE} {kind} {purpose}"));
    let naming = format!("naming the {kind} key");
    let tried = cx.attempt(change_key.as_str()).filter(Attempt::may_have_acted);
    let mut ids = made_by(cx, read, tried.as_slice()).await?;
    if !plan.is_journalled {
        ids.extend(by_tags(cx, read).await?);
    }
    for id in ids {
        let key = describe(read, &id).await?;
        if key.is_some_and(|key| cx.owns_as(purpose, &*key.tags) && !key.is_leaving()) {
            let name = write.create_alias().alias_name(alias).target_key_id(id).send();
            let name = Change::create(alias, naming, name);
            return Seen::needs(name.with_effect(Effect::Change));
        }
    }
    if *kind == KeyKind::Secrets && cx.had(|old| old.secrets_key) {
        return Err(lost(alias));
    }
    cx.refuse_if_existed(&format!("the {kind} key"), |old| match &plan.signs {
        Some(domain) => *domain == old.domain(&cx.cluster.parent_zone),
        None if *kind == KeyKind::Logs => old.logs_key,
        None => *kind != KeyKind::Secrets,
    })?;
    let (spec, usage) = match kind {
        KeyKind::Dnssec => (KeySpec::EccNistP256, KeyUsageType::SignVerify),
        KeyKind::Storage | KeyKind::Secrets | KeyKind::Logs => {
            (KeySpec::SymmetricDefault, KeyUsageType::EncryptDecrypt)
        }
    };
    let create = write
        .create_key()
        .key_spec(spec)
        .key_usage(usage)
        .description(cx.name(purpose))
        .policy(plan.policy.to_string())
        // KMS's check would need kms:PutKeyPolicy on keys that are not yet ours. No lockout can
        // happen, since every policy here leaves the key to the account.
        .bypass_policy_lockout_safety_check(true)
        .set_tags(cx.tags(purpose).list()?);
    let create = Change::tracked(change_key, format!("creating the {kind} key"), |_| async {
        Ok(create.send().await?.key_metadata.map(|key| key.key_id))
    });
    let create = create.not_idempotent().followed_by(naming);
    Seen::needs(match kind {
        KeyKind::Dnssec => create,
        KeyKind::Storage | KeyKind::Secrets | KeyKind::Logs => create.followed_by(ROTATING),
    })
}

/// The next change that makes a disabled or departing key usable again.
fn revival(kms: &Client, key: &KeyMetadata) -> Option<Change> {
    let id = &key.key_id;
    let activity = format!("restoring key {id}");
    match key.key_state()? {
        KeyState::PendingDeletion => {
            let cancel = kms.cancel_key_deletion().key_id(id).send();
            Some(Change::update(format!("cancel-deletion {id}"), activity, cancel))
        }
        KeyState::Disabled => {
            let enable = kms.enable_key().key_id(id).send();
            Some(Change::update(format!("enable {id}"), activity, enable))
        }
        _ => None,
    }
}

/// Route 53 signs with a zone's key even to stop signing, so ours must work until then.
pub(crate) async fn revive_dnssec_key(cx: &StepContext, arn: &str) -> Result<Option<Change>> {
    let key = describe(&cx.aws.read.dnssec_kms, arn).await?;
    let ours = key.filter(|key| cx.owns(&*key.tags));
    Ok(ours.and_then(|key| revival(&cx.aws.write.dnssec_kms, &key.metadata)))
}

/// For `setup`, whose administrator is shown the change first, whoever made the key.
pub(crate) async fn revive_any_dnssec_key(cx: &StepContext, arn: &str) -> Result<Option<Change>> {
    let found = cx.aws.read.dnssec_kms.describe_key().key_id(arn).send();
    let key = found.await.optional()?.and_then(|it| it.key_metadata);
    Ok(key.and_then(|key| revival(&cx.aws.write.dnssec_kms, &key)))
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    let mut changes = removal(&cx, KeyKind::Dnssec).await?;
    changes.extend(removal(&cx, KeyKind::Storage).await?);
    if cx.is_teardown() {
        changes.extend(removal(&cx, KeyKind::Secrets).await?);
    }
    Seen::after(changes, ())
}

pub(crate) async fn removal(cx: &StepContext, kind: KeyKind) -> Result<Vec<Change>> {
    let read = kind.client(&cx.aws.read);
    let write = kind.client(&cx.aws.write);
    let aliases = current_aliases(cx, kind).await?;
    let (kept, aliases): (Vec<_>, Vec<_>) =
        aliases.into_iter().partition(|a| a.alias_name().is_some_and(|name| cx.keeps(name)));

    let mut tries = cx.history();
    // An orphan's attempts were lost with its database, and its key may have no alias.
    let forgotten = cx.is_teardown() && !memory::saw_a_build(cx);
    tries.retain(|attempt| attempt.change.starts_with(&format!("{CREATE} {kind} ")));
    // The search for storage keys finds a secrets key too.
    let mut ids = if forgotten && kind != KeyKind::Secrets {
        by_tags(cx, read).await?
    } else {
        made_by(cx, read, &tries).await?
    };
    ids.extend(aliases.iter().filter_map(|alias| alias.target_key_id.clone()));
    ids.retain(|id| kept.iter().all(|alias| alias.target_key_id() != Some(id)));

    let mut changes = Vec::new();
    for id in ids.iter().filter(|id| !cx.keeps(id)) {
        let Some(key) = describe(read, id).await?.filter(|key| cx.owns(&*key.tags)) else {
            continue;
        };
        // Whatever the spec says: an update that failed may have given it to EKS, which is for good.
        if !cx.is_teardown() && cx.owns_as(&KeyKind::Secrets.to_string(), &*key.tags) {
            continue;
        }
        // The logs' key goes only after them, in a step of its own.
        if cx.owns_as(&KeyKind::Logs.to_string(), &*key.tags) != (kind == KeyKind::Logs) {
            continue;
        }
        // A provision removes only duplicates, which never got an alias. This one may guard data.
        let has_alias = aliases.iter().any(|a| a.target_key_id() == Some(id));
        if cx.is_provision() && kind == KeyKind::Storage && has_alias {
            continue;
        }
        let its_own = aliases.iter().filter(|alias| alias.target_key_id() == Some(id));
        changes.extend(deletion(write, &key, its_own.filter_map(|alias| alias.alias_name())));
    }
    Ok(changes)
}

/// The key goes first: without its alias, nothing might lead to it.
pub(crate) fn deletion<'a>(
    kms: &Client,
    key: &Key,
    aliases: impl IntoIterator<Item = &'a str>,
) -> Vec<Change> {
    let id = &key.metadata.key_id;
    let schedule = kms.schedule_key_deletion().key_id(id).pending_window_in_days(DELETION_DAYS);
    let schedule = (!key.is_leaving()).then(|| Change::delete("key", id, schedule.send()));
    let unname = |name| Change::delete("key", name, kms.delete_alias().alias_name(name).send());
    schedule.into_iter().chain(aliases.into_iter().map(unname)).collect()
}

fn lost(alias: &str) -> StepError {
    let message = format!(
        "the secrets key {alias} is gone, and EKS can use no other. If only its alias was \
         deleted, create that again. Otherwise the cluster cannot be recovered: create a new \
         service."
    );
    StepError::new(ErrorKind::WouldDestroy, message)
}

const TAGGER: Tagger = Tagger::new("kms tag-resource --key-id", TagSyntax::Kms, |cx, id, tags| {
    let call = cx.aws.write.kms.tag_resource().key_id(id);
    Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
});

const DNSSEC_TAGGER: Tagger =
    Tagger::new("kms tag-resource --key-id", TagSyntax::Kms, |cx, id, tags| {
        let call = cx.aws.write.dnssec_kms.tag_resource().key_id(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    })
    .in_dnssec_region();
