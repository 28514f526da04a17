//! Refusing an update that would remove an addition while it holds data, or a tenant relies on it.

use eks_broker_catalog::{ClusterSpec, Operator};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim};
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

use super::{flux, manifests, secrets_store};
use crate::components::kube::errors::if_found;
use crate::components::kube::in_use::refusal;
use crate::components::kube::namespaces::{self, GITOPS, SOLR};
use crate::components::kube::{helm, tracked_objects};
use crate::scope::{Result, StepContext};

/// Whether the update may remove one.
pub(crate) fn may_drop(old: &ClusterSpec, new: &ClusterSpec) -> bool {
    let synced = |spec: &ClusterSpec| spec.gitops.as_ref().map(|it| it.namespace.clone());
    !old.operators.is_subset(&new.operators)
        || !old.additions.is_empty() && old.additions != new.additions
        || old.secrets_store && !new.secrets_store
        || old.gitops.is_some() && synced(old) != synced(new)
}

/// By what the cluster holds, since an update that failed may have added it.
pub(crate) async fn check(cx: &StepContext, client: &Client, spec: &ClusterSpec) -> Result<()> {
    let all = Api::<Namespace>::all(client.clone());
    if !spec.operators.contains(&Operator::Solr)
        && all.get_metadata_opt(SOLR).await?.is_some()
        && let Some(user) = solr_user(client).await?
    {
        return Err(refusal("the update would remove the Solr operator", &user));
    }
    let tenants = namespaces::staying(client, "tenant").await?;
    let cluster = Cluster { client, tenants };
    for namespace in namespaces::staying(client, "system").await? {
        if namespace == GITOPS {
            cluster.check_flux(spec).await?;
        } else if !namespace.starts_with("eks-broker") {
            cluster.check_own_namespace(spec, &namespace).await?;
        }
    }
    cluster.check_secrets_store(spec).await?;
    for object in tracked_objects::dropped(client, &manifests::all_listed(cx, spec)?).await? {
        let what = format!("the update would delete {}", object.title);
        match &*object.kind {
            "PersistentVolume" | "PersistentVolumeClaim" => return Err(refusal(&what, "its data")),
            tracked_objects::DEFINITION => cluster.check_definition(&what, &object.name).await?,
            _ => {}
        }
    }
    Ok(())
}

struct Cluster<'a> {
    client: &'a Client,
    tenants: Vec<String>,
}

impl Cluster<'_> {
    async fn check_flux(&self, spec: &ClusterSpec) -> Result<()> {
        let stays = spec.gitops.as_ref().map(|gitops| &*gitops.namespace);
        for (group, kind) in flux::KINDS {
            let what = "the update would take Flux from a namespace";
            self.check_kind(what, group, kind, stays).await?;
        }
        Ok(())
    }

    async fn check_secrets_store(&self, spec: &ClusterSpec) -> Result<()> {
        let roles = Api::<ClusterRole>::all(self.client.clone());
        let mark = format!("eks-broker:{}", secrets_store::READ_ROLE);
        if spec.secrets_store || roles.get_metadata_opt(&mark).await?.is_none() {
            return Ok(());
        }
        let what = "the update would remove secrets_store";
        self.check_kind(what, secrets_store::GROUP, "SecretProviderClass", None).await
    }

    async fn check_own_namespace(&self, spec: &ClusterSpec, namespace: &str) -> Result<()> {
        let all = ListParams::default();
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
        let claims = claims.list_metadata(&all).await?.items;
        let held = |name: String| format!("claim {namespace}/{name}");
        if let Some(claim) = claims.first()
            && !spec.additions.namespaces().contains_key(namespace)
        {
            let what = format!("the update would delete the plan's namespace {namespace}");
            return Err(refusal(&what, &held(claim.name_any())));
        }
        for release in helm::releases_in(self.client, namespace).await? {
            let mut charts = spec.additions.charts.iter();
            if charts.any(|chart| chart.namespace == namespace && chart.name == release) {
                continue;
            }
            let what = format!("the update would remove the plan's chart {release}");
            let is_its = |metadata: &_| helm::is_of_release(metadata, namespace, &release);
            if let Some(claim) = claims.iter().find(|claim| is_its(&claim.metadata)) {
                return Err(refusal(&what, &held(claim.name_any())));
            }
            let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
            for definition in definitions.list_metadata(&all).await? {
                if is_its(&definition.metadata) {
                    self.check_definition(&what, &definition.name_any()).await?;
                }
            }
        }
        Ok(())
    }

    async fn check_definition(&self, what: &str, name: &str) -> Result<()> {
        let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
        let Some(CustomResourceDefinition { spec, .. }) = definitions.get_opt(name).await? else {
            return Ok(());
        };
        self.check_kind(what, &spec.group, &spec.names.kind, None).await
    }

    /// Refuses if a tenant has made one, outside the namespace that is `spared`.
    async fn check_kind(
        &self,
        what: &str,
        group: &str,
        kind: &str,
        spared: Option<&str>,
    ) -> Result<()> {
        let Some((resource, _)) = tracked_objects::find_kind(self.client, group, kind).await?
        else {
            return Ok(());
        };
        let all = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        for object in all.list_metadata(&ListParams::default()).await? {
            let namespace = object.namespace().unwrap_or_default();
            if self.tenants.contains(&namespace)
                && spared != Some(&namespace)
                && object.owner_references().is_empty()
                && !tracked_objects::is_listed(&object.metadata)
            {
                let user = format!("{kind} {namespace}/{}", object.name_any());
                return Err(refusal(what, &user));
            }
        }
        Ok(())
    }
}

async fn solr_user(client: &Client) -> Result<Option<String>> {
    for (group, kind) in
        [("solr.apache.org", "SolrCloud"), ("zookeeper.pravega.io", "ZookeeperCluster")]
    {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1beta1", kind));
        let all = Api::<DynamicObject>::all_with(client.clone(), &resource);
        // The kind is not served if the operator was never installed.
        let found = if_found(all.list_metadata(&ListParams::default().limit(1)).await)?;
        if let Some(user) = found.and_then(|list| list.into_iter().next()) {
            return Ok(Some(format!(
                "{kind} {}/{}",
                user.namespace().unwrap_or_default(),
                user.name_any()
            )));
        }
    }
    Ok(None)
}
