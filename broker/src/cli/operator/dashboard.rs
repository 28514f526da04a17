//! `eks-broker dashboard`: an instance's link, or a new one in its place.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use url::Url;

use super::{DATABASE_HELP, attach, find};
use crate::cli::output::Output;
use crate::cli::progress::note;
use crate::http::dashboard_url;
use crate::settings::{DatabaseArgs, public_url};

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name
    instance: String,
    /// Make a new link. The old one stops working at once
    #[arg(long)]
    replace: bool,
    /// Where teams' browsers reach the broker
    #[arg(long, env = "EKS_BROKER_PUBLIC_URL", value_name = "EKS_BROKER_PUBLIC_URL", value_parser = public_url)]
    public_url: Url,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let store = attach(&self.database).await?;
        let report = find::living(&store, &self.instance).await?;
        let cluster_id = &report.instance.cluster_id;
        let mut session = store.session().await?;
        if self.replace {
            session.replace_dashboard_key(cluster_id).await?;
            note(
                "The old link is closed. The platform shows this one after the instance's next update.",
            );
        }
        let url = dashboard_url(&self.public_url, &session.dashboard_key(cluster_id).await?);
        self.output.show(&json!({ "dashboard_url": url }), &url)?;
        Ok(ExitCode::SUCCESS)
    }
}
