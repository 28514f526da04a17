//! What every step shares: the cluster's identity, the settings, what is kept, AWS's clients and errors.

pub(crate) mod absence;
pub(crate) mod attribution;
pub(crate) mod aws_errors;
pub(crate) mod call_metrics;
pub(crate) mod clients;
pub(crate) mod cluster;
pub(crate) mod cluster_scope;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod findings;
pub(crate) mod governance;
pub(crate) mod journal;
pub(crate) mod kept;
pub(crate) mod pages;
pub(crate) mod record;
pub(crate) mod resource;
pub(crate) mod revision;
pub(crate) mod route53_rate;
pub(crate) mod settings;
pub(crate) mod step;
pub mod step_names;
pub(crate) mod tag_advice;
pub(crate) mod tagger;
pub(crate) mod tags;
pub(crate) mod target;
pub(crate) mod text;

pub(crate) use self::absence::{Optional, Present};
pub(crate) use self::clients::Aws;
pub(crate) use self::cluster_scope::{ClusterScope, StepContext, Steps};
pub(crate) use self::error::{Result, StepError};
pub(crate) use self::kept::Id;
pub(crate) use self::pages::list_all;
pub(crate) use self::step::{Change, Observed, Seen, Stage};
pub(crate) use self::text::digest;
