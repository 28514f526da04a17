//! `eks-broker serve`: puts the parts together, and takes them down in order.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::Data;
use anyhow::Context;
use eks_broker_plans::Provisioner;
use tokio::signal::unix::{SignalKind, signal};

use crate::http::{self, osb};
use crate::logging;
use crate::model::WarmPoolConfig;
use crate::runner::Runner;
use crate::service::Service;
use crate::settings::{Args, Settings};
use crate::store::{Database, Store};

/// With the server's own second, well inside the ten that Cloud Foundry allows after SIGTERM.
const HAND_BACK_LIMIT: Duration = Duration::from_secs(3);

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::start(&args.logging);
    let validator = args.dns.validator()?;
    let prices = args.prices.clone();
    let mut settings = Settings::read(args, &|name| std::env::var_os(name))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let cloud = Arc::new(Provisioner::new(settings.cloud.clone(), validator).await?);
    settings.catalog.locate(cloud.locations()).map_err(anyhow::Error::msg)?;
    let zone = &settings.cloud.parent_zone;
    let egress = &settings.cloud.egress_cidrs;
    let configs = WarmPoolConfig::all(&settings.catalog, zone, egress)?;
    let own_prices = prices.read_for(cloud.locations())?;
    let store = Store::open(&settings.database).await?;
    // SQLite serves one process, whose own count is the whole.
    if matches!(settings.database, Database::Postgres(_)) {
        cloud.share_route53_rate(&(Arc::new(store.clone()) as _));
    }
    let runner =
        Runner::new(store.clone(), cloud.clone(), settings.cloud.pacing, &settings.catalog);
    let catalog = settings.catalog.clone();
    let service = Service {
        store: store.clone(),
        cloud,
        runner: runner.clone(),
        catalog: settings.catalog,
        parent_zone: settings.cloud.parent_zone,
        egress_cidrs: settings.cloud.egress_cidrs,
        limits: settings.limits,
    };
    let server = http::listen(
        settings.listener,
        Data::new(osb::Api::new(service, settings.logins, settings.viewing)),
    )?;
    // Only now, so that a broker which cannot listen changes no pool.
    store.record_offers(&catalog).await.context("cannot store the plans' versions")?;
    runner.start_warm_pools(&configs).await.context("cannot store the sizes of the warm pools")?;
    runner.start_prices(own_prices).await.context("cannot store the prices")?;
    let handle = server.handle();
    let mut serving = tokio::spawn(server);
    runner.start();
    runner.start_schedules(settings.checks);

    let ended = tokio::select! {
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
        ended = &mut serving => Some(ended),
    };
    tracing::info!("stopping; unfinished operations go back to the store");
    // The server stops last: database connections that its workers opened die with them.
    if tokio::time::timeout(HAND_BACK_LIMIT, runner.stop()).await.is_err() {
        tracing::warn!("some operations were not handed back; their leases will expire");
    }
    match ended {
        Some(ended) => ended?.context("the HTTP server failed")?,
        None => handle.stop(true).await,
    }
    Ok(ExitCode::SUCCESS)
}
