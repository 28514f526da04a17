//! What `eks-broker preview` prints.

use std::fs;
use std::path::Path;

use eks_broker_e2e::{Json, Plan, assert_mentions};
use serde_json::json;

use super::life::Life;

pub fn assert_each_format_tells_the_same(life: &Life) {
    // A second instance, which fails before anything is built.
    let other = life.broker.create(Plan::FARGATE, json!({"subdomain": "www"}));
    other.wait_until_failed();
    let id = &*life.instance.id;
    let flags = ["-c", r#"{"namespaces": ["new"]}"#];
    let listed = life.preview(&flags);
    let shown = |more: &[&str]| life.run_preview(&[&flags, more].concat()).succeeds().stdout;

    let text = shown(&[id]);
    let markdown = shown(&["--all", "--format", "markdown"]);
    let graph = shown(&[id, "--format", "mermaid"]);
    for change in &listed {
        let line = format!(" {}: {}\n", change.step, change.summary);
        assert_mentions(&text, &[&line]);
        assert_mentions(&markdown, &[&line]);
        assert_mentions(&graph, &[&format!("[\"{}\"]:::", change.step)]);
    }
    let destroyed = "- remove-objects: deleting Namespace spare";
    assert_mentions(&text, &["+ namespaces: creating Namespace new", destroyed]);
    assert_mentions(&text, &["= namespaces: [", r#"] -> ["default","new"]"#]);
    let title = format!("`Équipe \"7\" ({id})`");
    let skipped = "skipped, as it is create-failed";
    assert_mentions(&markdown, &["2 instances", &title, "```diff", skipped]);
    assert!(graph.starts_with("flowchart LR\n"), "{graph}");
    assert_mentions(&graph, &["[\"vpc\"]\n", "[\"remove-objects\"]:::destroy"]);

    for (arguments, reason) in [
        (&["nobody"][..], "no instance has the id or name"),
        (&[&other.id], "is create-failed"),
        (&[id, "-c", r#"{"efss": true}"#], "efss"),
        (&["--new", "-p", "large"], "fargate, managed-nodes"),
        (&["--all", "--format", "mermaid"], "one graph"),
    ] {
        assert_mentions(&life.run_preview(arguments).exits(1).stderr, &[reason]);
    }
    let taken = ["--new", "-p", "fargate", "-c", r#"{"subdomain": "team-a"}"#];
    let said = life.run_preview(&taken).exits(1).stdout;
    assert_mentions(&said, &["# refused at subdomain: "]);
    other.delete();
}

/// The pak changes the registry that external-dns and the log agent come from.
pub fn assert_a_changed_pak_does_as_previewed(life: &mut Life, pak: &Path) {
    let manifest = fs::read_to_string(pak.join("manifest.yml")).unwrap();
    let changed = manifest
        .replace("registry.k8s.io/external-dns", "mirror.example/dns")
        .replace("public.ecr.aws/aws-observability", "mirror.example/logs");
    let path = pak.join("changed.yml");
    fs::write(&path, changed).unwrap();
    let flags = ["--pak", path.to_str().unwrap()];

    let fleet = |flags: &[&str]| {
        let preview = life.run_preview(&[&["--all", "--json"], flags].concat());
        preview.succeeds().json()
    };
    assert_eq!(fleet(&[])["instances"].only()["changes"], json!([]));
    let fleet = fleet(&flags);
    assert_eq!([&fleet["add"], &fleet["change"]], [0, 3]);
    let forecast = fleet["instances"].only();
    assert_eq!(forecast["operation"], "upgrade");
    let steps = forecast["changes"].each("step");
    assert_eq!(steps, ["external-dns", "fluent-bit", "record"]);

    life.broker.set("EKS_BROKER_PAK", flags[1]);
    life.broker.restart();
    life.update(json!({})).assert_is_nothing();
    let catalog = life.broker.osb().catalog();
    let mut plans = catalog["services"].only()["plans"].items().iter();
    let plan = plans.find(|plan| plan["id"] == life.instance.plan.id);
    let latest = plan.unwrap()["maintenance_info"].clone();
    let request = life.instance.update_request(json!({}));
    let done = life.run(&[], request.field("maintenance_info", latest), || {});
    done.assert_includes("change", "containers[0].image");
    let deployment = life.platform.get("-n eks-broker-system deploy external-dns");
    assert_mentions(&deployment["spec"].to_string(), &["mirror.example/dns"]);
}
