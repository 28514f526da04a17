//! The verbs for instances.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use eks_broker_catalog::Parameters;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::api::{Broker, Id, Reply, Resource};
use super::marketplace::{Catalog, Maintenance, PlanHint};
use super::output::Output;
use super::parameters::ParametersFlag;
use super::progress::note;
use super::wait::{LastOperation, Operation, State, WaitFlag};

#[derive(clap::Args)]
pub(super) struct Create {
    /// A service, as `marketplace` lists it
    service: String,
    /// One of its plans
    plan: String,
    /// A name for the instance, which is also its id
    instance: Id,
    #[command(flatten)]
    parameters: ParametersFlag,
    /// The organization that the broker is told owns the instance
    #[arg(long, default_value = "default")]
    org: String,
    /// The space that the broker is told owns the instance
    #[arg(long, default_value = "default")]
    space: String,
    #[command(flatten)]
    wait: WaitFlag,
}

impl Create {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let parameters = self.parameters.read()?;
        let ids = Catalog::fetch(broker)
            .await?
            .service(&self.service)?
            .plan(&self.plan)?;
        let body = json!({
            "service_id": ids.service_id,
            "plan_id": ids.plan_id,
            "organization_guid": self.org,
            "space_guid": self.space,
            "parameters": parameters,
        });
        let resource = &Resource::instance(&self.instance);
        let reply = broker
            .send(broker.change(Method::PUT, resource).json(&body))
            .await?;
        let operation = Operation {
            broker,
            resource,
            ids: Some(&ids),
            deletes: false,
        };
        let done = match reply.status {
            StatusCode::OK => format!("Instance {} already exists.", self.instance),
            _ => format!("Created {}.", self.instance),
        };
        operation
            .outcome(&reply, &self.wait)
            .await?
            .report(output, done)
    }
}

#[derive(clap::Args)]
pub(super) struct Update {
    /// The instance's id
    instance: Id,
    /// Move to this plan
    #[arg(short, long)]
    plan: Option<String>,
    #[command(flatten)]
    parameters: ParametersFlag,
    #[command(flatten)]
    hint: PlanHint,
    #[command(flatten)]
    wait: WaitFlag,
}

#[derive(Serialize)]
struct UpdateBody<'a> {
    service_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_id: Option<String>,
    parameters: Parameters,
}

impl Update {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let parameters = self.parameters.read()?;
        let ids = self.hint.ids(broker, &self.instance).await?;
        let plan_id = match &self.plan {
            Some(plan) => Some(
                Catalog::fetch(broker)
                    .await?
                    .service(&ids.service_id)?
                    .plan(plan)?
                    .plan_id,
            ),
            None => None,
        };
        let body = UpdateBody {
            service_id: &ids.service_id,
            plan_id,
            parameters,
        };
        let resource = &Resource::instance(&self.instance);
        let reply = broker
            .send(broker.change(Method::PATCH, resource).json(&body))
            .await?;
        let operation = Operation {
            broker,
            resource,
            ids: Some(&ids),
            deletes: false,
        };
        let outcome = operation.outcome(&reply, &self.wait).await?;
        outcome.report(output, format!("Updated {}.", self.instance))
    }
}

#[derive(clap::Args)]
pub(super) struct Delete {
    /// The instance's id
    instance: Id,
    /// Do not ask first. It asks only at a terminal
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    hint: PlanHint,
    #[command(flatten)]
    wait: WaitFlag,
}

impl Delete {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let instance = &self.instance;
        let ids = self.hint.ids(broker, instance).await?;
        if !self.force {
            confirm(
                &format!("Delete {instance} and everything in it?"),
                "deleted",
            )?;
        }
        let resource = &Resource::instance(instance);
        let reply = broker
            .send(broker.change(Method::DELETE, resource).query(&ids))
            .await?;
        if reply.status == StatusCode::GONE {
            return LastOperation::succeeded(None)
                .report(output, format!("Instance {instance} does not exist."));
        }
        let operation = Operation {
            broker,
            resource,
            ids: Some(&ids),
            deletes: true,
        };
        operation
            .outcome(&reply, &self.wait)
            .await?
            .report(output, format!("Deleted {instance}."))
    }
}

/// Asks only at a terminal.
pub(in crate::cli) fn confirm(question: &str, done: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Ok(());
    }
    note(&format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("cancelled: nothing was {done}");
    }
    Ok(())
}

#[derive(clap::Args)]
pub(super) struct Show {
    /// The instance's id
    instance: Id,
    /// First wait for its operation to end, and fail if that does
    #[arg(short, long)]
    wait: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Instance {
    #[serde(skip_serializing_if = "Option::is_none")]
    service_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dashboard_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    maintenance_info: Option<Maintenance>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    last_operation: Option<LastOperation>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Show {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let catalog = Catalog::fetch(broker).await?;
        let resource = &Resource::instance(&self.instance);
        let polled = broker.get(&resource.last_operation()).await?;
        let mut last_operation: Option<LastOperation> = read_if_told(&polled)?;
        if self.wait && polled.status == StatusCode::GONE {
            last_operation = Some(LastOperation::succeeded(None));
        }
        if self.wait
            && last_operation
                .as_ref()
                .is_some_and(|last| last.state == State::InProgress)
        {
            let operation = Operation {
                broker,
                resource,
                ids: None,
                deletes: true,
            };
            last_operation = Some(operation.follow(None).await?);
        }
        let reply = broker.get(resource).await?;
        let fetched: Option<Instance> = read_if_told(&reply)?;
        // Brokers remember that a delete succeeded, so success alone does not show that it exists.
        let retrievable = catalog
            .services
            .iter()
            .all(|service| service.instances_retrievable);
        let gone = last_operation
            .as_ref()
            .is_none_or(|last| retrievable && last.state == State::Succeeded);
        if fetched.is_none() && gone {
            return match last_operation {
                Some(last) if self.wait && reply.is_gone() => self.report_deletion(last, output),
                _ => bail!("instance {} does not exist", self.instance),
            };
        }
        let instance = Instance {
            last_operation,
            ..fetched.unwrap_or_default()
        };
        output.show(&instance, &self.describe(&instance, &catalog))?;
        instance
            .last_operation
            .filter(|_| self.wait)
            .map_or(Ok(()), |last| last.check())
    }

    fn report_deletion(&self, last: LastOperation, output: Output) -> Result<()> {
        let deleted = format!("Deleted {}.", self.instance);
        let text = last.description.clone().unwrap_or(deleted);
        let instance = Instance {
            last_operation: Some(last),
            ..Instance::default()
        };
        output.show(&instance, &text)
    }

    fn describe(&self, instance: &Instance, catalog: &Catalog) -> String {
        let service = instance
            .service_id
            .as_deref()
            .and_then(|id| catalog.service(id).ok());
        let mut plans = service.iter().flat_map(|service| &service.plans);
        let plan = plans.find(|plan| Some(&plan.id) == instance.plan_id.as_ref());
        let last = instance.last_operation.as_ref();
        let upgrade = plan.and_then(|plan| plan.upgrade_from(instance.maintenance_info.as_ref()));
        let attribute = |name: &str| {
            let attributes = instance.others.get("metadata")?.get("attributes")?;
            Some(attributes.get(name)?.as_str()?.to_owned())
        };
        let rows = [
            ("name:", Some(self.instance.to_string())),
            (
                "service:",
                service
                    .map(|service| service.name.clone())
                    .or(instance.service_id.clone()),
            ),
            (
                "plan:",
                plan.map(|plan| plan.name.clone())
                    .or(instance.plan_id.clone()),
            ),
            (
                "parameters:",
                instance.parameters.as_ref().map(Value::to_string),
            ),
            ("kubernetes:", attribute("kubernetes_version")),
            ("health:", attribute("health")),
            ("dashboard:", instance.dashboard_url.clone()),
            (
                "upgrade:",
                upgrade.map(|to| format!("available, to {}", to.version)),
            ),
            ("status:", last.map(|last| last.state.to_string())),
            ("message:", last.and_then(|last| last.description.clone())),
        ];
        rows.into_iter()
            .filter_map(|(label, value)| Some(format!("{label:12}{}\n", value?)))
            .collect()
    }
}

/// `None` if the resource is unknown or busy, or the broker does not serve this optional request.
fn read_if_told<T: serde::de::DeserializeOwned>(reply: &Reply) -> Result<Option<T>> {
    match reply.status.as_u16() {
        400 | 404 | 405 | 410 | 422 | 501 => Ok(None),
        _ => reply.read().map(Some),
    }
}
