//! The verbs that create, update and delete an instance.

use anyhow::Result;
use eks_broker_catalog::Parameters;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::json;

use super::api::{Broker, Id, Resource};
use super::marketplace::{Catalog, PlanHint};
use super::parameters::ParametersFlag;
use super::wait::{LastOperation, Operation, WaitFlag};
use crate::cli::confirm::confirm;
use crate::cli::output::Output;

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
        let ids = Catalog::fetch(broker).await?.service(&self.service)?.plan(&self.plan)?;
        let body = json!({
            "service_id": ids.service_id,
            "plan_id": ids.plan_id,
            "organization_guid": self.org,
            "space_guid": self.space,
            "parameters": parameters,
        });
        let resource = &Resource::instance(&self.instance);
        let request = broker.change(Method::PUT, resource).json(&body);
        let reply = broker.send(request).await?;
        let operation = Operation::change(broker, resource, &ids);
        let done = match reply.status {
            StatusCode::OK => format!("Instance {} already exists.", self.instance),
            _ => format!("Created {}.", self.instance),
        };
        let outcome = operation.outcome(&reply, &self.wait).await?;
        outcome.report(output, done)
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
            Some(plan) => {
                Some(Catalog::fetch(broker).await?.service(&ids.service_id)?.plan(plan)?.plan_id)
            }
            None => None,
        };
        let body = UpdateBody { service_id: &ids.service_id, plan_id, parameters };
        let resource = &Resource::instance(&self.instance);
        let request = broker.change(Method::PATCH, resource).json(&body);
        let reply = broker.send(request).await?;
        let operation = Operation::change(broker, resource, &ids);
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
            confirm(&format!("Delete {instance} and everything in it?"), "deleted")?;
        }
        let resource = &Resource::instance(instance);
        let request = broker.change(Method::DELETE, resource).query(&ids);
        let reply = broker.send(request).await?;
        if reply.status == StatusCode::GONE {
            return LastOperation::succeeded(None)
                .report(output, format!("Instance {instance} does not exist."));
        }
        let operation = Operation::deletion(broker, resource, Some(&ids));
        let outcome = operation.outcome(&reply, &self.wait).await?;
        outcome.report(output, format!("Deleted {instance}."))
    }
}
