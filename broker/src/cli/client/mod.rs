//! `eks-broker client`: `cf`'s service verbs, spoken straight to any Open Service Broker.
//!
//! It keeps no state, and shares no wire type with the server, so it cannot share its mistakes.

mod api;
mod bindings;
mod credential_files;
pub(super) mod examples;
mod instances;
mod marketplace;
pub(super) mod parameters;
mod show;
mod upgrade;
mod wait;

use std::process::ExitCode;

use crate::cli::output::Output;
use api::Broker;

#[derive(clap::Args)]
#[command(after_help = "The login comes from SECURITY_USER_NAME and SECURITY_USER_PASSWORD.")]
pub struct Args {
    /// The broker's address [default: http://127.0.0.1:$PORT, or port 8080]
    #[arg(long, global = true, env = "EKS_BROKER_URL", hide_env_values = true)]
    url: Option<String>,

    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the services and plans
    Marketplace(marketplace::Args),
    /// Create an instance
    CreateService(instances::Create),
    /// Show an instance and its last operation
    Service(show::Args),
    /// Change an instance's plan or parameters
    UpdateService(instances::Update),
    /// Bring an instance to its plan's current versions
    UpgradeService(upgrade::Args),
    /// Delete an instance, even one that is unfinished or has failed
    DeleteService(instances::Delete),
    /// Create a binding and print its credentials
    #[command(visible_alias = "create-service-key")]
    BindService(bindings::Bind),
    /// Print a binding's credentials again
    ServiceKey(bindings::Show),
    /// Delete a binding, which revokes its credentials
    #[command(visible_alias = "delete-service-key")]
    UnbindService(bindings::Unbind),
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let broker = &Broker::new(args.url.as_deref())?;
    let output = Output { json: args.json };
    match args.verb {
        Verb::Marketplace(verb) => verb.run(broker, output).await,
        Verb::CreateService(verb) => verb.run(broker, output).await,
        Verb::Service(verb) => verb.run(broker, output).await,
        Verb::UpdateService(verb) => verb.run(broker, output).await,
        Verb::UpgradeService(verb) => verb.run(broker, output).await,
        Verb::DeleteService(verb) => verb.run(broker, output).await,
        Verb::BindService(verb) => verb.run(broker, output).await,
        Verb::ServiceKey(verb) => verb.run(broker).await,
        Verb::UnbindService(verb) => verb.run(broker, output).await,
    }?;
    Ok(ExitCode::SUCCESS)
}
