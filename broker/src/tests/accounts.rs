//! Which account and region a cluster goes to, and that it stays there.

use eks_broker_e2e::{Pak, Plan};
use eks_broker_plans::{BackupId, BackupKind};
use jiff::Timestamp;

use super::cloud::Act;
use super::*;
use crate::model::Kind;

const ONLY_FIRST: &str = "6c1b0f0e-52a4-4b53-9f0c-0d6a3c1e7a01";
const ONLY_EAST: &str = "6c1b0f0e-52a4-4b53-9f0c-0d6a3c1e7a02";

fn catalog(accounts: &[&str], warm_pool: u16) -> Catalog {
    let pak = Pak::offering(&[
        (Plan { id: PLAN }, json!({"accounts": accounts, "warm_pool": warm_pool})),
        (Plan { id: ONLY_FIRST }, json!({"accounts": ["first"]})),
        (Plan { id: ONLY_EAST }, json!({"accounts": ["second"], "region": "us-east-2"})),
    ]);
    Catalog::load(pak.path().as_ref()).unwrap()
}

impl Broker {
    async fn with_accounts(warm_pool: u16) -> Self {
        let cloud = Arc::<ScriptedCloud>::default();
        cloud.world().has_accounts = true;
        let catalog = catalog(&["first", "second"], warm_pool);
        Self::start_in(cloud, |service| service.catalog = catalog).await
    }

    async fn location_of(&self, id: &str) -> String {
        let at = self.report(id).await.cluster.identity.location;
        format!("{} {}", at.account, at.region)
    }

    fn leave_room(&self, account: &str, clusters: u32) {
        self.cloud.world().room.insert(account.into(), clusters);
    }
}

impl Reply {
    #[track_caller]
    fn refuses_with(self, status: u16, words: &[&str]) {
        let body = self.is(status);
        eks_broker_e2e::assert_mentions(body["description"].as_str().unwrap(), words);
    }
}

#[tokio::test]
async fn a_cluster_goes_to_the_first_account_with_room_counting_those_being_built() {
    let broker = Broker::with_accounts(0).await;
    broker.leave_room("first", 2);
    broker.leave_room("second", 1);
    broker.cloud.will(Kind::Provision, "*", Act::Hang);
    let mut placed = Vec::new();
    for id in ["a", "b", "c", "d"] {
        broker.provision(id, json!({})).await.is(202);
        placed.push(broker.location_of(id).await);
    }
    assert_eq!(
        placed,
        ["first us-west-2", "first us-west-2", "second us-west-2", "second us-east-2"]
    );

    broker.leave_room("first", 0);
    broker.leave_room("second", 0);
    let words = ["us-west-2 of the account first, it is full", "Nothing was built"];
    broker.provision("e", json!({})).await.refuses_with(400, &words);
    assert!(broker.session().await.instance(&"e".into()).await.unwrap().is_none());
    broker.provision("a", json!({})).await.is(202);
}

#[tokio::test]
async fn region_chooses_among_the_plans_and_neither_it_nor_the_account_changes() {
    let broker = Broker::with_accounts(0).await;
    let words = ["no account in eu-west-1", "us-west-2, us-east-2"];
    broker.provision("a", json!({"region": "eu-west-1"})).await.refuses_with(400, &words);
    broker.create("a", json!({"region": "us-east-2"})).await;
    assert_eq!(broker.location_of("a").await, "second us-east-2");
    assert_eq!(broker.cloud.calls("room second"), 0, "there was no choice to make");

    let words = ["region cannot change from us-east-2"];
    broker.update("a", json!({"region": "us-west-2"})).await.refuses_with(422, &words);
    let words = ["us-east-2 of the account second", "cannot move"];
    broker.patch("a", json!({"plan_id": ONLY_FIRST})).await.refuses_with(422, &words);
    for change in [json!({"parameters": {"region": null}}), json!({"plan_id": ONLY_EAST})] {
        broker.patch("a", change).await.is(202);
        broker.ends("a", "succeeded").await;
    }
    assert_eq!(broker.location_of("a").await, "second us-east-2");

    let catalog = broker.send(TestRequest::get().uri("/v2/catalog")).await.is(200);
    let create = &catalog["services"][0]["plans"][0]["schemas"]["service_instance"]["create"];
    assert_eq!(
        create["parameters"]["properties"]["region"]["enum"],
        json!(["us-west-2", "us-east-2"])
    );
    let series = r#"eks_broker_account_instances{account="second",region="us-east-2"} 1"#;
    assert!(broker.shown("/metrics").await.contains(series));
    assert!(broker.shown("/admin?search=second").await.contains("a.example.gov"));
    assert!(!broker.shown("/admin?search=first").await.contains("a.example.gov"));
}

#[tokio::test]
async fn a_restore_goes_to_its_backup_or_is_refused_with_the_reason() {
    const OLD: &str = "k8s-000000000000000a";
    let broker = Broker::with_accounts(0).await;
    broker.create(OLD, json!({"region": "us-east-2"})).await;
    let backup = BackupId::new(OLD, BackupKind::Final, Timestamp::now());
    broker.cloud.world().add_backup(backup.clone());
    broker.delete(OLD).await.is(202);
    broker.ends(OLD, "succeeded").await;

    for source in [OLD.to_owned(), backup.to_string()] {
        let west = json!({"restore_from": source, "region": "us-west-2"});
        let words = ["is in us-east-2 of the account second", "Leave region out"];
        broker.provision("new", west).await.refuses_with(400, &words);
        let mut body = provision_body(json!({"restore_from": source}));
        body["plan_id"] = ONLY_FIRST.into();
        broker.put("new", body).await.refuses_with(400, &["Choose another plan"]);
    }
    broker.create("new", json!({"restore_from": OLD})).await;
    assert_eq!(broker.location_of("new").await, "second us-east-2");
}

#[tokio::test]
async fn a_pool_builds_where_there_is_room_serves_that_region_and_follows_its_plan() {
    let broker = Broker::with_accounts(1).await;
    broker.leave_room("first", 0);
    broker.leave_room("second", 0);
    broker.configure(&broker.api.service.catalog).await;
    let pool = broker.pool_where("a failure", |pool| pool.failures > 0).await;
    assert!(pool.members.is_empty() && pool.last_failure.unwrap().contains("it is full"));

    broker.leave_room("second", 5);
    let warm = broker.pool_of(1).await;
    broker.create("east", json!({"region": "us-east-2"})).await;
    assert_eq!(broker.pool_of(1).await, warm);
    broker.create("any", json!({})).await;
    assert_eq!(broker.report("any").await.cluster.identity.name, warm[0]);
    assert_eq!(broker.location_of("any").await, "second us-west-2");

    broker.pool_of(1).await;
    broker.configure(&catalog(&["first"], 1)).await;
    let moved = |pool: &crate::model::WarmPool| matches!(&pool.members[..], [only] if only.cluster.identity.location.account == "first");
    broker.pool_where("a cluster in the plan's account", moved).await;
}

#[tokio::test]
async fn an_account_whose_checks_hang_holds_up_no_other() {
    let broker = Broker::with_accounts(0).await;
    let stalled: Vec<_> = (0..12).map(|n| format!("stalled-{n}")).collect();
    for id in &stalled {
        broker.create(id, json!({})).await;
        broker.make_check_due(id).await;
    }
    broker.create("east", json!({"region": "us-east-2"})).await;
    broker.cloud.world().stalled.insert("first".into());
    broker.cloud.world().drifted.insert("east".into());
    broker.keep_up(Duration::from_millis(200), false);
    broker.shows_drift("east", true).await;
    let begun = || stalled.iter().map(|id| broker.cloud.calls(&format!("preview {id}")));
    assert_eq!(begun().sum::<usize>(), 8);

    broker.cloud.world().stalled.clear();
    until("the rest", || begun().all(|count| count > 0)).await;
}

#[test]
fn a_plan_cannot_name_an_account_or_a_region_that_the_broker_lacks() {
    let at = |account: &str, region: &str| eks_broker_catalog::Location {
        account: account.into(),
        region: region.into(),
    };
    let refusal = |all: &[_]| catalog(&["first"], 0).locate(all).unwrap_err();
    let why = refusal(&[at("broker", "us-west-2")]);
    eks_broker_e2e::assert_mentions(&why, &["the account first", "EKS_BROKER_ACCOUNTS"]);
    let why = refusal(&[at("first", "us-west-2"), at("second", "us-west-2")]);
    eks_broker_e2e::assert_mentions(&why, &["the region us-east-2", "only us-west-2"]);
}
