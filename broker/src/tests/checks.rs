use jiff::{SignedDuration, Timestamp};

use super::cloud::Act;
use super::*;
use crate::model::InstanceReport;
use crate::model::{Kind, State};
use crate::runner::CheckSettings;
use crate::service::Caller;

impl Broker {
    pub(super) fn keep_up(&self, check_interval: Duration, auto_repair: bool) {
        self.api.service.runner.start_schedules(CheckSettings {
            drift_interval: Duration::ZERO,
            check_interval,
            auto_repair,
        });
    }

    pub(super) async fn report(&self, id: &str) -> InstanceReport {
        let mut session = self.session().await;
        session.report(&id.into()).await.unwrap().unwrap()
    }

    pub(super) async fn states(&self, id: &str, kind: Kind) -> Vec<State> {
        let mut session = self.session().await;
        let history = session.history(&id.into()).await.unwrap().into_iter();
        let statuses = history.map(|event| event.status);
        statuses.filter(|s| s.kind == kind).map(|s| s.state).collect()
    }

    pub(super) async fn shows_drift(&self, id: &str, drifted: bool) {
        eventually("a check", async || {
            let health = self.report(id).await.health?;
            (health.drift.is_clean() != drifted).then_some(())
        })
        .await;
    }

    pub(super) async fn make_check_due(&self, id: &str) {
        let cluster_id = self.report(id).await.instance.cluster_id;
        let mut writer = self.api.service.store.writer().await.unwrap();
        writer.hasten_check(&cluster_id).await.unwrap();
        writer.commit().await.unwrap();
    }
}

#[tokio::test]
async fn drift_is_reported_and_repaired_only_when_asked() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    let last = broker.poll("a").await;
    broker.shows_drift("a", false).await;
    broker.cloud.world().drifted.insert("a".into());
    broker.keep_up(Duration::from_millis(200), false);
    broker.shows_drift("a", true).await;
    assert_eq!(broker.states("a", Kind::Repair).await, []);

    crate::service::repair(&broker.api.service.store, &"a".into(), &Caller::default())
        .await
        .unwrap();
    broker.shows_drift("a", false).await;
    assert_eq!(broker.poll("a").await, last);
}

#[tokio::test]
async fn an_automatic_repair_that_fails_is_not_tried_again_at_once() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.create("b", json!({})).await;
    broker.cloud.world().drifted.extend(["a".into(), "b".into()]);
    broker.cloud.will(Kind::Repair, "a", Act::Fail);
    broker.keep_up(Duration::from_hours(1), true);
    broker.make_check_due("a").await;
    until("the check after it", || broker.cloud.calls("preview a") == 2).await;

    // Checks run one at a time, so b's repair shows that a's check has ended.
    broker.make_check_due("b").await;
    until("b's repair", || !broker.cloud.world().drifted.contains("b")).await;
    assert_eq!(broker.states("a", Kind::Repair).await, [State::Failed]);
}

#[tokio::test]
async fn nodes_are_refreshed_in_their_window_and_give_way_to_an_update() {
    let broker = Broker::start().await;
    let mut body = provision_body(json!({}));
    body["plan_id"] = NODES_PLAN.into();
    for (id, minutes_ago) in [("missed", 241), ("open", 239)] {
        broker.put(id, body.clone()).await.is(202);
        broker.ends(id, "succeeded").await;
        let report = broker.report(id).await;
        assert!(report.window_opens_at > Some(report.created_at));
        let opened = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
        let mut writer = broker.api.service.store.writer().await.unwrap();
        let cluster_id = &report.instance.cluster_id;
        writer.set_next_window(cluster_id, Some(opened)).await.unwrap();
        writer.commit().await.unwrap();
    }
    broker.cloud.will(Kind::Refresh, "open", Act::Hang);
    broker.keep_up(Duration::from_hours(1), false);
    until("the refresh", || broker.cloud.calls("refresh open") == 1).await;
    eventually("the next window", async || {
        (broker.report("missed").await.window_opens_at? > Timestamp::now()).then_some(())
    })
    .await;
    assert_eq!(broker.states("missed", Kind::Refresh).await, []);

    broker.update("open", json!({ "maintenance_window": "off" })).await.is(202);
    broker.ends("open", "succeeded").await;
    assert_eq!(broker.states("open", Kind::Refresh).await, [State::Failed]);
    assert_eq!(broker.report("open").await.window_opens_at, None);
}

#[tokio::test]
async fn an_outage_shows_while_an_operation_runs_and_no_health_once_a_deletion_has_failed() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Kind::Repair, "a", Act::Hang);
    crate::service::repair(&broker.api.service.store, &"a".into(), &Caller::default())
        .await
        .unwrap();
    broker.cloud.world().unhealthy.insert("a".into(), "no pod runs".into());
    broker.keep_up(Duration::from_millis(200), true);
    let health = async || broker.get("a").await.is(200)["metadata"]["attributes"]["health"].take();
    eventually("the outage", async || {
        health().await.as_str()?.contains("no pod runs").then_some(())
    })
    .await;
    assert_eq!(broker.cloud.calls("preview a"), 0);

    broker.cloud.will(Kind::Deprovision, "a", Act::Fail);
    broker.delete("a").await.is(202);
    broker.ends("a", "failed").await;
    assert!(health().await.is_null());
}

#[tokio::test]
async fn a_check_that_a_restart_cuts_short_is_made_again_long_before_the_next() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.world().stalled.insert("broker".into());
    broker.cloud.world().drifted.insert("a".into());
    broker.make_check_due("a").await;
    broker.keep_up(Duration::from_hours(24), false);
    until("a check", || broker.cloud.calls("preview a") == 1).await;
    broker.api.service.runner.stop().await;
    broker.cloud.world().stalled.clear();

    let restarted = Broker::on(broker.api.service.store.clone(), broker.cloud.clone(), |_| {});
    restarted.keep_up(Duration::from_hours(24), false);
    restarted.shows_drift("a", true).await;
}

#[tokio::test]
async fn a_cluster_that_is_well_is_looked_at_for_drift_only_once_a_check_gives_cause() {
    let broker = Broker::start().await;
    let ids = ["well", "unhealthy", "unfenced", "renamed"];
    for id in ids {
        broker.create(id, json!({})).await;
    }
    broker.cloud.world().drifted.extend(ids.map(String::from));
    broker.api.service.runner.start_schedules(CheckSettings {
        check_interval: Duration::from_millis(100),
        drift_interval: Duration::from_hours(1),
        auto_repair: false,
    });
    until("two checks", || broker.cloud.calls("fence well") >= 2).await;
    broker.cloud.world().unhealthy.insert("unhealthy".into(), "no node".into());
    broker.cloud.world().unfenced.insert("unfenced".into());
    broker.shows_drift("unhealthy", true).await;
    broker.shows_drift("unfenced", true).await;
    broker.patch("renamed", json!({"context": {"instance_name": "new"}})).await.is(200);
    broker.shows_drift("renamed", true).await;
    let well = broker.report("well").await.health.unwrap();
    assert!(well.drift_checked_at() < well.checked_at);
    assert_eq!(broker.cloud.calls("preview well"), 0);
}
