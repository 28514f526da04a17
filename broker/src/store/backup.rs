//! A whole copy of a SQLite database that a broker may be using.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use sqlx::Connection;
use tempfile::NamedTempFile;

use super::Database;
use super::inspect::{SQLITE_HAS_SCHEMA, schema_version};
use super::open::{connect, plain, sqlite_url};

impl Database {
    /// It takes any release's schema, since the time for a backup is before an upgrade.
    pub(crate) async fn back_up(&self, copy: &Path) -> anyhow::Result<()> {
        let Self::Sqlite(path) = self else {
            bail!(
                "the database is PostgreSQL. Back it up with pg_dump, or your provider's snapshots"
            );
        };
        sqlx::any::install_default_drivers();
        let url = used_by_a_broker(path).await.with_context(|| self.unusable())?;
        write(&url, copy).await.with_context(|| format!("cannot write {}", copy.display()))
    }
}

async fn used_by_a_broker(path: &Path) -> anyhow::Result<String> {
    let url = sqlite_url(&path.canonicalize()?)?;
    ensure!(
        schema_version(&url, SQLITE_HAS_SCHEMA).await? > 0,
        "no broker has used it. Give this command the settings of `eks-broker serve`"
    );
    Ok(url)
}

/// The file gets its name only once it is whole.
async fn write(url: &str, copy: &Path) -> anyhow::Result<()> {
    let copy = std::path::absolute(copy)?;
    ensure!(!copy.try_exists()?, "it exists. Give another name");
    let draft = NamedTempFile::new_in(copy.parent().unwrap_or(&copy))?;
    let name = draft.path().to_str().context("its path is not UTF-8")?;
    let mut connection = connect(url).await?;
    let vacuum = sqlx::query("VACUUM INTO $1").bind(name);
    vacuum.execute(&mut connection).await.map_err(plain)?;
    connection.close().await.map_err(plain)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(copy)?;
    Ok(())
}
