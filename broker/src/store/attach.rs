//! Using a broker's database beside that broker.

use std::cmp::Ordering;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use secrecy::ExposeSecret;

use super::inspect::{POSTGRES_HAS_SCHEMA, SQLITE_HAS_SCHEMA, schema_version};
use super::open::{SCHEMA_VERSION, postgres_store, sqlite_store, sqlite_url};
use super::{Database, Store};

const NOT_SET_UP: &str = "Give this command the settings of `eks-broker serve`. If the database \
    was lost, start the broker first, which makes a new one";

impl Store {
    /// Unlike [`Store::open`], it creates nothing, migrates nothing, and leaves SQLite's lock and
    /// every lease to the broker.
    pub(crate) async fn attach(database: &Database) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let store = match database {
            Database::Sqlite(path) => attach_sqlite(path).await,
            Database::Postgres(url) => attach_postgres(url.expose_secret()).await,
        };
        Ok(Self { is_attached: true, ..store.with_context(|| database.unusable())? })
    }
}

async fn attach_sqlite(path: &Path) -> anyhow::Result<Store> {
    ensure!(path.try_exists()?, "there is no such file. {NOT_SET_UP}");
    let path = path.canonicalize()?;
    check_schema(schema_version(&sqlite_url(&path)?, SQLITE_HAS_SCHEMA).await?)?;
    sqlite_store(&path, None).await
}

async fn attach_postgres(url: &str) -> anyhow::Result<Store> {
    check_schema(schema_version(url, POSTGRES_HAS_SCHEMA).await?)?;
    postgres_store(url).await
}

fn check_schema(version: i64) -> anyhow::Result<()> {
    ensure!(version > 0, "no broker has used it. {NOT_SET_UP}");
    match version.cmp(&SCHEMA_VERSION) {
        Ordering::Equal => Ok(()),
        Ordering::Less => bail!(
            "an older release of eks-broker has written it (schema version {version}). Run this \
             release's `eks-broker serve` first, which migrates it"
        ),
        Ordering::Greater => bail!(
            "a newer release of eks-broker has written it (schema version {version}). Run that \
             release's command"
        ),
    }
}
