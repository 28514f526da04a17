//! The verbs for bindings, which are also service keys.

use anyhow::Result;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::api::{Broker, Id, Reply, Resource};
use super::credential_files::{CredentialFile, FileFlags};
use super::marketplace::PlanHint;
use super::parameters::ParametersFlag;
use super::wait::{LastOperation, Operation, State, WaitFlag};
use crate::cli::output::{Output, print_json};

#[derive(clap::Args)]
struct Names {
    /// The instance's id
    instance: Id,
    /// The binding's name, which is also its id
    binding: Id,
}

impl Names {
    fn resource(&self) -> Resource {
        Resource::binding(&self.instance, &self.binding)
    }
}

#[derive(clap::Args)]
pub(super) struct Bind {
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    parameters: ParametersFlag,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    hint: PlanHint,
    #[command(flatten)]
    wait: WaitFlag,
}

impl Bind {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let parameters = self.parameters.read()?;
        let files = self.files.prepare()?;
        let ids = self.hint.ids(broker, &self.names.instance).await?;
        let body =
            json!({"service_id": ids.service_id, "plan_id": ids.plan_id, "parameters": parameters});
        let resource = &self.names.resource();
        let request = broker.change(Method::PUT, resource).json(&body);
        let mut reply = broker.send(request).await?;
        if reply.status == StatusCode::ACCEPTED {
            let operation = Operation::change(broker, resource, &ids);
            let outcome = operation.outcome(&reply, &self.wait).await?;
            if outcome.state != State::Succeeded {
                return outcome.report(output, String::new());
            }
            reply = broker.get(resource).await?;
        }
        deliver(&reply, files)
    }
}

#[derive(clap::Args)]
pub(super) struct Show {
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    files: FileFlags,
}

impl Show {
    pub(super) async fn run(self, broker: &Broker) -> Result<()> {
        let files = self.files.prepare()?;
        deliver(&broker.get(&self.names.resource()).await?, files)
    }
}

#[derive(Deserialize)]
struct Binding {
    #[serde(default)]
    credentials: Map<String, Value>,
}

fn deliver(reply: &Reply, files: Vec<CredentialFile>) -> Result<()> {
    let Binding { credentials } = reply.read()?;
    if files.is_empty() {
        return print_json(&credentials);
    }
    for file in files {
        file.write(&credentials)?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub(super) struct Unbind {
    #[command(flatten)]
    names: Names,
    /// Accepted for scripts written for cf; this command never asks
    #[arg(short = 'f', long = "force")]
    _force: bool,
    #[command(flatten)]
    hint: PlanHint,
    #[command(flatten)]
    wait: WaitFlag,
}

impl Unbind {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let Names { instance, binding } = &self.names;
        let ids = self.hint.ids(broker, instance).await?;
        let resource = &self.names.resource();
        let request = broker.change(Method::DELETE, resource).query(&ids);
        let reply = broker.send(request).await?;
        if reply.status == StatusCode::GONE {
            return LastOperation::succeeded(None)
                .report(output, format!("Binding {binding} of {instance} does not exist."));
        }
        let operation = Operation::deletion(broker, resource, Some(&ids));
        let outcome = operation.outcome(&reply, &self.wait).await?;
        outcome.report(output, format!("Deleted binding {binding} of {instance}."))
    }
}
