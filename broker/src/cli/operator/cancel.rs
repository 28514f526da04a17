//! `eks-broker cancel`.

use std::process::ExitCode;

use anyhow::Result;

use super::view::Operation;
use super::{DATABASE_HELP, Operator, attach, find, refusal};
use crate::cli::output::Output;
use crate::model::Kind;
use crate::service;
use crate::settings::DatabaseArgs;

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name
    instance: String,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    operator: Operator,

    #[command(flatten)]
    database: DatabaseArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let store = attach(&self.database).await?;
        let report = find::living(&store, &self.instance).await?;
        let operation_id = service::cancel(&store, &report.id, &self.operator.caller()).await;
        let operation_id = operation_id.map_err(refusal)?;
        let event = store.session().await?.event(&operation_id).await?;
        let next = match event.status.kind {
            Kind::Provision => "What was built stays, and bills, until the instance is deleted.",
            Kind::Deprovision => {
                "What is left stays, and bills, until the instance is deleted again."
            }
            Kind::RollKey => {
                "The zone stays valid. The broker takes the roll up again after the next update or check interval. `eks-broker roll-key` does so now."
            }
            Kind::RetireZone => {
                "The instance's own domain is not affected. The broker tries again after a scheduled check."
            }
            Kind::Hibernate | Kind::Wake => {
                "The schedule tries again in half an hour. An update that names `hibernated` overrules it."
            }
            Kind::Update
            | Kind::Domains
            | Kind::Upgrade
            | Kind::Repair
            | Kind::Rename
            | Kind::Refresh
            | Kind::Backup
            | Kind::Sweep
            | Kind::Bind
            | Kind::Revoke
            | Kind::RevokeUnknown
            | Kind::Recover => {
                "The instance can be used, and keeps its earlier plan and parameters. What had been changed stays so."
            }
        };
        let operation = Operation::from(&event);
        let text = format!("{}\n{next}", operation.outcome(report.name()));
        self.output.show(&operation, &text)?;
        Ok(ExitCode::SUCCESS)
    }
}
