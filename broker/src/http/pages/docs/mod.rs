//! `/docs`: which plan to choose, and the command that creates it. Anyone can read it.

mod field;
mod form;
mod reference;

use eks_broker_catalog::{Plan, Service};
use maud::{Markup, html};

use self::form::Form;
use self::reference::parameters;
use super::parts::{query, table};
use super::{Frame, Reader, Refresh, costs};
use crate::model::{Quote, RegionalPrices};
use crate::service::Service as Broker;

/// `None` if the query names a plan that is not offered.
pub(super) fn docs(broker: &Broker, query: &str) -> Option<Markup> {
    let prices = broker.runner.prices();
    let form = Form::read(broker, &prices, query)?;
    let frame = Frame { title: "Plans", root: "", reader: Reader::Team, refresh: Refresh::Never };
    Some(frame.around(html! {
        h1 { "Choose a plan" }
        @for service in broker.catalog.services() { (comparison(service, form.plan, &prices)) }
        (form.render())
        (parameters("Parameters of an instance", form.service, Plan::provision_reference))
        (parameters("Parameters of a key or binding", form.service, Plan::bind_reference))
    }))
}

fn comparison(service: &Service, chosen: &Plan, prices: &RegionalPrices) -> Markup {
    let rows = html! {
        @for plan in &service.plans {
            @let quote = Quote::of_plan(plan, prices.for_plan(plan));
            tr {
                th .whole scope="row" { (plan.display_name) small { code { (plan.name) } } }
                td .cost { (costs::brief(&quote)) }
                td .prose { (plan.description) (particulars(plan, &quote)) }
                td .whole {
                    a .button.primary[plan.id == chosen.id] href={ "docs" (query(&[("plan", &plan.id)])) "#create" }
                        aria-current=[(plan.id == chosen.id).then_some("true")] {
                        @if plan.id == chosen.id { "Chosen" } @else { "Choose" }
                        span .unseen { " " (plan.name) }
                    }
                }
            }
        }
    };
    html! {
        section .card.plans {
            h2 { (service.display_name) }
            p .lead { (service.description) }
            (table(&format!("Plans of {}", service.display_name), &["Plan", "By default", "What it is", "Create"], rows))
            @if let Some(prices) = service.plans.iter().find_map(|plan| prices.for_plan(plan)) {
                p { small {
                    "A range goes from the fewest nodes to the most. Estimates are at the prices of " (prices.date)
                    ". Each plan's details say what they leave out."
                } }
            }
        }
    }
}

fn particulars(plan: &Plan, quote: &Quote) -> Markup {
    let fixed = plan.fixed_reference();
    let version = plan.minimum_kubernetes_version;
    html! {
        @if !plan.bullets.is_empty() || version.is_some() || !fixed.is_empty() || quote.estimate().is_some() {
            details {
                summary { "Details" span .unseen { " of " (plan.name) } }
                ul .muted {
                    @for bullet in &plan.bullets { li { (bullet) } }
                    @if let Some(version) = version { li { "Kubernetes " (version) " or later" } }
                    @if let Some(cap) = plan.max_monthly_cost { li { "Refuses what could cost more than $" (cap) " a month" } }
                    @if let Some(estimate) = quote.estimate() { li { (estimate.footnote()) } }
                }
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
    }
}
