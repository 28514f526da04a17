//! Plans that a platform team publishes, as a platform meets them.

use eks_broker_e2e::{BrokerSettings, Json, Pak, Plan, Sandbox, assert_mentions};
use serde_json::json;

use crate::account::assert_untouched;

const IN_PAK: Plan = Plan { id: "in-pak" };
const IN_VARIABLE: Plan = Plan { id: "in-variable" };
const PLANS: &str = "GSB_SERVICE_AWS_EKS_SERVICE_PLANS";

/// cloud-service-broker once dropped such a parameter without a word.
#[test]
fn a_parameter_that_the_plan_fixes_is_refused_by_name_and_nothing_is_created() {
    let sandbox = Sandbox::start();
    let pak = Pak::offering(&[(IN_PAK, json!({"mng_instance_types": ["m5.large"]}))]);
    let settings = || BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let added =
        json!([{"id": IN_VARIABLE.id, "name": "added", "mng_instance_types": ["m5.large"]}]);
    let broker = settings()
        .set(PLANS, &added.to_string())
        .set("GSB_PROVISION_DEFAULTS", r#"{"mng_max_capacity": 3}"#)
        .start();

    for plan in [IN_PAK, IN_VARIABLE] {
        let instance = broker.instance(plan);
        let reply = instance.provision(json!({"mng_instance_types": ["m5.xlarge"]}));
        reply.has(400).mentions(&["mng_instance_types: ", "fixes it at [\"m5.large\"]"]);
        let reply = instance.provision(json!({"log_retention_days": 1}));
        reply.has(400).mentions(&["log_retention_days: only a plan can set"]);
        instance.fetch().has(404);
    }

    let catalog = broker.osb().catalog();
    let plans = &catalog["services"].only()["plans"];
    assert_eq!(plans.each("id"), [IN_PAK.id, IN_VARIABLE.id]);
    for plan in plans.items() {
        let schema = &plan["schemas"]["service_instance"]["create"]["parameters"];
        assert!(schema["properties"].get("mng_instance_types").is_none());
        assert_eq!(schema["properties"]["mng_max_capacity"]["default"], 3);
    }
    let docs = reqwest::blocking::Client::builder().no_proxy().build();
    let docs = docs.unwrap().get(format!("{}/docs", broker.osb().url()));
    let docs = docs.send().unwrap().text().unwrap();
    assert_mentions(&docs, &["mng_instance_types: [&quot;m5.large&quot;]"]);

    pak.offer(&[(IN_PAK, json!({"scaning": true, "mng_max_capacity": 0}))]);
    let refusal = settings().set(PLANS, r#"[{"name": "added"}]"#).refusal();
    assert_mentions(&refusal, &["service.yml:", "did you mean scanning?", "out of range", PLANS]);
    assert_untouched(&sandbox);
}
