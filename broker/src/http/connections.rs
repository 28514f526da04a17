//! Keeping connections from using up the process's files, and strangers' from crowding out the
//! platform's.
//!
//! A cap alone would leave the platform waiting behind idle connections. So of those that have
//! shown no login, only the newest are kept.

use std::any::Any;
use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::HttpRequest;
use actix_web::dev::Extensions;
use actix_web::rt::net::TcpStream as Accepted;
use rustix::process::{Resource, getrlimit};
use tokio::time::Instant;

/// Each connection costs memory too.
const MAX_CONNECTIONS: u64 = 3_000;
/// The time that any connection has to show its login, so that a burst of the platform's survives.
const GRACE: Duration = Duration::from_millis(500);

/// A connection with no login takes two files, which leaves a third for AWS and the database.
pub(super) fn cap() -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files / 3).min(MAX_CONNECTIONS) as usize
}

/// The open connections that have shown no login.
#[derive(Clone)]
pub(super) struct AnonymousConnections {
    queue: Arc<Mutex<Queue>>,
    kept: usize,
}

#[derive(Default)]
struct Queue {
    arrivals: u64,
    /// By their order of arrival.
    sockets: BTreeMap<u64, (Instant, TcpStream)>,
}

/// A connection's place among the strangers, which goes with the connection.
struct Place(AnonymousConnections, u64);

impl AnonymousConnections {
    pub(super) fn within(cap: usize) -> Self {
        Self { queue: Arc::default(), kept: cap / 3 }
    }

    pub(super) fn add(&self, connection: &dyn Any, data: &mut Extensions) {
        let Some(socket) = socket_of(connection) else {
            return;
        };
        let mut queue = self.queue();
        queue.arrivals += 1;
        let number = queue.arrivals;
        queue.sockets.insert(number, (Instant::now(), socket));
        let is_crowded = queue.sockets.len() > self.kept;
        drop(queue);
        data.insert(Place(self.clone(), number));
        if is_crowded {
            let anonymous = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(GRACE).await;
                anonymous.close_the_oldest();
            });
        }
    }

    fn close_the_oldest(&self) {
        let sockets = &mut self.queue().sockets;
        while sockets.len() > self.kept
            && let Some(oldest) = sockets.first_entry()
            && oldest.get().0.elapsed() >= GRACE
        {
            // It fails only if the peer has closed it first.
            let _ = oldest.remove().1.shutdown(Shutdown::Both);
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    fn leave(&self) {
        self.0.queue().sockets.remove(&self.1);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}

/// For a request that has a right login.
pub(super) fn keep_connection(request: &HttpRequest) {
    if let Some(place) = request.conn_data::<Place>() {
        place.leave();
    }
}

/// A second handle, since actix offers no way to close a connection from outside.
fn socket_of(connection: &dyn Any) -> Option<TcpStream> {
    let accepted = match connection.downcast_ref::<TlsStream<Accepted>>() {
        Some(tls) => tls.get_ref().0,
        None => connection.downcast_ref::<Accepted>()?,
    };
    Some(accepted.as_fd().try_clone_to_owned().ok()?.into())
}
