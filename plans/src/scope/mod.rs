//! What every step shares: the cluster's identity, the settings, what is kept, AWS's clients and errors.

pub(crate) mod attribution;
pub(crate) mod aws_errors;
pub(crate) mod call_metrics;
pub(crate) mod clients;
pub(crate) mod cluster_scope;
pub(crate) mod error;
pub(crate) mod findings;
pub(crate) mod governance;
pub(crate) mod route53_rate;
pub(crate) mod settings;
pub(crate) mod step;
pub(crate) mod tags;
