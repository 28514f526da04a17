//! Brokers with their real routes, store and runner, over a scripted cloud.

mod accounts;
mod bindings;
mod checks;
mod cloud;
mod cluster_admins;
mod costs;
mod expiry;
mod fixtures;
mod hibernation;
mod instances;
mod operator;
mod order;
mod pages;
mod platform;
mod replicas;
mod restores;
mod rotation;
mod sockets;
mod updates;
mod warm_pools;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use actix_web::App;
use actix_web::dev::ServiceResponse;
use actix_web::test::{self, TestRequest};
use actix_web::web::Data;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use eks_broker_catalog::Catalog;
use eks_broker_plans::Pacing;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use cloud::{attempt, cluster};

use self::cloud::ScriptedCloud;
use crate::http::Login;
use crate::http::Viewing;
use crate::http::osb::Api;
use crate::runner::Runner;
use crate::service::{InstanceLimits, Service};
use crate::store::{Database, Session, Store};

const SERVICE: &str = "7b36b383-b1a0-4c00-bb77-84032bcdc2ca";
const PLAN: &str = "90ba9633-49f2-421d-aa13-a6b468c5a761";
const NODES_PLAN: &str = "573b857c-2390-459c-b514-678a408c41aa";

/// Asks until there is an answer. Only a failing test reaches the limit.
pub(crate) async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = std::time::Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(std::time::Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}

struct Broker {
    api: Data<Api>,
    cloud: Arc<ScriptedCloud>,
    _dir: Option<TempDir>,
}

#[derive(Debug, PartialEq)]
struct Reply {
    status: u16,
    body: Value,
}

impl Reply {
    #[track_caller]
    fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    fn says(self, status: u16, words: &str) {
        let body = self.is(status).to_string();
        assert!(body.contains(words), "{body} lacks {words:?}");
    }
}

fn provision_body(parameters: Value) -> Value {
    json!({ "service_id": SERVICE, "plan_id": PLAN, "organization_guid": "org", "space_guid": "space", "parameters": parameters })
}

/// `resource` is an instance's id, or `instance/service_bindings/binding`.
fn uri(resource: &str, can_poll: bool) -> String {
    format!(
        "/v2/service_instances/{resource}?service_id=any&plan_id=any&accepts_incomplete={can_poll}"
    )
}

fn signed(request: TestRequest) -> TestRequest {
    request
        .insert_header(("authorization", format!("Basic {}", STANDARD.encode("user:first"))))
        .insert_header(("x-broker-api-version", "2.15"))
}

impl Broker {
    async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    async fn start_with(adjust: impl FnOnce(&mut Service)) -> Self {
        Self::start_in(Arc::default(), adjust).await
    }

    async fn start_in(cloud: Arc<ScriptedCloud>, adjust: impl FnOnce(&mut Service)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::Sqlite(dir.path().join("broker.db"));
        let broker = Self::on(Store::open(&database).await.unwrap(), cloud, adjust);
        Self { _dir: Some(dir), ..broker }
    }

    fn on(store: Store, cloud: Arc<ScriptedCloud>, adjust: impl FnOnce(&mut Service)) -> Self {
        let pacing = Pacing {
            poll_interval: Duration::from_millis(1),
            settle_time: Duration::from_millis(20),
            ..Pacing::default()
        };
        let catalog = Catalog::built_in().unwrap();
        let mut service = Service {
            runner: Runner::new(store.clone(), cloud.clone(), pacing, &catalog),
            store,
            cloud: cloud.clone(),
            catalog,
            parent_zone: "example.gov".into(),
            egress_cidrs: ["8.8.8.8/32".parse().unwrap()].into(),
            limits: InstanceLimits::default(),
        };
        adjust(&mut service);
        service.catalog.locate(crate::cloud::Clusters::locations(&*cloud)).unwrap();
        service.runner.start();
        let logins = vec![Login::new("user", "first"), Login::new("next", "second")];
        Self { api: Data::new(Api::new(service, logins, Viewing::default())), cloud, _dir: None }
    }

    async fn session(&self) -> Session {
        self.api.service.store.session().await.unwrap()
    }

    async fn raw(&self, request: TestRequest) -> ServiceResponse {
        let app = test::init_service(
            App::new().app_data(self.api.clone()).configure(crate::http::routes),
        )
        .await;
        test::call_service(&app, request.to_request()).await
    }

    /// Also holds every reply to what Cloud Foundry accepts.
    async fn send(&self, request: TestRequest) -> Reply {
        let response = self.raw(signed(request)).await;
        let status = response.status().as_u16();
        let body: Value = test::read_body_json(response).await;
        assert!(!body.as_object().unwrap().values().any(Value::is_null), "{body}");
        if let Some(description) = body["description"].as_str() {
            assert!((1..1000).contains(&description.chars().count()), "{body}");
        }
        Reply { status, body }
    }

    async fn get(&self, resource: &str) -> Reply {
        self.send(TestRequest::get().uri(&format!("/v2/service_instances/{resource}"))).await
    }

    async fn put(&self, id: &str, body: Value) -> Reply {
        self.send(TestRequest::put().uri(&uri(id, true)).set_json(body)).await
    }

    async fn provision(&self, id: &str, parameters: Value) -> Reply {
        self.put(id, provision_body(parameters)).await
    }

    async fn patch(&self, id: &str, mut body: Value) -> Reply {
        let fields = body.as_object_mut().unwrap();
        fields.entry("service_id").or_insert(SERVICE.into());
        self.send(TestRequest::patch().uri(&uri(id, true)).set_json(body)).await
    }

    async fn update(&self, id: &str, parameters: Value) -> Reply {
        self.patch(id, json!({ "parameters": parameters })).await
    }

    async fn delete(&self, resource: &str) -> Reply {
        self.send(TestRequest::delete().uri(&uri(resource, true))).await
    }

    async fn bind(&self, binding: &str, can_poll: bool, parameters: Value) -> Reply {
        let body = json!({ "service_id": SERVICE, "plan_id": PLAN, "parameters": parameters });
        self.send(TestRequest::put().uri(&uri(binding, can_poll)).set_json(body)).await
    }

    async fn poll(&self, resource: &str) -> Reply {
        self.get(&format!("{resource}/last_operation")).await
    }

    /// Waits for the latest operation to end in `state`.
    async fn ends(&self, resource: &str, state: &str) -> Value {
        let last = eventually("an operation's end", async || {
            Some(self.poll(resource).await.is(200)).filter(|last| last["state"] != "in progress")
        })
        .await;
        assert_eq!(last["state"], state, "{last}");
        last
    }

    async fn create(&self, id: &str, parameters: Value) {
        self.provision(id, parameters).await.is(202);
        self.ends(id, "succeeded").await;
    }
}
