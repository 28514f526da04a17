//! What an instance's page, and `cf service`, tell a team and an operator.

use eks_broker_e2e::{Pak, Plan};

use super::*;
use crate::runner::CheckSettings;

impl Broker {
    async fn says_of(&self, id: &str) -> String {
        self.poll(id).await.is(200)["description"].as_str().unwrap().to_owned()
    }
}

#[tokio::test]
async fn the_time_left_comes_only_from_past_operations_that_were_alike() {
    let broker = Broker::start().await.viewed_at(Some(PUBLIC_URL));
    let begin = async |id: &str, plan: &str, blocked, minutes| {
        broker.cloud.will(Kind::Provision, id, Act::Hang);
        let mut body = provision_body(json!({}));
        body["plan_id"] = plan.into();
        let path = dashboard_path(&broker.put(id, body).await.is(202));
        broker.set_progress(id, blocked, minutes).await;
        path
    };
    for (id, minutes, act, end) in
        [("failed", 2, Act::Fail, "failed"), ("first", 12, Act::Succeed, "succeeded")]
    {
        let path = begin(id, PLAN, false, minutes).await;
        assert!(broker.says_of(id).await.ends_with("s)"));
        let page = broker.page(&path, None, 200).await;
        assert!(page.contains("Creating the cluster") && !page.contains("time-left"));
        broker.cloud.will(Kind::Provision, id, act);
        broker.ends(id, end).await;
    }

    let path = begin("second", PLAN, false, 3).await;
    assert_mentions(&broker.says_of("second").await, &["building (", "). About 9 minutes left."]);
    let page = broker.page(&path, None, 200).await;
    assert!(page.find("About 9 minutes left.").unwrap() < page.find(r#"id="facts""#).unwrap());
    begin("slow", PLAN, false, 20).await;
    assert_mentions(&broker.says_of("slow").await, &["longer than the usual 12 minutes"]);
    for (id, plan, blocked) in [("blocked", PLAN, true), ("nodes", NODES_PLAN, false)] {
        begin(id, plan, blocked, 3).await;
        assert!(!broker.says_of(id).await.contains("left"), "{id}");
    }

    for (change, left) in [
        (json!({"namespaces": ["a"]}), false),
        (json!({"efs": true}), false),
        (json!({"namespaces": ["a", "b"]}), true),
    ] {
        broker.cloud.will(Kind::Update, "first", Act::Hang);
        broker.update("first", change.clone()).await.is(202);
        broker.set_progress("first", false, 0).await;
        assert_eq!(broker.says_of("first").await.contains("left"), left, "{change}");
        broker.cloud.will(Kind::Update, "first", Act::Succeed);
        broker.ends("first", "succeeded").await;
    }
}

#[tokio::test]
async fn postgres_gives_the_time_left_and_a_warm_claim_is_not_timed_by_a_build() {
    let server = Postgres::start();
    let store = Store::open(&Database::Postgres(server.url().into())).await;
    let pak = Pak::offering(&[(Plan { id: PLAN }, json!({"warm_pool": 1}))]);
    let catalog = Catalog::load(pak.path().as_ref()).unwrap();
    let broker = Broker::on(store.unwrap(), Arc::default(), |it| it.catalog = catalog);
    for (id, minutes, left) in [("first", 12, false), ("second", 0, true)] {
        broker.cloud.will(Kind::Provision, id, Act::Hang);
        broker.provision(id, json!({})).await.is(202);
        server.query(&progress_of(id, false, minutes));
        assert_eq!(broker.says_of(id).await.ends_with("About 12 minutes left."), left);
        broker.cloud.will(Kind::Provision, id, Act::Succeed);
        broker.ends(id, "succeeded").await;
    }

    broker.configure(&broker.api.service.catalog).await;
    broker.pool_of(1).await;
    broker.cloud.will(Kind::Update, "*", Act::Hang);
    broker.provision("claim", json!({})).await.is(202);
    server.query(&progress_of("claim", false, 0));
    assert!(broker.says_of("claim").await.ends_with("s)"));
}

#[tokio::test]
async fn at_ready_a_team_is_told_how_to_connect_and_first_to_admit_its_address_if_it_must() {
    let broker = Broker::start().await.viewed_at(Some(PUBLIC_URL));
    let open = json!({"control_plane_ingress_cidrs": ["8.8.4.4"]});
    for (id, parameters, first) in
        [("closed", json!({}), "curl "), ("open", open, "cf create-service-key open ")]
    {
        let path = dashboard_path(&broker.provision(id, parameters).await.is(202));
        broker.ends(id, "succeeded").await;
        let page = broker.page(&path, None, 200).await;
        assert!(commands(&page)[0].starts_with(first), "{page}");
        assert!(page.find(".kubeconfig").unwrap() < page.find(r#"id="facts""#).unwrap());
    }
}

#[tokio::test]
async fn only_an_operator_sees_who_has_access_now_and_never_a_token() {
    let broker = Broker::start().await.viewed_at(Some(PUBLIC_URL));
    let parameters = json!({"control_plane_ingress_cidrs": ["8.8.4.4"]});
    let path = dashboard_path(&broker.provision("a", parameters).await.is(202));
    broker.ends("a", "succeeded").await;
    let key = |name: &str| format!("a/service_bindings/{name}");
    let kept = broker.bind(&key("kept"), true, json!({"role": "view"})).await.is(201);
    for name in ["ended", "stuck", "expired"] {
        broker.bind(&key(name), true, json!({"expires_in": "1h"})).await.is(201);
    }
    broker.sql("UPDATE bindings SET created_at = 0 WHERE id = 'expired'").await;
    broker.delete(&key("ended")).await.is(200);
    broker.cloud.will(Kind::Revoke, "a", Act::OutOfReach);
    broker.delete(&key("stuck")).await.is(200);

    let page = broker.operators_page("a").await;
    let access = between(&page, r#"id="access""#, "</section>").concat();
    assert_eq!(between(&access, "<bdi>", "<"), ["stuck", "kept"]);
    assert_mentions(&access, &["view in default", "Being revoked", "8.8.4.4/32"]);
    assert!(!page.contains(kept["credentials"]["token"].as_str().unwrap()));
    assert!(!broker.page(&path, None, 200).await.contains("Who has access"));
}

#[tokio::test]
async fn the_notices_of_drift_and_of_a_failed_repair_end_with_the_drift() {
    let broker = Broker::start().await.viewed_at(None);
    broker.create("a", json!({})).await;
    broker.cloud.world().drifted.insert("a".into());
    let check_interval = Duration::from_millis(50);
    broker.api.service.runner.start_schedules(CheckSettings {
        drift_interval: Duration::ZERO,
        check_interval,
        auto_repair: false,
    });
    let notices_become = async |wanted: &[&str]| {
        eventually(&format!("the notices {wanted:?}"), async || {
            let page = broker.operators_page("a").await;
            let notices = between(&page, r#"id="notices""#, r#"id="facts""#).concat();
            (between(&notices, "<h2>", "<") == wanted).then_some(())
        })
        .await;
    };
    notices_become(&["The cluster has drifted"]).await;
    broker.cloud.will(Kind::Repair, "a", Act::Hang);
    let store = &broker.api.service.store;
    crate::service::repair(store, &"a".into(), &Default::default()).await.unwrap();
    notices_become(&[]).await;
    broker.cloud.will(Kind::Repair, "a", Act::Fail);
    notices_become(&["Repair failed", "The cluster has drifted"]).await;
    broker.cloud.world().drifted.clear();
    notices_become(&[]).await;
}

#[tokio::test]
async fn a_deleted_instance_shows_nothing_that_is_yet_to_come() {
    let broker = Broker::start().await.viewed_at(None);
    let mut body = provision_body(json!({}));
    body["plan_id"] = NODES_PLAN.into();
    broker.put("a", body).await.is(202);
    broker.ends("a", "succeeded").await;
    broker.sql("UPDATE instances SET maintenance_version = '0.0.1'").await;
    assert_mentions(&broker.operators_page("a").await, &["Next new nodes", "upgrade is available"]);
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;

    let page = broker.operators_page("a").await;
    for time in between(&page, "datetime=\"", "\"") {
        assert!(time.parse::<jiff::Timestamp>().unwrap() <= jiff::Timestamp::now(), "{time}");
    }
    let fleet = broker.page("/admin?state=deleted", VIEWER, 200).await;
    assert!(!(page + &fleet).contains("available"));
}

#[tokio::test]
async fn only_an_instance_whose_create_failed_is_said_to_need_deleting() {
    let broker = Broker::start().await;
    broker.cloud.will(Kind::Provision, "new", Act::Fail);
    broker.provision("new", json!({})).await.is(202);
    broker.ends("new", "failed").await;
    assert_mentions(&broker.says_of("new").await, &["delete this failed instance"]);
    broker.create("live", json!({})).await;
    broker.cloud.will(Kind::Update, "live", Act::Fail);
    broker.update("live", json!({})).await.is(202);
    broker.ends("live", "failed").await;
    assert!(!broker.says_of("live").await.contains("delete"));
}

#[tokio::test]
async fn control_and_direction_characters_are_spelled_out() {
    let broker = Broker::start().await.viewed_at(None);
    let odd = "a\u{202e}\u{1b}\u{2066}\nb";
    let mut body = provision_body(json!({}));
    body["context"] = json!({"instance_name": odd, "organization_name": odd, "space_name": odd});
    broker.put("a", body).await.is(202);
    broker.ends("a", "succeeded").await;
    for page in [broker.operators_page("a").await, broker.page("/admin", VIEWER, 200).await] {
        assert_mentions(&page, &[r"<bdi>a\u{202e}\u{1b}\u{2066}\nb</bdi>"]);
        assert!(!page.contains(['\u{202e}', '\u{1b}', '\u{2066}']));
    }
}
