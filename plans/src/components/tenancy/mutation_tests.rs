//! Holds the stable form of our mutating policies, which the sandbox cannot serve, to Kubernetes'
//! own schemas. The k8s-openapi crate has those of each version in its sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use eks_broker_catalog::References;
use serde_json::{Value, from_value, json};

use super::{google_identity, pod_sizes};
use crate::components::kube::mutation::ApiVersion;

fn sources() -> PathBuf {
    let arguments = "metadata --format-version=1 --offline --filter-platform=host-tuple";
    let output = Command::new(env!("CARGO"))
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages
        .find(|package| package["name"] == "k8s-openapi")
        .unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src")
}

/// The source of a type such as `api::core::v1::Pod`.
fn source_of(root: &Path, path: &str) -> String {
    let (module, name) = path.rsplit_once("::").unwrap();
    let mut files = fs::read_dir(root.join(module.replace("::", "/")))
        .unwrap()
        .flatten();
    let wanted = format!("{}.rs", name.to_lowercase());
    let file = files.find(|file| file.file_name().to_string_lossy().replace('_', "") == wanted);
    fs::read_to_string(file.unwrap().path()).unwrap()
}

/// Each property's lines in the type's JSON Schema but its description, and the required names.
fn schema_of(source: &str) -> (BTreeMap<&str, String>, Vec<&str>) {
    let (_, schema) = source.split_once("\"properties\": {\n").unwrap();
    let (properties, rest) = schema.split_once("\n            },").unwrap();
    let (mut found, mut name) = (BTreeMap::<_, String>::new(), "");
    for line in properties
        .lines()
        .filter(|line| !line.contains("\"description\""))
    {
        if let Some(start) = line.strip_prefix("                \"") {
            name = start.split('"').next().unwrap();
        }
        *found.entry(name).or_default() += line;
    }
    (found, rest.split('"').skip(3).step_by(2).collect())
}

fn faults(root: &Path, path: &str, object: &Value) -> Vec<String> {
    let source = source_of(root, path);
    let (properties, required) = schema_of(&source);
    let missing = required.iter().filter(|name| object.get(name).is_none());
    let mut found: Vec<_> = missing.map(|name| format!("{name} is missing")).collect();
    for (name, value) in object.as_object().unwrap() {
        let Some(schema) = properties.get(&**name) else {
            found.push(format!("{name} is unknown"));
            continue;
        };
        let is = |kind: &str| schema.contains(&format!("\"type\": \"{kind}\""));
        let inner = schema.split_once("subschema_for::<crate::");
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut fits = value.is_array() == is("array");
        for item in items {
            match (item, inner) {
                (Value::Object(_), Some((_, rest))) => {
                    found.extend(faults(root, rest.split('>').next().unwrap(), item));
                }
                (Value::Object(map), None) => {
                    fits &= is("object") && map.values().all(Value::is_string)
                }
                _ => fits &= item.is_string() && is("string") && !is("object"),
            }
        }
        found.extend((!fits).then(|| format!("{name} has the wrong type")));
    }
    found
}

#[test]
fn the_stable_form_fits_the_schemas_of_the_versions_that_serve_it() {
    let sizes = from_value(json!({"sizes": {"small": {"cpu": 1, "memory": "1Gi"}}})).unwrap();
    let google =
        from_value(json!({"project_number": 1, "pool": "pool", "provider": "eks1"})).unwrap();
    let mut objects = pod_sizes::all(&sizes, ApiVersion::STABLE);
    objects.extend(google_identity::policy(
        &google,
        &References::default(),
        ApiVersion::STABLE,
    ));
    objects.retain(|object| object.kind.kind.starts_with("Mutating"));
    assert_eq!(objects.len(), 4);

    let sources = sources();
    for version in ["v1_36", "v1_37"] {
        let root = sources.join(version);
        let path = |kind: &str| format!("api::admissionregistration::v1::{kind}");
        for object in &objects {
            let kind = &object.kind;
            let path = path(&object.kind.kind);
            assert_eq!(faults(&root, &path, &object.body), [""; 0]);
            assert_eq!(object.body["apiVersion"], kind.api_version);
            let source = source_of(&root, &path);
            for (constant, ours) in [
                ("API_VERSION", &kind.api_version),
                ("URL_PATH_SEGMENT", &kind.plural),
            ] {
                assert!(source.contains(&format!("const {constant}: &'static str = \"{ours}\";")));
            }
        }
        let broken = json!({"metadata": {}, "spec": {"mutations": [{"patch": ""}], "variables": {"name": "a", "expression": "1"}}});
        assert_eq!(
            faults(&root, &path("MutatingAdmissionPolicy"), &broken),
            [
                "patchType is missing",
                "patch is unknown",
                "variables has the wrong type"
            ]
        );
    }
}
