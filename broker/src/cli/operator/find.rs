//! From what the operator typed to one instance.

use anyhow::{Result, bail, ensure};
use eks_broker_catalog::quoted;

use crate::cli::output::table;
use crate::model::{InstanceReport, Phase};
use crate::store::Store;

/// By its id, its cluster's name or its own, in that order: tenants choose only the last, so no
/// name can stand in for another instance's id. A deleted instance gives way to a living namesake.
pub(super) async fn any(store: &Store, typed: &str) -> Result<InstanceReport> {
    let mut session = store.session().await?;
    if let Some(report) = session.report(&typed.into()).await? {
        return Ok(report);
    }
    let living = session.fleet().await?;
    let deleted = session.deleted_instances().await?;
    let names: [fn(&InstanceReport) -> &str; 3] =
        [|report| &report.id, |report| &report.cluster.identity.name, InstanceReport::name];
    for name in names {
        for reports in [&living, &deleted] {
            let fits = |report: &&InstanceReport| name(report).trim() == typed.trim();
            match reports.iter().filter(fits).collect::<Vec<_>>()[..] {
                [] => {}
                [report] => return Ok(report.clone()),
                ref several => bail!(
                    "{} instances are called {}. Give the id of one:\n{}",
                    several.len(),
                    quoted(typed),
                    table(several.iter().copied().map(choice))
                ),
            }
        }
    }
    bail!("no instance has the id or name {}. `eks-broker instances` lists them", quoted(typed))
}

pub(super) async fn living(store: &Store, typed: &str) -> Result<InstanceReport> {
    let report = any(store, typed).await?;
    ensure!(
        report.instance.phase != Phase::Deleted,
        "the instance {} is deleted. `eks-broker show` still has its history",
        quoted(typed)
    );
    Ok(report)
}

fn choice(report: &InstanceReport) -> [String; 4] {
    [
        report.id.to_string(),
        format!("{}/{}", report.organization(), report.space()),
        report.instance.phase.to_string(),
        format!("created {:.0}", report.created_at),
    ]
}
