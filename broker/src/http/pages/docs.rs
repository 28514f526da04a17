//! `/docs`: what the catalog offers. Anyone can read it, so it shows no setting.

use eks_broker_catalog::{Catalog, Plan, Reference, Service, ShownDefault};
use itertools::Itertools;
use maud::{Markup, html};

use super::parts::{command, table};
use super::{Frame, Reader, Refresh};
use crate::text::word;

const EVERYDAY: [(&str, &str); 6] = [
    ("Follow its progress", "cf service my-cluster"),
    ("Make a key", "cf create-service-key my-cluster my-key"),
    ("Read the key's kubeconfig", "cf service-key my-cluster my-key"),
    ("Change a parameter", r#"cf update-service my-cluster -c '{"deletion_protection": true}'"#),
    ("Bring it up to date", "cf upgrade-service my-cluster"),
    (
        "Delete it, with its volumes and files, once its keys are deleted",
        "cf delete-service my-cluster",
    ),
];

pub(super) fn docs(catalog: &Catalog) -> Markup {
    let frame = Frame { title: "Plans", root: "", reader: Reader::Team, refresh: Refresh::Never };
    frame.around(html! { @for offered in catalog.services() { (service(offered)) } })
}

fn service(service: &Service) -> Markup {
    html! {
        h1 { (service.display_name) }
        p .lead { (service.description) }
        div .plans { @for offered in &service.plans { (plan(service, offered)) } }
        section .card {
            h2 { "Once it is created" }
            dl .tasks {
                @for (task, line) in EVERYDAY { dt { (task) } dd { (command(line)) } }
            }
        }
        (parameters("Parameters of an instance", service, Plan::provision_reference))
        (parameters("Parameters of a key or binding", service, Plan::bind_reference))
    }
}

fn plan(service: &Service, plan: &Plan) -> Markup {
    let service_name = word(&service.name, "SERVICE");
    let plan_name = word(&plan.name, "PLAN");
    html! {
        section .card.plan {
            h2 { (plan.display_name) " " code .muted { (plan.name) } }
            p { (plan.description) }
            ul .muted {
                @for bullet in &plan.bullets { li { (bullet) } }
                @if let Some(version) = plan.minimum_kubernetes_version {
                    li { "Kubernetes " (version) " or later" }
                }
            }
            (fixed(plan))
            (command(&format!("cf create-service {service_name} {plan_name} my-cluster")))
        }
    }
}

fn fixed(plan: &Plan) -> Markup {
    let fixed = plan.fixed_reference();
    html! {
        @if !fixed.is_empty() {
            p { "The plan fixes these, and refuses them as parameters:" }
            ul .muted {
                @for one in &fixed {
                    li title=(one.meaning) {
                        code { (one.name) @if let Some(value) = &one.value { ": " (value) } }
                    }
                }
            }
        }
    }
}

/// One table for all plans, which names the plans of a parameter that not all of them have.
fn parameters(title: &str, service: &Service, of: fn(&Plan) -> Vec<Reference>) -> Markup {
    let mut rows: Vec<(Reference, Vec<&str>)> = Vec::new();
    for plan in &service.plans {
        for parameter in of(plan) {
            match rows.iter_mut().find(|(known, _)| *known == parameter) {
                Some((_, plans)) => plans.push(&plan.name),
                None => rows.push((parameter, vec![&plan.name])),
            }
        }
    }
    // Plans that word a parameter differently give it several rows, which belong together.
    let order = rows.iter().map(|(own, _)| own.name).collect_vec();
    rows.sort_by_key(|(own, _)| order.iter().position(|name| *name == own.name));
    let rows = html! {
        @for (parameter, plans) in &rows {
            tr {
                th scope="row" {
                    code .whole { (parameter.name) }
                    @if plans.len() < service.plans.len() {
                        small { "Only " (plans.iter().join(", ")) }
                    }
                }
                td .prose { (parameter.meaning) small { "Allowed: " (parameter.allowed) } }
                td {
                    @match &parameter.default {
                        ShownDefault::Value(value) => { code .whole { (value) } },
                        ShownDefault::Words(words) => { (words) },
                    }
                }
            }
        }
    };
    html! {
        section .card {
            h2 { (title) }
            p .muted { "Give them as a JSON object, after " code { "-c" } ". Each is optional, unless its row says otherwise." }
            (table(title, &["Parameter", "Meaning", "Default"], rows))
        }
    }
}
