//! The form that writes a `cf create-service`. It is resolved as a create is, and stores nothing.

use std::collections::HashMap;

use eks_broker_catalog::{ClusterSpec, Parameters, Plan, Service};
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::field::Field;
use crate::http::pages::costs;
use crate::http::pages::parts::command;
use crate::http::pages::tasks::{self, ADDRESSES, FIND_ADDRESS, Task};
use crate::model::{Quote, RegionalPrices};
use crate::service::Service as Broker;
use crate::text::{json_word, word};

const DEFAULT_NAME: &str = "my-cluster";
/// Shown with those that are required. The rest are folded away.
const COMMON: [&str; 5] =
    [ADDRESSES, "subdomain", "mng_min_capacity", "mng_max_capacity", "mng_instance_types"];

pub(super) struct Form<'a> {
    broker: &'a Broker,
    prices: &'a RegionalPrices,
    pub service: &'a Service,
    pub plan: &'a Plan,
    fields: Vec<Field>,
    typed: HashMap<String, String>,
}

impl<'a> Form<'a> {
    /// `None` if the catalog has no such plan. With none named, it is the first.
    pub(super) fn read(
        broker: &'a Broker,
        prices: &'a RegionalPrices,
        query: &str,
    ) -> Option<Self> {
        let pairs = url::form_urlencoded::parse(query.as_bytes());
        let typed: HashMap<_, _> = pairs
            .map(|(key, value)| (key.into_owned(), value.trim().to_owned()))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let services = broker.catalog.services().iter();
        let (service, plan) = services
            .flat_map(|service| service.plans.iter().map(move |plan| (service, plan)))
            .find(|(_, plan)| {
                typed.get("plan").is_none_or(|it| [&plan.id, &plan.name].contains(&it))
            })?;
        Some(Self { broker, prices, service, plan, fields: Field::all(plan), typed })
    }

    fn typed(&self, key: &str) -> Option<&str> {
        self.typed.get(key).map(String::as_str)
    }

    fn parameters(&self) -> Parameters {
        let given =
            |field: &Field| Some((field.name().into(), field.read(self.typed(field.name())?)));
        self.fields.iter().filter_map(given).collect()
    }

    /// Cloud Foundry's ids are as long, and the default subdomain is made from one.
    fn resolve(&self, parameters: &Parameters) -> Result<ClusterSpec, String> {
        let id = uuid::Uuid::nil().to_string();
        let spec = self.broker.resolve(&id, self.plan, parameters).and_then(|spec| {
            self.broker
                .caps(self.prices.for_request(self.plan, parameters))
                .check_plan(Some(self.plan), None, &spec)
                .map(|()| spec)
        });
        spec.map_err(|why| why.to_string())
    }

    pub(super) fn render(&self) -> Markup {
        let (mut common, rare): (Vec<_>, Vec<_>) =
            self.fields.iter().partition(|it| it.required || COMMON.contains(&it.name()));
        // The one field that most readers must fill in comes first.
        common.sort_by_key(|field| field.name() != ADDRESSES);
        let show = |field: &Field| field.render(self.typed(field.name()).unwrap_or_default());
        html! {
            div #create .create {
                form .card action="docs#result" data-updates="result" {
                    h2 { "Create a cluster on " code { (self.plan.name) } }
                    input type="hidden" name="plan" value=(self.plan.id);
                    div .field {
                        label for="field-name" { "Its name" }
                        input #field-name name="name" value=[self.typed("name")] placeholder=(DEFAULT_NAME)
                            autocapitalize="none" spellcheck="false";
                    }
                    @for field in common { (show(field)) }
                    @if !rare.is_empty() {
                        details open[rare.iter().any(|it| self.typed(it.name()).is_some())] {
                            summary { "More parameters" }
                            @for field in rare { (show(field)) }
                        }
                    }
                    button .primary { "Write the command" }
                }
                section #result .card { (self.result()) }
            }
        }
    }

    fn result(&self) -> Markup {
        let parameters = self.parameters();
        let name = self.typed("name").unwrap_or(DEFAULT_NAME);
        let resolved = match word(name, "") {
            "" => Err("Its name must start with a letter or a digit, and can also have dots, \
                       hyphens and underscores."
                .to_owned()),
            _ => self.resolve(&parameters),
        };
        let spec = match resolved {
            Ok(spec) => spec,
            Err(why) => {
                return html! {
                    h2 { "Your command" }
                    div #refusal .notice.bad role="alert" { h3 { "This would be refused" } p { (why) } }
                };
            }
        };
        let lacks_address = spec.all_control_plane_ingress_cidrs().is_empty()
            && self.fields.iter().any(|field| field.name() == ADDRESSES)
            && !parameters.contains_key(ADDRESSES);
        html! {
            h2 { "Your command" }
            @if lacks_address {
                div #address .notice.busy {
                    h3 { "First give your address" }
                    p {
                        "A cluster refuses kubectl from any address that it was not told of. Put your public address or range in "
                        a href={ "#field-" (ADDRESSES) } { code { (ADDRESSES) } } ". This prints it:"
                    }
                    (command(FIND_ADDRESS))
                }
            } @else {
                div #command { (command(&self.create(name, &parameters))) }
                (self.admitted(&spec))
            }
            div #estimate {
                h3 { "What it costs" }
                (costs::whole(&Quote::new(Some(self.plan), Some(&spec), None, self.prices.for_request(self.plan, &self.parameters()))))
            }
            @if !lacks_address {
                h3 { "Once it is ready" }
                (tasks::list(tasks::connect(name)))
                details #later {
                    summary { "Change it, and delete it" }
                    (tasks::list(self.change(name, &parameters).into_iter().chain(tasks::later(name, self.plan, &spec))))
                }
            }
        }
    }

    /// A plan's default may or may not hold the reader's address, and what is typed replaces it.
    fn admitted(&self, spec: &ClusterSpec) -> Markup {
        let own = spec.all_control_plane_ingress_cidrs();
        let plans = self.plan.default_spec().map(|it| it.all_control_plane_ingress_cidrs());
        let dropped = plans.iter().flatten().filter(|range| !own.contains(range)).join(", ");
        let is_open = self.fields.iter().any(|field| field.name() == ADDRESSES);
        html! {
            div #admitted .notice.busy {
                p {
                    (tasks::who_is_admitted(spec))
                    @if !dropped.is_empty() { " That replaces the plan's " (dropped) ", so list those too if you need them." }
                    @if is_open && self.typed(ADDRESSES).is_none() {
                        " If you are not there, add your address to "
                        a href={ "#field-" (ADDRESSES) } { code { (ADDRESSES) } } "."
                    }
                }
            }
        }
    }

    fn create(&self, name: &str, parameters: &Parameters) -> String {
        let service = word(&self.service.name, "SERVICE");
        let plan = word(&self.plan.name, "PLAN");
        let create = format!("cf create-service {service} {plan} {name} --wait");
        if parameters.is_empty() {
            return create;
        }
        format!("{create} -c {}", json_word(&parameters.clone().into()))
    }

    /// An update that this plan accepts, and that stands in the way of no later command.
    fn change(&self, name: &str, parameters: &Parameters) -> Option<Task> {
        let examples = [
            ("Change a parameter, here to add a namespace.", "namespaces", json!(["staging"])),
            ("Change a parameter, here how long backups stay.", "backup_retention_days", json!(30)),
        ];
        let (what, key, value) = examples.into_iter().find(|(_, key, value)| {
            let mut changed = parameters.clone();
            self.plan.lets_update(key)
                && changed.insert((*key).into(), value.clone()).is_none()
                && self.resolve(&changed).is_ok()
        })?;
        Some(Task(what, tasks::update(name, &Value::from_iter([(key, value)]))))
    }
}
