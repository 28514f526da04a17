//! `eks-broker dns-check`: prints a name's chain of trust.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use eks_broker_dnssec::Validator;

#[derive(clap::Args)]
pub struct Args {
    /// A zone, or any name within one
    name: String,

    /// Print the chain as JSON
    #[arg(long)]
    json: bool,

    /// Recursive resolvers, as IP or IP:PORT with commas between [default: the system's]
    #[arg(long, env = "EKS_BROKER_DNS_RESOLVERS", value_name = "LIST")]
    resolvers: Option<String>,

    /// A file of DNSKEY records to trust [default: the root zone's keys]
    #[arg(long, env = "EKS_BROKER_DNS_TRUST_ANCHOR", value_name = "FILE")]
    trust_anchor: Option<PathBuf>,
}

/// Succeeds only if the chain is secure.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let validator = Validator::new(args.resolvers.as_deref(), args.trust_anchor.as_deref())?;
    let chain = validator.check_name(&args.name).await;
    let report = if args.json { serde_json::to_string_pretty(&chain)? } else { chain.to_string() };
    writeln!(io::stdout(), "{report}")?;
    Ok(if chain.is_secure() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
