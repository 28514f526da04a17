//! Connecting and migrating: all that differs between the two databases.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use secrecy::{ExposeSecret, SecretString};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, Executor, SqlSafeStr};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::Store;
use super::doorbell::Doorbell;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Long enough for a process that was just killed to let go of its files.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

const SQLITE_CLOCK: &str = include_str!("../../migrations/0001_clock.sqlite.sql");
const POSTGRES_CLOCK: &str = include_str!("../../migrations/0001_clock.postgres.sql");
/// Every migration after the clock, in order. One that was released never changes.
const MIGRATIONS: &[(&str, &str)] = &[
    ("schema", include_str!("../../migrations/0002_schema.sql")),
    ("day two", include_str!("../../migrations/0003_day_two.sql")),
    ("warm pools", include_str!("../../migrations/0004_warm_pools.sql")),
    ("safe defaults", include_str!("../../migrations/0005_safe_defaults.sql")),
    ("health", include_str!("../../migrations/0006_health.sql")),
    ("backups", include_str!("../../migrations/0007_backups.sql")),
    ("access", include_str!("../../migrations/0008_access.sql")),
    ("costs", include_str!("../../migrations/0009_costs.sql")),
    ("search", include_str!("../../migrations/0010_search.sql")),
    ("accounts", include_str!("../../migrations/0011_accounts.sql")),
    ("large fleets", include_str!("../../migrations/0012_large_fleets.sql")),
];

pub(super) const SCHEMA_VERSION: i64 = 1 + MIGRATIONS.len() as i64;

/// Each is a thread with its own copy of every prepared statement, and only one can write.
const SQLITE_CONNECTIONS: u32 = 5;
const POSTGRES_CONNECTIONS: u32 = 10;

/// The cache is in KiB, for each connection. The kernel has the file's pages anyway.
const SQLITE_SESSION: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512";
/// The server ends a frozen replica's transaction, which would otherwise keep the write lock.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; \
    SET statement_timeout = '10s'; SET default_transaction_isolation = 'read committed'";

#[derive(Clone, Debug)]
pub(crate) enum Database {
    Sqlite(PathBuf),
    /// A URL, with its password.
    Postgres(SecretString),
}

impl Database {
    pub(super) fn unusable(&self) -> String {
        match self {
            Self::Sqlite(path) => {
                format!("cannot use {} (DB_PATH) as the database", path.display())
            }
            Self::Postgres(_) => {
                "cannot use the PostgreSQL database (DATABASE_URL or VCAP_SERVICES)".to_owned()
            }
        }
    }
}

impl Store {
    pub(crate) async fn open(database: &Database) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let opening = async {
            let store = match database {
                Database::Sqlite(path) => open_sqlite(path).await?,
                Database::Postgres(url) => open_postgres(url.expose_secret()).await?,
            };
            store.session().await?.sum_up_earlier_checks().await?;
            anyhow::Ok(store)
        };
        opening.await.with_context(|| database.unusable())
    }

    fn new(connections: AnyPool, doorbell: Doorbell, sqlite_lock: Option<File>) -> Self {
        Self {
            polls: super::polls::start(connections.clone()),
            connections,
            forecasts: Default::default(),
            turn: Arc::default(),
            written_at: Arc::default(),
            fleet_turn: Arc::default(),
            changed: tokio::sync::watch::Sender::new(()),
            doorbell,
            is_attached: false,
            _sqlite_lock: sqlite_lock.map(Arc::new),
        }
    }
}

async fn open_sqlite(path: &Path) -> anyhow::Result<Store> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let path = path.canonicalize()?;
    let lock = lock_beside(&path).await?;
    let url = sqlite_url(&path)?;
    migrate(&url, SQLITE_CLOCK).await?;
    let store = sqlite_store(&path, Some(lock)).await?;
    // Holding the lock proves that whoever had these leases is dead.
    store.session().await?.release_every_lease().await?;
    Ok(store)
}

pub(super) fn sqlite_url(path: &Path) -> anyhow::Result<String> {
    let file = Url::from_file_path(path).map_err(|()| anyhow!("the path is not absolute"))?;
    Ok(format!("sqlite://{}", file.path()))
}

pub(super) async fn sqlite_store(path: &Path, lock: Option<File>) -> anyhow::Result<Store> {
    let options = connection_options(SQLITE_CONNECTIONS, SQLITE_SESSION).test_before_acquire(false);
    let connections = options.connect(&sqlite_url(path)?).await.map_err(plain)?;
    Ok(Store::new(connections, Doorbell::beside(path), lock))
}

async fn lock_beside(database: &Path) -> anyhow::Result<File> {
    let path = database.with_added_extension("lock");
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => bail!(
                "another eks-broker is using it. Stop that one, or set DATABASE_URL to \
                 PostgreSQL to run several replicas"
            ),
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn open_postgres(url: &str) -> anyhow::Result<Store> {
    migrate(url, POSTGRES_CLOCK).await?;
    postgres_store(url).await
}

pub(super) async fn postgres_store(url: &str) -> anyhow::Result<Store> {
    // The pool pings a returned connection with no time limit, so after a failover the
    // connections to the old server would fill it.
    let options = connection_options(POSTGRES_CONNECTIONS, POSTGRES_SESSION);
    let options = options.after_release(|connection, _| {
        Box::pin(async move {
            let ping = timeout(CONNECT_LIMIT, connection.ping()).await;
            ping.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map(|()| true)
        })
    });
    let connections = options.connect(url).await.map_err(plain)?;
    Ok(Store::new(connections, Doorbell::Notify(url.into()), None))
}

fn connection_options(most: u32, session_settings: &'static str) -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(most).acquire_timeout(CONNECT_LIMIT).after_connect(
        move |connection, _| {
            Box::pin(async move { connection.execute(session_settings).await.map(drop) })
        },
    )
}

pub(super) async fn connect(url: &str) -> anyhow::Result<AnyConnection> {
    timeout(CONNECT_LIMIT * 2, AnyConnection::connect(url))
        .await
        .map_err(|_| anyhow!("it did not answer; check its address and the firewall"))?
        .map_err(|error| match error {
            sqlx::Error::Tls(why) => tls_failure(why),
            // This is how rustls refuses a certificate.
            sqlx::Error::Io(why) if why.kind() == ErrorKind::InvalidData => tls_failure(why),
            other => plain(other),
        })
}

fn tls_failure(why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "TLS failed: {why}. Set EKS_BROKER_DATABASE_CA to a PEM file of the authority that signed \
         the server's certificate, such as RDS's bundle, and use a host that the certificate \
         names. To do without that check, and let whoever is in between read and change the \
         broker's state, set PGSSLMODE to require, or to disable if the server has no TLS"
    )
}

/// On a connection of its own: a migration may be slow, and the pool hides why connecting failed.
async fn migrate(url: &str, clock: &'static str) -> anyhow::Result<()> {
    let mut connection = connect(url).await?;
    let migrations = (1..)
        .zip([&("clock", clock)].into_iter().chain(MIGRATIONS))
        .map(|(version, &(name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        })
        .collect();
    let migrated =
        Migrator::with_migrations(migrations).run_direct(None, &mut connection, false).await;
    let closed = connection.close().await;
    match migrated {
        Ok(()) => closed.map_err(plain),
        Err(MigrateError::VersionMissing(version)) => bail!(
            "a newer release of eks-broker has written it (schema version {version}). \
             Run that release, or restore a backup from before the upgrade, which loses all that \
             was stored since"
        ),
        Err(error) => Err(plain(error)),
    }
}

/// sqlx repeats each cause in its message, so a chain of them would say everything twice.
pub(super) fn plain(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{error}")
}
