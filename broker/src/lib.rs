//! An Open Service Broker that gives each team an EKS cluster and a DNSSEC-signed zone.
//!
//! A request passes from `http` (the wire format) through `service` (what it means) into
//! `store`. The `runner` takes stored operations from there to the `cloud`.
//!
//! Each module imports only those before it: `text`, `logging`, `model`, `store`, `cloud`,
//! `metrics`, `runner`, `service`, `http`, `settings`, `cli`.

pub mod cli;
mod cloud;
mod http;
mod logging;
mod metrics;
mod model;
mod runner;
mod service;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod text;
