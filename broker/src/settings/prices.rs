//! The operator's own prices.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use eks_broker_catalog::{Location, quoted, read_yaml};
use eks_broker_plans::Prices;
use itertools::Itertools;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct PricesArgs {
    /// A file of prices, as `eks-broker prices` writes it, or a folder with one for each region, in place of AWS's Price List API
    #[arg(long, env = "EKS_BROKER_PRICES", value_name = "EKS_BROKER_PRICES")]
    prices: Option<PathBuf>,
}

impl PricesArgs {
    /// One for each file.
    pub(crate) fn read(&self) -> anyhow::Result<Vec<Prices>> {
        let Some(path) = &self.prices else {
            return Ok(Vec::new());
        };
        if !path.is_dir() {
            return Ok(vec![read_file(path)?]);
        }
        let entries = std::fs::read_dir(path).context("cannot read EKS_BROKER_PRICES")?;
        let mut files: Vec<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
        files.retain(|file| file.extension().is_some_and(|it| it == "yml" || it == "yaml"));
        ensure!(!files.is_empty(), "EKS_BROKER_PRICES names a folder that has no .yml file");
        let all: Vec<_> = files.iter().sorted().map(|file| read_file(file)).try_collect()?;
        if let Some(region) = all.iter().map(|it| &it.region).duplicates().next() {
            bail!("EKS_BROKER_PRICES has two files for {}. Keep one of them", quoted(region));
        }
        Ok(all)
    }

    /// Refuses those of a region where no cluster can be, which would be ignored in silence.
    pub(crate) fn read_for(&self, locations: &[Location]) -> anyhow::Result<Vec<Prices>> {
        let all = self.read()?;
        let regions = locations.iter().map(|it| &it.region).unique().collect_vec();
        if let Some(stray) = all.iter().find(|it| !regions.contains(&&it.region)) {
            bail!(
                "EKS_BROKER_PRICES has the prices of {}, and the broker is in {}. Write that \
                 region's with `eks-broker prices --region {}`",
                quoted(&stray.region),
                regions.iter().join(" and "),
                regions.iter().take(1).join("")
            );
        }
        Ok(all)
    }
}

fn read_file(path: &Path) -> anyhow::Result<Prices> {
    let prices: Prices = read_yaml(path)
        .map_err(|error| anyhow!("{error}"))
        .context("cannot read EKS_BROKER_PRICES, in which a price is written as 0.10 and the date as 2026-07-20")?;
    for name in prices.instance_hours.keys() {
        ensure!(
            name.contains('.') && !name.contains(|c: char| c.is_uppercase() || c == ' '),
            "EKS_BROKER_PRICES: {} is not an instance type as EC2 spells them, such as m5.large",
            quoted(name)
        );
    }
    Ok(prices)
}
