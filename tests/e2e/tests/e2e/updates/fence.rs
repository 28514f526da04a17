//! Updates that bring rules which a tenant's objects are older than.

use eks_broker_e2e::{Json, Kubectl, Plan, assert_mentions, wait_for};
use serde_json::{Value, json};

use super::life::Life;
use crate::fence::{assert_traefik_has_room, refused, try_out};
use crate::ingress_rules::{Ingress, NGINX};

const POLICY: &str = "networkpolicy eks-broker-default";
const STRICT: Plan = Plan { id: "0b6f5c1d-3a77-4d0e-9c55-7e2a41f8b903" };

/// An item of a service definition's `plans`.
pub fn strict_plan() -> Value {
    json!({
        "name": "strict",
        "id": STRICT.id,
        "description": "Strict",
        "properties": {"quota": {"secrets": 2, "pods": 1000}},
        "user_inputs": [{"field_name": "egress_cidrs", "constraints": {"maxItems": 1}}],
    })
}

#[track_caller]
fn assert_preflight_refuses(life: &Life, plan: Plan, parameters: Value, words: &[&str]) {
    let mark = life.mark();
    let request = life.instance.update_request(parameters);
    request.field("plan_id", plan.id).send().has(202);
    let why = life.instance.wait_until_failed();
    assert_mentions(&why, &["preflight failed"]);
    assert_mentions(&why, words);
    life.since(&mark).assert_is_nothing();
}

/// `kept` are the instance's namespaces.
pub fn assert_a_new_namespace_finds_nothing_of_its_own_taken(life: &Life, kept: [&str; 2]) {
    let (binding, credentials) = life.instance.bind(json!({}));
    let tenant = credentials.kubectl();
    let host = |label: &str| format!("{label}.{}", credentials.domain_name);
    let app = |name| Ingress::new(&host("app")).named(name);
    Ingress::new(&host("shop")).named("front").create(&tenant);
    let aliased = app("alias").annotated(NGINX, "server-alias", &host("WWW--shop"));
    aliased.create(&tenant);
    app("next").annotated(NGINX, "canary", "true").to("b-app").create(&tenant);
    app("innocent").create(&tenant);

    let words = [
        &format!("default/front has the host {}, which belongs to namespace shop", host("shop")),
        &format!("default/alias has the host {}", host("www--shop")),
        "default/next has a name or a Service that Traefik could mix up with those of namespace default-b.",
    ];
    let parameters = json!({"namespaces": [kept[0], kept[1], "shop", "default-b"]});
    assert_preflight_refuses(life, life.instance.plan, parameters, &words);
    tenant.run("delete ingresses --all").succeeds();
    binding.delete();
}

/// `egress_cidrs` is 8.8.4.0/24. Of three namespaces, `edited` has opened its default policy.
pub fn assert_a_stricter_plan_holds_egress_and_keeps_what_is_in_use(
    life: &mut Life,
    tenant: &Kubectl,
) {
    let before = life.instance.plan;
    let policy = |rule: Value| {
        let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [rule]});
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "out"}, "spec": spec})
    };
    let to = |range: &str| policy(json!({"to": [{"ipBlock": {"cidr": range}}]}));
    tenant.create(&to("0.0.0.0/0")).succeeds();
    let words = ["default/out lets pods out", "edited/eks-broker-default lets pods out"];
    assert_preflight_refuses(life, STRICT, json!({}), &words);
    tenant.run("delete networkpolicy out").succeeds();
    life.platform.run(&format!("-n edited delete {POLICY}")).succeeds();
    for name in ["a", "b", "c", "d"] {
        tenant.run(&format!("create secret generic {name}")).succeeds();
    }

    life.move_to(STRICT, json!({}));
    life.platform.get(&format!("-n edited {POLICY}"));
    wait_for("the policy to load", || match try_out(tenant, &to("0.0.0.0/0")) {
        done if done.stderr.contains("within the service's egress_cidrs") => Ok(()),
        done => Err(done.stdout + &done.stderr),
    });
    for wider in [to("8.8.4.0/23"), to("::/0"), policy(json!({"ports": [{"port": 443}]}))] {
        refused(try_out(tenant, &wider), "within the service's egress_cidrs");
    }
    try_out(tenant, &policy(json!({"to": [{"namespaceSelector": {}}]}))).succeeds();
    assert_the_default_policy_can_only_be_narrowed(tenant);
    tenant.create(&to("8.8.4.128/25")).succeeds();
    let narrower = json!({"egress_cidrs": ["8.8.4.0/25"]});
    assert_preflight_refuses(life, STRICT, narrower, &["default/out lets pods out"]);

    assert_no_quota_is_below_what_is_in_use(life, tenant);
    life.move_to(before, json!({}));
    wait_for("the policy to go", || match try_out(tenant, &to("0.0.0.0/0")) {
        done if done.code == Some(0) => Ok(()),
        done => Err(done.stderr),
    });
}

fn assert_the_default_policy_can_only_be_narrowed(tenant: &Kubectl) {
    let patch = |patch: Value| {
        tenant.run(&format!("patch {POLICY} --type=merge --dry-run=server -p {patch}"))
    };
    let mut rules = tenant.get(POLICY)["spec"]["egress"].take();
    rules.as_array_mut().unwrap().pop();
    patch(json!({"spec": {"egress": rules}})).succeeds();
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": "1"});
    for loosening in [
        json!({"spec": {"podSelector": {"matchLabels": {"app": "none"}}}}),
        json!({"spec": {"policyTypes": ["Ingress"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ] {
        refused(patch(loosening), "must stay");
    }
    refused(tenant.run(&format!("delete {POLICY}")), "must stay");
}

/// The plan allows two Secrets, and `default` has four.
fn assert_no_quota_is_below_what_is_in_use(life: &Life, tenant: &Kubectl) {
    let hard = |namespace: &str| {
        let quota = format!("resourcequota eks-broker -n {namespace}");
        life.platform.get(&quota)["spec"]["hard"].take()
    };
    assert_eq!(hard("default")["secrets"].text(), "4");
    assert_eq!(hard("edited")["secrets"].text(), "2");
    assert_eq!(hard("edited")["pods"].text(), "1k");
    assert_traefik_has_room(&life.platform, "512Mi", 846);

    // As in a cluster from before there were quotas.
    life.platform.run("delete resourcequota eks-broker").succeeds();
    life.update(json!({}));
    assert_eq!(hard("default")["secrets"].text(), "5");
    tenant.run("delete secrets a b c d").succeeds();
    assert_eq!(life.preview(&["--repair"]), [].into());
}
