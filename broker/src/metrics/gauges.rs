//! Registering values that were read for one scrape.

use std::fmt::Display;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

pub(super) type Labels<const N: usize> = [(&'static str, String); N];

pub(super) fn gauge(registry: &mut Registry, name: &str, help: &str, value: i64) {
    registry.register(name, help, ConstGauge::new(value));
}

/// One series for each of `cases`, also where its value is zero.
pub(super) fn gauges<T: Display>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    label: &'static str,
    cases: impl IntoIterator<Item = T>,
    value: impl Fn(T) -> i64,
) {
    let family = Family::<Labels<1>, Gauge>::default();
    for case in cases {
        let labels = [(label, case.to_string())];
        family.get_or_create(&labels).set(value(case));
    }
    registry.register(name, help, family);
}
