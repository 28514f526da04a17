//! The settings that are no secret, each both a flag and an environment variable.
//!
//! A value is named after its variable, so that a refusal shows both ways to set it.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use eks_broker_catalog::{HeldCharts, parent_zone, public_cidr_list};
use ipnet::Ipv4Net;
use jiff::SignedDuration;
use url::Url;

const MAX_DURATION: Duration = Duration::from_hours(7 * 24);

/// The settings that only a running broker has a use for.
const SERVING: &[&str] = &[
    "host",
    "port",
    "public_url",
    "max_instances",
    "max_instances_per_org",
    "check_interval",
    "drift_interval",
    "auto_repair",
    "blocked_limit",
    "update_blocked_limit",
    "key_roll_wait",
    "log_level",
    "log_format",
];

const SECRETS: &str = "\
Read from the environment only:
  SECURITY_USER_NAME, SECURITY_USER_PASSWORD      The platform's login. Required
  SECURITY_USER_NAME_2, SECURITY_USER_PASSWORD_2  A second login, during a rotation
  EKS_BROKER_VIEWER_NAME, ..._VIEWER_PASSWORD     A read-only login, for /admin and /metrics
  DATABASE_URL, VCAP_SERVICES                     PostgreSQL, in place of SQLite
  TLS_CERT, TLS_PRIVATE_KEY                       Serve HTTPS; PEM files or PEM text
  AWS_REGION and credentials                      As the AWS SDK reads them";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "serve")]
#[command(after_help = SECRETS)]
pub(crate) struct Args {
    /// The signed Route 53 zone under which each instance gets its own
    #[arg(long, env = "AWS_ZONE", value_name = "AWS_ZONE", value_parser = parent_zone)]
    pub(super) zone: String,

    /// Names this deployment in tags, so that it never takes another's clusters for its own
    #[arg(long, env = "EKS_BROKER_DEPLOYMENT", value_name = "EKS_BROKER_DEPLOYMENT", value_parser = deployment)]
    pub(super) deployment: String,

    /// The public addresses that the broker's traffic comes from, separated by commas
    #[arg(long, env = "EKS_BROKER_EGRESS_CIDRS", value_name = "EKS_BROKER_EGRESS_CIDRS", value_parser = public_cidr_list)]
    pub(super) egress_cidrs: BTreeSet<Ipv4Net>,

    /// The address to listen on [default: 127.0.0.1, or 0.0.0.0 on Cloud Foundry]
    #[arg(long, env = "EKS_BROKER_HOST", value_name = "EKS_BROKER_HOST", value_parser = host)]
    pub(super) host: Option<IpAddr>,

    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "PORT", value_name = "PORT", default_value_t = 8080)]
    pub(super) port: u16,

    /// Where teams' browsers reach the broker. Gives each instance a dashboard_url [default: none]
    #[arg(long, env = "EKS_BROKER_PUBLIC_URL", value_name = "EKS_BROKER_PUBLIC_URL", value_parser = public_url)]
    pub(super) public_url: Option<Url>,

    #[command(flatten)]
    pub(crate) database: super::DatabaseArgs,

    #[command(flatten)]
    pub(crate) pak: super::PakArgs,

    /// A folder that holds the Helm charts, in place of their repositories
    #[arg(long, env = "EKS_BROKER_CHARTS_DIR", value_name = "EKS_BROKER_CHARTS_DIR", value_parser = folder)]
    pub(super) charts_dir: Option<PathBuf>,

    /// A mirror, as HOST or HOST/PATH, that replaces the registry of every pinned image
    #[arg(long, env = "EKS_BROKER_IMAGE_REGISTRY", value_name = "EKS_BROKER_IMAGE_REGISTRY", value_parser = registry)]
    pub(super) image_registry: Option<String>,

    #[command(flatten)]
    pub(super) governance: super::governance::GovernanceArgs,

    #[command(flatten)]
    pub(super) accounts: super::AccountsArgs,

    /// The names of plans to leave out of the catalog, separated by commas
    #[arg(long, env = "EKS_BROKER_HIDDEN_PLANS", value_name = "EKS_BROKER_HIDDEN_PLANS")]
    pub(super) hidden_plans: Option<String>,

    /// The most instances in all [default: no limit]
    #[arg(long, env = "EKS_BROKER_MAX_INSTANCES", value_name = "EKS_BROKER_MAX_INSTANCES")]
    pub(super) max_instances: Option<u32>,

    /// The most instances in one organization [default: no limit]
    #[arg(
        long,
        env = "EKS_BROKER_MAX_INSTANCES_PER_ORG",
        value_name = "EKS_BROKER_MAX_INSTANCES_PER_ORG"
    )]
    pub(super) max_instances_per_org: Option<u32>,

    /// The most that one organization's instances could cost, in US dollars [default: no limit]
    #[arg(
        long,
        env = "EKS_BROKER_MAX_MONTHLY_COST_PER_ORG",
        value_name = "EKS_BROKER_MAX_MONTHLY_COST_PER_ORG", value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub(crate) max_monthly_cost_per_org: Option<u32>,

    #[command(flatten)]
    pub(crate) prices: super::PricesArgs,

    /// How often each instance is checked for its health and its chain of trust
    #[arg(long, env = "EKS_BROKER_CHECK_INTERVAL", value_name = "EKS_BROKER_CHECK_INTERVAL", value_parser = duration, default_value = "1h")]
    pub(super) check_interval: Duration,

    /// How often the check of an instance that is well also looks for drift [default: 12 check intervals]
    #[arg(long, env = "EKS_BROKER_DRIFT_INTERVAL", value_name = "EKS_BROKER_DRIFT_INTERVAL", value_parser = duration)]
    pub(super) drift_interval: Option<Duration>,

    /// Repair the drift that a check finds
    #[arg(long, env = "EKS_BROKER_AUTO_REPAIR", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) auto_repair: bool,

    #[command(flatten)]
    pub(super) pacing: super::PacingArgs,

    #[command(flatten)]
    pub(crate) dns: super::DnsArgs,

    #[command(flatten)]
    pub(crate) logging: crate::logging::Args,
}

impl Args {
    /// Whether this variable is one that clap has insisted on, and may have taken as a flag.
    pub(super) fn provides(&self, variable: &str) -> bool {
        ["AWS_ZONE", "EKS_BROKER_DEPLOYMENT", "EKS_BROKER_EGRESS_CIDRS"].contains(&variable)
    }

    /// For `mut_args` of a command that takes these settings and serves nothing.
    pub(crate) fn hide_serving(arg: clap::Arg) -> clap::Arg {
        let serves = SERVING.contains(&arg.get_id().as_str());
        if serves { arg.hide(true) } else { arg }
    }

    pub(crate) fn cloud(
        &self,
        held_charts: HeldCharts,
    ) -> anyhow::Result<eks_broker_plans::Settings> {
        Ok(eks_broker_plans::Settings {
            accounts: self.accounts.read()?,
            pacing: self.pacing.read(),
            deployment: self.deployment.clone(),
            parent_zone: self.zone.clone(),
            egress_cidrs: self.egress_cidrs.clone(),
            held_charts,
            charts_dir: self.charts_dir.clone(),
            image_registry: self.image_registry.clone(),
            governance: self.governance.clone().into(),
        })
    }
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    let path = std::path::absolute(text.trim()).ok();
    path.filter(|path| path.is_dir()).ok_or("must be a folder that exists")
}

fn registry(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.trim_start_matches("https://").trim_end_matches('/');
    let is_name = |part: &str| {
        let inner = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let edge = |c: char| c.is_ascii_alphanumeric();
        part.starts_with(edge) && part.ends_with(edge) && part.chars().all(inner)
    };
    let mut parts = text.split('/');
    let host = parts.next().unwrap_or_default();
    let is_host = match host.split_once(':') {
        Some((name, port)) => is_name(name) && port.parse::<u16>().is_ok(),
        // A runtime takes a first part with no dot for an account on Docker Hub.
        None => is_name(host) && host.contains('.'),
    };
    if is_host && parts.all(is_name) {
        Ok(text.to_owned())
    } else {
        Err("must be a registry's host, perhaps with a port and a path, such as \
             registry.example.gov/mirror")
    }
}

pub(crate) fn public_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password()) == ("", None)
            && (url.query(), url.fragment()) == (None, None)
    };
    Url::parse(text.trim())
        .ok()
        .filter(is_plain)
        .ok_or("use a URL with no login, query or fragment, such as https://broker.example.gov")
}

pub(crate) fn deployment(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=64).contains(&text.len()) && text.chars().all(fits) {
        Ok(text.to_owned())
    } else {
        Err("use 1 to 64 letters, digits, dots, hyphens or underscores, such as production")
    }
}

fn host(text: &str) -> Result<IpAddr, &'static str> {
    match text.trim() {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        address => address
            .parse()
            .map_err(|_| "use an IP address with no port, such as 127.0.0.1, 0.0.0.0 or ::"),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse::<SignedDuration>().ok();
    parsed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| (Duration::from_millis(1)..=MAX_DURATION).contains(duration))
        .ok_or("use a duration with its unit, from 1ms to 168h, such as 200ms, 5s or 24h")
}
