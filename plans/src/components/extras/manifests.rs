//! A plan's own objects and namespaces, as they are for one instance.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, PlanObject};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::{DynamicObject, GroupVersionKind, ObjectMeta};

use super::flux;
use crate::components::kube::namespaces::{self, USE_LABEL};
use crate::components::kube::parts::named;
use crate::components::kube::{Kube, Object, objects, tracked_objects};
use crate::scope::{ClusterScope, Observed, Result, StepContext, StepError};

pub(crate) async fn ensure_namespaces(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<()> {
    let mut all = Vec::new();
    for (name, level) in spec.additions.namespaces() {
        if !cx.had(|old| old.additions.namespaces().contains_key(name)) {
            namespaces::refuse_takeover(&kube, name, |usage| usage == Some("system")).await?;
        }
        let mut manifests = spec.additions.manifests.iter();
        let mut namespace = Namespace {
            metadata: match manifests.find(|each| each.is_namespace() && each.name() == name) {
                Some(written) => filled(&cx, &spec, written)?.metadata,
                None => named(name),
            },
            ..Namespace::default()
        };
        namespace.metadata.namespace = None;
        let labels = namespace.labels_mut();
        labels.insert(USE_LABEL.to_owned(), "system".to_owned());
        let enforced = labels.entry(namespaces::ENFORCE_LABEL.to_owned());
        let enforced = enforced.or_insert(level.to_string()).clone();
        labels.entry(namespaces::WARN_LABEL.to_owned()).or_insert(enforced);
        all.push(Object::new(namespace));
    }
    objects::ensure(kube, all).await
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<()> {
    tracked_objects::ensure(kube, objects(&cx, &spec)?).await
}

pub(crate) async fn remove(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<()> {
    tracked_objects::remove(kube, all_listed(&cx, &spec)?).await
}

/// All that the spec has [`listed`] apply.
pub(crate) fn all_listed(scope: &ClusterScope, spec: &ClusterSpec) -> Result<Vec<Object>> {
    let mut all = objects(scope, spec)?;
    all.extend(spec.gitops.iter().flat_map(flux::sync));
    Ok(all)
}

/// Definitions first, and the rest as the plan lists them.
fn objects(scope: &ClusterScope, spec: &ClusterSpec) -> Result<Vec<Object>> {
    let mut written = Vec::from_iter(&spec.additions.manifests);
    written.retain(|each| !each.is_namespace());
    written.sort_by_key(|each| !each.is_definition());
    let mut objects = Vec::new();
    for each in written {
        let object = filled(scope, spec, each)?;
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default());
        let kind = kind.map_err(|error| unreadable(each, error))?;
        let homes = match each.namespace() {
            Some(PlanObject::EACH_NAMESPACE) => spec.namespaces.iter().cloned().map(Some).collect(),
            _ => vec![object.namespace()],
        };
        objects.extend(homes.into_iter().map(|namespace| {
            let mut copy = object.clone();
            copy.metadata.namespace = namespace;
            Object::written(&kind, copy)
        }));
    }
    Ok(objects)
}

/// Without what only the cluster sets, which a file from `kubectl get -o yaml` has.
fn filled(scope: &ClusterScope, spec: &ClusterSpec, written: &PlanObject) -> Result<DynamicObject> {
    let mut fields = written.fill(&scope.references(spec));
    fields.remove("status");
    if fields.contains_key("aggregationRule") {
        fields.remove("rules");
    }
    let object = serde_json::from_value::<DynamicObject>(fields.into());
    let mut object = object.map_err(|error| unreadable(written, error))?;
    let given = object.metadata;
    object.metadata = ObjectMeta {
        name: given.name,
        namespace: given.namespace,
        labels: given.labels,
        annotations: given.annotations,
        finalizers: given.finalizers,
        ..ObjectMeta::default()
    };
    Ok(object)
}

fn unreadable(written: &PlanObject, error: impl std::fmt::Display) -> StepError {
    StepError::fatal(format!(
        "the plan's object {} cannot be read ({error}). Fix its manifest.",
        written.name()
    ))
}
