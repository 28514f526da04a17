//! Looking at a database without creating, locking or migrating it.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use secrecy::ExposeSecret;
use sqlx::Connection;

use super::Database;
use super::open::{SCHEMA_VERSION, connect, plain, sqlite_url};

pub(super) const SQLITE_HAS_SCHEMA: &str =
    "SELECT COUNT(*) FROM sqlite_master WHERE name = '_sqlx_migrations'";
pub(super) const POSTGRES_HAS_SCHEMA: &str = "SELECT COUNT(to_regclass('_sqlx_migrations'))";

const ROOM: usize = 1 << 20;

impl Database {
    /// Says what `serve` will find there.
    pub(crate) async fn inspect(&self) -> anyhow::Result<String> {
        sqlx::any::install_default_drivers();
        match self {
            Self::Sqlite(path) => {
                let found = sqlite(path).await.with_context(|| {
                    format!(
                        "set DB_PATH to a SQLite file that the broker can write, unlike {path:?}"
                    )
                })?;
                Ok(format!("SQLite at {} {found}", path.display()))
            }
            Self::Postgres(url) => {
                let found = postgres(url.expose_secret()).await;
                let found = found.context("check PostgreSQL, and DATABASE_URL or VCAP_SERVICES")?;
                Ok(format!("PostgreSQL {found}"))
            }
        }
    }
}

/// A server whose disk fills up, or that has become a standby, goes on answering reads.
async fn postgres(url: &str) -> anyhow::Result<String> {
    let found = schema(url, POSTGRES_HAS_SCHEMA).await?;
    let mut connection = connect(url).await?;
    let read_only = sqlx::query_scalar::<_, String>("SHOW transaction_read_only");
    let read_only = read_only.fetch_one(&mut connection).await.map_err(plain)?;
    ensure!(read_only == "off", "it is read-only, as a standby or a full server is");
    Ok(found)
}

async fn sqlite(path: &Path) -> anyhow::Result<String> {
    let path = std::path::absolute(path)?;
    // SQLite keeps its log beside the file. This probe has no name, so it leaves nothing.
    let probe = tempfile::tempfile_in(path.parent().unwrap_or(&path));
    let mut probe = probe.context("its folder takes no file")?;
    let written = probe.write_all(&vec![1; ROOM]).and_then(|()| probe.sync_all());
    written.context("its disk has no room for another megabyte")?;
    if !path.try_exists()? {
        return Ok("will be created".to_owned());
    }
    File::options().write(true).open(&path)?;
    schema(&sqlite_url(&path)?, SQLITE_HAS_SCHEMA).await
}

/// Zero if no broker has set it up.
pub(super) async fn schema_version(url: &str, has_schema: &'static str) -> anyhow::Result<i64> {
    let mut connection = connect(url).await?;
    let mut number = async |query: &'static str| {
        sqlx::query_scalar::<_, i64>(query).fetch_one(&mut connection).await.map_err(plain)
    };
    let version = match number(has_schema).await? {
        0 => 0,
        _ => number("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations").await?,
    };
    connection.close().await.map_err(plain)?;
    Ok(version)
}

async fn schema(url: &str, has_schema: &'static str) -> anyhow::Result<String> {
    let version = schema_version(url, has_schema).await?;
    ensure!(
        version <= SCHEMA_VERSION,
        "a newer release of eks-broker has written it (schema version {version}). Run that release"
    );
    Ok(match version {
        0 => "is empty, and will be set up".to_owned(),
        SCHEMA_VERSION => "is up to date".to_owned(),
        _ => format!("will be migrated from schema version {version}"),
    })
}
