//! The catalog's wire form.

use actix_web::web::Bytes;
use eks_broker_catalog::{Catalog, Plan, Service};
use serde_json::{Value, json};

/// A client of an earlier 2.x version may refuse a plan with fields that it does not know.
const MAINTENANCE_SINCE: u32 = 15;

pub(super) struct Rendered {
    current: Bytes,
    for_early_clients: Bytes,
}

impl Rendered {
    pub(super) fn new(catalog: &Catalog) -> Self {
        let render = |plan: fn(&Plan) -> Value| {
            let services = catalog.services().iter().map(|one| service(one, plan));
            let catalog = json!({ "services": services.collect::<Vec<_>>() });
            catalog.to_string().into()
        };
        Self { current: render(current_plan), for_early_clients: render(plan) }
    }

    pub(super) fn for_version(&self, minor: Option<u32>) -> Bytes {
        if minor < Some(MAINTENANCE_SINCE) {
            self.for_early_clients.clone()
        } else {
            self.current.clone()
        }
    }
}

fn service(service: &Service, plan: fn(&Plan) -> Value) -> Value {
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

fn plan(plan: &Plan) -> Value {
    let mut metadata = plan.metadata.clone();
    metadata.insert("displayName".into(), json!(plan.display_name));
    metadata.insert("bullets".into(), json!(plan.bullets));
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

fn current_plan(of: &Plan) -> Value {
    let mut rendered = plan(of);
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
