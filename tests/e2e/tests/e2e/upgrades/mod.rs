//! New versions of Kubernetes, of the pins and of the nodes' image, on both plans.

mod team;

use eks_broker_e2e::{Json, Plan, Sandbox, assert_mentions, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::faults::operation::FOR_GOOD;
use crate::privileges::Governed;
use team::{MIRROR, Team};

const BUDGET_HOLDS: &str = "PodDisruptionBudget default/web allows no eviction";
const NOT_FORCED: &str = "does not force a drain";

#[test]
fn nodes_are_upgraded_replaced_and_renewed_only_as_their_budgets_allow() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let mut broker = governed.settings().start();
    let soon = end_standard_support(&sandbox, "1.34", 60);
    end_standard_support(&sandbox, "1.36", 120);
    let (team, ready) = Team::start(&sandbox, &broker, Plan::MANAGED_NODES, "1.34");
    assert_mentions(&ready, &[&format!("1.34 leaves standard support on {soon}")]);

    assert_a_budget_holds_a_replacement_which_can_be_undone(&team);

    // As in a cluster that has not been upgraded for a long time, but for one add-on.
    team.move_addon("vpc-cni", "v1.21.1-eksbuild.8");
    team.move_addon("vpc-cni", "v1.20.4-eksbuild.2");
    team.move_addon("metrics-server", "v0.9.0-eksbuild.14");
    let _pak = team.offer_an_upgrade(&mut broker, "1.34");
    team.set_budget(1);
    sandbox.post("eks/publish-image", json!({}));
    let opens = team.open_a_window_soon();
    team.client(&broker, "upgrade-service");
    team.assert_upgraded(&broker);
    assert_eq!(team.addon("vpc-cni")["addonVersion"], "v1.22.4-eksbuild.3");
    assert_eq!(team.addon("metrics-server")["addonVersion"], "v0.9.0-eksbuild.14");
    team.move_addon("metrics-server", "v0.9.0-eksbuild.11");
    assert_the_window_renews_the_nodes(&team, opens);

    team.set_budget(2);
    let held = team.pods();
    let walk = team.walk_to(&broker, "1.36");
    assert_mentions(&team.wait_until_it_says(BUDGET_HOLDS), &["1.35"]);
    assert_mentions(&team.wait_until_it_says(NOT_FORCED), &["blocked", BUDGET_HOLDS]);
    assert_eq!(team.pods(), held);
    team.set_budget(1);
    let ready = team.wait_until_succeeded();
    assert!(!ready.contains("support"), "{ready}");
    walk.assert_went_as_previewed(&broker);
    let minor = |version| ["cluster", "nodes", "add-ons"].map(|part| format!("{part} {version}"));
    assert_eq!(team.version_changes(), [minor("1.35"), minor("1.36")].concat());
    team.assert_all_is_on("1.36");
    assert!(team.pods().is_disjoint(&held));
    assert_mentions(&team.image("eks-broker-system", "cluster-autoscaler"), &[":v1.36."]);

    team.set_budget(2);
    team.instance.delete();
    governed.assert_the_policy_allows_every_call();
    governed.assert_clean();
}

#[test]
fn fargate_pods_are_replaced_at_each_minor_and_a_newer_pak_brings_its_pins_and_minimum() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let mut broker = governed.settings().start();
    let (team, ready) = Team::start(&sandbox, &broker, Plan::FARGATE, "1.33");
    assert_mentions(&ready, &["1.33 is in extended support", "2027-07-29"]);
    team.key.run("run alone --image=nginx").succeeds();
    team.key.run("create job once --image=nginx").succeeds();
    let done = "wait --timeout=5m --for=condition";
    team.key.run(&format!("{done}=Ready pod/alone")).succeeds();
    team.key.run(&format!("{done}=Complete job/once")).succeeds();

    let held = team.pods();
    let unready = sandbox.fail("UpdateClusterVersion", "InvalidStateException");
    let walk = team.walk_to(&broker, "1.35");
    assert_mentions(&team.wait_until_it_says("list-insights"), &["blocked"]);
    unready.lift();
    assert_mentions(&team.wait_until_it_says(BUDGET_HOLDS), &["blocked", NOT_FORCED]);
    assert_eq!(team.pods(), held);
    team.set_budget(1);
    assert_mentions(&team.wait_until_it_says("default/alone"), &["blocked", "1.34"]);
    assert!(team.pods().is_disjoint(&held));
    team.key.run("delete pod alone").succeeds();
    team.wait_until_succeeded();
    walk.assert_went_as_previewed(&broker);
    let minor = |version| ["cluster", "add-ons"].map(|part| format!("{part} {version}"));
    assert_eq!(team.version_changes(), [minor("1.34"), minor("1.35")].concat());
    team.assert_all_is_on("1.35");

    let _pak = team.offer_an_upgrade(&mut broker, "1.36");
    team.update(json!({}));
    team.wait_until_succeeded();
    team.assert_all_is_on("1.35");
    assert!(!team.image("eks-broker-ingress", "traefik").contains(MIRROR));
    team.client(&broker, "upgrade-service --no-wait");
    team.wait_until_succeeded();
    team.assert_upgraded(&broker);
    team.assert_all_is_on("1.36");
    assert_traefik_moved_after_its_controller(&broker.log());

    let _pak = team.offer_an_upgrade(&mut broker, "1.37");
    let fleet = || broker.cli(&["upgrade", "--all", "--json"]).succeeds();
    assert_eq!(fleet().json().each("outcome"), ["upgraded"]);
    team.assert_all_is_on("1.37");
    assert_eq!(fleet().json().each("outcome"), ["current"]);

    team.instance.delete();
    governed.assert_the_policy_allows_every_call();
    governed.assert_clean();
}

fn assert_a_budget_holds_a_replacement_which_can_be_undone(team: &Team) {
    let held = team.pods();
    let group = team.node_group();
    team.update(json!({"mng_instance_types": ["m5.xlarge"]}));
    assert_mentions(&team.wait_until_it_says(NOT_FORCED), &["blocked", BUDGET_HOLDS]);
    assert_eq!(team.sandbox.changes_by("DeleteNodegroup").len(), 0);
    assert_eq!(team.cordoned_nodes(), 2);

    let refusal = team.sandbox.fail("ListNodegroups", FOR_GOOD);
    team.instance.wait_until_failed();
    refusal.lift();
    team.update(json!({}));
    team.wait_until_succeeded();
    assert_eq!(team.node_group()["nodegroupName"], group["nodegroupName"]);
    assert_eq!((team.pods(), team.cordoned_nodes()), (held, 0));
}

fn assert_the_window_renews_the_nodes(team: &Team, opens: Timestamp) {
    let said = team.instance.poll();
    wait_for("the window to renew the nodes", || {
        let group = team.node_group();
        let is_new = group["releaseVersion"] == "1.34.0-sandbox.2";
        is_new.then_some(()).ok_or_else(|| group.to_string())
    });
    let rolls = team.sandbox.changes_by("UpdateNodegroupVersion");
    assert!(rolls[0].time >= opens.as_duration().as_secs_f64(), "{rolls:?}");
    assert_eq!(team.kubelets(), ["v1.34.0-sandbox.2".to_owned()].into());
    assert_eq!(team.instance.poll(), said, "the platform is not told");
}

/// Or Traefik's new pods might not be registered by the time that its last old one goes.
fn assert_traefik_moved_after_its_controller(log: &str) {
    let kinds = ["aws-load-balancer-controller", "traefik"];
    let evictions = log.lines().filter(|line| line.contains("evicting pod"));
    let moved = evictions.filter_map(|line| kinds.into_iter().find(|kind| line.contains(kind)));
    let mut moved: Vec<_> = moved.collect();
    moved.dedup();
    assert_eq!(moved, kinds.repeat(3), "once for each minor");
}

/// Gives the day. It is counted from today, so that the test does not age.
fn end_standard_support(sandbox: &Sandbox, version: &str, days: i64) -> String {
    let ends = Timestamp::now() + SignedDuration::from_hours(24 * days);
    let ends = ends.strftime("%F").to_string();
    sandbox.post("eks/standard-support", json!({"version": version, "ends": ends}));
    ends
}
