//! Prices in the catalog, and the caps.

use eks_broker_e2e::postgres::Postgres;
use eks_broker_e2e::{Json, Pak, Plan, assert_mentions};
use eks_broker_plans::Prices;

use super::cloud::Act;
use super::*;
use crate::model::{Kind, Quote};

/// Those of us-east-1, as Infracost and Karpenter record them.
pub(super) fn prices() -> Prices {
    serde_json::from_value(json!({
        "region": "us-west-2",
        "date": "2026-07-20",
        "rates": {
            "eks_cluster_hour": 0.10, "eks_extended_support_hour": 0.50,
            "fargate_vcpu_hour": 0.04048, "fargate_gb_hour": 0.004445,
            "nat_gateway_hour": 0.045, "load_balancer_hour": 0.0225, "public_ipv4_hour": 0.005,
            "firewall_endpoint_hour": 0.395,
            "gp3_gb_month": 0.08, "efs_gb_month": 0.30,
            "kms_key_month": 1, "hosted_zone_month": 0.50,
        },
        "instance_hours": {"m5.large": 0.096, "m5.xlarge": 0.192, "m5a.large": 0.086},
    }))
    .unwrap()
}

fn catalog(properties: Value) -> Catalog {
    let pak = Pak::offering(&[(Plan { id: PLAN }, properties)]);
    Catalog::load(pak.path().as_ref()).unwrap()
}

impl Broker {
    pub(super) async fn with_prices(self) -> Self {
        self.api.service.runner.start_prices(vec![prices()]).await.unwrap();
        self
    }

    async fn nodes_plan(&self) -> Value {
        let catalog = self.send(TestRequest::get().uri("/v2/catalog")).await.is(200);
        catalog["services"][0]["plans"][1].clone()
    }
}

fn estimate(properties: Value) -> eks_broker_plans::Estimate {
    let catalog = catalog(properties);
    let quote = Quote::of_plan(&catalog.services()[0].plans[0], Some(&prices()));
    quote.estimate().unwrap().clone()
}

#[test]
fn an_estimate_is_the_sum_of_what_the_spec_builds() {
    let sums = |properties| {
        let estimate = estimate(properties);
        format!("{}; {}; {}", estimate.monthly, estimate.hibernated, estimate.limit)
    };
    // 73 + 32.85 + 16.43 + 4 × 3.65 + 2 + 0.50, and 70.08 + 4 for each node. 2,048 GiB of claims.
    assert_eq!(sums(json!({})), "$287.54 to $583.86; $139.38; $747.70");
    assert_eq!(sums(json!({"hibernated": true})), "$139.38; $139.38; $747.70");
    let office = json!({"sleep": "mon-fri 19:00", "wake": "mon-fri 07:00", "time_zone": "UTC"});
    assert_eq!(sums(json!({"hibernation": office})), "$192.29 to $298.12; $139.38; $747.70");
    // Waking can bring a node for each of three zones.
    assert_eq!(sums(json!({"mng_max_capacity": 1})), "$213.46; $139.38; $525.46");
    // Three endpoints at 288.35 stand for the NAT gateway, and there are two more addresses.
    let guarded = json!({"egress_firewall": true, "network": {"nat_per_zone": true}});
    assert_eq!(estimate(guarded).hibernated.to_string(), "$978.88");
    // From two of the cheaper type to six of the dearer.
    let mixed = json!({"mng_instance_types": ["m5.large", "m5a.large"]});
    assert_eq!(estimate(mixed).monthly.to_string(), "$272.94 to $583.86");
    // Six pods of 0.25 vCPU and 0.5 GB, two of 1 GB, and ten of the team's with 0.5 and 3.
    let sizes = json!({"sizes": {"small": {"cpu": "500m", "memory": "2Gi"}}});
    let fargate = json!({
        "compute": "fargate", "minimum_kubernetes_version": "1.36",
        "pod_sizes": sizes, "quota": {"pods": 10},
    });
    assert_eq!(sums(fargate), "$213.71; $138.38; $458.81");
}

#[test]
fn what_has_no_price_is_named_and_not_guessed() {
    let estimate = estimate(json!({"mng_instance_types": ["m4.large"]}));
    assert!(!estimate.is_complete);
    assert_eq!(
        estimate.headline(),
        "$147.38 to $163.38 a month, plus what has no price: 2 to 6 × m4.large node"
    );
}

#[tokio::test]
async fn the_catalog_follows_the_prices_and_offers_no_upgrade_for_them() {
    let broker = Broker::start().await;
    let unpriced = broker.nodes_plan().await;
    assert_eq!(unpriced["metadata"]["costs"], Value::Null);

    broker.cloud.world().prices = Some(prices());
    broker.api.service.runner.start_prices(Vec::new()).await.unwrap();
    let priced = broker.nodes_plan().await;
    assert_eq!(
        priced["metadata"]["costs"],
        json!([
            {"amount": {"usd": 287.54}, "unit": "MONTHLY"},
            {"amount": {"usd": 296.32}, "unit": "MONTHLY MORE WITH THE MOST NODES"},
        ])
    );
    let note = priced["metadata"]["bullets"].items().last().unwrap().text();
    assert_mentions(note, &["$287.54 to $583.86", "2026-07-20", "traffic"]);
    assert_eq!(priced["maintenance_info"], unpriced["maintenance_info"]);

    // Another replica, or a restart, takes them from the database.
    let other = Broker::on(broker.api.service.store.clone(), broker.cloud.clone(), |_| {});
    other.api.service.runner.start_prices(Vec::new()).await.unwrap();
    assert_eq!(other.nodes_plan().await, priced);
    assert_eq!(broker.cloud.calls("prices"), 1);
}

#[tokio::test]
async fn a_plans_cap_refuses_growth_and_says_what_to_lower() {
    let capped =
        |service: &mut Service| service.catalog = catalog(json!({"max_monthly_cost": 600}));
    let broker = Broker::start_with(capped).await;
    // With no prices nothing is refused.
    broker.api.service.runner.start_prices(Vec::new()).await.unwrap();
    broker.create("old", json!({})).await;

    let broker = broker.with_prices().await;
    let refusal = broker.provision("new", json!({})).await.is(400);
    let words = ["$747.70", "$600.00", "mng_max_capacity", "quota.requests.storage"];
    assert_mentions(refusal["description"].text(), &words);
    broker.get("new").await.is(404);
    broker.create("new", json!({"mng_max_capacity": 3})).await;
    broker.update("new", json!({"namespaces": ["more"]})).await.says(400, "number of namespaces");
    broker.update("new", json!({"mng_instance_types": ["m5.xlarge", "m4.large"]})).await.is(400);

    // What is over the cap already can work and shrink, but not grow.
    broker.update("old", json!({"mng_max_capacity": 7})).await.is(400);
    for parameters in [json!({"hibernated": true}), json!({"mng_max_capacity": 5})] {
        broker.update("old", parameters).await.is(202);
        broker.ends("old", "succeeded").await;
    }
}

#[tokio::test]
async fn an_organizations_cap_counts_what_is_still_being_made_or_changed() {
    let server = Postgres::start();
    let store = Store::open(&Database::Postgres(server.url().into())).await.unwrap();
    let broker = Broker::on(store, Arc::default(), |service| {
        service.catalog = catalog(json!({"mng_min_capacity": 1}));
        service.limits.monthly_cost_per_organization = Some(1200);
    });
    broker.cloud.world().prices = Some(prices());
    broker.api.service.runner.start_prices(Vec::new()).await.unwrap();
    let nodes = |count: u32| json!({"mng_max_capacity": count});
    broker.cloud.will(Kind::Provision, "a", Act::Hang);
    broker.provision("a", nodes(6)).await.is(202);
    broker.provision("b", nodes(3)).await.says(400, "other instances $747.70");
    let mut elsewhere = provision_body(nodes(6));
    elsewhere["organization_guid"] = "other".into();
    broker.put("c", elsewhere).await.is(202);
    broker.cloud.will(Kind::Provision, "a", Act::Succeed);
    broker.ends("a", "succeeded").await;

    broker.update("a", nodes(2)).await.is(202);
    broker.ends("a", "succeeded").await;
    broker.create("b", nodes(3)).await;
    broker.cloud.will(Kind::Update, "a", Act::Hang);
    broker.update("a", nodes(5)).await.is(202);
    broker.update("b", nodes(4)).await.says(400, "EKS_BROKER_MAX_MONTHLY_COST_PER_ORG");
    broker.cloud.will(Kind::Update, "a", Act::Fail);
    broker.ends("a", "failed").await;
    broker.update("b", nodes(4)).await.says(400, "other instances $673.62");
}
