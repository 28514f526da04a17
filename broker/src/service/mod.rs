//! What each request means: when it is a repeat, when a conflict, and what each state allows.
//!
//! A refused request stores nothing. Each decision is made and stored in one [`Writer`], so
//! requests that race, on any replicas, behave as if they had come one after another.
//!
//! [`Writer`]: crate::store::Writer

mod absence;
mod backups;
mod bind;
mod binding_terms;
mod cancel;
mod caps;
mod deprovision;
mod domains;
mod fetch;
mod orphan;
mod placement;
mod provision;
pub(crate) mod recovery;
mod rename;
mod repair;
mod restore;
mod roll_key;
mod rotation;
mod unbind;
mod update;

use std::collections::BTreeSet;
use std::sync::Arc;

use eks_broker_catalog::{Catalog, Parameters, quoted};
use eks_broker_plans::Prices;
use ipnet::Ipv4Net;

pub(crate) use backups::{back_up, waive_backup};
pub(crate) use bind::Bound;
pub(crate) use cancel::cancel;
pub(crate) use caps::Caps;
pub(crate) use orphan::{begun_deletion, delete_orphan};
pub(crate) use provision::Provision;
pub(crate) use repair::{HALF_UPGRADED, repair};
pub(crate) use roll_key::roll_key;
pub(crate) use rotation::Bind;
pub(crate) use unbind::{revoke, revoke_unknown};
pub(crate) use update::{Update, Updater};

use crate::cloud::Clusters;
use crate::model::RegionalPrices;
use crate::runner::Runner;
use crate::store::{Store, StoreError};

pub(crate) struct Service {
    pub store: Store,
    pub cloud: Arc<dyn Clusters>,
    pub runner: Runner,
    pub catalog: Catalog,
    pub parent_zone: String,
    pub egress_cidrs: BTreeSet<Ipv4Net>,
    pub limits: InstanceLimits,
}

impl Service {
    pub(crate) fn caps<'a>(&self, prices: Option<&'a Prices>) -> Caps<'a> {
        Caps { prices, per_organization: self.limits.monthly_cost_per_organization }
    }

    /// Waits for a broker's first prices only if some cap could use them.
    async fn prices_for_caps(&self) -> RegionalPrices {
        let mut plans = self.catalog.services().iter().flat_map(|service| &service.plans);
        let has_cap = self.limits.monthly_cost_per_organization.is_some()
            || plans.any(|plan| plan.max_monthly_cost.is_some());
        if has_cap { self.runner.awaited_prices().await } else { RegionalPrices::default() }
    }
}

/// The most instances that may exist, and what they may cost. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InstanceLimits {
    pub total: Option<u32>,
    pub per_organization: Option<u32>,
    /// In US dollars.
    pub monthly_cost_per_organization: Option<u32>,
}

/// What every changing request says about its sender.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// It will poll for an operation's end.
    pub can_poll: bool,
    pub identity: Option<String>,
}

/// Why a request was not carried out. Each message but the store's is for users.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(&'static str),
    #[error("It does not exist, or is already deleted.")]
    Gone,
    #[error("{0}")]
    Conflict(&'static str),
    #[error(
        "Creating, updating or deleting a cluster takes minutes. Send accepts_incomplete=true and \
         poll last_operation."
    )]
    MustPoll,
    #[error(
        "The binding is not ready yet, and the broker goes on with it. Send the same request with \
         accepts_incomplete=true. {0}"
    )]
    BindTakesLonger(String),
    #[error("{0}")]
    Busy(&'static str),
    #[error("maintenance_info.version is not the plan's. {STALE_CATALOG}")]
    MaintenanceConflict,
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl RequestError {
    fn not_in_catalog(field: &str, id: &str) -> Self {
        Self::Invalid(format!(
            "{field} {} is not in this broker's catalog. {STALE_CATALOG}",
            quoted(id)
        ))
    }
}

type Result<T> = std::result::Result<T, RequestError>;

pub(crate) const STALE_CATALOG: &str = "The platform's copy of the catalog is out of date. Its \
    operator must fetch it again, in Cloud Foundry with `cf update-service-broker`.";

const NO_INSTANCE: RequestError =
    RequestError::NotFound("The broker's database has no instance with this id.");
const BEING_UPDATED: RequestError =
    RequestError::Busy("The instance is being updated. Try again once that has ended.");
const BEING_DELETED: RequestError = RequestError::Busy("The instance is being deleted.");

/// A null parameter is one that was not given.
fn given(parameters: &Parameters) -> Parameters {
    let mut given = parameters.clone();
    given.retain(|_, value| !value.is_null());
    given
}
