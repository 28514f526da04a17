use std::collections::BTreeMap;
use std::time::Duration;

use clap::{Args as _, FromArgMatches};
use secrecy::ExposeSecret;
use serde_json::json;

use super::*;

const SECRET: &str = "marker-secret";
const LONG_PASSWORD: &str = "sixteen-letters!";
const URL: &str = "postgres://u:marker-secret@127.0.0.1:5432/db";

/// Valid settings with some changed: a name that starts with `--` is a flag.
fn read(changes: &[(&str, &str)]) -> Result<Settings, String> {
    let mut values = BTreeMap::from([
        ("--zone", "example.gov"),
        ("--deployment", "test"),
        ("--egress-cidrs", "8.8.8.8"),
        ("SECURITY_USER_NAME", "user"),
        ("SECURITY_USER_PASSWORD", LONG_PASSWORD),
    ]);
    values.extend(changes.iter().copied());
    let flags = values
        .iter()
        .filter(|(name, _)| name.starts_with("--"))
        .map(|(name, value)| format!("{name}={value}"));
    let matches = Args::augment_args(clap::Command::new("serve").no_binary_name(true))
        .mut_args(|arg| arg.env(None))
        .try_get_matches_from(flags)
        .map_err(|error| error.to_string())?;
    Settings::read(Args::from_arg_matches(&matches).unwrap(), &|name| {
        values.get(name).map(OsString::from)
    })
    .map_err(|error| format!("{error:#}"))
}

fn postgres_url(changes: &[(&str, &str)]) -> String {
    match read(changes).unwrap().database {
        Database::Postgres(url) => url.expose_secret().to_owned(),
        other => panic!("{other:?}"),
    }
}

fn bound(uris: &[&str]) -> String {
    let services: Vec<_> =
        uris.iter().map(|uri| json!({ "name": "db", "credentials": { "uri": uri } })).collect();
    json!({ "aws-rds": services, "user-provided": [{ "credentials": null }] }).to_string()
}

#[test]
fn settings_are_read_as_people_type_them() {
    let settings = read(&[("--zone", "Example.GOV."), ("--poll-interval", "200ms")]).unwrap();
    assert_eq!(settings.cloud.parent_zone, "example.gov");
    assert_eq!(settings.cloud.pacing.poll_interval, Duration::from_millis(200));
    assert_eq!(settings.listener.address.to_string(), "127.0.0.1:8080");
    assert!(matches!(settings.database, Database::Sqlite(_)));

    let settings = read(&[("--image-registry", "https://M.example:5000/eks/ ")]).unwrap();
    assert_eq!(settings.cloud.image_registry.unwrap(), "m.example:5000/eks");
}

#[test]
fn a_refusal_names_its_setting_and_repeats_no_secret() {
    let two = bound(&[URL, URL]);
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("--public-url", "broker.example.gov:443")], "EKS_BROKER_PUBLIC_URL"),
        (&[("--public-url", "https://u@example.gov")], "no login"),
        (&[("EKS_BROKER_VIEWER_NAME", "v")], "EKS_BROKER_VIEWER_PASSWORD"),
        (
            &[("EKS_BROKER_VIEWER_NAME", "user"), ("EKS_BROKER_VIEWER_PASSWORD", LONG_PASSWORD)],
            "would not be read-only",
        ),
        (&[("--zone", "not a zone")], "AWS_ZONE"),
        (&[("--deployment", "a b")], "EKS_BROKER_DEPLOYMENT"),
        (&[("--egress-cidrs", "10.0.0.0/8")], "EKS_BROKER_EGRESS_CIDRS"),
        (&[("--port", "70000")], "PORT"),
        (&[("--host", "127.0.0.1:80")], "EKS_BROKER_HOST"),
        (&[("--poll-interval", "5")], "with its unit"),
        (&[("--settle-time", "0s")], "EKS_BROKER_SETTLE_TIME"),
        (&[("--delegation-ttl", "1500ms")], "whole seconds"),
        (&[("--route53-rate", "0")], "EKS_BROKER_ROUTE53_RATE"),
        (&[("--hidden-plans", "fargat")], "The plans are"),
        (&[("--hidden-plans", "fargate, managed-nodes")], "no plan would be left"),
        (&[("--role-path", "/*/")], "EKS_BROKER_ROLE_PATH"),
        (&[("--extra-tags", "team")], "EKS_BROKER_EXTRA_TAGS"),
        (&[("--permissions-boundary", "mine")], "EKS_BROKER_PERMISSIONS_BOUNDARY"),
        (&[("--pak", "/nonexistent")], "EKS_BROKER_PAK"),
        (&[("--charts-dir", "/nonexistent")], "EKS_BROKER_CHARTS_DIR"),
        (&[("--image-registry", "mirror")], "EKS_BROKER_IMAGE_REGISTRY"),
        (&[("--image-registry", "m.example/a:v1")], "a registry's host"),
        (&[("SECURITY_USER_PASSWORD", " ")], "SECURITY_USER_PASSWORD must be set"),
        (&[("SECURITY_USER_NAME", ""), ("SECURITY_USER_PASSWORD", "")], "no default"),
        (&[("SECURITY_USER_NAME", "a:b")], "colon"),
        (&[("SECURITY_USER_PASSWORD_2", SECRET)], "SECURITY_USER_NAME_2"),
        (&[("DATABASE_URL", "mysql://u:marker-secret@h/db")], "must start with postgres://"),
        (&[("DATABASE_URL", "postgres://u:1/marker-secret@h/db")], "Percent-encode"),
        (&[("DATABASE_URL", URL), ("--db-path", "x.db")], "both DB_PATH and DATABASE_URL"),
        (
            &[("VCAP_APPLICATION", "{}"), ("VCAP_SERVICES", "{}")],
            "SQLite cannot be used on Cloud Foundry",
        ),
        (&[("VCAP_SERVICES", r#"{"db": "marker-secret"}"#)], "VCAP_SERVICES is not"),
        (&[("DATABASE_URL", URL), ("PGSSLMODE", "verify_full")], "PGSSLMODE must be"),
        (&[("VCAP_SERVICES", &two)], "several PostgreSQL databases"),
        (&[("TLS_PRIVATE_KEY", SECRET)], "TLS_CERT must be set"),
        (&[("TLS_CERT", SECRET), ("TLS_PRIVATE_KEY", SECRET)], "TLS_CERT is neither"),
    ];
    for (changes, words) in cases {
        let refusal = read(changes).err().unwrap_or_else(|| panic!("{changes:?} was accepted"));
        assert!(
            refusal.contains(words)
                && !refusal.contains(SECRET)
                && !refusal.contains(LONG_PASSWORD),
            "{refusal}"
        );
    }
}

#[test]
fn every_password_has_sixteen_characters_once_others_can_reach_the_broker() {
    // Characters count, not bytes.
    let short = "é".repeat(15);
    for (name, password) in [
        ("SECURITY_USER_NAME", "SECURITY_USER_PASSWORD"),
        ("SECURITY_USER_NAME_2", "SECURITY_USER_PASSWORD_2"),
        ("EKS_BROKER_VIEWER_NAME", "EKS_BROKER_VIEWER_PASSWORD"),
    ] {
        for (place, is_reachable) in [
            (("--host", "::1"), false),
            (("--public-url", "http://127.0.0.1:8080"), false),
            (("--host", "0.0.0.0"), true),
            (("--public-url", "https://broker.example.gov"), true),
            (("VCAP_APPLICATION", "{}"), true),
        ] {
            let with = |text| {
                let database = ("DATABASE_URL", URL);
                read(&[place, database, (name, "other"), (password, text)]).err()
            };
            assert_eq!(with(LONG_PASSWORD), None);
            let start = format!("{password} has fewer than 16");
            let is_refused = with(&short).is_some_and(|why| why.starts_with(&start));
            assert_eq!(is_refused, is_reachable, "{password} {place:?}");
        }
    }
}

#[test]
fn an_unknown_variable_is_reported_with_the_nearest_name_and_no_value() {
    let report = |name: &str, value: &str| {
        let unknown = crate::cli::unknown_variables([(name.into(), value.into())]);
        unknown.first().map(ToString::to_string)
    };
    for (typed, meant) in [
        ("EKS_BROKER_PERMISSION_BOUNDARY", "EKS_BROKER_PERMISSIONS_BOUNDARY"),
        ("EKS_BROKER_VIEWER_PASS", "EKS_BROKER_VIEWER_PASSWORD"),
        ("EKS_BROKER_RESOLVERS", "EKS_BROKER_DNS_RESOLVERS"),
        ("eks_broker_pak", "EKS_BROKER_PAK"),
        ("EKS_BROKER_PORT", "PORT"),
        ("EKS_BROKER_ZONE", "AWS_ZONE"),
    ] {
        let said = report(typed, SECRET).unwrap();
        let is_helpful = said.contains(typed) && said.ends_with(&format!("mean {meant}?"));
        assert!(is_helpful && !said.contains(SECRET), "{said}");
    }
    let docs = include_str!("../../../docs/reference/settings.md").split('`');
    let documented = docs.filter(|word| word.starts_with("EKS_BROKER_") && !word.contains('*'));
    for name in documented.chain(["EKS_BROKER_URL", "EKS_BROKER_SERVICE_HOST", "HOME"]) {
        assert_eq!(report(name, "1"), None);
    }
    assert_eq!(report("EKS_BROKER_PORT", "tcp://127.0.0.1:8080"), None);
}

#[test]
fn on_cloud_foundry_it_uses_the_bound_database_and_all_addresses() {
    let services = bound(&["redis://127.0.0.1", URL]);
    let changes = [("VCAP_APPLICATION", "{}"), ("VCAP_SERVICES", &services)];
    assert_eq!(postgres_url(&changes), format!("{URL}?sslmode=verify-full"));
    assert_eq!(read(&changes).unwrap().listener.address.to_string(), "0.0.0.0:8080");
}

#[test]
fn postgres_needs_tls_unless_told_otherwise() {
    let disabled = format!("{URL}?sslmode=disable");
    assert_eq!(postgres_url(&[("DATABASE_URL", &disabled)]), disabled);
    assert_eq!(
        postgres_url(&[("DATABASE_URL", URL), ("PGSSLMODE", "require")]),
        format!("{URL}?sslmode=require")
    );
    assert!(
        postgres_url(&[("DATABASE_URL", &format!("{URL}?sslrootcert=ca"))])
            .ends_with("sslmode=verify-full")
    );
    let ca = tempfile::NamedTempFile::new().unwrap();
    let verified =
        postgres_url(&[("DATABASE_URL", URL), ("--database-ca", ca.path().to_str().unwrap())]);
    assert!(verified.contains("sslrootcert=") && verified.ends_with("sslmode=verify-full"));
}

#[test]
fn a_certificate_and_its_own_key_are_taken_from_files_or_text() {
    let generate = || rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let ours = generate();
    let other = generate();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ours.cert.pem().replace('\n', "\r\n")).unwrap();
    let with_key = |key: String| {
        read(&[("TLS_CERT", file.path().to_str().unwrap()), ("TLS_PRIVATE_KEY", &key)])
    };
    assert!(with_key(ours.signing_key.serialize_pem()).unwrap().listener.tls.is_some());
    assert!(with_key(other.signing_key.serialize_pem()).err().unwrap().contains("must be the key"));
}

#[test]
fn the_platforms_own_database_url_does_not_choose_among_bound_databases() {
    let urls = ["postgresql://u:p@first/db", "postgres://u:p@second/db"];
    let service = |name, uri| serde_json::json!({"name": name, "credentials": {"uri": uri}});
    let two =
        serde_json::json!({"rds": [service("a", urls[0]), service("b", urls[1])]}).to_string();
    let pushed = [("VCAP_SERVICES", &*two), ("DATABASE_URL", "postgres://u:p@first/db")];
    let refusal = read(&pushed).err().unwrap();
    assert!(
        refusal.contains("(a, b). Name the broker's in EKS_BROKER_DATABASE_SERVICE"),
        "{refusal}"
    );

    let with = |more| [pushed[0], pushed[1], more];
    assert!(postgres_url(&with(("--database-service", "b"))).contains("@second/"));
    assert!(read(&with(("--database-service", "c"))).err().unwrap().contains("[a, b]"));
    let own = [pushed[0], ("DATABASE_URL", "postgres://u:p@own/db")];
    assert!(postgres_url(&own).contains("@own/"));
    let one = bound(&urls[..1]);
    let beside_mysql = [("VCAP_SERVICES", &*one), ("DATABASE_URL", "mysql2://u:p@other/db")];
    assert!(postgres_url(&beside_mysql).contains("@first/"));
}

#[test]
fn a_plan_is_refused_if_the_platform_could_delete_an_instance_that_is_still_being_created() {
    let pak = tempfile::tempdir().unwrap();
    let manifest = "{packversion: 1, name: p, version: 1, service_definitions: [s.yml]}";
    let service = "{version: 1, name: s, id: 7b36b383-b1a0-4c00-bb77-84032bcdc2ca, description: d, \
        plans: [{name: p, id: 90ba9633-49f2-421d-aa13-a6b468c5a761, description: d, \
        maximum_polling_duration: 18000, properties: {compute: fargate}}]}";
    std::fs::write(pak.path().join("manifest.yml"), manifest).unwrap();
    std::fs::write(pak.path().join("s.yml"), service).unwrap();
    let pak = ("--pak", pak.path().to_str().unwrap());
    let refusal = read(&[pak]).err().unwrap();
    assert!(refusal.contains("make it at least 100800"), "{refusal}");
    assert!(read(&[pak, ("--blocked-limit", "1h")]).is_ok());
}
