use super::*;

impl Broker {
    /// Runs `upgrade` with a pak in which the instances' plan has a later minimum version.
    async fn upgrade(&self, rest: &str) -> Finished {
        self.upgrade_to("", rest).await
    }

    /// `fixed` adds to that plan's properties.
    async fn upgrade_to(&self, fixed: &str, rest: &str) -> Finished {
        let manifest = "{packversion: 1, name: p, version: 1, service_definitions: [s.yml]}";
        let service = format!(
            "{{version: 1, name: s, id: {SERVICE}, description: d, plans: [{{name: p, id: {PLAN},
               description: d, properties: {{compute: fargate, minimum_kubernetes_version: 1.40{fixed}}}}}]}}"
        );
        std::fs::write(self.dir().join("manifest.yml"), manifest).unwrap();
        std::fs::write(self.dir().join("s.yml"), service).unwrap();
        let mut command = self.command(&format!("upgrade {rest} --json --egress-cidrs 8.8.8.8"));
        command.env("EKS_BROKER_PAK", self.dir());
        finish(command).await
    }

    fn upgrades_begun(&self) -> Vec<String> {
        let world = self.cloud.world();
        let calls = world.calls.iter();
        let begun = calls.filter_map(|call| Some(call.strip_prefix("upgrade ")?.to_owned()));
        itertools::sorted(begun).collect()
    }
}

#[tokio::test]
async fn the_fleet_is_upgraded_in_batches_until_one_fails() {
    let broker = Broker::start().await;
    for id in ["a", "b", "c", "d", "e", "f"] {
        broker.create(id, json!({})).await;
    }
    broker.cloud.will(Kind::Upgrade, "a", Act::Hang);
    broker.cloud.will(Kind::Upgrade, "c", Act::Fail);
    let first_batch = async {
        until("the first batch", || broker.upgrades_begun().len() >= 2).await;
        broker.ends("b", "succeeded").await;
        assert_eq!(broker.json("show a").await["state"], "updating");
        assert_eq!(broker.upgrades_begun(), ["a", "b"]);
        broker.cloud.will(Kind::Upgrade, "a", Act::Succeed);
    };
    let (stopped, ()) = tokio::join!(broker.upgrade("--all --batch-size 2"), first_batch);
    let stopped = stopped.exits(1).json();
    assert_eq!(
        column(&stopped, "outcome"),
        ["upgraded", "upgraded", "failed", "upgraded", "not-started", "not-started"]
    );
    assert_eq!(keys(&stopped[2]), "instance_id instance_name operation outcome reason version");
    assert_mentions(stopped[2]["reason"].text(), &["scripted failure"]);
    assert_eq!(stopped[0]["operation"]["requested_by"], "operator olga");
    assert_eq!(broker.upgrades_begun(), ["a", "b", "c", "d"]);
    let (_, target) = broker.cloud.world().revisions.pop().unwrap();
    assert_eq!(target.spec.version_floor().unwrap().to_string(), "1.40");

    // A team's own update is neither stopped nor waited for.
    broker.cloud.will(Kind::Update, "e", Act::Hang);
    broker.update("e", json!({})).await.is(202);
    let rest = broker.upgrade("--all --batch-size 1 --except c").await;
    assert_eq!(
        column(&rest.exits(1).json(), "outcome"),
        ["current", "current", "current", "skipped", "upgraded"]
    );

    broker.cloud.will(Kind::Upgrade, "c", Act::Succeed);
    for outcome in ["upgraded", "current"] {
        let one = broker.upgrade("c").await.succeeds().json();
        assert_eq!(one.only()["outcome"], outcome);
    }
}

#[tokio::test]
async fn an_upgrade_that_is_unclear_or_impossible_starts_nothing() {
    let broker = Broker::start().await;
    let mut nodes = provision_body(json!({}));
    nodes["plan_id"] = NODES_PLAN.into();
    broker.put("a", nodes).await.is(202);
    broker.ends("a", "succeeded").await;
    for rest in ["a --all", "--all --no-wait", "--all --batch-size 0", "--no-wait"] {
        broker.upgrade(rest).await.exits(2);
    }
    broker.upgrade("--all --except typo").await.exits(1);
    let unlisted = broker.upgrade("--all").await.exits(1).json();
    assert_mentions(unlisted.only()["reason"].text(), &["EKS_BROKER_PAK"]);
    assert_eq!(broker.upgrades_begun(), [""; 0]);
}

#[tokio::test]
async fn no_instance_is_upgraded_to_a_pak_that_the_broker_does_not_offer() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    let service = &broker.api.service;
    service.store.record_offers(&service.catalog).await.unwrap();
    let refusal = broker.upgrade("--all").await.exits(1).stderr;
    assert_mentions(&refusal, &["nothing was upgraded", "EKS_BROKER_PAK"]);
    assert_eq!(broker.upgrades_begun(), [""; 0]);
    broker.cli("upgrade --all --egress-cidrs 8.8.8.8").await.succeeds();
}

#[tokio::test]
async fn an_instance_that_refuses_its_upgrade_stops_no_other() {
    let broker = Broker::start().await;
    for (id, parameters) in [("a", json!({"efs": true})), ("b", json!({})), ("c", json!({}))] {
        broker.create(id, parameters).await;
    }
    let upgraded = broker.upgrade_to(", efs: false", "--all --batch-size 2").await;
    assert_eq!(column(&upgraded.exits(1).json(), "outcome"), ["failed", "upgraded", "upgraded"]);
}

#[tokio::test]
async fn nor_does_one_whose_preflight_fails() {
    let broker = Broker::start().await;
    for id in ["a", "b"] {
        broker.create(id, json!({})).await;
    }
    broker.cloud.will(Kind::Upgrade, "a", Act::Refuse);
    let upgraded = broker.upgrade("--all --batch-size 1").await;
    assert_eq!(column(&upgraded.exits(1).json(), "outcome"), ["failed", "upgraded"]);
}
