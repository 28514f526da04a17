//! `eks-broker doctor`: each check passing, and failing with its fix.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use eks_broker_e2e::postgres::Postgres;
use eks_broker_e2e::{
    BrokerSettings, Json, Pak, Plan, Sandbox, Scratch, assert_mentions, binary, run, wait_for,
};
use serde_json::json;

use crate::privileges::Governed;

const CHECKS: [&str; 15] = [
    "settings",
    "database",
    "identity",
    "rights",
    "boundary",
    "parent zone",
    "negative TTL",
    "plans",
    "VPC quota",
    "address quota",
    "vCPU quota",
    "resolvers",
    "chain of trust",
    "CAA",
    "helm",
];

/// Asserts that every check is listed and just these fail, each with these words.
#[track_caller]
pub fn examine(settings: &BrokerSettings, failures: &[(&str, &str)]) -> String {
    let report = run(settings.command().arg("doctor"));
    let report = report.exits(i32::from(!failures.is_empty())).stdout;
    assert_eq!(report.lines().count(), CHECKS.len(), "{report}");
    for (line, check) in report.lines().zip(CHECKS) {
        assert!(line[8..].starts_with(&format!("{check}: ")), "{report}");
        match failures.iter().find(|(failed, _)| *failed == check) {
            Some((_, fix)) => assert_mentions(line, &["FAILED", fix]),
            None if failures.is_empty() => assert!(line.starts_with("ok "), "{report}"),
            None => assert!(!line.starts_with("FAILED"), "{report}"),
        }
    }
    report
}

#[test]
fn doctor_lists_every_check_says_how_to_fix_each_and_changes_nothing() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let changes_before = sandbox.changes().len();
    let zone = sandbox.zone();
    let good = || governed.settings();
    let folder = Scratch::new("doctor");
    let database = folder.join("broker.db");
    let in_folder = || good().set("DB_PATH", database.to_str().unwrap());
    let report = examine(&in_folder(), &[]);
    assert_mentions(&report, &["will be created", "1 of 5 VPCs", "0 of 5 Elastic IPs"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let running = in_folder().start();
    assert_mentions(&examine(&in_folder(), &[]), &["is up to date"]);
    drop(running);

    let password = "SECURITY_USER_PASSWORD";
    let report = examine(&good().unset(password), &[("settings", password)]);
    assert_mentions(&report, &["skipped helm: fix the settings first"]);
    let misspelt = good().set("EKS_BROKER_MAX_INSTANCE", "3");
    examine(&misspelt, &[("settings", "mean EKS_BROKER_MAX_INSTANCES?")]);
    let unbounded = good().unset("EKS_BROKER_PERMISSIONS_BOUNDARY");
    examine(&unbounded, &[("boundary", "is not set")]);
    let policy =
        json!({"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]});
    let identity = json!({"namespace": "default", "service_account": "app", "policy": policy});
    let pak = Pak::offering(&[(Plan::FARGATE, json!({"workload_identities": [identity]}))]);
    let with_roles = good().set("EKS_BROKER_PAK", pak.path());
    examine(&with_roles, &[("boundary", "-workloads. Run `eks-broker setup`")]);
    let keys = good().set("AWS_SECRET_ACCESS_KEY", "wrong");
    examine(&keys, &[("identity", "Renew them")]);

    let account = sandbox.aws("sts:GetCallerIdentity", json!({}))["Account"].take();
    let boundary = format!("arn:aws:iam::{}:policy/missing", account.as_str().unwrap());
    let notes = folder.join("notes.txt");
    fs::write(&notes, "not a database, but long enough to be read as one").unwrap();
    let quotas = |vpcs, addresses| {
        let quotas = json!({"ec2.vpcs": vpcs, "ec2.elastic_ips": addresses});
        sandbox.post("settings", json!({"quotas": quotas}));
    };
    quotas(1, 0);
    sandbox.break_dns(zone, "unsigned");
    let bad = good()
        .set("DB_PATH", notes.to_str().unwrap())
        .set("EKS_BROKER_PERMISSIONS_BOUNDARY", &boundary)
        .set("PATH", folder.path().to_str().unwrap());
    let failures = [
        ("database", "set DB_PATH"),
        ("rights", "iam:CreateRole"),
        ("boundary", "eks-broker setup"),
        ("parent zone", "is not signed"),
        ("VPC quota", "--service-code vpc --quota-code L-F678F1CE"),
        ("address quota", "--service-code ec2 --quota-code L-0263D0A3"),
        ("chain of trust", "DS record"),
        ("helm", "Put Helm 4"),
    ];
    examine(&bad, &failures);
    quotas(5, 5);
    sandbox.mend_dns();

    sandbox.break_dns(".", "strip-signatures");
    examine(&good(), &[("resolvers", "EKS_BROKER_DNS_RESOLVERS")]);
    sandbox.mend_dns();

    sandbox.post("settings", json!({"dns_tcp": false, "missing_addons": ["aws-ebs-csi-driver"]}));
    let caa = json!({"Name": zone, "Type": "CAA", "TTL": 1, "ResourceRecords": [{"Value": "0 issue \"letsencrypt.org\""}]});
    let records = sandbox.records(zone);
    let soa = records.items().iter().find(|set| set["Type"] == "SOA").unwrap();
    let mut lasting = soa.clone();
    let value = &mut lasting["ResourceRecords"][0]["Value"];
    *value = json!(format!("{} 86400", value.text().rsplit_once(' ').unwrap().0));
    sandbox.change_record(zone, "UPSERT", &lasting);
    sandbox.change_record(zone, "CREATE", &caa);
    sandbox.wait_until_dns_serves(zone, "CAA");
    let failures = [
        ("negative TTL", "86400 s"),
        ("plans", "managed-nodes cannot be built: EKS offers no aws-ebs-csi-driver"),
        ("resolvers", "none answers over TCP"),
        ("CAA", "0 issue \"amazon.com\""),
    ];
    examine(&good(), &failures);
    sandbox.change_record(zone, "UPSERT", soa);
    sandbox.change_record(zone, "DELETE", &caa);
    sandbox.post("settings", json!({"dns_tcp": true, "missing_addons": []}));
    sandbox.break_dns(zone, "early-signatures");
    wait_for("the CAA record to go", || {
        let report = run(good().command().arg("doctor")).stdout;
        (!report.contains("FAILED")).then_some(()).ok_or(report)
    });
    sandbox.mend_dns();

    let unraised = sandbox.fail("GetServiceQuota", "NoSuchResourceException");
    let report = examine(&good(), &[("vCPU quota", "0 of 5 on-demand vCPUs")]);
    assert_mentions(&report, &["1 of 5 VPCs"]);
    unraised.lift();

    let mut postgres = Postgres::start();
    let shared = good().unset("DB_PATH").set("DATABASE_URL", &postgres.url());
    assert_mentions(&examine(&shared, &[]), &["PostgreSQL is empty"]);
    postgres.stop();
    let report = examine(&shared, &[("database", "DATABASE_URL")]);
    assert!(!report.contains(postgres.password()), "{report}");
    assert_eq!(sandbox.changes().len(), changes_before);
    governed.assert_clean();
}

#[test]
fn a_database_that_takes_no_writes_fails_the_check_and_a_lost_one_is_logged() {
    let sandbox = Sandbox::start();
    // A limit on the size of files stands in for a full disk.
    let folder = Scratch::new("full");
    let cramped = folder.join("eks-broker");
    let broker = binary("eks-broker");
    let script = format!("#!/bin/sh\ntrap '' XFSZ\nulimit -f 100\nexec {broker:?} \"$@\"\n");
    fs::write(&cramped, script).unwrap();
    fs::set_permissions(&cramped, fs::Permissions::from_mode(0o755)).unwrap();
    let full = BrokerSettings::new(&sandbox).running(cramped);
    examine(&full, &[("database", "its disk has no room")]);

    let mut postgres = Postgres::start();
    let shared = || {
        let settings = BrokerSettings::new(&sandbox).unset("DB_PATH");
        settings.set("DATABASE_URL", &postgres.url())
    };
    let standby = shared().set("PGOPTIONS", "-c default_transaction_read_only=on");
    examine(&standby, &[("database", "it is read-only")]);

    let broker = shared().set("EKS_BROKER_CHECK_INTERVAL", "1s").start();
    broker.osb().get(&["ready"]).send().has(200);
    postgres.stop();
    wait_for("the log to say so", || {
        let log = broker.log();
        log.contains("cannot do scheduled work").then_some(()).ok_or(log)
    });
}
