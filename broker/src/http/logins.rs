//! Checking a login, and slowing whoever guesses at one.
//!
//! No login is ever refused for another's failures. Behind a router all clients share one address,
//! so a lockout of that would be a lockout of the platform.

use std::collections::{HashSet, VecDeque};
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

/// More failures than this within the window are taken for guessing.
const FREE_FAILURES: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);
const MAX_KNOWN_CLIENTS: usize = 1024;

/// A user name and password, as a digest so that comparing takes as long for any length.
#[derive(Clone, PartialEq)]
pub(crate) struct Login([u8; 32]);

impl Login {
    pub(crate) fn new(user: &str, password: &str) -> Self {
        Self(Sha256::digest(format!("{user}:{password}")).into())
    }

    fn is_among(authorization: &HeaderValue, logins: &[Self]) -> bool {
        let offered = authorization
            .to_str()
            .ok()
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))
            .and_then(|(_, pair)| STANDARD.decode(pair.trim()).ok());
        offered.is_some_and(|offered| {
            let digest = Sha256::digest(offered);
            let known = logins
                .iter()
                .fold(Choice::from(0), |known, login| known | login.0.ct_eq(&digest[..]));
            known.into()
        })
    }
}

/// A peer, and the addresses that it says it forwards for. A router adds its own client's to
/// those, so nobody behind it can pass for another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Client(Option<IpAddr>, Vec<HeaderValue>);

impl Client {
    fn of(request: &HttpRequest) -> Self {
        let forwarded = request.headers().get_all("x-forwarded-for");
        // A header's own bytes would keep its connection's whole buffer alive.
        let copies = forwarded.filter_map(|value| HeaderValue::from_bytes(value.as_bytes()).ok());
        Self(request.peer_addr().map(|peer| peer.ip()), copies.collect())
    }
}

#[derive(Default)]
pub(super) struct LoginGuard(Mutex<Record>);

impl LoginGuard {
    pub(super) async fn admits(&self, logins: &[Login], request: &HttpRequest) -> bool {
        // A browser always asks without a login first, which is no guess.
        let Some(authorization) = request.headers().get(header::AUTHORIZATION) else {
            return false;
        };
        let is_right = Login::is_among(authorization, logins);
        if is_right {
            super::connections::keep_connection(request);
        }
        let waits = {
            let mut record = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            record.must_wait(Client::of(request), is_right, Instant::now())
        };
        if waits {
            tokio::time::sleep(PAUSE).await;
        }
        is_right
    }
}

#[derive(Default)]
struct Record {
    /// The latest failures, oldest first.
    failures: VecDeque<Instant>,
    /// Those that have given a right login.
    known: HashSet<Client>,
}

impl Record {
    /// A new client's right login waits too, or a guesser could take any wait for a no, and go on.
    fn must_wait(&mut self, client: Client, is_right: bool, now: Instant) -> bool {
        self.failures.retain(|at| now.duration_since(*at) < WINDOW);
        let is_guessing = self.failures.len() >= FREE_FAILURES;
        if !is_right {
            if is_guessing {
                self.failures.pop_front();
            }
            self.failures.push_back(now);
            return is_guessing;
        }
        if self.known.len() >= MAX_KNOWN_CLIENTS {
            self.known.clear();
        }
        self.known.insert(client) && is_guessing
    }
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    fn behind_the_router(forwarded_for: &str) -> Client {
        let request = TestRequest::default()
            .peer_addr("127.0.0.1:61001".parse().unwrap())
            .insert_header(("x-forwarded-for", forwarded_for));
        Client::of(&request.to_http_request())
    }

    #[test]
    fn guessing_slows_every_login_but_the_platforms_own() {
        let mut record = Record::default();
        let now = Instant::now();
        let platform = || behind_the_router("192.0.2.1");
        let guesser = |n| behind_the_router(&format!("192.0.2.{n}, 198.51.100.7"));
        assert!(!record.must_wait(platform(), true, now));
        for n in 0..100 {
            let waits = record.must_wait(guesser(n), false, now);
            assert_eq!(waits, n >= FREE_FAILURES, "{n}");
        }
        assert!(!record.must_wait(platform(), true, now));
        assert!(record.must_wait(platform(), false, now));
        assert!(record.must_wait(guesser(1), true, now));
        assert!(!record.must_wait(guesser(2), false, now + WINDOW));
    }
}
