//! The commands that need no broker and no account.

use std::fs;

use eks_broker_e2e::{Scratch, assert_mentions, isolated, run};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{build, edit, pak, pak_command, stand_ins};

#[test]
fn a_new_pak_is_valid_and_builds_to_one_reproducible_file() {
    let home = Scratch::new("author");
    let team = &home.join("team");
    let home = home.path();
    assert_mentions(&pak(home, "validate").exits(1).stderr, &["pak init"]);
    pak(home, "init team").succeeds();
    let valid = pak(team, "validate").succeeds().stdout;
    assert_mentions(&valid, &["team 0.1.0 is valid: 1 plan, 1 example"]);

    for name in ["manifest.yml", "service.yml"] {
        let text = fs::read_to_string(team.join(name)).unwrap();
        let (_, schema) = text.lines().next().unwrap().split_once("$schema=").unwrap();
        let schema: Value = serde_json::from_slice(&fs::read(team.join(schema)).unwrap()).unwrap();
        jsonschema::validate(&schema, &serde_saphyr::from_str(&text).unwrap()).unwrap();
    }

    let service = fs::read(team.join("service.yml")).unwrap();
    assert_mentions(&pak(team, "init").exits(1).stderr, &["exists"]);
    let refusal = build(team, "-o service.yml").exits(1).stderr;
    assert_mentions(&refusal, &["not a built pak"]);
    assert_eq!(fs::read(team.join("service.yml")).unwrap(), service);
    pak(home, "init other").succeeds();
    let info = |name| pak(home, &format!("info {name} --json")).succeeds().json();
    let source = info("team");
    let other = info("other");
    for id in ["id", "service_id"] {
        assert_ne!(source["plans"][0][id], other["plans"][0][id]);
    }

    let refusal = pak(team, "build --charts-dir schemas").exits(1).stderr;
    assert_mentions(&refusal, &["solr-operator", "trivy-operator", "helm pull"]);
    let said = build(home, "team").succeeds().stdout;
    build(team, "-o again.pak").succeeds();
    let bytes = fs::read(home.join("team-0.1.0.pak")).unwrap();
    assert!(bytes == fs::read(team.join("again.pak")).unwrap());
    assert_mentions(&said, &[&hex::encode(Sha256::digest(&bytes))]);

    let built = info("team-0.1.0.pak");
    assert_eq!(built["plans"], source["plans"]);
    for chart in built["charts"].as_array().unwrap() {
        assert!(chart["in_pak"] == true && chart["digest"].is_string());
        assert_eq!(chart["origin"], "charts-dir");
    }
    let shown = pak(home, "info team-0.1.0.pak").succeeds().stdout;
    assert_mentions(&shown, &["format 2", "small", "staging", "solr-operator"]);
    assert_mentions(&shown, &["a local folder"]);
    assert!(!shown.contains("https://"), "{shown}");

    // With no helm to be found, no repository is asked.
    let mut unasked = pak_command(team, "build -o unasked.pak");
    unasked.env("EKS_BROKER_CHARTS_DIR", stand_ins());
    let said = run(unasked.env("PATH", team)).exits(1).stderr;
    assert_mentions(&said, &["does not read EKS_BROKER_CHARTS_DIR", "Helm 4"]);
    assert!(!team.join("unasked.pak").exists());

    // Other programs can read what was written.
    let tool = |program, line: &str| {
        let mut command = isolated(program);
        run(command.current_dir(home).env("HOME", home).args(line.split(' '))).succeeds()
    };
    tool("tar", "-xf team-0.1.0.pak");
    assert_eq!(fs::read(home.join("pak/service.yml")).unwrap(), service);
    let solr = built["charts"].as_array().unwrap().iter();
    let solr = solr.filter(|chart| chart["name"] == "solr-operator");
    let version = solr.map(|chart| &chart["version"]).next().unwrap();
    let line = format!("show crds charts/solr-operator-{}.tgz", version.as_str().unwrap());
    assert_mentions(&tool("helm", &line).stdout, &["solrclouds"]);
}

#[test]
fn validate_gives_each_problem_a_line_and_build_writes_nothing() {
    let team = Scratch::new("author");
    let manifest = &team.join("manifest.yml");
    let service = &team.join("service.yml");
    pak(team.path(), "init").succeeds();
    edit(manifest, "packversion: 1", "packversion: 2");
    edit(manifest, "# charts:\n#   ours", "charts:\n  ours");
    edit(service, "log_retention_days", "log_retension_days");
    let place = |file: &std::path::Path, words| {
        let text = fs::read_to_string(file).unwrap();
        let line = text.lines().position(|line| line.contains(words)).unwrap() + 1;
        format!("./{}:{line}: ", file.file_name().unwrap().display())
    };
    let expected = [
        (place(manifest, "packversion"), "must be 1"),
        (place(manifest, "ours:"), "cannot be read"),
        (place(service, "retension"), "log_retention_days"),
    ];
    for said in [pak(team.path(), "validate"), build(team.path(), "-o a.pak")] {
        let said = said.exits(1).stderr;
        for (place, words) in &expected {
            let tells = |line: &str| line.starts_with(place) && line.contains(words);
            assert!(said.lines().any(tells), "{place} {words}: {said}");
        }
        assert_mentions(&said, &["the pak has 3 problems"]);
    }
    assert!(!team.join("a.pak").exists());
}

#[test]
fn docs_show_what_is_fixed_and_bounded_and_keep_text_as_text() {
    let team = Scratch::new("author");
    pak(team.path(), "init").succeeds();
    edit(&team.join("service.yml"), "up to four", "<b>one | two</b>");
    let docs = pak(team.path(), "docs").succeeds().stdout;
    assert_mentions(
        &docs,
        &[
            r"| `small` | A cluster of \<b\>one \| two\</b\> nodes |",
            "| `log_retention_days` | `90` |",
            "| `mng_max_capacity` | `3` |",
            r#"small my-cluster --wait -c '{"namespaces":["staging"]}'"#,
        ],
    );
    let (_, parameters) = docs.split_once("Parameters of an instance").unwrap();
    assert!(!parameters.contains("`mng_instance_types`"));

    let mut deployed = pak_command(team.path(), "docs");
    deployed.env("GSB_PROVISION_DEFAULTS", r#"{"efs": true}"#);
    assert_mentions(&run(&mut deployed).succeeds().stdout, &["| `efs` | `true` |"]);
}
