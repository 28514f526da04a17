//! `eks-broker revoke`: an unbind that the platform did not ask for.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;
use eks_broker_catalog::quoted;
use itertools::Itertools;

use super::bindings::Choice;
use super::follow::{Job, Wait};
use super::view::Operation;
use super::{DATABASE_HELP, Operator, attach, find, refusal};
use crate::cli::output::Output;
use crate::model::BindingId;
use crate::runner::NONE_UNKNOWN;
use crate::service;
use crate::settings::DatabaseArgs;

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
#[command(group = ArgGroup::new("which").required(true).args(["bindings", "all", "requested_by"]))]
#[command(override_usage = "eks-broker revoke INSTANCE BINDING...
       eks-broker revoke INSTANCE --all
       eks-broker revoke [INSTANCE] --requested-by USER")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Ids, as `eks-broker bindings` lists them
    #[arg(value_name = "BINDING")]
    bindings: Vec<BindingId>,
    /// Every token in its cluster, even one that the database does not know
    #[arg(long, requires = "instance")]
    all: bool,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        const HINT: &str =
            "so nothing was revoked. `eks-broker bindings` lists those that are left";
        let store = attach(&self.database).await?;
        let mut chosen = self.choice.bindings(&store).await?;
        let mut named = self.bindings.iter();
        if let Some(id) = named.find(|id| !chosen.iter().any(|binding| binding.id == **id)) {
            bail!("the instance has no binding {}, {HINT}", quoted(id));
        }
        chosen.retain(|binding| self.bindings.is_empty() || self.bindings.contains(&binding.id));
        // A mistyped user must not look like one whose access has ended.
        ensure!(self.all || !chosen.is_empty(), "that user has no binding, {HINT}");

        let caller = self.operator.caller();
        let mut jobs = Vec::new();
        for binding in chosen {
            let revoked = service::revoke(&store, &binding.instance_id, &binding.id, &caller);
            jobs.extend(revoked.await.map_err(refusal)?.map(|operation_id| Job {
                subject: format!("{} of {}", binding.id, binding.instance_name),
                operation_id,
            }));
        }
        if let Some(typed) = self.choice.instance.as_ref().filter(|_| self.all) {
            let report = find::any(&store, typed).await?;
            let revoked = service::revoke_unknown(&store, &report.id, &caller);
            jobs.extend(revoked.await.map_err(refusal)?.map(|operation_id| Job {
                subject: format!("any other token of {}", report.name()),
                operation_id,
            }));
        }
        let mut events = self.wait.follow(&store, &jobs).await?;
        // It is the last, so the others still line up with their jobs.
        events.pop_if(|last| last.status.description == NONE_UNKNOWN);
        let operations = events.iter().map(Operation::from).collect_vec();
        let outcomes = operations.iter().zip(&jobs);
        let text = if events.is_empty() {
            "No bindings.".to_owned()
        } else {
            outcomes.map(|(done, job)| done.outcome(&job.subject)).join("\n")
        };
        self.output.show(&operations, &text)?;
        Ok(self.wait.status(&events))
    }
}
