//! The log: one line for each event, on standard output.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "logging")]
pub(crate) struct Args {
    /// error, warn, info, debug or trace
    #[arg(
        long,
        env = "EKS_BROKER_LOG_LEVEL",
        value_name = "EKS_BROKER_LOG_LEVEL",
        default_value = "info"
    )]
    log_level: Level,

    /// How log lines are written
    #[arg(
        long,
        env = "EKS_BROKER_LOG_FORMAT",
        value_name = "EKS_BROKER_LOG_FORMAT",
        default_value = "json",
        ignore_case = true
    )]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Json,
    Text,
}

pub(crate) fn start(args: &Args) {
    let lines = tracing_subscriber::fmt::layer().with_ansi(false);
    let lines = match args.log_format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines).with(own_crates(args.log_level)).init();
}

/// Dependencies log headers, bodies and connection settings, some even as warnings, so no
/// setting lets them speak. Their errors reach the log as the causes of ours.
fn own_crates(level: Level) -> Targets {
    Targets::new().with_target("eks_broker", level)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_are_silent_at_every_level() {
        let filter = own_crates(Level::TRACE);
        assert!(filter.would_enable("eks_broker::runner", &Level::TRACE));
        assert!(filter.would_enable("eks_broker_plans::graph", &Level::TRACE));
        for target in ["aws_sigv4", "kube_client", "hyper", "sqlx::query", "log"] {
            assert!(!filter.would_enable(target, &Level::ERROR), "{target}");
        }
    }
}
