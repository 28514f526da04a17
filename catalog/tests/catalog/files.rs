use std::fs;
use std::path::Path;

use eks_broker_catalog::{Catalog, LoadError};
use serde_json::json;

use crate::{FARGATE, GUID, NODES, ZONE, assert_says, plan, resolve, resolve_as};

pub(crate) const MANIFEST: &str = "\
packversion: 1
name: team-pak
version: 1.0
service_definitions:
  - service.yml
";

pub(crate) const SERVICE: &str = "\
version: 1
name: clusters
id: service-1
description: Clusters für alle
plans:
  - name: small
    id: plan-1
    description: Small
";

pub(crate) fn load(
    manifest: impl AsRef<[u8]>,
    service: impl AsRef<[u8]>,
) -> Result<Catalog, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("manifest.yml"), manifest).unwrap();
    fs::write(folder.path().join("service.yml"), service).unwrap();
    Catalog::load(folder.path())
}

#[test]
fn the_built_in_catalog_is_the_manifest_at_the_root() {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifest.yml");
    assert_eq!(Catalog::load(&manifest).unwrap(), Catalog::built_in().unwrap());
}

#[test]
fn the_built_in_plans_keep_their_ids_and_say_what_bills() {
    let catalog = Catalog::built_in().unwrap();
    let service = catalog.service("7b36b383-b1a0-4c00-bb77-84032bcdc2ca").unwrap();
    assert_eq!(service.name, "aws-eks-service");
    assert_eq!(service.plan("90ba9633-49f2-421d-aa13-a6b468c5a761"), Some(plan(FARGATE)));
    assert_eq!(service.plan("573b857c-2390-459c-b514-678a408c41aa"), Some(plan(NODES)));
    for plan in &service.plans {
        assert!(!plan.free);
        assert!(plan.bullets.iter().any(|bullet| bullet.contains("NAT gateway")));
    }
}

#[test]
fn a_minimal_plan_has_managed_nodes_and_the_built_in_pins() {
    let catalog = load(MANIFEST, SERVICE).unwrap();
    let small = &catalog.services()[0].plans[0];
    assert_eq!((small.display_name.as_str(), small.free), ("small", false));
    assert_eq!(resolve_as(small, GUID, ZONE, &json!({})), resolve(NODES, json!({})));
}

#[test]
fn a_manifest_can_replace_a_pin() {
    let catalog =
        load(format!("{MANIFEST}images:\n  external-dns: mirror.example:5000/dns:v1\n"), SERVICE)
            .unwrap();
    let spec = resolve_as(&catalog.services()[0].plans[0], GUID, ZONE, &json!({})).unwrap();
    assert_eq!(spec.pins.images["external-dns"], "mirror.example:5000/dns:v1");
}

fn chart(name: &str, repository: &str, version: &str) -> String {
    format!("{MANIFEST}charts:\n  {name}: {{repository: '{repository}', version: {version}}}\n")
}

#[test]
fn a_manifest_can_replace_one_chart_and_inherit_the_rest() {
    let manifest = chart("solr-operator", "oci://mirror.example/charts", "1.0.0-rc.1");
    let catalog = load(manifest, SERVICE).unwrap();
    let spec = resolve_as(&catalog.services()[0].plans[0], GUID, ZONE, &json!({})).unwrap();
    let mut expected = resolve(NODES, json!({})).unwrap().pins;
    let solr = expected.charts.get_mut("solr-operator").unwrap();
    solr.repository = "oci://mirror.example/charts".to_owned();
    solr.version = "1.0.0-rc.1".to_owned();
    assert_eq!(spec.pins, expected);
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.replace("version: 1\n", "version: '1'\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("# ours\n---\n{}...\n", text.replace('\n', "  # note\n\n")).into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        assert_eq!(load(form(MANIFEST), form(SERVICE)).unwrap(), load(MANIFEST, SERVICE).unwrap());
    }
}

#[test]
fn plans_can_share_fields_through_anchors() {
    let service = SERVICE.replace("- name", "- &small\n    name")
        + "  - <<: *small\n    name: large\n    id: plan-2\n";
    let catalog = load(MANIFEST, service).unwrap();
    let large = catalog.services()[0].plan("plan-2").unwrap();
    assert_eq!((large.name.as_str(), large.description.as_str()), ("large", "Small"));
}

#[test]
fn a_mistake_in_a_service_definition_is_named_with_its_file_and_line() {
    let second_plan =
        |name, id| format!("{SERVICE}  - name: {name}\n    id: {id}\n    description: x\n");
    for (service, line, problem) in [
        (format!("{SERVICE}    bulets: []\n"), 9, "bulets"),
        (format!("{SERVICE}    properties:\n      compute: lambda\n"), 10, "managed-nodes"),
        (format!("{SERVICE}name: again\n"), 9, "duplicate"),
        (second_plan("small", "plan-2"), 9, "name \"small\" is already used at"),
        (second_plan("large", "plan-1"), 10, "service.yml:7"),
        (SERVICE.replace("Small", "' '"), 8, "description must have"),
        (SERVICE.replace("version: 1", "version: 2"), 1, "version must be 1"),
        (SERVICE.replace("version: ", "version:\u{a0}"), 1, r"version:\u{a0}1"),
        (SERVICE.replace(" Small", ""), 8, "description has no value"),
        // The parser points at the value that the tab would continue.
        (SERVICE.replace("    id", "\tid"), 6, "tab"),
    ] {
        assert_says(load(MANIFEST, service), &[&format!("service.yml:{line}: "), problem]);
    }
}

#[test]
fn a_mistake_in_a_manifest_is_named_with_its_file_and_line() {
    for (manifest, line, problem) in [
        (MANIFEST.replace("service.yml", "absent.yml"), 5, "absent.yml: cannot be read"),
        (MANIFEST.replace("service.yml", "../service.yml"), 5, "inside the manifest's folder"),
        (format!("{MANIFEST}images:\n  externaldns: dns:v1\n"), 7, ", external-dns, "),
        (chart("team/certs", "https://charts.example", "1.2.3"), 7, "not a chart's name"),
        (chart("solr-operator", "http://charts.example", "1.2.3"), 7, "must start with https://"),
        (chart("solr-operator", "https://me:secret@charts.example", "1.2.3"), 7, "hold no login"),
        (chart("solr-operator", "oci://charts.example", "1.2"), 7, "not an exact version"),
        (chart("solr-operator", "oci://charts.example", "1.2.x"), 7, "not an exact version"),
        (format!("{MANIFEST}images:\n  external-dns: mirror:5000/dns\n"), 7, "not a pinned image"),
        (format!("{MANIFEST}images:\n  external-dns: dns:latest\n"), 7, "not a pinned image"),
        (format!("{MANIFEST}required_env_variables: [A=b]\n"), 6, "environment variable"),
        (
            format!("{MANIFEST}platforms: []\nterraform_binaries: [{{name: tofu}}]\n"),
            7,
            "runs no Terraform",
        ),
    ] {
        assert_says(load(manifest, SERVICE), &[&format!("manifest.yml:{line}: "), problem]);
    }
}

#[test]
fn a_file_with_no_text_is_refused_as_such() {
    assert_says(load("\n", SERVICE), &["manifest.yml: is empty"]);
    assert_says(load(MANIFEST, b"name: f\xfcr"), &["service.yml: is not UTF-8"]);
}

#[test]
fn files_past_the_limits_are_refused() {
    assert_says(
        load(MANIFEST, format!("{SERVICE}#{}", "x".repeat(1 << 20))),
        &["service.yml", "1 MiB"],
    );
    let nested = format!("{MANIFEST}metadata: {}{}\n", "[".repeat(40), "]".repeat(40));
    assert_says(load(nested, SERVICE), &["manifest.yml:6", "32 levels"]);
    let levels =
        (1..12).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let aliases = format!("{MANIFEST}metadata:\n  a0: &a0 x\n{}", levels.collect::<String>());
    assert_says(load(aliases, SERVICE), &["manifest.yml", "aliases"]);
}
