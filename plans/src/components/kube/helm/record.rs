//! What Helm's own records say that a release holds.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client};
use serde::Deserialize;

use crate::scope::Result;

/// Helm marks what it renders, but not the definitions in a chart's `crds/`.
pub(super) const INSTALLED_BY: &str = "eks-broker/release";
const WORKLOADS: [&str; 3] = ["DaemonSet", "Deployment", "StatefulSet"];
const MAX_RECORD_BYTES: u64 = 64 << 20;

pub(crate) fn is_of_release(metadata: &ObjectMeta, namespace: &str, name: &str) -> bool {
    let says = |key: &str, value: &str| {
        let mut annotations = metadata.annotations.iter().flatten();
        annotations.any(|pair| pair.0 == key && pair.1 == value)
    };
    says("meta.helm.sh/release-name", name) && says("meta.helm.sh/release-namespace", namespace)
        || says(INSTALLED_BY, &format!("{namespace}/{name}"))
}

#[derive(Deserialize)]
struct Rendered {
    kind: String,
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
    namespace: Option<String>,
}

/// Whether each workload of the revision that `secret` records still exists.
pub(super) async fn is_whole(client: &Client, namespace: &str, secret: &str) -> Result<bool> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let Some(manifest) = manifest(secrets.get(secret).await?) else {
        return Ok(false);
    };
    for Rendered { kind, metadata } in workloads(&manifest) {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &kind));
        let home = metadata.namespace.filter(|name| !name.is_empty());
        let home = home.as_deref().unwrap_or(namespace);
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), home, &kind);
        if api.get_metadata_opt(&metadata.name).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn manifest(secret: Secret) -> Option<String> {
    #[derive(Deserialize)]
    struct Record {
        #[serde(default)]
        manifest: String,
    }
    let zipped = STANDARD.decode(&secret.data?.get("release")?.0).ok()?;
    let mut json = Vec::new();
    let mut unzipped = GzDecoder::new(&*zipped).take(MAX_RECORD_BYTES);
    unzipped.read_to_end(&mut json).ok()?;
    Some(serde_json::from_slice::<Record>(&json).ok()?.manifest)
}

/// Only these documents are parsed, since a chart's definitions can run to megabytes.
fn workloads(manifest: &str) -> Vec<Rendered> {
    let is_of_apps =
        |document: &&str| document.lines().any(|l| l.trim_end() == "apiVersion: apps/v1");
    let documents = manifest.split("\n---").filter(is_of_apps);
    let parsed = documents.flat_map(serde_saphyr::from_str::<Rendered>);
    parsed.filter(|it| WORKLOADS.contains(&&*it.kind)).collect()
}
