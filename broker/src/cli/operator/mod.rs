//! The operator's commands. They work on the broker's database, beside a running broker.
//!
//! A command changes no cluster by itself. It stores an operation, as a request does, and a broker
//! carries that out, so a command can be interrupted at any time.

mod access;
mod backup;
mod backups;
mod bindings;
mod cancel;
mod costs;
mod dashboard;
mod find;
mod follow;
mod found_backups;
mod instances;
mod orphans;
mod preview;
mod recover;
mod revoke;
mod show;
mod subdomains;
mod unread;
mod upgrade;
mod upkeep;
mod view;

use std::process::ExitCode;

use anyhow::{Result, anyhow};

use self::upkeep::Upkeep;
use crate::service::{Caller, RequestError};
use crate::settings::DatabaseArgs;
use crate::store::Store;
use crate::text;

const DATABASE_HELP: &str =
    "For PostgreSQL it reads DATABASE_URL or VCAP_SERVICES, as `serve` does. It needs no login.";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the instances, with their state and health
    Instances(instances::Args),
    /// Show one instance, with its bindings and history, even after it was deleted
    Show(show::Args),
    /// Estimate what the fleet costs in a month, by organization, space or plan
    Costs(costs::Args),
    /// List the bindings, and who asked for each
    Bindings(bindings::Args),
    /// Show who can get in to an instance, under the names that its audit log uses
    Access(Box<access::Args>),
    /// End bindings' access, without the platform
    Revoke(revoke::Args),
    /// Show what a provision, an update or a changed pak would add, change and destroy
    Preview(Box<preview::Args>),
    /// Undo an instance's drift. It changes no version and deletes nothing
    Repair(upkeep::Args),
    /// Give an instance's zone a new key-signing key now, as the broker does each year
    RollKey(upkeep::Args),
    /// Bring an instance, or all of them, to the versions that their plans now pin
    Upgrade(upgrade::Args),
    /// Stop the operation that is running on an instance, so that its team can act again
    Cancel(cancel::Args),
    /// Find what this deployment has in AWS that no instance holds, or delete one such cluster
    Orphans(orphans::Args),
    /// Show what the database lacks or has stale, by the clusters' own records, or rebuild it
    Recover(Box<recover::Args>),
    /// List the freed subdomains that are held for their organizations, or release one
    Subdomains(subdomains::Args),
    /// Print an instance's dashboard link, or replace it
    Dashboard(dashboard::Args),
    /// List instances' backups, take or delete one, waive a last one, or let another space restore
    Backups(backups::Args),
    /// Copy the SQLite database whole, also while the broker runs
    Backup(backup::Args),
}

impl Command {
    pub(super) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Instances(args) => args.run().await,
            Self::Show(args) => args.run().await,
            Self::Costs(args) => args.run().await,
            Self::Bindings(args) => args.run().await,
            Self::Revoke(args) => args.run().await,
            Self::Preview(args) => args.run().await,
            Self::Repair(args) => args.run(Upkeep::Repair).await,
            Self::RollKey(args) => args.run(Upkeep::RollKey).await,
            Self::Access(args) => args.run().await,
            Self::Upgrade(args) => args.run().await,
            Self::Cancel(args) => args.run().await,
            Self::Orphans(args) => args.run().await,
            Self::Recover(args) => args.run().await,
            Self::Subdomains(args) => args.run().await,
            Self::Dashboard(args) => args.run().await,
            Self::Backups(args) => args.run().await,
            Self::Backup(args) => args.run().await,
        }
    }
}

async fn attach(database: &DatabaseArgs) -> Result<Store> {
    Store::attach(&database.locate()?).await
}

/// Unlike a platform, the operator may hear why the database failed.
fn refusal(error: RequestError) -> anyhow::Error {
    match error {
        RequestError::Store(error) => error.into(),
        other => anyhow!(text::description(&other.to_string())),
    }
}

#[derive(clap::Args)]
struct Operator {
    /// Your name, for the history [default: $USER]
    #[arg(long, env = "EKS_BROKER_OPERATOR", value_name = "NAME")]
    operator: Option<String>,
}

impl Operator {
    fn caller(&self) -> Caller {
        let name = self.operator.clone().or_else(|| std::env::var("USER").ok());
        let identity = format!("operator {}", name.unwrap_or_default().trim());
        Caller { can_poll: true, identity: Some(identity.trim_end().to_owned()) }
    }
}
