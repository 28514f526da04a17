//! Telling the brokers on a database, from another process, that it holds work for them.
//!
//! A ring carries no data, and one that is lost only delays the work until a broker's next look.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::PgListener;
use sqlx::query;
use tokio::net::UnixDatagram;
use tokio::time::timeout;

use super::{Store, bounded};

const CHANNEL: &str = "eks_broker";
/// A firewall drops an idle connection, and a failover closes none.
const PING_AFTER: Duration = Duration::from_mins(1);
const LISTEN_AGAIN_AFTER: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(super) enum Doorbell {
    /// A socket, since SQLite tells no other process of a write.
    Socket(PathBuf),
    /// PostgreSQL's NOTIFY, on the database of this URL.
    Notify(SecretString),
}

impl Doorbell {
    pub(super) fn beside(sqlite_file: &Path) -> Self {
        Self::Socket(sqlite_file.with_added_extension("wake"))
    }
}

impl Store {
    pub(crate) async fn ring(&self) {
        // It fails if no broker runs, and one that starts looks anyway.
        let _ = self.try_ring().await;
    }

    async fn try_ring(&self) -> anyhow::Result<()> {
        match &self.doorbell {
            Doorbell::Socket(path) => {
                let socket = std::os::unix::net::UnixDatagram::unbound()?;
                // A frozen broker's queue fills up.
                socket.set_nonblocking(true)?;
                socket.send_to(&[0], path)?;
            }
            Doorbell::Notify(_) => {
                let notify = query("SELECT 1 FROM pg_notify($1, '')").bind(CHANNEL);
                self.session().await?.execute(notify).await?;
            }
        }
        Ok(())
    }

    /// Announces each ring as a change, for ever.
    pub(crate) async fn answer_rings(self) {
        let mut has_warned = false;
        loop {
            let Err(error) = self.listen().await;
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    %error,
                    "cannot listen for commands and other replicas; until it can, the work that \
                     they store starts up to 20 seconds late"
                );
            }
            tokio::time::sleep(LISTEN_AGAIN_AFTER).await;
        }
    }

    /// It announces first, for a ring that came while nothing listened.
    async fn listen(&self) -> anyhow::Result<Infallible> {
        match &self.doorbell {
            Doorbell::Socket(path) => {
                // The database's lock shows that whoever bound it before is dead.
                let _ = std::fs::remove_file(path);
                let socket = UnixDatagram::bind(path)
                    .map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))?;
                loop {
                    self.announce_change();
                    socket.recv(&mut [0]).await?;
                }
            }
            Doorbell::Notify(url) => {
                let mut listener = bounded(PgListener::connect(url.expose_secret())).await?;
                bounded(listener.listen(CHANNEL)).await?;
                loop {
                    self.announce_change();
                    // Unlike `recv`, it also returns once it has had to connect again.
                    while timeout(PING_AFTER, listener.try_recv()).await.ok().transpose()?.is_none()
                    {
                        bounded(query("SELECT 1").execute(&mut listener)).await?;
                    }
                }
            }
        }
    }
}
