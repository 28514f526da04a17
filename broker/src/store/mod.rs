//! The broker's state, in SQLite or PostgreSQL through one set of queries. It holds no secret.
//!
//! Whatever decides something from what it read uses a [`Writer`], of which there is one at a
//! time across all replicas. A worker's own writes are single statements, fenced by its
//! [`Grant`]. Every stored time comes from the database's clock, so replicas' clocks may differ.

mod attach;
mod backup;
mod bindings;
mod census;
mod cluster_backups;
mod clusters;
mod costs;
mod dashboards;
mod document;
mod doorbell;
mod fleet;
mod forecasts;
mod history;
mod inspect;
mod instances;
mod leases;
mod offers;
mod open;
mod operations;
mod orphans;
mod polls;
mod records;
mod route53_rates;
mod schedule;
mod search;
mod subdomains;
#[cfg(test)]
mod tests;
mod warm_pools;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::NotUnderstood;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Transaction, query};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, timeout};

pub(crate) use cluster_backups::RestoreGrant;
pub(crate) use clusters::DomainHolder;
pub(crate) use leases::Grant;
pub(crate) use open::Database;
pub(crate) use operations::NewOperation;
pub(crate) use orphans::ClusterOwner;
pub(crate) use schedule::{Due, Occupied};

/// A database that is cut off, not down, would otherwise hold a request for many minutes.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

const WRITE_PROOF_LASTS: Duration = Duration::from_secs(1);

const TAKE_TURN: &str = "UPDATE write_lock SET turn = turn + 1";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("the database did not answer in time")]
    Timeout,
    #[error("the database holds something that this release cannot read: {0}")]
    Unreadable(String),
    #[error(transparent)]
    Newer(#[from] NotUnderstood),
    #[error("the operation was stopped, or its lease has run out")]
    LeaseLost,
    /// Of a query that served several requests.
    #[error(transparent)]
    Shared(Arc<StoreError>),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

type Result<T, E = StoreError> = std::result::Result<T, E>;
type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

#[derive(Clone)]
pub(crate) struct Store {
    connections: AnyPool,
    /// Queues this process's writers, so that waiting for the write lock takes no connection.
    turn: Arc<Mutex<()>>,
    written_at: Arc<Mutex<Option<Instant>>>,
    fleet_turn: Arc<Mutex<()>>,
    changed: watch::Sender<()>,
    doorbell: doorbell::Doorbell,
    /// It is a command's, so what it stores is for a broker in another process.
    is_attached: bool,
    polls: futures::channel::mpsc::UnboundedSender<polls::Poll>,
    forecasts: forecasts::Forecasts,
    _sqlite_lock: Option<Arc<File>>,
}

impl Store {
    /// One connection. Drop it before asking for another, or a busy pool can deadlock.
    pub(crate) async fn session(&self) -> Result<Session> {
        Ok(Session(Link::Plain(self.connections.acquire().await?)))
    }

    /// For reading the whole fleet. Only one is held at a time, so that pages and scrapes leave
    /// the other connections, and all but one core, to the platform.
    pub(crate) async fn fleet_session(&self) -> Result<FleetSession> {
        let turn = timeout(ANSWER_LIMIT, self.fleet_turn.clone().lock_owned()).await;
        let turn = turn.map_err(|_| StoreError::Timeout)?;
        Ok(FleetSession { session: self.session().await?, _turn: turn })
    }

    pub(crate) async fn writer(&self) -> Result<Writer> {
        let turn = timeout(ANSWER_LIMIT, self.turn.clone().lock_owned())
            .await
            .map_err(|_| StoreError::Timeout)?;
        let mut session = Session(Link::Writing(bounded(self.connections.begin()).await?));
        session.execute(query(TAKE_TURN)).await?;
        Ok(Writer { session, store: self.clone(), _turn: turn })
    }

    /// A full disk leaves reads working. Anyone can have this called, so an answer serves a while.
    pub(crate) async fn check_writable(&self) -> Result<()> {
        let mut written_at = self.written_at.lock().await;
        let mut session = self.session().await?;
        if written_at.is_some_and(|at| at.elapsed() < WRITE_PROOF_LASTS) {
            return session.one(query("SELECT turn FROM write_lock")).await.map(drop);
        }
        session.execute(query(TAKE_TURN)).await?;
        *written_at = Some(Instant::now());
        Ok(())
    }

    /// For what this process alone knows, and has made room for more work.
    pub(crate) fn announce_change(&self) {
        self.changed.send_replace(());
    }

    /// Subscribe before reading, so that no change falls between the read and the wait.
    pub(crate) fn changes(&self) -> Changes {
        Changes(self.changed.subscribe())
    }
}

/// Tells of this process's changes to operations, and of those that another process rings for.
pub(crate) struct Changes(watch::Receiver<()>);

impl Changes {
    pub(crate) async fn wait_at_most(&mut self, limit: Duration) {
        let _ = timeout(limit, self.0.changed()).await;
    }
}

pub(crate) struct Session(Link);

enum Link {
    Plain(PoolConnection<Any>),
    Writing(Transaction<'static, Any>),
}

impl Session {
    fn connection(&mut self) -> &mut AnyConnection {
        match &mut self.0 {
            Link::Plain(connection) => connection,
            Link::Writing(transaction) => transaction,
        }
    }

    async fn execute(&mut self, query: Query<'_>) -> Result<()> {
        self.rows_changed(query).await.map(drop)
    }

    async fn rows_changed(&mut self, query: Query<'_>) -> Result<u64> {
        let done = bounded(query.execute(self.connection())).await?;
        Ok(done.rows_affected())
    }

    async fn rows(&mut self, query: Query<'_>) -> Result<Vec<AnyRow>> {
        bounded(query.fetch_all(self.connection())).await
    }

    async fn optional(&mut self, query: Query<'_>) -> Result<Option<AnyRow>> {
        Ok(self.rows(query).await?.pop())
    }

    async fn one(&mut self, query: Query<'_>) -> Result<AnyRow> {
        let row = self.optional(query).await?;
        Ok(row.ok_or(sqlx::Error::RowNotFound)?)
    }
}

#[derive(derive_more::Deref, derive_more::DerefMut)]
pub(crate) struct FleetSession {
    #[deref]
    #[deref_mut]
    session: Session,
    _turn: OwnedMutexGuard<()>,
}

/// The one deciding transaction. Dropped without [`Writer::commit`], it stores nothing.
#[derive(derive_more::Deref, derive_more::DerefMut)]
pub(crate) struct Writer {
    #[deref]
    #[deref_mut]
    session: Session,
    store: Store,
    _turn: OwnedMutexGuard<()>,
}

impl Writer {
    /// Once this returns, the changes are durable.
    pub(crate) async fn commit(self) -> Result<()> {
        if let Link::Writing(transaction) = self.session.0 {
            bounded(transaction.commit()).await?;
        }
        self.store.announce_change();
        if self.store.is_attached {
            self.store.ring().await;
        }
        Ok(())
    }
}

async fn bounded<T>(call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(timeout(ANSWER_LIMIT, call).await.map_err(|_| StoreError::Timeout)??)
}

/// Capped so that adding it to the clock cannot overflow.
fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(1 << 60) as i64
}
