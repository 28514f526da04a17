//! Reading all that a tenant has put in its namespaces.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, ListParams, TypeMeta};
use kube::discovery::{Discovery, Scope, verbs};
use kube::{Api, Client};

use super::contents::{MAX_BYTES, SavedObject};
use super::portable;
use crate::components::kube::listing::DERIVED_GROUPS;
use crate::scope::{Result, StepError};

/// An object can have over a megabyte.
const PAGE: u32 = 25;
const AT_ONCE: usize = 8;

/// In the form in which another cluster can take them.
pub(super) async fn objects(
    client: &Client,
    cluster: &str,
    namespaces: &BTreeSet<String>,
) -> Result<Vec<SavedObject>> {
    // The plain discovery fails whole while one extension of the API is down.
    let discovery =
        Discovery::new(client.clone()).exclude(&DERIVED_GROUPS).run_aggregated().await?;
    let kinds = discovery.groups().flat_map(|group| group.resources_by_stability());
    let kinds = kinds.filter(|(kind, can)| {
        can.scope == Scope::Namespaced
            && [verbs::LIST, verbs::CREATE].iter().all(|verb| can.supports_operation(verb))
            && portable::is_saved(kind)
    });
    let size = AtomicUsize::new(0);
    let mut lists = Vec::new();
    for (kind, _) in kinds {
        for namespace in namespaces {
            let api = Api::namespaced_with(client.clone(), namespace, &kind);
            lists.push(of_kind(api, kind.clone(), cluster, &size));
        }
    }
    stream::iter(lists).buffered(AT_ONCE).try_concat().await
}

async fn of_kind(
    api: Api<DynamicObject>,
    kind: ApiResource,
    cluster: &str,
    size: &AtomicUsize,
) -> Result<Vec<SavedObject>> {
    let types = TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() };
    let mut saved = Vec::new();
    let mut asked = ListParams::default().limit(PAGE);
    loop {
        let page = api.list(&asked).await?;
        for object in page.items {
            let object = DynamicObject { types: Some(types.clone()), ..object };
            let Some(object) = portable::of(&kind, object, cluster) else { continue };
            let bytes = serde_json::to_vec(&object).map_or(0, |json| json.len());
            if size.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_BYTES {
                return Err(StepError::needs_operator(format!(
                    "the objects in the instance's namespaces have over {} MiB, which is more \
                     than a backup holds. Delete large Secrets and ConfigMaps that are not used.",
                    MAX_BYTES >> 20
                )));
            }
            saved.push(SavedObject { plural: kind.plural.clone(), object });
        }
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => asked = asked.continue_token(&token),
            None => return Ok(saved),
        }
    }
}
