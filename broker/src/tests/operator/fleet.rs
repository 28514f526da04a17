use super::*;
use crate::runner::CheckSettings;

#[tokio::test]
async fn drift_is_listed_and_a_repair_is_followed_and_recorded() {
    let broker = Broker::start().await;
    assert_eq!(broker.json("instances").await, json!([]));
    broker.create_named("a", "catalog").await;
    broker.cloud.world().drifted.insert("a".into());
    broker.api.service.runner.start_schedules(CheckSettings {
        drift_interval: Duration::ZERO,
        check_interval: Duration::from_millis(100),
        auto_repair: false,
    });
    let listed = eventually("drift", async || {
        Some(broker.cli("instances").await.succeeds().stdout).filter(|text| text.contains("drift"))
    });
    assert_mentions(&listed.await, &["catalog", "gsa/dev", "fargate", "1.36", "ready"]);
    assert_mentions(&broker.cli("show a").await.stdout, &["drift in vpc: fixing it"]);

    let instance = broker.json("instances").await.only().clone();
    assert_eq!(
        keys(&instance),
        "available_upgrade cluster created_at deletion_protection domain health hibernated id \
         kubernetes_version lacks left_alone maintenance_version name next_maintenance_window \
         next_scheduled_change operation organization organization_guid parameters plan plan_id \
         space space_guid state update_failed"
    );
    assert_eq!(keys(&instance["cluster"]), "account account_name name region");
    let health = &instance["health"];
    assert_eq!(
        keys(health),
        "chain_of_trust checked_at conditions domains drift drift_checked_at problems signing_key support_notice"
    );
    assert_eq!(health["drift"], json!([{ "step": "vpc", "summary": "fixing it" }]));

    broker.cloud.will(Kind::Repair, "a", Act::Fail);
    let failed = broker.cli("repair catalog").await.exits(1);
    assert_mentions(&failed.stdout, &["catalog: repair failed: scripted failure"]);

    broker.cloud.will(Kind::Repair, "a", Act::Hang);
    let stored = broker.json("repair catalog --no-wait --operator ann").await;
    assert_eq!(
        keys(&stored),
        "binding_id blocked changed_values description finished_at id instance_id kind \
         requested_at requested_by state"
    );
    assert_mentions(&broker.cli("instances").await.stdout, &["ready (repair running)"]);
    broker.cloud.will(Kind::Repair, "a", Act::Succeed);
    assert_eq!(broker.json("repair a").await["state"], "succeeded");

    let shown = broker.json("show catalog").await;
    assert_eq!(shown["health"]["drift"], json!([]));
    let repairs = shown["history"].items().iter().rev().skip(1).take(2);
    let askers: Vec<_> = repairs.map(|repair| repair["requested_by"].text()).collect();
    assert_eq!(askers, ["operator olga", "operator ann"]);
}

#[tokio::test]
async fn a_name_finds_one_instance_even_after_its_deletion_and_never_shadows_an_id() {
    let broker = Broker::start().await;
    for (id, name) in [("a", "web"), ("b", "web"), ("c", "a")] {
        broker.create_named(id, name).await;
    }
    assert_eq!(broker.json("show a").await["id"], "a");
    let refused = broker.cli("repair web").await.exits(1).stderr;
    assert_mentions(&refused, &["2 instances", "\na  gsa/dev", "\nb  gsa/dev"]);
    let unknown = broker.cli("show nothing").await.exits(1);
    assert_mentions(&unknown.stderr, &["\"nothing\"", "eks-broker instances"]);

    for id in ["a", "b"] {
        assert_eq!(broker.json("show b").await["state"], "ready");
        broker.delete(id).await.is(202);
        broker.ends(id, "succeeded").await;
        if id == "a" {
            assert_eq!(broker.json("show web").await["id"], "b");
        }
    }
    let deleted = broker.json("show b").await;
    assert_eq!((&deleted["state"], &deleted["health"]), (&json!("deleted"), &Value::Null));
    assert!(column(&deleted["history"], "kind").ends_with(&["deprovision", "provision"]));
    assert_mentions(&broker.cli("repair b").await.exits(1).stderr, &["is deleted"]);
    assert_eq!(broker.json("instances").await.each("id"), ["c"]);
    assert_eq!(broker.json("instances --deleted").await.each("id"), ["a", "b"]);
}

#[tokio::test]
async fn a_hostile_name_stays_text_in_every_command() {
    const NAME: &str = "x\u{1b}[2J\u{9b}\u{202e}\nforged";
    let broker = Broker::start().await;
    broker.create_named("a", NAME).await;
    broker.bind_as("a", "k", NAME).await;
    for line in ["instances", "show a", "bindings", "repair a", "revoke a k"] {
        let Finished { stdout, stderr, .. } = broker.cli(line).await.succeeds();
        assert_mentions(&stdout, &[r"x\u{1b}[2J\u{9b}\u{202e}\nforged"]);
        let printed = stdout + &stderr;
        assert!(printed.is_ascii() && !printed.contains('\u{1b}'), "{printed:?}");
        assert!(!printed.contains("\nforged"), "{printed:?}");
    }
    let as_json = broker.cli("show a --json").await;
    assert!(as_json.stdout.is_ascii());
    assert_eq!(as_json.json()["name"], NAME);
}

#[tokio::test]
async fn the_history_has_each_changed_value_before_and_after() {
    let broker = Broker::start().await;
    let protected = json!({"deletion_protection": true});
    broker.create("a", protected).await;
    let changes = json!({"deletion_protection": false, "namespaces": ["b"]});
    broker.update("a", changes).await.is(202);
    broker.ends("a", "succeeded").await;
    assert_eq!(
        broker.json("show a").await["history"][0]["changed_values"],
        json!([
            {"name": "deletion_protection", "before": true, "after": false},
            {"name": "namespaces", "before": ["default"], "after": ["b", "default"]},
        ])
    );
    let shown = broker.cli("show a").await.stdout;
    assert_mentions(&shown, &["deletion_protection: true -> false"]);
    let page = TestRequest::get().uri("/admin/instance?id=a");
    let page = test::read_body(broker.raw(signed(page)).await).await;
    let page = String::from_utf8_lossy(&page);
    assert_mentions(&page, &["deletion_protection: true -&gt; false"]);
}

#[tokio::test]
async fn a_dashboard_link_that_is_replaced_stops_working_and_the_platform_hears_the_new_one() {
    const ROOT: &str = "https://broker.example.gov";
    let broker = Broker::start().await.viewed_at(Some(ROOT));
    let first = broker.provision("a", json!({})).await.is(202);
    broker.ends("a", "succeeded").await;
    let line = format!("dashboard a --public-url {ROOT}");
    let opens = async |reply: &Value| {
        let path = reply["dashboard_url"].text().strip_prefix(ROOT).unwrap();
        broker.raw(TestRequest::get().uri(path)).await.status() == 200
    };
    let mut old = broker.json(&line).await;
    assert_eq!(old["dashboard_url"], first["dashboard_url"]);
    for _ in 0..2 {
        assert!(opens(&old).await);
        let new = broker.json(&format!("{line} --replace")).await;
        assert!(opens(&new).await && !opens(&old).await);
        old = new;
    }
    for reply in [
        broker.get("a").await.is(200),
        broker.provision("a", json!({})).await.is(200),
        broker.update("a", json!({})).await.is(202),
    ] {
        assert_eq!(reply["dashboard_url"], old["dashboard_url"]);
    }
}
