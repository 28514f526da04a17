//! Our own objects, kept by server-side apply. One step serves them all.

use std::fmt::Debug;

use eks_broker_engine::{ChangeKey, Effect};
use itertools::Itertools;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams,
};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connection::Kube;
use crate::scope::{Change, Observed, Result, Seen, StepError, digest};

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const FIELD_MANAGER: &str = "eks-broker";
/// A digest of all that was applied, which shows when a field is no longer wanted.
const APPLIED: &str = "eks-broker/applied";

#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) kind: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) body: Value,
    held_data: bool,
    /// Its values are in the form that the server stores, and nothing else adds to its lists.
    canonical: bool,
}

impl Object {
    pub fn new<K: Resource<DynamicType = ()> + Serialize>(object: K) -> Self {
        Self::of_kind(ApiResource::erase::<K>(&()), object)
    }

    /// A custom resource. Its plural is guessed from `kind` by the usual rules.
    pub fn custom(kind: &GroupVersionKind, metadata: ObjectMeta, spec: impl Serialize) -> Self {
        let kind = ApiResource::from_gvk(kind);
        let object = DynamicObject {
            metadata,
            ..DynamicObject::new("", &kind).data(serde_json::json!({ "spec": spec }))
        };
        Self::of_kind(kind, object)
    }

    /// As a plan's author wrote it.
    pub fn written(kind: &GroupVersionKind, object: DynamicObject) -> Self {
        Self { canonical: false, ..Self::of_kind(ApiResource::from_gvk(kind), object) }
    }

    fn of_kind<K: Resource + Serialize>(kind: ApiResource, mut object: K) -> Self {
        let json = |object: &K| serde_json::to_value(object).unwrap_or_default();
        let applied = digest(&json(&object).to_string(), 16);
        object.annotations_mut().insert(APPLIED.to_owned(), applied);
        let manager = (MANAGED_BY.to_owned(), FIELD_MANAGER.to_owned());
        object.labels_mut().extend([manager]);
        Self {
            kind,
            namespace: object.namespace(),
            name: object.name_any(),
            body: json(&object),
            held_data: false,
            canonical: true,
        }
    }

    /// If it existed before, it is not made again once it is gone.
    pub fn holding_data(self, existed: bool) -> Self {
        Self { held_data: existed, ..self }
    }

    pub(crate) fn api(&self, client: Client) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.kind),
            None => Api::all_with(client, &self.kind),
        }
    }

    pub(crate) fn title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} {namespace}/{}", self.kind.kind, self.name),
            None => format!("{} {}", self.kind.kind, self.name),
        }
    }

    pub async fn apply(self, client: Client) -> Result<()> {
        let params = PatchParams::apply(FIELD_MANAGER).force().validation_strict();
        let api = self.api(client);
        let patch = Patch::Apply(&self.body);
        let applied = match api.patch(&self.name, &params, &patch).await {
            // An item whose key was edited, such as a port's number, stays beside ours, and the
            // two can clash.
            Err(kube::Error::Api(invalid)) if self.canonical && invalid.code == 422 => {
                self.replace_lists(&api).await.map_err(|_| kube::Error::Api(invalid))?;
                api.patch(&self.name, &params, &patch).await?
            }
            applied => applied?,
        };
        if self.canonical && !self.differences(applied).is_empty() {
            self.replace_lists(&api).await?;
        }
        Ok(())
    }

    /// An apply leaves what someone else put in a list. A merge replaces the list whole.
    async fn replace_lists(&self, api: &Api<DynamicObject>) -> kube::Result<()> {
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let patch = Patch::Merge(&self.body);
        api.patch(&self.name, &params, &patch).await.map(drop)
    }

    fn differences(&self, live: DynamicObject) -> Vec<String> {
        let live = serde_json::to_value(live).unwrap_or_default();
        differences(&live, &self.body, "")
    }

    /// Only the server knows that `0.5` is `500m`, so a dry run tells if `live` would stay as it is.
    async fn leaves(&self, client: Client, live: DynamicObject) -> Result<bool> {
        let params = PatchParams::apply(FIELD_MANAGER).force().dry_run();
        let api = self.api(client);
        let patch = Patch::Apply(&self.body);
        let applied = api.patch(&self.name, &params, &patch).await?;
        let [live, applied] = [live, applied].map(|mut object| {
            object.data.as_object_mut().map(|all| all.remove("status"));
            (object.metadata.labels, object.metadata.annotations, object.data)
        });
        Ok(live == applied)
    }

    /// What applying it would do, if anything.
    pub(crate) async fn effect(&self, client: Client) -> Result<Option<(Effect, String)>> {
        let title = self.title();
        let Some(live) = self.api(client.clone()).get_opt(&self.name).await? else {
            return if self.held_data {
                Err(StepError::lost(&title))
            } else {
                Ok(Some((Effect::Add, format!("creating {title}"))))
            };
        };
        if live.metadata.deletion_timestamp.is_some() {
            return Err(StepError::not_yet(format!("{title} is being deleted")));
        }
        let fields = self.differences(live.clone());
        let was_applied = !fields.iter().any(|field| field.ends_with(APPLIED));
        if !self.canonical && !fields.is_empty() && was_applied && self.leaves(client, live).await?
        {
            return Ok(None);
        }
        let telling = fields.iter().filter(|field| !field.ends_with(APPLIED));
        let activity = match telling.sorted().take(3).join(", ") {
            none if none.is_empty() => format!("changing {title}"),
            fields => format!("changing {title} at {fields}"),
        };
        Ok((!fields.is_empty()).then_some((Effect::Change, activity)))
    }
}

/// Applies, in order, those that the cluster does not hold as given.
pub(crate) async fn ensure(kube: Kube, objects: Vec<Object>) -> Observed<()> {
    Seen::after(changes(&kube, objects).await?, ())
}

pub(crate) async fn changes(kube: &Kube, objects: Vec<Object>) -> Result<Vec<Change>> {
    let client = kube.client().await?;
    let mut changes = Vec::new();
    for object in objects {
        let title = object.title();
        kube.kept.insert(&title);
        if let Some((effect, activity)) = object.effect(client.clone()).await? {
            let apply = object.apply(client.clone());
            let apply =
                Change::new(ChangeKey::new(effect, format!("apply {title}")), activity, apply);
            changes.push(apply);
        }
    }
    Ok(changes)
}

/// The paths of the fields that are not as wanted. The server adds defaults to what was applied,
/// and drops what is empty.
fn differences(live: &Value, wanted: &Value, path: &str) -> Vec<String> {
    let holds = match (live, wanted) {
        (_, Value::Object(fields)) => {
            let within = |(key, field)| differences(&live[key], field, &format!("{path}.{key}"));
            return fields.iter().flat_map(within).collect();
        }
        (Value::Array(live), Value::Array(wanted)) if live.len() == wanted.len() => {
            let within = |(i, (live, wanted))| differences(live, wanted, &format!("{path}[{i}]"));
            let items = live.iter().zip(wanted).enumerate();
            return items.flat_map(within).collect();
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Null, _) => *wanted == "" || *wanted == false || wanted.is_null(),
        _ => live == wanted,
    };
    Vec::from_iter((!holds).then(|| path.to_owned()))
}

/// `title` is the object's kind and name, as the build keeps it.
pub(crate) fn deletion<K>(api: Api<K>, name: String, title: &str) -> Change
where
    K: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let delete = async move { api.delete(&name, &DeleteParams::default()).await };
    Change::new(ChangeKey::delete(title), format!("deleting {title}"), delete)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::differences;

    #[test]
    fn defaults_are_no_drift_but_edits_are() {
        let wanted = json!({"spec": {"args": ["a"], "ports": [{"port": 1}], "rules": []}});
        let live =
            |args| json!({"spec": {"args": args, "ports": [{"port": 1, "protocol": "TCP"}]}});
        let differing = |live| differences(&live, &wanted, "");
        assert_eq!(differing(live(json!(["a"]))), [""; 0]);
        assert_eq!(differing(live(json!(["a", "b"]))), [".spec.args"]);
        assert_eq!(differing(live(json!(["b"]))), [".spec.args[0]"]);
        assert_eq!(differing(json!(null)), [".spec.args", ".spec.ports"]);
    }
}
