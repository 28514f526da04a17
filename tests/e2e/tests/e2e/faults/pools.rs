//! A warm pool's cluster is built, handed over and deleted under faults.

use eks_broker_e2e::postgres::Postgres;
use eks_broker_e2e::{
    Broker, BrokerSettings, Call, Instance, Json, Pak, Plan, Sandbox, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use super::modes;
use super::operation::Operation;
use super::rig::assert_nothing_was_made_twice;
use crate::account::Account;

fn offer(pak: &Pak, plan: Plan, size: u16) {
    let compute = if plan.id == Plan::FARGATE.id { "fargate" } else { "managed-nodes" };
    pak.offer(&[(plan, json!({"compute": compute, "warm_pool": size}))]);
}

fn settings(sandbox: &Sandbox, pak: &Pak, plan: Plan) -> BrokerSettings {
    offer(pak, plan, 1);
    BrokerSettings::new(sandbox).set("EKS_BROKER_PAK", pak.path())
}

/// The instance that is to get the pool's one cluster, once that is ready.
fn next_tenant(sandbox: &Sandbox, broker: &Broker, plan: Plan) -> Instance {
    broker.wait_for_a_warm_cluster();
    let built = sandbox.changes_by("CreateCluster").pop().unwrap();
    broker.instance(plan).in_cluster(&built.cluster.unwrap())
}

fn assert_ends_with_nothing(sandbox: &Sandbox) {
    wait_for("the pool to be deleted", || match sandbox.leftovers() {
        left if left.is_empty() => Ok(()),
        left => Err(format!("{left:?}")),
    });
    sandbox.assert_clean();
}

fn zones(sandbox: &Sandbox) -> Value {
    sandbox.aws("route53:ListHostedZones", json!({}))["HostedZones"].take()
}

/// The EBS driver and the backup plan hold the tags of what they are yet to make.
fn only_tags(call: &Call) -> bool {
    call.operation.contains("Tag")
        || call.operation == "UpdateBackupPlan"
        || call.operation == "UpdateAddon" && call.params["addonName"] == "aws-ebs-csi-driver"
}

#[test]
fn of_two_requests_to_two_replicas_one_gets_the_warm_cluster_as_it_is() {
    let sandbox = Sandbox::start();
    let database = Postgres::start();
    let pak = Pak::offering(&[]);
    let plan = Plan::FARGATE;
    let settings = settings(&sandbox, &pak, plan).unset("DB_PATH");
    let mut first = settings.set("DATABASE_URL", &database.url()).start();
    let second = first.replica();
    // Whichever replica builds it, the other must be able to go on.
    wait_for("a VPC", || sandbox.changes_by("CreateVpc").pop().ok_or_else(String::new));
    first.terminate();
    first.restart();
    let warm = next_tenant(&sandbox, &first, plan).cluster_name();
    assert_eq!(sandbox.changes_by("CreateVpc").len(), 1);
    assert_eq!(first.cli(&["orphans", "--json"]).json()["orphans"], json!([]));

    let no_more = sandbox.hold_before("CreateCluster");
    let before = sandbox.call_count();
    let rivals = [first.instance(plan), second.instance(plan)];
    std::thread::scope(|threads| {
        for rival in &rivals {
            threads.spawn(|| rival.provision(json!({})).has(202));
        }
    });
    let is_cold = |it: &Instance| first.cli(&["show", &it.id]).stdout.contains(&it.cluster_name());
    let (cold, lucky): (Vec<_>, Vec<_>) = rivals.into_iter().partition(is_cold);
    assert_eq!((cold.len(), lucky.len()), (1, 1));
    let lucky = lucky[0].clone().in_cluster(&warm);
    lucky.wait_until_succeeded();
    let (_, credentials) = lucky.bind(json!({}));
    assert_eq!(credentials.cluster_id, warm);
    assert!(!credentials.domain_name.contains(&lucky.id));
    credentials.kubectl().get("pods");

    let repaired = || first.cli(&["preview", &lucky.id, "--repair"]).stdout;
    wait_for("its tags", || {
        let said = repaired();
        said.ends_with(": no changes\n").then_some(()).ok_or(said)
    });
    assert_eq!(Account::of(&sandbox, &lucky).cluster["tags"]["pcf-instance-id"], lucky.id);
    let mut changes = sandbox.calls_after(before);
    changes.retain(|call| call.changing && call.cluster.as_ref() == Some(&warm));
    assert!(changes.iter().all(only_tags), "{changes:#?}");

    offer(&pak, plan, 0);
    first.restart();
    let _refused = sandbox.fail("CreateCluster", "ServiceUnavailableException");
    no_more.lift_and_drop();
    cold[0].deprovision().has(202);
    lucky.delete();
    assert_ends_with_nothing(&sandbox);
}

#[test]
fn a_cluster_that_was_built_unreliably_gets_another_subdomain_under_kills() {
    let sandbox = Sandbox::start();
    let pak = Pak::offering(&[]);
    let plan = Plan::MANAGED_NODES;
    let faults = ["throttle", "server_error"]
        .map(|action| sandbox.fault(json!({"action": action, "probability": 0.1})));
    let mut broker = settings(&sandbox, &pak, plan).start();
    let instance = next_tenant(&sandbox, &broker, plan);
    faults.into_iter().for_each(|fault| fault.lift());

    // The refill is killed as often, and gets no further than this.
    let no_more = sandbox.hold_before("CreateCluster");
    let before = sandbox.call_count();
    let old_zones = zones(&sandbox);
    let unsigning = sandbox.hold_before("DisableHostedZoneDNSSEC");
    let request = instance.provision_request(json!({"subdomain": "team", "namespaces": ["apps"]}));
    modes::kill_before_each_reply(&mut Operation::new(&sandbox, &mut broker, &instance, request));

    unsigning.wait_until_holding();
    let domain = &sandbox.domain("team");
    sandbox.validate_with_dnspython(domain, "A").succeeds();
    let admin = sandbox.kubectl(&instance.cluster_name());
    let writer = admin.get("deployment external-dns -n eks-broker-system");
    assert_mentions(&writer.to_string(), &[&sandbox.zone_id(domain)]);
    let mut names = old_zones.each("Name").into_iter();
    let old = names.find(|name| name.ends_with(&format!(".{}.", sandbox.zone())));
    let old = old.unwrap().trim_end_matches('.');
    sandbox.zone_id(old);

    let mark = sandbox.call_count();
    let retirement = Operation::new(&sandbox, &mut broker, &instance, instance.poll_request());
    modes::kill_before_each_reply(&mut retirement.held_by(unsigning));
    assert_eq!(broker.show(&instance.id)["history"][0]["kind"], "retire-zone");
    let new_id = sandbox.zone_id(domain);
    let (_, credentials) = instance.bind(json!({"namespace": "apps"}));
    assert_eq!(credentials.domain_name, *domain);
    let mut later = sandbox.calls_after(mark).into_iter().filter(|call| call.changing);
    assert!(later.all(|call| !call.params.to_string().contains(&new_id)));
    sandbox.validate_with_dnspython(domain, "A").succeeds();
    for removal in ["DeleteCertificate", "ScheduleKeyDeletion"] {
        assert_eq!(sandbox.changes_by(removal).len(), 1, "{removal}");
    }
    let left = sandbox.leftovers();
    assert!(!format!("{left:?}").contains(old.split('.').next().unwrap()), "{left:#?}");

    let mut changes = sandbox.calls_after(before);
    changes.retain(|call| call.changing && call.cluster == Some(instance.cluster_name()));
    assert_nothing_was_made_twice(&changes);
    changes.retain(|call| !only_tags(call));
    let mut services = changes.iter().map(|call| &*call.service);
    assert!(services.all(|service| ["route53", "kms", "acm", "elbv2", "iam"].contains(&service)));
    let said = broker.cli(&["preview", &instance.id, "--repair"]).stdout;
    assert!(said.ends_with(": no changes\n"), "{said}");

    offer(&pak, plan, 0);
    broker.restart();
    no_more.lift_and_drop();
    instance.delete();
    assert_ends_with_nothing(&sandbox);
}
