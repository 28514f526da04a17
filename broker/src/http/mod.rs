//! The HTTP server: the broker's API in `osb`, what people read in `pages`, and the probes.

mod connections;
mod error;
mod logins;
pub(crate) mod osb;
mod pages;
mod unread_body;
mod viewing;

use std::net::SocketAddr;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::Context;
use serde_json::json;

pub(crate) use error::ApiError;
pub(crate) use logins::Login;
pub(crate) use viewing::{Viewing, dashboard_url};

use self::osb::Api;

/// A container sees all of its host's cores, and each worker costs memory.
const MAX_WORKERS: usize = 4;
const HEADER_TIME_LIMIT: Duration = Duration::from_secs(5);
/// A connection counts towards the cap from its start, and can be closed only after this.
const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(2);
/// Longer than a router keeps an idle connection, so that it never reuses one as it closes.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
const READY_LIMIT: Duration = Duration::from_secs(2);

pub(crate) struct Listener {
    pub address: SocketAddr,
    pub tls: Option<rustls::ServerConfig>,
}

pub(crate) fn listen(listener: Listener, api: Data<Api>) -> anyhow::Result<Server> {
    let workers =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
    let cap = connections::cap();
    let anonymous = connections::AnonymousConnections::within(cap);
    let server = HttpServer::new(move || {
        App::new().app_data(api.clone()).wrap(from_fn(unread_body::hold)).configure(routes)
    })
    .workers(workers)
    .max_connections(cap.div_ceil(workers))
    .on_connect(move |connection, data| anonymous.add(connection, data))
    .tls_handshake_timeout(HANDSHAKE_TIME_LIMIT)
    .client_request_timeout(HEADER_TIME_LIMIT)
    .keep_alive(KEEP_ALIVE)
    // Drops a request whose client has gone, so that an abandoned bind is revoked.
    .h1_allow_half_closed(false)
    .disable_signals()
    .shutdown_timeout(1);
    let server = match listener.tls {
        Some(tls) => server.bind_rustls_0_23(listener.address, tls),
        None => server.bind(listener.address),
    }
    .with_context(|| format!("cannot listen on {} (EKS_BROKER_HOST and PORT)", listener.address))?;
    for (address, scheme) in server.addrs_with_scheme() {
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {scheme}://{address}");
    }
    Ok(server.run())
}

pub(crate) fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/live").get(live))
        .service(web::resource("/ready").get(ready))
        .configure(osb::routes)
        .configure(pages::routes::routes)
        .default_service(web::to(no_route));
}

async fn live() -> HttpResponse {
    HttpResponse::Ok().json(json!({ "status": "live" }))
}

async fn ready(api: Data<Api>) -> Result<HttpResponse, ApiError> {
    let why = if api.service.runner.is_stopping() {
        "The broker is stopping."
    } else if let Ok(Ok(())) =
        tokio::time::timeout(READY_LIMIT, api.service.store.check_writable()).await
    {
        return Ok(HttpResponse::Ok().json(json!({ "status": "ready" })));
    } else {
        "The broker's database is unavailable, or takes no writes."
    };
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn no_route() -> Result<HttpResponse, ApiError> {
    Err(ApiError::new(
        StatusCode::NOT_FOUND,
        "There is no such route. The broker's API starts at /v2/catalog, and its pages at /docs.",
    ))
}
