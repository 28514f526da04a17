//! Refusing what could cost more than its plan, or its organization, may spend.
//!
//! A cap counts only what has a price, and never refuses a change that adds nothing: prices rise
//! and caps fall, and a team must still be able to work and to shrink.

use eks_broker_catalog::{ClusterSpec, Plan, quoted};
use eks_broker_plans::{Dollars, Estimate, Prices};
use itertools::Itertools;

use super::{RequestError, Result};
use crate::model::{ClusterId, RegionalPrices};
use crate::store::Session;

const NAMED_LINES: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Caps<'a> {
    /// Those of the cluster's region.
    pub prices: Option<&'a Prices>,
    /// In US dollars a month.
    pub per_organization: Option<u32>,
}

impl Caps<'_> {
    /// The plan's alone, which needs no database. `before` is what an update starts from.
    pub(crate) fn check_plan(
        self,
        plan: Option<&Plan>,
        before: Option<&ClusterSpec>,
        spec: &ClusterSpec,
    ) -> Result<()> {
        let (Some(plan), Some(estimate)) = (plan, self.if_dearer(before, spec)) else {
            return Ok(());
        };
        match plan.max_monthly_cost.map(dollars).filter(|cap| estimate.limit > *cap) {
            None => Ok(()),
            Some(cap) => Err(RequestError::Invalid(format!(
                "This could cost {} a month, and plan {} allows {cap}. {}",
                estimate.limit,
                quoted(&plan.name),
                advice(&estimate)
            ))),
        }
    }

    /// `before` is the cluster that an update changes, and its spec.
    pub(crate) async fn check_organization(
        self,
        session: &mut Session,
        organization_guid: &str,
        before: Option<(&ClusterId, &ClusterSpec)>,
        spec: &ClusterSpec,
    ) -> Result<()> {
        let (cluster_id, before) = before.unzip();
        let (Some(cap), Some(prices), Some(estimate)) =
            (self.per_organization.map(dollars), self.prices, self.if_dearer(before, spec))
        else {
            return Ok(());
        };
        let mut others = session.billed_to(organization_guid).await?;
        others.retain(|other| Some(&other.cluster_id) != cluster_id);
        let mut by_region = RegionalPrices::default();
        for region in others.iter().map(|it| it.location.region.clone()).unique().collect_vec() {
            if region != prices.region
                && let Some(theirs) = session.prices(&region).await?
            {
                by_region.set(theirs);
            }
        }
        let limits = others.iter().filter_map(|other| {
            // Where its region's are missing, these are nearer the truth than nothing.
            let prices = by_region.of(&other.location.region).unwrap_or(prices);
            // An update that runs or has failed may have built either.
            let specs = other.spec.iter().chain(&other.coming);
            specs.map(|spec| Estimate::of(spec, other.support.as_ref(), prices).limit).max()
        });
        let taken: Dollars = limits.sum();
        if taken + estimate.limit <= cap {
            return Ok(());
        }
        let (besides, shrink) = if taken == Dollars::default() {
            (String::new(), "")
        } else {
            (format!(" and its other instances {taken}"), "shrink another instance, or ")
        };
        Err(RequestError::Invalid(format!(
            "The organization may spend {cap} a month. This could cost {}{besides}. {} Or {shrink}ask \
             the operator to raise EKS_BROKER_MAX_MONTHLY_COST_PER_ORG.",
            estimate.limit,
            advice(&estimate)
        )))
    }

    fn if_dearer(self, before: Option<&ClusterSpec>, spec: &ClusterSpec) -> Option<Estimate> {
        let of = |spec| Some(Estimate::of(spec, None, self.prices?));
        let before = before.and_then(of).map(|it| it.limit);
        of(spec).filter(|estimate| Some(estimate.limit) > before)
    }
}

fn dollars(whole: u32) -> Dollars {
    f64::from(whole).into()
}

/// The dearest lines that a setting can lower.
fn advice(estimate: &Estimate) -> String {
    let lines = estimate.lines.iter().sorted_by_key(|line| std::cmp::Reverse(line.most()));
    let lines = lines.filter(|line| line.cost.is_some()).filter_map(|line| {
        Some(format!("{} for {}: lower {}.", line.most(), line.item, line.setting.as_ref()?))
    });
    let date = estimate.prices_date;
    let lines = lines.take(NAMED_LINES).join(" ");
    format!("That is with the most nodes and full quotas, at the prices of {date}. {lines}")
}
