//! `eks-broker instances`.

use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;

use super::view::Instance;
use super::{DATABASE_HELP, attach};
use crate::cli::output::{Output, listing};
use crate::settings::{DatabaseArgs, PakArgs};

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// List the deleted instances instead
    #[arg(long)]
    deleted: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    pak: PakArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let catalog = self.pak.load()?;
        let mut session = attach(&self.database).await?.session().await?;
        let reports =
            if self.deleted { session.deleted_instances().await? } else { session.fleet().await? };
        let running = session.running_events().await?;
        let instances =
            reports.iter().map(|report| Instance::new(report, &catalog, &running)).collect_vec();
        let header =
            ["NAME", "ORG/SPACE", "PLAN", "KUBERNETES", "STATE", "HEALTH", "UPGRADE", "ID"];
        let text = listing(header, instances.iter().map(row), "No instances.");
        self.output.show(&instances, &text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn row(instance: &Instance) -> [String; 8] {
    let upgrade = instance.available_upgrade.as_ref().map(|_| "available");
    [
        instance.name.clone(),
        format!("{}/{}", instance.organization, instance.space),
        instance.plan.as_ref().unwrap_or(&instance.plan_id).clone(),
        instance.kubernetes_version.as_deref().unwrap_or("-").into(),
        instance.condition(),
        instance.health_summary(),
        upgrade.unwrap_or("-").into(),
        instance.id.to_string(),
    ]
}
