//! `eks-broker costs`: what the fleet costs in a month. The JSON's keys are a promise.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use eks_broker_catalog::Catalog;
use eks_broker_plans::{CostRange, Dollars, Estimate, Prices};
use itertools::Itertools;
use jiff::civil::Date;
use serde::Serialize;

use super::{DATABASE_HELP, attach};
use crate::cli::output::{Output, table};
use crate::model::{Billed, labels};
use crate::settings::{DatabaseArgs, PakArgs};

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// What to add up by
    #[arg(long, value_enum, default_value = "org")]
    by: Grouping,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    pak: PakArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
enum Grouping {
    Org,
    Space,
    Plan,
    Account,
}

#[derive(Serialize)]
struct Costs {
    by: Grouping,
    /// The oldest of those that were used.
    prices_date: Option<Date>,
    groups: Vec<Group>,
    total: Sum,
    left_out: Vec<&'static str>,
}

#[derive(Serialize)]
struct Group {
    /// The platform's, the plan's, or the account's name. `None` for the warm pools.
    id: Option<String>,
    name: String,
    #[serde(flatten)]
    sum: Sum,
}

#[derive(Serialize)]
struct Sum {
    clusters: usize,
    hibernated: usize,
    /// The clusters that lack some price or all, and so count for too little.
    incomplete: usize,
    #[serde(flatten)]
    monthly: CostRange,
    limit: Dollars,
    saving: CostRange,
}

struct Priced {
    cluster: Billed,
    estimate: Option<Estimate>,
}

impl Sum {
    fn of(all: &[&Priced]) -> Self {
        let estimates = || all.iter().filter_map(|it| it.estimate.as_ref());
        let specs = all.iter().filter_map(|it| it.cluster.spec.as_ref());
        Self {
            clusters: all.len(),
            hibernated: specs.filter(|spec| spec.hibernated).count(),
            incomplete: all.len() - estimates().filter(|it| it.is_complete).count(),
            monthly: estimates().map(|it| it.monthly).sum(),
            limit: estimates().map(|it| it.limit).sum(),
            saving: estimates().map(|it| it.saving).sum(),
        }
    }

    fn row(&self, name: &str) -> [String; 6] {
        let mark = if self.incomplete > 0 { " *" } else { "" };
        [
            name.to_owned(),
            self.clusters.to_string(),
            self.hibernated.to_string(),
            format!("{}{mark}", self.monthly),
            self.saving.to_string(),
            self.limit.to_string(),
        ]
    }
}

impl Grouping {
    /// The id and the name of the cluster's group.
    fn of(self, cluster: &Billed, catalog: &Catalog) -> (Option<String>, String) {
        let account = &cluster.location.account;
        let Some(instance) = &cluster.instance else {
            if self == Self::Account {
                return (Some(account.clone()), account.clone());
            }
            return (None, "(warm pools)".to_owned());
        };
        let name = |label, id| cluster.labels.get(label).unwrap_or(id);
        let organization = name(labels::ORGANIZATION_NAME, &instance.organization_guid);
        let (id, name) = match self {
            Self::Org => (&instance.organization_guid, organization.clone()),
            Self::Account => (account, account.clone()),
            Self::Space => {
                let space = name(labels::SPACE_NAME, &instance.space_guid);
                (&instance.space_guid, format!("{organization}/{space}"))
            }
            Self::Plan => {
                let service = catalog.service(&instance.service_id);
                let plan = service.and_then(|service| service.plan(&instance.plan_id));
                (&instance.plan_id, plan.map_or(&instance.plan_id, |plan| &plan.name).clone())
            }
        };
        (Some(id.clone()), name)
    }
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let catalog = self.pak.load()?;
        let mut session = attach(&self.database).await?.session().await?;
        let clusters = session.billed().await?;
        let mut prices = BTreeMap::<String, Prices>::new();
        for region in clusters.iter().map(|it| &it.location.region).unique() {
            prices.extend(session.prices(region).await?.map(|it| (region.clone(), it)));
        }
        ensure!(
            clusters.is_empty() || !prices.is_empty(),
            "the broker has no prices, so there is no estimate. Its log says why it cannot read \
             AWS's, and EKS_BROKER_PRICES can give it a file of them"
        );
        let priced = clusters.into_iter().map(|cluster| {
            let spec = cluster.spec.as_ref().or(cluster.coming.as_ref());
            let known = spec.zip(prices.get(&cluster.location.region));
            let support = cluster.support.as_ref();
            let estimate = known.map(|(spec, prices)| Estimate::of(spec, support, prices));
            Priced { cluster, estimate }
        });
        let priced = priced.collect_vec();
        let group = |it: &Priced| self.by.of(&it.cluster, &catalog);
        // Only Cloud Foundry's ids of spaces are sure to differ between organizations.
        let within = |it: &Priced| {
            let instance = it.cluster.instance.as_ref().filter(|_| self.by == Grouping::Space);
            instance.map(|instance| instance.organization_guid.clone())
        };
        let groups = priced.iter().into_group_map_by(|it| (group(it).0, within(it))).into_iter();
        let groups =
            groups.map(|((id, _), all)| Group { id, name: group(all[0]).1, sum: Sum::of(&all) });
        let dearest_first = |it: &Group| (std::cmp::Reverse(it.sum.monthly.most), it.name.clone());
        let left_out = priced.iter().flat_map(|it| &it.estimate).flat_map(|it| &it.left_out);
        let costs = Costs {
            by: self.by,
            prices_date: prices.values().map(|it| it.date).min(),
            groups: groups.sorted_by_key(dearest_first).collect(),
            total: Sum::of(&priced.iter().collect_vec()),
            left_out: left_out.copied().unique().collect(),
        };
        self.output.show(&costs, &costs.text())?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Costs {
    fn text(&self) -> String {
        let Some(date) = self.prices_date else {
            return "No clusters.".to_owned();
        };
        let by = self.by.to_string();
        let header = [&*by, "CLUSTERS", "HIBERNATED", "A MONTH", "HIBERNATION SAVES", "LIMIT"];
        let rows = self.groups.iter().map(|group| group.sum.row(&group.name));
        let rows = [header.map(String::from)].into_iter().chain(rows);
        let mut text = format!(
            "{}\n\nFrom the fewest nodes to the most, at the on-demand prices of {date}. The limit \
             is with the most nodes, full quotas and no hibernation.\nLeft out: {}.",
            table(rows.chain([self.total.row("Total")])),
            self.left_out.join("; ")
        );
        if self.total.incomplete > 0 {
            let count = self.total.incomplete;
            text += &format!("\n* Too low, since a price is missing for {count} of the clusters.");
        }
        text
    }
}
