//! Gives each pod a token for a Google identity pool, and the file (AIP-4117) with which Google's
//! libraries exchange it.

use eks_broker_catalog::{GoogleIdentity, References};
use k8s_openapi::api::core::v1::{
    DownwardAPIProjection, DownwardAPIVolumeFile, ObjectFieldSelector, ProjectedVolumeSource,
    ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
};
use serde_json::json;

use crate::components::kube::admission::Policy;
use crate::components::kube::mutation::{add, add_to_each, literal};
use crate::components::kube::parts::env;
use crate::components::kube::{ApiVersion, Object};

/// The file is mounted from the pod's own annotation, so no namespace needs a ConfigMap.
const ANNOTATION: &str = "eks-broker/google-credentials";
const VOLUME: &str = "eks-broker-google";
const FOLDER: &str = "/var/run/secrets/eks-broker/google";
const TOKEN: &str = "token";
const FILE: &str = "credentials.json";
const VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const TOKEN_SECONDS: i64 = 3600;

pub(crate) fn policy(
    google: &GoogleIdentity,
    references: &References,
    version: ApiVersion,
) -> [Object; 2] {
    let provider = format!(
        "//iam.googleapis.com/projects/{}/locations/global/workloadIdentityPools/{}/providers/{}",
        google.project_number,
        google.pool.fill(references),
        google.provider.fill(references)
    );
    let mut file = json!({
        "type": "external_account",
        "audience": provider,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": format!("{FOLDER}/{TOKEN}")},
    });
    if let Some(account) = &google.service_account {
        file["service_account_impersonation_url"] = json!(format!(
            "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{}:generateAccessToken",
            account.fill(references)
        ));
    }
    Policy::new("google-identity")
        .on("", ["pods"], ["CREATE"])
        .patching(version, patches(&file.to_string(), &provider))
}

/// Nothing is added twice: a pod may be a copy of another, and may pass here again.
fn patches(file: &str, provider: &str) -> Vec<String> {
    let annotation = format!("/metadata/annotations/{}", ANNOTATION.replace('/', "~1"));
    let no_volume = format!("!object.spec.?volumes.orValue([]).exists(v, v.name == '{VOLUME}')");
    let mut patches = vec![
        add("!has(object.metadata.annotations)", "/metadata/annotations", "{}"),
        add("true", &annotation, literal(file)),
        add("!has(object.spec.volumes)", "/spec/volumes", "[]"),
        add(&no_volume, "/spec/volumes/-", literal(volume(provider))),
    ];
    let mount = VolumeMount {
        name: VOLUME.to_owned(),
        mount_path: FOLDER.to_owned(),
        read_only: Some(true),
        ..VolumeMount::default()
    };
    let variable = env(VARIABLE, &format!("{FOLDER}/{FILE}"));
    let items = [
        ("volumeMounts", "mountPath", FOLDER, literal(mount)),
        ("env", "name", VARIABLE, literal(variable)),
    ];
    for list in ["containers", "initContainers"] {
        for (field, key, value, item) in &items {
            let empty = format!("!has(c.{field})");
            let absent = format!("!c.?{field}.orValue([]).exists(x, x.{key} == '{value}')");
            patches.push(add_to_each(list, &empty, &format!("/{field}"), "[]"));
            patches.push(add_to_each(list, &absent, &format!("/{field}/-"), item));
        }
    }
    patches
}

fn volume(provider: &str) -> Volume {
    let token = VolumeProjection {
        service_account_token: Some(ServiceAccountTokenProjection {
            // What a provider accepts unless it lists audiences of its own.
            audience: Some(format!("https:{provider}")),
            expiration_seconds: Some(TOKEN_SECONDS),
            path: TOKEN.to_owned(),
        }),
        ..VolumeProjection::default()
    };
    let file = DownwardAPIVolumeFile {
        path: FILE.to_owned(),
        field_ref: Some(ObjectFieldSelector {
            field_path: format!("metadata.annotations['{ANNOTATION}']"),
            api_version: None,
        }),
        ..DownwardAPIVolumeFile::default()
    };
    let file = VolumeProjection {
        downward_api: Some(DownwardAPIProjection { items: Some(vec![file]) }),
        ..VolumeProjection::default()
    };
    Volume {
        name: VOLUME.to_owned(),
        projected: Some(ProjectedVolumeSource {
            sources: Some(vec![token, file]),
            default_mode: None,
        }),
        ..Volume::default()
    }
}
