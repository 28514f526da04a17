//! `upgrade-service`: an update that names only the plan's `maintenance_info`.

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Broker, Id, Resource};
use super::marketplace::{Catalog, Maintenance, PlanIds};
use super::wait::{LastOperation, Operation, WaitFlag};
use crate::cli::confirm::confirm;
use crate::cli::output::{Output, printable};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The instance's id
    instance: Id,
    /// Do not ask first. It asks only at a terminal
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    wait: WaitFlag,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(flatten)]
    ids: PlanIds,
    maintenance_info: Option<Maintenance>,
}

impl Args {
    pub(super) async fn run(self, broker: &Broker, output: Output) -> Result<()> {
        let name = &self.instance;
        let resource = &Resource::instance(&self.instance);
        let fetched = broker.get(resource).await?.read();
        let Instance { ids, maintenance_info: current } =
            fetched.with_context(|| format!("cannot learn the plan and version of {name}"))?;
        let catalog = Catalog::fetch(broker).await?;
        let mut plans = catalog.service(&ids.service_id)?.plans.iter();
        let plan = plans.find(|plan| plan.id == ids.plan_id).with_context(|| {
            format!("the plan of {name} is no longer offered: move it with update-service -p")
        })?;
        let Some(upgrade) = plan.upgrade_from(current.as_ref()) else {
            return LastOperation::succeeded(None)
                .report(output, "No upgrade is available.".into());
        };
        if !self.force {
            let about = upgrade.description.as_deref().unwrap_or_default();
            let question = format!("{about} Upgrade {name} to {}?", upgrade.version);
            confirm(&printable(question.trim_start()), "upgraded")?;
        }
        let body = json!({
            "service_id": ids.service_id,
            "plan_id": ids.plan_id,
            "maintenance_info": upgrade,
            "previous_values": {"plan_id": ids.plan_id, "maintenance_info": current},
        });
        let request = broker.change(Method::PATCH, resource).json(&body);
        let reply = broker.send(request).await?;
        let operation = Operation::change(broker, resource, &ids);
        let outcome = operation.outcome(&reply, &self.wait).await?;
        outcome.report(output, format!("Upgraded {name}."))
    }
}
