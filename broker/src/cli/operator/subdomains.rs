//! `eks-broker subdomains`: the names of deleted instances that are held for their organizations.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use eks_broker_catalog::quoted;

use super::view::timestamp;
use super::{DATABASE_HELP, attach};
use crate::cli::output::{Output, listing};
use crate::settings::DatabaseArgs;

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// Let any organization take this subdomain, or this whole domain
    #[arg(long, value_name = "SUBDOMAIN")]
    release: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let store = attach(&self.database).await?;
        let mut session = store.session().await?;
        let mut holds = session.held_subdomains().await?;
        let Some(typed) = &self.release else {
            let rows = holds.iter().map(|held| {
                let name = held.subdomain.clone();
                let owner = held.organization_guid.clone();
                [name, owner, timestamp(held.held_until)]
            });
            let header = ["SUBDOMAIN", "ORGANIZATION", "HELD UNTIL"];
            self.output.show(&holds, &listing(header, rows, "No subdomain is held."))?;
            return Ok(ExitCode::SUCCESS);
        };
        let name = typed.trim().trim_end_matches('.').to_ascii_lowercase();
        holds.retain(|held| {
            name == held.subdomain || name == format!("{}.{}", held.subdomain, held.parent_zone)
        });
        ensure!(
            !holds.is_empty(),
            "{} is not held. A hold begins once an instance is deleted, and `eks-broker \
             subdomains` lists them",
            quoted(typed)
        );
        for held in &holds {
            session.release_subdomain(held).await?;
        }
        self.output.show(&holds, &format!("Released {name}."))?;
        Ok(ExitCode::SUCCESS)
    }
}
