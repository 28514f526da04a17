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
    #[arg(value_parser = PossibleValuesParser::new(Policies::NAMES.into_iter().chain([Policies::WORKLOAD_BOUNDARY, Policies::ACCOUNTS])))]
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
    let inputs = args.policy.inputs(args.policy.pak.load()?)?;
    let only = args.name.as_deref();
    let policies = Policies::look_up(&inputs, only).await?;
    let json = match only {
        Some(name) => serde_json::to_string_pretty(policies.get(name).context(why_missing(name))?)?,
        None => serde_json::to_string_pretty(&policies)?,
    };
    writeln!(io::stdout(), "{json}")?;
    Ok(ExitCode::SUCCESS)
}

fn why_missing(name: &str) -> &'static str {
    match name {
        Policies::ACCOUNTS => {
            "only the broker's own account has that policy, and only with EKS_BROKER_ACCOUNTS"
        }
        _ => {
            "no plan has workload_identities, so no role needs that boundary. Check EKS_BROKER_PAK"
        }
    }
}
