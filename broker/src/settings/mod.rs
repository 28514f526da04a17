//! The settings of `eks-broker serve`.
//!
//! Secrets come from the environment alone, since any user of a host can read a process's
//! flags, and no refusal repeats one.

mod accounts;
mod args;
mod database;
mod dns;
mod governance;
mod pacing;
mod pak;
mod prices;
#[cfg(test)]
mod tests;
mod tls;
mod unknown;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, anyhow, bail, ensure};
use eks_broker_catalog::{Catalog, MAX_ADDED_TAGS, quoted};
use url::{Host, Url};

pub(crate) use accounts::AccountsArgs;
pub(crate) use args::{Args, deployment, duration, public_url};
pub(crate) use database::DatabaseArgs;
pub(crate) use dns::DnsArgs;
pub(crate) use governance::PolicyArgs;
pub(crate) use pacing::PacingArgs;
pub(crate) use pak::{PakArgs, check_polling_durations};
pub(crate) use prices::PricesArgs;
pub(crate) use unknown::UnknownVariable;

use crate::http::Login;
use crate::http::{Listener, Viewing};
use crate::runner::CheckSettings;
use crate::service::InstanceLimits;
use crate::store::Database;

const PASSWORDS: [&str; 3] =
    ["SECURITY_USER_PASSWORD", "SECURITY_USER_PASSWORD_2", "EKS_BROKER_VIEWER_PASSWORD"];
const CHECKS_FOR_EACH_DRIFT: u32 = 12;
const MIN_PASSWORD_CHARS: usize = 16;

pub(crate) struct Settings {
    pub cloud: eks_broker_plans::Settings,
    pub catalog: Catalog,
    pub limits: InstanceLimits,
    pub checks: CheckSettings,
    pub database: Database,
    pub listener: Listener,
    pub logins: Vec<Login>,
    pub viewing: Viewing,
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Clone, Copy)]
struct Environment<'a>(Lookup<'a>);

impl Environment<'_> {
    /// Without the white space that a file or a paste leaves around it. Blank counts as unset.
    fn get(self, name: &str) -> anyhow::Result<Option<String>> {
        let Some(value) = (self.0)(name) else {
            return Ok(None);
        };
        let value = value.into_string().map_err(|_| anyhow!("{name} is not valid UTF-8"))?;
        Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty()))
    }

    fn pair(self, first: &str, second: &str) -> anyhow::Result<Option<(String, String)>> {
        match (self.get(first)?, self.get(second)?) {
            (Some(first), Some(second)) => Ok(Some((first, second))),
            (None, None) => Ok(None),
            (Some(_), None) => bail!("{first} is set, so {second} must be set too"),
            (None, Some(_)) => bail!("{second} is set, so {first} must be set too"),
        }
    }

    fn login(self, user_setting: &str, password_setting: &str) -> anyhow::Result<Option<Login>> {
        let Some((user, password)) = self.pair(user_setting, password_setting)? else {
            return Ok(None);
        };
        ensure!(
            !user.contains(':'),
            "{user_setting} must not contain a colon, which basic auth cannot carry"
        );
        Ok(Some(Login::new(&user, &password)))
    }

    fn is_cloud_foundry(self) -> bool {
        (self.0)("VCAP_APPLICATION").is_some()
    }
}

impl Settings {
    pub(crate) fn read(args: Args, lookup: Lookup<'_>) -> anyhow::Result<Self> {
        let environment = Environment(lookup);
        let logins = logins(environment)?;
        let pak = args.pak.open()?;
        let mut catalog = pak.catalog;
        let hidden = args.hidden_plans.as_deref().unwrap_or_default().split(',');
        let hidden: Vec<_> = hidden.map(str::trim).filter(|name| !name.is_empty()).collect();
        catalog.hide_plans(&hidden).map_err(|why| anyhow!("EKS_BROKER_HIDDEN_PLANS: {why}"))?;
        check_polling_durations(&catalog, args.pacing.read().blocked_limit)?;
        let cloud = args.cloud(pak.charts)?;
        check_tag_counts(&catalog, &cloud.governance.extra_tags)?;
        for name in catalog.required_env_variables() {
            ensure!(
                args.provides(name) || environment.get(name)?.is_some(),
                "{name} is not set, and the manifest lists it under required_env_variables"
            );
        }
        let default_host = if environment.is_cloud_foundry() {
            Ipv4Addr::UNSPECIFIED
        } else {
            Ipv4Addr::LOCALHOST
        };
        let host = args.host.unwrap_or(default_host.into());
        if is_reachable_by_others(host, args.public_url.as_ref()) {
            check_passwords(environment)?;
        }
        Ok(Self {
            catalog,
            viewing: Viewing {
                viewer: viewer(environment, &logins)?,
                public_url: args.public_url.clone(),
            },
            logins,
            limits: InstanceLimits {
                total: args.max_instances,
                per_organization: args.max_instances_per_org,
                monthly_cost_per_organization: args.max_monthly_cost_per_org,
            },
            checks: CheckSettings {
                check_interval: args.check_interval,
                drift_interval: args
                    .drift_interval
                    .unwrap_or(args.check_interval * CHECKS_FOR_EACH_DRIFT),
                auto_repair: args.auto_repair,
            },
            database: database::choose(&args.database, environment)?,
            listener: Listener {
                address: SocketAddr::new(host, args.port),
                tls: tls::config(environment)?,
            },
            cloud,
        })
    }
}

fn check_tag_counts(catalog: &Catalog, operators: &BTreeMap<String, String>) -> anyhow::Result<()> {
    for plan in catalog.services().iter().flat_map(|service| &service.plans) {
        let own = plan.default_spec().map_or(0, |spec| spec.tags.len());
        ensure!(
            own + operators.len() <= MAX_ADDED_TAGS,
            "plan {} has {own} tags and EKS_BROKER_EXTRA_TAGS {}. AWS has room for \
             {MAX_ADDED_TAGS} beside the broker's and EKS's, so drop some",
            quoted(&plan.name),
            operators.len()
        );
    }
    Ok(())
}

/// A public URL tells of a proxy in front of a broker that itself listens on loopback.
fn is_reachable_by_others(host: IpAddr, public_url: Option<&Url>) -> bool {
    let is_published = match public_url.and_then(Url::host) {
        None => false,
        Some(Host::Domain(name)) => name != "localhost",
        Some(Host::Ipv4(address)) => !address.is_loopback(),
        Some(Host::Ipv6(address)) => !address.is_loopback(),
    };
    is_published || !host.to_canonical().is_loopback()
}

fn check_passwords(environment: Environment<'_>) -> anyhow::Result<()> {
    for setting in PASSWORDS {
        let password = environment.get(setting)?;
        ensure!(
            password.is_none_or(|password| password.chars().count() >= MIN_PASSWORD_CHARS),
            "{setting} has fewer than {MIN_PASSWORD_CHARS} characters, and the broker can be \
             reached from beyond loopback. Set a longer one, such as `openssl rand -hex 24` prints"
        );
    }
    Ok(())
}

fn viewer(environment: Environment<'_>, platforms: &[Login]) -> anyhow::Result<Option<Login>> {
    let viewer = environment.login("EKS_BROKER_VIEWER_NAME", "EKS_BROKER_VIEWER_PASSWORD")?;
    ensure!(
        !platforms.iter().any(|login| Some(login) == viewer.as_ref()),
        "EKS_BROKER_VIEWER_NAME and EKS_BROKER_VIEWER_PASSWORD are the same as a platform's \
         login, so they would not be read-only. Choose others"
    );
    Ok(viewer)
}

fn logins(environment: Environment<'_>) -> anyhow::Result<Vec<Login>> {
    let login = |user, password| environment.login(user, password);
    let first = login("SECURITY_USER_NAME", "SECURITY_USER_PASSWORD")?.context(
        "SECURITY_USER_NAME and SECURITY_USER_PASSWORD are not set. They are the login that \
         platforms use, and there is no default",
    )?;
    let second = login("SECURITY_USER_NAME_2", "SECURITY_USER_PASSWORD_2")?;
    Ok([first].into_iter().chain(second).collect())
}
