//! Objects of any kind, in any namespace. No search by kind would find them all again, so each is
//! listed in a ConfigMap before it is applied. That map's name and entries are stored data.

use std::collections::BTreeMap;

use eks_broker_engine::{ChangeKey, Effect};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams,
    PostParams,
};
use kube::discovery::{self, ApiCapabilities, Scope};
use kube::error::DiscoveryError;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connection::Kube;
use super::errors::if_found;
use super::namespaces;
use super::objects::{MANAGED_BY, Object};
use super::parts::named_in;
use crate::scope::{Change, Observed, Result, Seen, StepError, digest};

const LIST: &str = "eks-broker-additions";
const DEFAULT_NAMESPACE: &str = "default";
pub(crate) const DEFINITION: &str = "CustomResourceDefinition";

/// With no version, so that it outlasts one. A cluster-wide object's namespace means nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Entry {
    fn of(object: &Object) -> Self {
        let namespace = object.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        Self {
            group: object.kind.group.clone(),
            kind: object.kind.kind.clone(),
            namespace: namespace.to_owned(),
            name: object.name.clone(),
        }
    }

    fn key(&self) -> String {
        let parts = [&self.group, &self.kind, &self.namespace, &self.name];
        digest(&parts.iter().join(" "), 16)
    }

    fn is_namesake_of(&self, other: &Self) -> bool {
        (&self.group, &self.kind, &self.name) == (&other.group, &other.kind, &other.name)
    }
}

struct List {
    api: Api<ConfigMap>,
    exists: bool,
    entries: Vec<Entry>,
}

impl List {
    async fn read(client: &Client) -> Result<Self> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespaces::SYSTEM);
        let map = api.get_opt(LIST).await?;
        let texts = map.iter().flat_map(|map| map.data.iter().flatten());
        Ok(Self {
            entries: texts.flat_map(|(_, t)| serde_json::from_str(t)).collect(),
            exists: map.is_some(),
            api,
        })
    }

    /// An entry with no text is removed.
    fn edit(&self, activity: &str, data: BTreeMap<String, Option<String>>) -> Change {
        let key = format!("list {}", digest(&format!("{data:?}"), 8));
        let api = self.api.clone();
        let exists = self.exists;
        Change::update(key, activity, async move {
            if !exists {
                let empty = ConfigMap {
                    metadata: named_in(namespaces::SYSTEM, LIST),
                    ..ConfigMap::default()
                };
                api.create(&PostParams::default(), &empty).await?;
            }
            let patch = Patch::Merge(json!({ "data": data }));
            api.patch(LIST, &PatchParams::default(), &patch).await
        })
    }
}

pub(crate) fn is_listed(metadata: &ObjectMeta) -> bool {
    let mut labels = metadata.labels.iter().flatten();
    labels.any(|(key, value)| key == MANAGED_BY && value == LIST)
}

/// Applies them in order. One whose kind is yet to come waits for it.
pub(crate) async fn ensure(kube: Kube, objects: Vec<Object>) -> Observed<()> {
    let client = kube.client().await?;
    let list = List::read(&client).await?;
    let mut changes = Vec::new();
    let mut unlisted = BTreeMap::new();
    for mut object in objects {
        object.body["metadata"]["labels"][MANAGED_BY] = LIST.into();
        let entry = Entry::of(&object);
        let title = object.title();
        let is_new = !list.entries.contains(&entry);
        if is_new {
            unlisted.insert(entry.key(), Some(json!(entry).to_string()));
        }
        let effect = match as_served(&client, object.clone()).await? {
            Some(served) => {
                if is_new {
                    refuse_to_take_over(&client, &served).await?;
                }
                served.effect(client.clone()).await?
            }
            None => Some((Effect::Add, String::new())),
        };
        let Some((effect, activity)) = effect else {
            continue;
        };
        // As it was written, since a preview may not know the kind's scope.
        let activity = match effect {
            Effect::Add => format!("creating {title}"),
            _ => activity,
        };
        let apply = apply(client.clone(), object);
        changes.push(Change::new(
            ChangeKey::new(effect, format!("apply {title}")),
            activity,
            apply,
        ));
    }
    if !unlisted.is_empty() {
        changes.insert(0, list.edit("noting which objects are added", unlisted));
    }
    Seen::after(changes, ())
}

async fn refuse_to_take_over(client: &Client, object: &Object) -> Result<()> {
    let api = object.api(client.clone());
    match api.get_metadata_opt(&object.name).await? {
        Some(live) if !is_listed(&live.metadata) => Err(StepError::fatal(format!(
            "{} would replace one that something else made. Rename the plan's, or delete that \
             one, which destroys what it holds. Then ask again.",
            object.title()
        ))),
        _ => Ok(()),
    }
}

async fn apply(client: Client, object: Object) -> Result<()> {
    let title = object.title();
    let version = object.kind.api_version.clone();
    let served = as_served(&client, object).await?.ok_or_else(|| {
        StepError::not_yet(format!(
            "the cluster does not serve the kind of {title} at {version}; an add-on, a chart or \
             a manifest must bring its definition"
        ))
    })?;
    served.apply(client).await.map_err(|error| {
        let message = format!("{title}: {error}");
        // The API answers 500 to an unknown field.
        if message.contains("failed to create typed patch object") {
            StepError::fatal(format!("{message}. Fix the plan's manifest."))
        } else {
            StepError::new(error.kind, message)
        }
    })
}

/// With its kind's real plural and scope.
async fn as_served(client: &Client, mut object: Object) -> Result<Option<Object>> {
    let kind = &object.kind;
    let kind = GroupVersionKind::gvk(&kind.group, &kind.version, &kind.kind);
    let Some((kind, can)) = if_served(discovery::pinned_kind(client, &kind).await)? else {
        return Ok(None);
    };
    object.namespace = (can.scope == Scope::Namespaced).then(|| Entry::of(&object).namespace);
    if let (None, Some(metadata)) = (&object.namespace, object.body["metadata"].as_object_mut()) {
        metadata.remove("namespace");
    }
    object.kind = kind;
    Ok(Some(object))
}

fn if_served<T>(found: kube::Result<T>) -> Result<Option<T>> {
    use DiscoveryError::{MissingApiGroup, MissingKind};
    match found {
        Err(kube::Error::Discovery(MissingApiGroup(_) | MissingKind(_))) => Ok(None),
        found => if_found(found),
    }
}

/// The kind, at whichever version the cluster serves.
pub(crate) async fn find_kind(
    client: &Client,
    group: &str,
    kind: &str,
) -> Result<Option<(ApiResource, ApiCapabilities)>> {
    let group = if_served(discovery::group(client, group).await)?;
    let mut kinds = group.into_iter().flat_map(|g| g.resources_by_stability());
    Ok(kinds.find(|(each, _)| each.kind == kind))
}

/// An object that exists, and is no longer wanted.
pub(crate) struct Dropped {
    pub kind: String,
    pub name: String,
    pub title: String,
    api: Api<DynamicObject>,
    is_going: bool,
}

pub(crate) async fn dropped(client: &Client, wanted: &[Object]) -> Result<Vec<Dropped>> {
    let list = List::read(client).await?;
    let mut dropped = Vec::new();
    let wanted = wanted.iter().map(Entry::of).collect_vec();
    for entry in list.entries.into_iter().filter(|e| !wanted.contains(e)) {
        let Some((kind, can)) = find_kind(client, &entry.group, &entry.kind).await? else {
            continue;
        };
        let (api, place) = match can.scope {
            Scope::Cluster if wanted.iter().any(|other| other.is_namesake_of(&entry)) => continue,
            Scope::Cluster => (Api::all_with(client.clone(), &kind), String::new()),
            Scope::Namespaced => (
                Api::<DynamicObject>::namespaced_with(client.clone(), &entry.namespace, &kind),
                format!("{}/", entry.namespace),
            ),
        };
        if let Some(live) = api.get_metadata_opt(&entry.name).await? {
            dropped.push(Dropped {
                title: format!("{} {place}{}", entry.kind, entry.name),
                is_going: live.metadata.deletion_timestamp.is_some(),
                kind: entry.kind,
                name: entry.name,
                api,
            });
        }
    }
    Ok(dropped)
}

/// Deletes those that are listed and not `wanted`, and then takes them off the list.
pub(crate) async fn remove(kube: Kube, wanted: Vec<Object>) -> Observed<()> {
    const FORGETTING: &str = "noting which objects are gone";
    let client = kube.client().await?;
    let (going, mut there): (Vec<_>, Vec<_>) =
        dropped(&client, &wanted).await?.into_iter().partition(|object| object.is_going);
    if going.is_empty() && there.is_empty() {
        let list = List::read(&client).await?;
        let wanted = wanted.iter().map(Entry::of).collect_vec();
        let gone = list.entries.iter().filter(|entry| !wanted.contains(entry));
        let gone: BTreeMap<_, _> = gone.map(|entry| (entry.key(), None)).collect();
        let forget = (!gone.is_empty()).then(|| list.edit(FORGETTING, gone));
        return Seen::after(forget.into_iter().collect(), ());
    }
    there.sort_by_key(|object| object.kind == DEFINITION);
    let changes = there.into_iter().map(|object| {
        let Dropped { api, name, title, .. } = object;
        // Or a Job would leave its pods.
        let delete = async move { api.delete(&name, &DeleteParams::background()).await };
        Change::new(ChangeKey::delete(&title), format!("deleting {title}"), delete)
            .followed_by(FORGETTING)
    });
    Seen::gone_after(changes.collect(), going.first().map(|object| &object.title))
}
