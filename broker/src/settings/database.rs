//! Which database, and how it is reached.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use eks_broker_catalog::quoted;
use itertools::Itertools;
use serde_json::Value;
use sqlx::postgres::PgSslMode;
use url::Url;

use super::Environment;
use crate::store::Database;

const DEFAULT_PATH: &str = "eks-broker.db";

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DatabaseArgs {
    /// The SQLite file [default: eks-broker.db]
    #[arg(long, env = "DB_PATH", value_name = "DB_PATH")]
    db_path: Option<PathBuf>,

    /// A PEM file of authorities to verify PostgreSQL's certificate and name against
    #[arg(long, env = "EKS_BROKER_DATABASE_CA", value_name = "EKS_BROKER_DATABASE_CA")]
    database_ca: Option<PathBuf>,

    /// Which of several PostgreSQL services in VCAP_SERVICES is the broker's, by its name
    #[arg(long, env = "EKS_BROKER_DATABASE_SERVICE", value_name = "EKS_BROKER_DATABASE_SERVICE")]
    database_service: Option<String>,
}

impl DatabaseArgs {
    /// The database that these settings and the process's environment name.
    pub(crate) fn locate(&self) -> anyhow::Result<Database> {
        choose(self, Environment(&|name| std::env::var_os(name)))
    }
}

pub(super) fn choose(
    args: &DatabaseArgs,
    environment: Environment<'_>,
) -> anyhow::Result<Database> {
    let bound = bound_databases(environment)?;
    let own = environment.get("DATABASE_URL")?;
    let found = match (own, args.database_service.as_deref().map(str::trim)) {
        (Some(url), None) if !is_the_platforms(&url, &bound) => Some(("DATABASE_URL", url)),
        (_, name) => among(bound, name)?.map(|url| ("VCAP_SERVICES", url)),
    };
    let Some((source, url)) = found else {
        ensure!(
            !environment.is_cloud_foundry(),
            "SQLite cannot be used on Cloud Foundry: an app's disk is wiped at every restart, and \
             the broker would forget its clusters. Bind a PostgreSQL service to this app, or set DATABASE_URL"
        );
        ensure!(
            args.database_ca.is_none(),
            "EKS_BROKER_DATABASE_CA is for PostgreSQL, but DATABASE_URL is not set"
        );
        return Ok(Database::Sqlite(args.db_path.clone().unwrap_or_else(|| DEFAULT_PATH.into())));
    };
    ensure!(
        args.db_path.is_none(),
        "both DB_PATH and {source} name a database. Unset the one that does not hold the broker's state"
    );
    ensure!(
        is_postgres(&url),
        "{source} must start with postgres:// or postgresql://. For SQLite, set DB_PATH instead"
    );
    let mut url = Url::parse(&url).ok().filter(is_unambiguous).with_context(|| {
        format!("{source} is not a valid URL. Percent-encode any of @ : / ? # in its password")
    })?;
    insist_on_tls(&mut url, args.database_ca.as_deref(), environment)?;
    Ok(Database::Postgres(String::from(url).into()))
}

fn is_postgres(url: &str) -> bool {
    url.starts_with("postgres://") || url.starts_with("postgresql://")
}

/// A bare `/` or `#` in a password can leave a valid URL, with part of the password where an
/// error would repeat it.
fn is_unambiguous(url: &Url) -> bool {
    url.fragment().is_none() && !url.path().contains('@')
}

/// The driver's default would fall back to plain text, as it does for a misspelt `PGSSLMODE`.
fn insist_on_tls(
    url: &mut Url,
    authorities: Option<&Path>,
    environment: Environment<'_>,
) -> anyhow::Result<()> {
    if let Some(path) = authorities {
        std::fs::File::open(path)
            .with_context(|| format!("cannot read {} (EKS_BROKER_DATABASE_CA)", path.display()))?;
        url.query_pairs_mut()
            .append_pair("sslrootcert", &path.to_string_lossy())
            .append_pair("sslmode", "verify-full");
    }
    let is_mode = |key: &str| key == "sslmode" || key == "ssl-mode";
    if !url.query_pairs().any(|(key, _)| is_mode(&key)) {
        let mode = environment.get("PGSSLMODE")?;
        let mode = mode.as_deref().unwrap_or("verify-full");
        ensure!(
            mode.parse::<PgSslMode>().is_ok(),
            "PGSSLMODE must be verify-full, verify-ca, require, prefer, allow or disable"
        );
        url.query_pairs_mut().append_pair("sslmode", mode);
    }
    Ok(())
}

struct Bound {
    name: String,
    url: String,
}

/// Cloud Foundry sets `DATABASE_URL` itself, to the first database of any kind that is bound.
fn is_the_platforms(url: &str, bound: &[Bound]) -> bool {
    let without_scheme = |url: &str| url.split_once("://").map(|(_, rest)| rest.to_owned());
    bound.iter().any(|it| !is_postgres(url) || without_scheme(&it.url) == without_scheme(url))
}

fn among(bound: Vec<Bound>, name: Option<&str>) -> anyhow::Result<Option<String>> {
    let names = bound.iter().map(|it| &it.name).join(", ");
    let chosen = bound.into_iter().filter(|it| name.is_none_or(|name| it.name == name));
    match (chosen.at_most_one(), name) {
        (Ok(None), Some(name)) => bail!(
            "EKS_BROKER_DATABASE_SERVICE is {}, and VCAP_SERVICES has no PostgreSQL database of \
             that name, only these: [{names}]. Bind it, or correct the name",
            quoted(name)
        ),
        (Ok(one), _) => Ok(one.map(|it| it.url)),
        (Err(_), _) => bail!(
            "VCAP_SERVICES has several PostgreSQL databases ({names}). Name the broker's in \
             EKS_BROKER_DATABASE_SERVICE, or unbind the others"
        ),
    }
}

/// The bound services that have a PostgreSQL URI. Labels and tags differ between platforms.
fn bound_databases(environment: Environment<'_>) -> anyhow::Result<Vec<Bound>> {
    let text =
        match (environment.get("VCAP_SERVICES")?, environment.get("VCAP_SERVICES_FILE_PATH")?) {
            (_, Some(path)) => std::fs::read_to_string(&path)
                .with_context(|| format!("cannot read {path} (VCAP_SERVICES_FILE_PATH)"))?,
            (Some(text), None) => text,
            (None, None) => return Ok(Vec::new()),
        };
    // The parser's own message could quote a credential.
    let services: BTreeMap<String, Vec<Value>> = serde_json::from_str(&text)
        .map_err(|_| anyhow!("VCAP_SERVICES is not a JSON object of lists of services"))?;
    let databases = services.values().flatten().filter_map(|service| {
        let urls = ["uri", "url"].map(|key| service["credentials"][key].as_str());
        Some(Bound {
            name: service["name"].as_str().unwrap_or("unnamed").to_owned(),
            url: urls.into_iter().flatten().find(|url| is_postgres(url))?.to_owned(),
        })
    });
    Ok(databases.collect())
}
