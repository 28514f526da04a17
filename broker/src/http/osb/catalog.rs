//! The catalog's wire form.

use std::sync::{Mutex, PoisonError};

use actix_web::web::Bytes;
use eks_broker_catalog::{Catalog, Plan, Service};
use eks_broker_plans::{Dollars, Estimate, Prices};
use serde_json::{Value, json};

use crate::model::{Quote, RegionalPrices};

/// A client of an earlier 2.x version may refuse a plan with fields that it does not know.
const MAINTENANCE_SINCE: u32 = 15;

/// The latest rendering, which lasts as long as the prices.
#[derive(Default)]
pub(super) struct Cache(Mutex<Option<Rendered>>);

struct Rendered {
    prices: RegionalPrices,
    current: Bytes,
    for_early_clients: Bytes,
}

impl Cache {
    pub(super) fn get(
        &self,
        catalog: &Catalog,
        prices: RegionalPrices,
        minor: Option<u32>,
    ) -> Bytes {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|it| !it.prices.is_same(&prices));
        let rendered = latest.get_or_insert_with(|| Rendered::new(catalog, prices));
        if minor < Some(MAINTENANCE_SINCE) {
            rendered.for_early_clients.clone()
        } else {
            rendered.current.clone()
        }
    }
}

impl Rendered {
    fn new(catalog: &Catalog, prices: RegionalPrices) -> Self {
        let render = |plan: fn(&Plan, Option<&Prices>) -> Value| {
            let plan = |of: &Plan| plan(of, prices.for_plan(of));
            let services = catalog.services().iter().map(|one| service(one, plan));
            let catalog = json!({ "services": services.collect::<Vec<_>>() });
            catalog.to_string().into()
        };
        Self { current: render(current_plan), for_early_clients: render(plan), prices }
    }
}

fn service(service: &Service, plan: impl Fn(&Plan) -> Value) -> Value {
    let metadata: serde_json::Map<_, _> = [
        ("displayName", Some(&service.display_name)),
        ("providerDisplayName", service.provider_display_name.as_ref()),
        ("imageUrl", service.image_url.as_ref()),
        ("documentationUrl", service.documentation_url.as_ref()),
        ("supportUrl", service.support_url.as_ref()),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key.to_owned(), json!(value?))))
    .collect();
    json!({
        "id": service.id,
        "name": service.name,
        "description": service.description,
        "tags": service.tags,
        "bindable": true,
        "instances_retrievable": true,
        "bindings_retrievable": true,
        "plan_updateable": service.plan_updateable,
        "allow_context_updates": true,
        "metadata": metadata,
        "plans": service.plans.iter().map(plan).collect::<Vec<_>>(),
    })
}

/// A marketplace may add the items up, so the range is its least and what can come on top.
fn costs(estimate: &Estimate) -> Value {
    let range = estimate.monthly;
    let item = |amount: Dollars, unit| json!({"amount": {"usd": amount}, "unit": unit});
    let more = (range.most > range.least)
        .then(|| item(range.most - range.least, "MONTHLY MORE WITH THE MOST NODES"));
    [item(range.least, "MONTHLY")].into_iter().chain(more).collect()
}

fn plan(plan: &Plan, prices: Option<&Prices>) -> Value {
    let mut metadata = plan.metadata.clone();
    metadata.insert("displayName".into(), json!(plan.display_name));
    let mut bullets = plan.bullets.clone();
    if let Some(estimate) = Quote::of_plan(plan, prices).estimate() {
        bullets.push(format!("By default {}. {}", estimate.headline(), estimate.footnote()));
        // A bare number cannot say that something is missing from it.
        if estimate.is_complete {
            metadata.insert("costs".into(), costs(estimate));
        }
    }
    metadata.insert("bullets".into(), json!(bullets));
    json!({
        "id": plan.id,
        "name": plan.name,
        "description": plan.description,
        "free": plan.free,
        "metadata": metadata,
        "schemas": {
            "service_instance": {
                "create": { "parameters": plan.provision_schema() },
                "update": { "parameters": plan.update_schema() },
            },
            "service_binding": { "create": { "parameters": plan.bind_schema() } },
        },
    })
}

fn current_plan(of: &Plan, prices: Option<&Prices>) -> Value {
    let mut rendered = plan(of, prices);
    rendered["binding_rotatable"] = true.into();
    if let Some(updateable) = of.plan_updateable {
        rendered["plan_updateable"] = updateable.into();
    }
    if let Some(seconds) = of.maximum_polling_duration {
        rendered["maximum_polling_duration"] = seconds.into();
    }
    rendered["maintenance_info"] = json!({
        "version": of.maintenance_version(),
        "description": maintenance(of),
    });
    rendered
}

fn maintenance(plan: &Plan) -> String {
    let minimum = plan
        .minimum_kubernetes_version
        .map(|minimum| format!(", and Kubernetes to at least {minimum}"));
    format!(
        "Brings the system's charts, images and add-ons up to date{}. Pods may be replaced.",
        minimum.unwrap_or_default()
    )
}
