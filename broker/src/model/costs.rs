//! What a cluster or a plan costs, as every page and command tells it.

use std::collections::BTreeMap;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Cost, Location, Parameters, Plan};
use eks_broker_plans::{Estimate, Prices, Support};
use itertools::Itertools;

use super::{ClusterId, InstanceAttributes, Labels};

/// A cluster that exists, or is being built.
pub(crate) struct Billed {
    pub cluster_id: ClusterId,
    pub location: Location,
    /// Without its parameters. `None` in a warm pool.
    pub instance: Option<InstanceAttributes>,
    pub labels: Labels,
    pub spec: Option<ClusterSpec>,
    /// What its create or its latest update was to make it, unless that has succeeded.
    pub coming: Option<ClusterSpec>,
    pub support: Option<Support>,
}

/// Those that the broker has, by region.
#[derive(Clone, Default)]
pub(crate) struct RegionalPrices(Arc<BTreeMap<String, Prices>>);

impl RegionalPrices {
    pub(crate) fn of(&self, region: &str) -> Option<&Prices> {
        self.0.get(region)
    }

    /// Those of the region that such a request prefers.
    pub(crate) fn for_request(&self, plan: &Plan, request: &Parameters) -> Option<&Prices> {
        self.of(&plan.locations_for(request).first()?.region)
    }

    pub(crate) fn for_plan(&self, plan: &Plan) -> Option<&Prices> {
        self.for_request(plan, &Parameters::new())
    }

    pub(crate) fn set(&mut self, prices: Prices) {
        Arc::make_mut(&mut self.0).insert(prices.region.clone(), prices);
    }

    /// Whether the one is a clone of the other, with nothing set since.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a team is told of the price.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Quote {
    /// The plan's author has set it.
    Own(Vec<Cost>),
    Estimated(Box<Estimate>),
    NoPrices,
}

impl Quote {
    /// `plan` is `None` if it has left the catalog, and `support` if there is no cluster yet.
    pub(crate) fn new(
        plan: Option<&Plan>,
        spec: Option<&ClusterSpec>,
        support: Option<&Support>,
        prices: Option<&Prices>,
    ) -> Self {
        match (plan.and_then(Plan::own_costs), spec.zip(prices)) {
            (Some(costs), _) => Self::Own(costs),
            (None, Some((spec, prices))) => {
                Self::Estimated(Box::new(Estimate::of(spec, support, prices)))
            }
            (None, None) => Self::NoPrices,
        }
    }

    /// With no parameter given.
    pub(crate) fn of_plan(plan: &Plan, prices: Option<&Prices>) -> Self {
        Self::new(Some(plan), plan.default_spec().as_ref(), None, prices)
    }

    pub(crate) fn estimate(&self) -> Option<&Estimate> {
        match self {
            Self::Estimated(estimate) => Some(estimate),
            Self::Own(_) | Self::NoPrices => None,
        }
    }

    pub(crate) fn headline(&self) -> String {
        match self {
            Self::Own(costs) if costs.is_empty() => "none, as the plan says".to_owned(),
            Self::Own(costs) => costs.iter().join(", "),
            Self::Estimated(estimate) => estimate.headline(),
            Self::NoPrices => "no estimate, since the broker has no prices".to_owned(),
        }
    }
}
