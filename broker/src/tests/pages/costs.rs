//! Prices and hibernation on the pages.

use eks_broker_catalog::Plan;
use eks_broker_e2e::Pak;

use super::*;
use crate::model::Quote;

impl Broker {
    fn quote(&self, plan: &Plan) -> Quote {
        Quote::of_plan(plan, self.api.service.runner.prices().for_plan(plan))
    }
}

async fn offering(properties: Value) -> Broker {
    let pak = Pak::offering(&[(eks_broker_e2e::Plan { id: PLAN }, properties)]);
    let catalog = Catalog::load(pak.path().as_ref()).unwrap();
    Broker::start_with(|service| service.catalog = catalog).await.with_prices().await
}

#[tokio::test]
async fn the_docs_compare_prices_and_the_form_estimates_what_was_typed() {
    let broker = Broker::start().await;
    let unpriced = broker.page("/docs", None, 200).await;
    assert!(unpriced.contains("No estimate") && !unpriced.contains(" a month"));

    let broker = broker.with_prices().await;
    let page = broker.page("/docs", None, 200).await;
    for plan in &broker.api.service.catalog.services()[0].plans {
        let quote = broker.quote(plan);
        assert_mentions(&page, &[&quote.headline(), &quote.estimate().unwrap().footnote()]);
    }
    assert_eq!(page.matches("Plus your own pods").count(), 1, "only on Fargate");
    let estimate = async |fields: &str| {
        let page = broker.page(&format!("/docs?plan={NODES_PLAN}&{fields}"), None, 200).await;
        between(&page, r#"class="price">"#, "<").concat()
    };
    assert_eq!(estimate("mng_max_capacity=2").await, "$287.54 a month");
    assert_mentions(&estimate("mng_instance_types=m4.large").await, &["has no price", "m4.large"]);
}

#[tokio::test]
async fn an_authors_own_costs_stand_in_place_of_every_estimate() {
    let pak = Pak::offering(&[]);
    let costs = json!([{"amount": {"usd": 99.0}, "unit": "MONTHLY"}]);
    let plan =
        json!({"name": "flat", "id": PLAN, "description": "A plan", "metadata": {"costs": costs}});
    let service = json!({"version": 1, "name": "eks", "id": SERVICE, "description": "A cluster", "plans": [plan]});
    pak.write("service.yml", &service.to_string());
    let catalog = Catalog::load(pak.path().as_ref()).unwrap();
    let broker = Broker::start_with(|service| service.catalog = catalog).await;
    let broker = broker.with_prices().await.viewed_at(None);
    broker.create("a", json!({})).await;
    for page in [broker.page("/docs", None, 200).await, broker.operators_page("a").await] {
        assert_mentions(&between(&page, r#"class="price">"#, "<").concat(), &["99"]);
        assert!(!page.contains("NAT gateway") && !page.contains("$287"), "{page}");
    }
}

#[tokio::test]
async fn the_form_refuses_what_passes_the_plans_cap_as_a_create_does() {
    let broker = offering(json!({"max_monthly_cost": 800})).await;
    let refused = broker.provision("a", json!({"mng_max_capacity": 9})).await.is(400);
    let page = unescaped(&broker.page("/docs?mng_max_capacity=9", None, 200).await);
    assert_mentions(&page, &[refused["description"].as_str().unwrap()]);
}

#[tokio::test]
async fn an_instance_shows_its_estimate_line_by_line_from_its_first_moment_to_its_deletion() {
    let broker = offering(json!({})).await.viewed_at(None);
    let quote = broker.quote(&broker.api.service.catalog.services()[0].plans[0]);
    let estimate = quote.estimate().unwrap();
    broker.cloud.will(Kind::Provision, "a", Act::Hang);
    broker.provision("a", json!({})).await.is(202);
    assert_mentions(&broker.operators_page("a").await, &[&estimate.headline()]);
    broker.cloud.will(Kind::Provision, "a", Act::Succeed);
    broker.ends("a", "succeeded").await;
    let cost = between(&broker.operators_page("a").await, r#"id="cost""#, "</section>").concat();
    let amounts = Vec::from_iter(estimate.lines.iter().map(|line| line.amount()));
    assert_eq!(between(&cost, "<td>", "<"), amounts);
    assert_mentions(&cost, &[&estimate.footnote()]);
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;
    assert!(!broker.operators_page("a").await.contains(" a month"));
}

#[tokio::test]
async fn a_hibernated_cluster_is_neither_ready_nor_ill_and_says_when_it_wakes() {
    let broker = offering(json!({})).await.viewed_at(Some(PUBLIC_URL));
    broker.create("awake", json!({})).await;
    let path = dashboard_path(&broker.provision("a", json!({})).await.is(202));
    broker.ends("a", "succeeded").await;
    let page_after = async |parameters: Value| {
        broker.update("a", parameters).await.is(202);
        broker.ends("a", "succeeded").await;
        broker.page(&path, None, 200).await
    };
    let page = page_after(json!({"hibernated": true})).await;
    let saves = "saves <strong>$148.16 to $444.48";
    assert_mentions(&page, &[">Hibernated<", "until someone", saves, "bill <strong>$139.38"]);
    assert!(!page.contains(">Ready<") && !page.contains("What to do next"));
    assert_eq!(broker.get("a").await.is(200)["metadata"]["attributes"]["hibernated"], true);
    for (state, ids) in [("hibernated", "a"), ("ready", "awake"), ("needs-attention", "")] {
        assert_eq!(broker.listed(&format!("state={state}")).await, ids, "{state}");
    }
    broker.cloud.will(Kind::Update, "a", Act::Fail);
    broker.update("a", json!({"efs": true})).await.is(202);
    broker.ends("a", "failed").await;
    assert_eq!(broker.listed("state=hibernated").await, "a");
    broker.cloud.will(Kind::Update, "a", Act::Succeed);

    let schedule = json!({"sleep": "mon-fri 19:00", "wake": "mon-fri 07:00", "time_zone": "UTC"});
    let page = page_after(json!({"hibernated": true, "hibernation": schedule})).await;
    assert_mentions(&between(&page, "It wakes at ", "</time>").concat(), &["07:00 UTC"]);
    let page = page_after(parameters_of(&commands(&page)[0])).await;
    assert_mentions(&page, &[">Ready<", "Less what hibernation saves"]);
    assert_mentions(&between(&page, "Hibernates at</dt>", "</time>").concat(), &["19:00 UTC"]);
    assert_eq!(broker.listed("state=hibernated").await, "");
}
