use eks_broker_dnssec::{Break, BreakKind};
use eks_broker_e2e::postgres::Postgres;
use eks_broker_e2e::{Pak, Plan};
use eks_broker_plans::{Problem, ProblemKind};
use futures::future::join_all;

use super::cloud::Act;
use super::*;
use crate::model::Kind::{Deprovision, Provision, RetireZone, Update};
use crate::model::{State, WarmPool, WarmPoolConfig, WarmState};
use crate::service::{self, Caller};

fn catalog(mut properties: Value, size: u16) -> Catalog {
    properties["warm_pool"] = size.into();
    let pak = Pak::offering(&[(Plan { id: PLAN }, properties)]);
    Catalog::load(pak.path().as_ref()).unwrap()
}

impl Broker {
    async fn with_pool(size: u16) -> Self {
        Self::start_with(|service| service.catalog = catalog(json!({}), size)).await
    }

    /// As a start with this catalog does.
    pub(super) async fn configure(&self, catalog: &Catalog) {
        let service = &self.api.service;
        let mut catalog = catalog.clone();
        catalog.locate(service.cloud.locations()).unwrap();
        let configs =
            WarmPoolConfig::all(&catalog, &service.parent_zone, &service.egress_cidrs).unwrap();
        service.runner.start_warm_pools(&configs).await.unwrap();
    }

    pub(super) async fn pool_where(
        &self,
        what: &str,
        holds: impl Fn(&WarmPool) -> bool,
    ) -> WarmPool {
        eventually(what, async || {
            let mut session = self.session().await;
            session.warm_pools().await.unwrap().pop().filter(&holds)
        })
        .await
    }

    /// The names of its clusters, once it has just so many and all are ready.
    pub(super) async fn pool_of(&self, size: usize) -> Vec<String> {
        let is_full = |pool: &WarmPool| {
            pool.members.len() == size && pool.in_state(WarmState::Ready).count() == size
        };
        let members = self.pool_where("a full pool", is_full).await.members;
        let names = members.into_iter().map(|one| one.cluster.identity.name);
        names.collect()
    }

    async fn filled(size: u16) -> (Self, Vec<String>) {
        let broker = Self::with_pool(size).await;
        broker.configure(&broker.api.service.catalog).await;
        let names = broker.pool_of(size.into()).await;
        (broker, names)
    }

    async fn cluster_of(&self, id: &str) -> String {
        self.report(id).await.cluster.identity.name
    }

    pub(super) async fn shown(&self, path: &str) -> String {
        let response = self.raw(signed(TestRequest::get().uri(path))).await;
        String::from_utf8(test::read_body(response).await.into()).unwrap()
    }
}

#[tokio::test]
async fn an_instance_takes_a_warm_cluster_for_good_and_the_pool_refills() {
    let (broker, warm) = Broker::filled(1).await;
    let subdomain = &warm[0][..12];
    assert!(broker.shown("/admin").await.contains(subdomain));
    let metrics = broker.shown("/metrics").await;
    for series in [
        format!(r#"eks_broker_warm_pool_clusters{{plan="{PLAN}",state="ready"}} 1"#),
        format!(r#"eks_broker_warm_pool_size{{plan="{PLAN}"}} 1"#),
        format!(r#"eks_broker_warm_pool_failures{{plan="{PLAN}"}} 0"#),
    ] {
        assert!(metrics.contains(&series), "{metrics}");
    }

    broker.cloud.will(Update, &warm[0], Act::Hang);
    broker.provision("a", json!({})).await.is(202);
    broker.get("a").await.is(404);
    broker.bind("a/service_bindings/b", false, json!({})).await.is(422);
    broker.cloud.will(Update, &warm[0], Act::Succeed);
    broker.ends("a", "succeeded").await;
    let report = broker.report("a").await;
    assert_eq!(report.cluster.identity.name, warm[0]);
    assert_eq!(report.cluster.spec.unwrap().subdomain, subdomain);
    let tagging = format!("repair {}", warm[0]);
    until("its tags", || broker.cloud.calls(&tagging) == 1).await;

    let next = broker.pool_of(1).await;
    assert_ne!(next, warm);
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;
    assert_eq!(broker.pool_of(1).await, next);
    assert_eq!(Vec::from_iter(broker.cloud.world().clusters.clone()), next);
}

#[tokio::test]
async fn only_a_request_that_fits_and_is_accepted_takes_one() {
    let (broker, warm) = Broker::filled(1).await;
    for (id, parameters) in [
        ("older", json!({"kubernetes_version": "1.35"})),
        ("larger", json!({"mng_instance_types": ["m5.xlarge"]})),
        ("zonal", json!({"single_az": true, "subdomain": "taken"})),
    ] {
        broker.create(id, parameters).await;
        assert_eq!(broker.cluster_of(id).await, id);
    }
    let rival = broker.provision("rival", json!({"subdomain": "taken"}));
    rival.await.says(400, "belongs to another instance");
    assert_eq!(broker.pool_of(1).await, warm);

    let fits = json!({
        "subdomain": "team", "kubernetes_version": "1.36", "mng_max_capacity": 9, "efs": true,
        "namespaces": ["staging"], "control_plane_ingress_cidrs": ["1.1.1.1/32"],
    });
    broker.create("fits", fits).await;
    let cluster = broker.report("fits").await.cluster;
    assert_eq!((&cluster.identity.name, &*cluster.subdomain), (&warm[0], "team"));
    assert!(cluster.spec.unwrap().efs);
}

#[tokio::test]
async fn the_old_zone_goes_after_the_create_and_is_taken_up_again_after_an_update_or_a_check() {
    let (broker, warm) = Broker::filled(1).await;
    let former = broker.pool_where("a pool", |_| true).await.members.remove(0).spec.subdomain;
    broker.cloud.will(RetireZone, &warm[0], Act::Hang);
    broker.create("a", json!({"subdomain": "team"})).await;
    assert_eq!(broker.states("a", RetireZone).await, [State::Running]);
    broker.bind("a/service_bindings/b", false, json!({})).await.is(201);

    broker.update("a", json!({"mng_max_capacity": 9})).await.is(202);
    broker.ends("a", "succeeded").await;
    assert!(broker.states("a", RetireZone).await.contains(&State::Running));
    let caller = Caller { identity: None, can_poll: true };
    service::cancel(&broker.api.service.store, &"a".into(), &caller).await.unwrap();
    assert_eq!(broker.states("a", RetireZone).await, [State::Failed; 2]);

    broker.cloud.will(RetireZone, &warm[0], Act::Succeed);
    broker.keep_up(Duration::from_millis(10), false);
    let retired = eventually("another try", async || {
        let history = broker.session().await.history(&"a".into()).await.unwrap();
        let mut statuses = history.into_iter().map(|it| it.status);
        statuses.find(|it| it.kind == RetireZone && it.state == State::Succeeded)
    })
    .await;
    assert_eq!(retired.description, format!("retired {former}"));
}

#[tokio::test]
async fn a_cluster_whose_handover_failed_goes_with_its_instance() {
    let (broker, warm) = Broker::filled(1).await;
    broker.cloud.will(Update, &warm[0], Act::Fail);
    broker.provision("a", json!({})).await.is(202);
    broker.ends("a", "failed").await;
    assert_ne!(broker.pool_of(1).await, warm);
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;
    assert!(!broker.cloud.world().clusters.contains(&warm[0]));
}

#[tokio::test]
async fn two_replicas_fill_a_pool_once_and_hand_out_each_cluster_once() {
    let server = Postgres::start();
    let cloud = Arc::<ScriptedCloud>::default();
    let mut brokers = Vec::new();
    for _ in 0..2 {
        let store = Store::open(&Database::Postgres(server.url().into())).await;
        let warm = |service: &mut Service| service.catalog = catalog(json!({}), 3);
        brokers.push(Broker::on(store.unwrap(), cloud.clone(), warm));
    }
    join_all(brokers.iter().map(|it| it.configure(&it.api.service.catalog))).await;
    let mut warm = brokers[0].pool_of(3).await;
    assert_eq!(cloud.world().clusters.len(), 3);

    cloud.will(Provision, "*", Act::Hang);
    let ids: Vec<_> = (0..10).map(|n| format!("rival-{n}")).collect();
    let rivals = ids.iter().zip(brokers.iter().cycle());
    for reply in join_all(rivals.map(|(id, it)| it.provision(id, json!({})))).await {
        reply.is(202);
    }
    let mut taken = join_all(ids.iter().map(|id| brokers[1].cluster_of(id))).await;
    taken.retain(|name| !ids.contains(name));
    taken.sort();
    warm.sort();
    assert_eq!(taken, warm);
    cloud.will(Provision, "*", Act::Succeed);
    brokers[1].pool_of(3).await;
    assert_eq!(cloud.world().overlaps, 0);
}

#[tokio::test]
async fn a_pool_replaces_what_drifts_follows_its_plan_and_shrinks() {
    let (broker, first) = Broker::filled(2).await;
    let is_gone = |name: &String| !broker.cloud.world().clusters.contains(name);
    broker.cloud.world().drifted.insert(first[0].clone());
    broker.keep_up(Duration::from_millis(200), true);
    until("the drifted one to go", || is_gone(&first[0])).await;
    let second = broker.pool_of(2).await;
    assert_eq!(second[0], first[1]);
    assert!(broker.cloud.world().revisions.is_empty());

    broker.configure(&catalog(json!({"efs": true}), 2)).await;
    until("the old plan's to go", || second.iter().all(is_gone)).await;
    let third = broker.pool_of(2).await;
    // This replica still has the old plan, which those clusters do not fit.
    broker.create("cold", json!({})).await;
    assert_eq!(broker.cluster_of("cold").await, "cold");

    broker.configure(&catalog(json!({"efs": true}), 1)).await;
    assert_eq!(broker.pool_of(1).await, third[..1]);
    broker.configure(&Catalog::built_in().unwrap()).await;
    until("the last to go", || third.iter().all(is_gone)).await;
}

#[tokio::test]
async fn failures_back_off_and_what_cannot_be_deleted_keeps_its_place() {
    let broker = Broker::with_pool(2).await;
    broker.cloud.will(Provision, "*", Act::Fail);
    broker.cloud.will(Deprovision, "*", Act::Fail);
    broker.configure(&broker.api.service.catalog).await;
    let pool = broker.pool_where("two failures", |pool| pool.failures == 2);
    assert!(pool.await.last_failure.unwrap().starts_with("scripted"));
    let stuck = Vec::from_iter(broker.cloud.world().clusters.clone());
    let deletion = format!("deprovision {}", stuck[0]);
    until("more tries", || broker.cloud.calls(&deletion) >= 3).await;
    assert_eq!(broker.cloud.world().clusters.len(), 2);
    assert!(broker.shown("/admin").await.contains("scripted failure"));

    let mut session = broker.session().await;
    assert_eq!(session.held_clusters().await.unwrap().len(), 2);
    assert!(session.orphan_deletions().await.unwrap().is_empty());
    let as_orphan = crate::service::begun_deletion(&mut session, &stuck[0]).await;
    assert!(format!("{as_orphan:?}").contains("warm pool"));
    drop(session);

    broker.cloud.will(Deprovision, "*", Act::Succeed);
    let rests = |pool: &WarmPool| pool.failures > 2 && pool.backing_off && pool.members.is_empty();
    let pool = broker.pool_where("a rest", rests).await;
    assert!(pool.next_action(Duration::ZERO).is_none());
    broker.cloud.will(Provision, "*", Act::Succeed);
    broker.pool_of(2).await;
    broker.pool_where("no failures", |it| it.failures == 0).await;
}

#[tokio::test]
async fn a_cluster_that_was_taken_after_the_backup_is_neither_handed_out_nor_deleted() {
    let (broker, warm) = Broker::filled(2).await;
    let tenants = warm.iter().map(|name| (name.clone(), "lost".to_owned()));
    broker.cloud.world().tenants.extend(tenants);
    broker.provision("a", json!({})).await.is(202);
    broker.ends("a", "failed").await;
    broker.poll("a").await.says(200, "another instance");
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;

    broker.keep_up(Duration::from_millis(200), false);
    eventually("both to be orphans", async || {
        let mut session = broker.session().await;
        let held = session.held_clusters().await.unwrap();
        warm.iter().all(|name| held.iter().all(|it| it.name != *name)).then_some(())
    })
    .await;
    for name in warm {
        assert!(broker.cloud.world().clusters.contains(&name));
        assert_eq!(broker.cloud.calls(&format!("hand over {name}")), 0);
    }
}

#[tokio::test]
async fn a_cluster_that_could_not_be_checked_is_kept_but_not_handed_out() {
    let (broker, warm) = Broker::filled(1).await;
    let member = broker.pool_where("it", |_| true).await.members.remove(0);
    let mut health = member.health.clone().unwrap();
    let pool = broker.pool_where("it", |_| true).await;
    for (kind, above, state) in [
        (BreakKind::NoAnswer, None, WarmState::Unverified),
        (BreakKind::SignaturesStripped, None, WarmState::Unverified),
        (BreakKind::NoDs, Some("a.example.gov"), WarmState::Unverified),
        (BreakKind::NoDs, None, WarmState::Unfit),
    ] {
        let mut checked = member.clone();
        checked.health.as_mut().unwrap().chain.broken = Some(Break {
            zone: "example.gov".into(),
            kind,
            keys_cached_for: None,
            above: above.map(String::from),
            cause: String::new(),
            cure: String::new(),
        });
        assert_eq!(pool.state(&checked), state, "{kind:?} {above:?}");
    }
    health.drift.problems.push(Problem {
        step: "parent-chain".into(),
        kind: ProblemKind::Refused,
        message: "the parent zone has no DS".into(),
    });
    let mut writer = broker.api.service.store.writer().await.unwrap();
    writer.set_health(&member.cluster_id, &health).await.unwrap();
    writer.commit().await.unwrap();
    broker.create("a", json!({})).await;
    assert_eq!(broker.cluster_of("a").await, "a");
    broker.keep_up(Duration::from_millis(200), false);
    assert_eq!(broker.pool_of(1).await, warm);
}
