//! What a spec costs in a month.

use eks_broker_catalog::{ClusterSpec, Hibernation};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::provisioner::Provisioner;
use crate::aws::bill::CostLine;
use crate::aws::dollars::{CostRange, Dollars};
use crate::aws::prices::Prices;
use crate::aws::{Bill, LineKind, price_list};
use crate::components;
use crate::components::control_plane::version::Support;
use crate::scope::{Aws, Pacing, Result, StepError};

/// In US dollars. Its serialised form is what `--json` prints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Estimate {
    /// After what hibernation saves.
    #[serde(flatten)]
    pub monthly: CostRange,
    /// Never hibernated, with the most nodes and full quotas. Caps are held against it.
    pub limit: Dollars,
    /// By the schedule, or for a whole month if nothing is to wake the cluster.
    pub saving: CostRange,
    /// What a whole month hibernated would bill.
    pub hibernated: Dollars,
    /// False if some line has no price. The totals then lack it.
    pub is_complete: bool,
    pub lines: Vec<CostLine>,
    pub left_out: Vec<&'static str>,
    pub region: String,
    pub prices_date: Date,
}

impl Estimate {
    /// `support` is that of the version that the cluster runs, if there is a cluster.
    pub fn of(spec: &ClusterSpec, support: Option<&Support>, prices: &Prices) -> Self {
        let standard_ends = support.and_then(|support| support.standard_ends);
        let is_extended = standard_ends.is_some_and(|end| end <= Timestamp::now());
        let mut bill = Bill { prices, lines: Vec::new(), left_out: Vec::new() };
        components::costs(&mut bill, spec, is_extended);
        let Bill { mut lines, left_out, .. } = bill;
        lines.sort_by_key(|line| line.kind == LineKind::Quota);
        let total = |kinds: &[LineKind]| -> CostRange {
            lines.iter().filter(|line| kinds.contains(&line.kind)).filter_map(|it| it.cost).sum()
        };
        let scheduled = spec.hibernation.as_ref().and_then(Hibernation::awake_share);
        let awake = scheduled.unwrap_or(if spec.hibernated { 0.0 } else { 1.0 });
        let saving = total(&[LineKind::Compute]) * (1.0 - awake);
        Self {
            monthly: total(&[LineKind::Fixed, LineKind::Compute]) - saving,
            limit: lines.iter().map(CostLine::most).sum(),
            saving,
            hibernated: total(&[LineKind::Fixed]).most,
            is_complete: lines.iter().all(|line| line.cost.is_some()),
            lines,
            left_out,
            region: prices.region.clone(),
            prices_date: prices.date,
        }
    }

    /// Such as `$287.54 to $583.86 a month`.
    pub fn headline(&self) -> String {
        let missing = self.lines.iter().filter(|line| line.cost.is_none());
        match missing.map(|line| &line.item).join("; ") {
            none if none.is_empty() => format!("{} a month", self.monthly),
            missing => format!("{} a month, plus what has no price: {missing}", self.monthly),
        }
    }

    /// Where the prices come from, and what they leave out.
    pub fn footnote(&self) -> String {
        format!(
            "At the on-demand prices of {} on {}, in US dollars. Left out: {}.",
            self.region,
            self.prices_date,
            self.left_out.join("; ")
        )
    }
}

impl Provisioner {
    /// From AWS's Price List, which tells any account of every region.
    pub async fn prices(&self, region: &str) -> Result<Prices> {
        price_list::read(&self.0.aws, region).await
    }
}

impl Prices {
    /// From AWS's Price List, for `region` or else for the AWS SDK's own.
    pub async fn look_up(region: Option<&str>) -> Result<Self> {
        let aws = Aws::from_environment(&Pacing::default()).await;
        let aws = aws.map_err(|error| StepError::fatal(error.to_string()))?;
        price_list::read(&aws, region.unwrap_or(&aws.region)).await
    }
}
