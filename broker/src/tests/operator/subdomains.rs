use eks_broker_e2e::postgres::Postgres;

use super::*;

impl Broker {
    async fn request_subdomain(&self, id: &str, organization: &str) -> Reply {
        let mut body = provision_body(json!({ "subdomain": "Team" }));
        body["organization_guid"] = organization.into();
        self.put(id, body).await
    }

    async fn remove(&self, id: &str) {
        self.delete(id).await.is(202);
        self.ends(id, "succeeded").await;
    }
}

#[tokio::test]
async fn a_freed_subdomain_is_its_organizations_until_an_operator_releases_it() {
    let broker = Broker::start().await;
    broker.request_subdomain("a", "owner").await.is(202);
    broker.ends("a", "succeeded").await;
    broker.cloud.will(Kind::Deprovision, "a", Act::Hang);
    broker.delete("a").await.is(202);
    broker.request_subdomain("b", "stranger").await.says(400, "is held for");
    broker.cloud.will(Kind::Deprovision, "a", Act::Succeed);
    broker.ends("a", "succeeded").await;
    broker.request_subdomain("b", "stranger").await.says(400, "is held for");

    // Neither the id's next use nor a create that fails ends the hold.
    broker.cloud.will(Kind::Provision, "a", Act::Fail);
    broker.request_subdomain("a", "owner").await.is(202);
    broker.ends("a", "failed").await;
    broker.remove("a").await;
    broker.request_subdomain("b", "stranger").await.says(400, "is held for");
    let held = broker.json("subdomains").await;
    assert_eq!(column(&held, "organization_guid"), ["owner"]);
    assert_eq!(keys(held.only()), "held_until organization_guid parent_zone subdomain");

    broker.cli("subdomains --release other").await.exits(1);
    broker.cli("subdomains --release TEAM.example.gov.").await.succeeds();
    broker.cloud.will(Kind::Provision, "b", Act::Fail);
    broker.request_subdomain("b", "stranger").await.is(202);
    broker.ends("b", "failed").await;
    broker.remove("b").await;
    assert_eq!(broker.json("subdomains").await, json!([]));
}

#[tokio::test]
async fn a_hold_ends_after_thirty_days() {
    let server = Postgres::start();
    let store = Store::open(&Database::Postgres(server.url().into())).await;
    let broker = Broker::on(store.unwrap(), Arc::default(), |_| {});
    broker.request_subdomain("a", "owner").await.is(202);
    broker.ends("a", "succeeded").await;
    broker.remove("a").await;
    let pass = |hours: i64| {
        let millis = hours * 3_600_000;
        server.query(&format!("UPDATE clusters SET deleted_at = deleted_at - {millis}"))
    };
    pass(30 * 24 - 1);
    broker.request_subdomain("b", "stranger").await.says(400, "is held for");
    pass(1);
    broker.request_subdomain("b", "stranger").await.is(202);
}
