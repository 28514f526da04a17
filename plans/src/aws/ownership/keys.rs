//! Finding KMS keys without their tags.

use std::collections::BTreeMap;

use tokio::sync::OnceCell;

use super::{Found, Link, Search};
use crate::aws::kms_key::{self, KeyKind};
use crate::scope::{Result, StepError};

pub(crate) async fn find(search: &Search<'_>, kind: KeyKind) -> Result<Vec<Found>> {
    let cx = search.cx;
    let kms = kind.client(&search.cx.aws.read);
    let listing = match kind {
        KeyKind::Dnssec => &OnceCell::new(),
        KeyKind::Storage | KeyKind::Secrets | KeyKind::Logs => &search.aliases,
    };
    let aliases = listing
        .get_or_try_init(|| async { Ok::<_, StepError>(kms_key::aliases(cx, kind).await?.items) })
        .await?;
    let mut keys = BTreeMap::new();
    let creation = format!("{} {kind} ", kms_key::CREATE);
    for attempt in cx.history() {
        if let Some((purpose, id)) = attempt.change.strip_prefix(&creation).zip(attempt.receipt) {
            keys.insert(id, cx.name(purpose));
        }
    }
    for alias in aliases {
        let name = alias.alias_name().and_then(|it| it.strip_prefix("alias/"));
        let name = name.filter(|name| name.starts_with(&cx.name(&kind.to_string())));
        if let Some((name, id)) = name.zip(alias.target_key_id()) {
            keys.insert(id.to_owned(), name.to_owned());
        }
    }
    let mut found = Vec::new();
    for (id, name) in keys {
        if let Some(key) = kms_key::describe(kms, &id).await?.filter(|key| !key.is_leaving()) {
            let tagger = kind.tagger();
            found.push(Found {
                // Cleanup spares these by their names.
                needs_name: matches!(kind, KeyKind::Secrets | KeyKind::Logs).then_some(name),
                ..Found::new("KMS key", tagger, Some(&id), Link::InPlace, &*key.tags)
            });
        }
    }
    Ok(found)
}
