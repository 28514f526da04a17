//! `eks-broker iam-policy`: prints the broker's policies and its roles' boundary.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use eks_broker_plans::Policies;

use crate::settings::PolicyArgs;

#[derive(clap::Args)]
#[command(after_help = "It asks AWS for the account and the zone's id, and changes nothing.")]
#[command(mut_args = describe_zone)]
pub(super) struct Args {
    /// Print only this document [default: all, in one object by name]
    #[arg(value_parser = PossibleValuesParser::new(Policies::NAMES.into_iter().chain([Policies::WORKLOAD_BOUNDARY])))]
    name: Option<String>,

    #[command(flatten)]
    policy: PolicyArgs,
}

/// `mut_arg` would move the flag to the end of the usage.
fn describe_zone(arg: clap::Arg) -> clap::Arg {
    if arg.get_id() == "zone" {
        arg.help("The parent zone, which the policies protect")
    } else {
        arg
    }
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policy = args.policy;
    let catalog = policy.pak.load()?;
    let governance = policy.governance.into();
    let only = args.name.as_deref();
    let policies =
        Policies::look_up(&policy.deployment, &policy.zone, &governance, &catalog, only).await?;
    let json = match only {
        Some(name) => serde_json::to_string_pretty(policies.get(name).context(
            "no plan has workload_identities, so no role needs that boundary. Check EKS_BROKER_PAK",
        )?)?,
        None => serde_json::to_string_pretty(&policies)?,
    };
    writeln!(io::stdout(), "{json}")?;
    Ok(ExitCode::SUCCESS)
}
