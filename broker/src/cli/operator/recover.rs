//! `eks-broker recover`: what the clusters' own records have and the database does not.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use eks_broker_plans::{Cluster, Inventory, Provisioner, Settings};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::Serialize;

use super::unread::Unread;
use super::{DATABASE_HELP, Operator, attach};
use crate::cli::output::{Output, listing};
use crate::model::{BindingId, Labels, State, labels};
use crate::service::recovery::{Finding, FindingKind, Recovery};
use crate::settings;
use crate::store::{Store, StoreError};

const AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(20);
/// EKS takes minutes to let a new address in.
const REPAIR_PATIENCE: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
#[group(id = "recover")]
#[command(after_help = DATABASE_HELP, mut_args(settings::Args::hide_serving))]
pub(in crate::cli) struct Args {
    /// Fix the database. Without it, nothing is changed
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
    #[command(flatten, next_help_heading = "The broker's settings")]
    settings: settings::Args,
}

#[derive(Serialize)]
struct Report {
    findings: Vec<Row>,
    /// Instances there that the database lacks are missing from the findings.
    unread: Vec<Unread>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    finding: Finding,
    instance_name: Option<String>,
    mended: bool,
}

/// A cluster that AWS or the database has.
struct Subject {
    cluster: Cluster,
    labels: Labels,
    is_in_aws: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let settings = self.settings.cloud(Default::default())?;
        let validator = self.settings.dns.validator()?;
        let store = attach(&self.settings.database).await?;

        // The database first, so that an instance which is made meanwhile does not look deleted.
        let mut subjects = BTreeMap::new();
        for report in store.session().await?.fleet().await? {
            if report.cluster.spec.is_some() {
                let subject = Subject {
                    cluster: report.cluster.identity,
                    labels: report.instance.labels,
                    is_in_aws: false,
                };
                subjects.insert(subject.cluster.name.clone(), subject);
            }
        }
        let Settings { accounts, deployment, parent_zone, .. } = &settings;
        let inventory =
            Inventory::take(accounts, deployment, parent_zone, &labels::ALL, None).await?;
        let mut unknown = Vec::new();
        for holding in &inventory.holdings {
            if holding.is_only_retained() || holding.misplacement().is_some() {
                continue;
            }
            let labels = holding.labels.clone();
            match subjects.get_mut(&holding.cluster.name) {
                // A namesake in another account is an orphan.
                Some(known) => {
                    if known.cluster.location.account == holding.cluster.location.account
                        || known.cluster.account == holding.cluster.account
                    {
                        (known.labels, known.is_in_aws) = (labels, true);
                    }
                }
                None if inventory.may_lack_part_of(holding) => {}
                None => unknown.push(Subject {
                    cluster: holding.cluster.clone(),
                    labels,
                    is_in_aws: true,
                }),
            }
        }
        // Or what could not be seen would look deleted.
        subjects.retain(|_, it| inventory.unread.iter().all(|(at, _)| *at != it.cluster.location));
        let subjects = subjects
            .into_values()
            .chain(unknown)
            .sorted_by_key(|it| it.cluster.name.clone())
            .collect_vec();

        let cloud = Provisioner::new(settings, validator).await?;
        let each = subjects.iter().map(|it| self.reconcile(&store, &cloud, it));
        let findings = futures::stream::iter(each).buffered(AT_ONCE).try_concat();
        let report = Report {
            findings: findings.await?,
            unread: inventory.unread.into_iter().map(Unread::from).collect(),
        };
        self.output.show(&report, &report.text())?;
        let is_left =
            |row: &Row| row.finding.kind == FindingKind::Unreadable || self.yes && !row.mended;
        Ok(ExitCode::from(u8::from(
            report.findings.iter().any(is_left) || !report.unread.is_empty(),
        )))
    }

    async fn reconcile(
        &self,
        store: &Store,
        cloud: &Provisioner,
        subject: &Subject,
    ) -> Result<Vec<Row>> {
        let recovery = Recovery {
            cluster: &subject.cluster,
            labels: &subject.labels,
            caller: &self.operator.caller(),
        };
        let label = |key| subject.labels.get(key);
        let unreadable = |why| {
            let id = recovery.tagged_instance();
            vec![recovery.finding(FindingKind::Unreadable, id.as_ref(), why)]
        };
        let mended = async {
            let bound = bound(store, &subject.cluster).await?;
            let patience = if self.yes { REPAIR_PATIENCE } else { PATIENCE };
            let recorded = cloud.recorded(&subject.cluster, self.yes, patience).await;
            let mut writer = store.writer().await?;
            let findings = match recorded {
                Err(error) => unreadable(error.to_string()),
                Ok(Some(recorded)) => recovery.reconcile(&mut writer, &recorded, &bound).await?,
                Ok(None) if !subject.is_in_aws => {
                    Vec::from_iter(recovery.finish_deletion(&mut writer).await?)
                }
                Ok(None) => match writer.owner(&subject.cluster.name).await? {
                    Some(_) => Vec::new(),
                    None => vec![recovery.unrecorded()],
                },
            };
            if self.yes {
                writer.commit().await?;
            }
            Ok(findings)
        };
        let findings = match mended.await {
            Err(StoreError::Newer(why)) => unreadable(why.to_string()),
            findings => findings?,
        };
        let row = |finding: Finding| Row {
            instance_name: label(labels::INSTANCE_NAME).cloned(),
            mended: self.yes && finding.kind.is_fixable(),
            finding,
        };
        Ok(findings.into_iter().map(row).collect())
    }
}

/// The ids of the cluster's bindings whose binds have succeeded.
async fn bound(store: &Store, cluster: &Cluster) -> Result<Vec<BindingId>, StoreError> {
    let mut session = store.session().await?;
    let mut ids = Vec::new();
    if let Some(owner) = session.owner(&cluster.name).await? {
        for record in session.binding_records(&owner.cluster_id).await? {
            let id = BindingId::from(record.id);
            let binding = session.binding(&owner.cluster_id, &id).await?;
            if binding.is_some_and(|it| it.state == State::Succeeded) {
                ids.push(id);
            }
        }
    }
    Ok(ids)
}

impl Report {
    fn text(&self) -> String {
        let lines = |row: &Row| {
            let finding = &row.finding;
            let instance = row.instance_name.as_deref().or(finding.instance_id.as_deref());
            let first = [
                instance.unwrap_or("-").to_owned(),
                finding.cluster.clone(),
                finding.kind.to_string(),
                finding.detail.clone(),
            ];
            let values = finding.changed_values.iter();
            let below = values.map(|value| ["", "", "", &value.to_string()].map(String::from));
            [first].into_iter().chain(below).collect_vec()
        };
        let header = ["INSTANCE", "CLUSTER", "FINDING", "NOTE"];
        let rows = self.findings.iter().flat_map(lines);
        let otherwise = match self.unread[..] {
            [] => "The database has all that the clusters record.",
            _ => "Nothing was found in what could be read.",
        };
        let table = listing(header, rows, otherwise);
        let count = |test: fn(&&Row) -> bool| self.findings.iter().filter(test).count();
        let totals = [
            (count(|row| row.mended), "Fixed"),
            (
                count(|row| !row.mended && row.finding.kind.is_fixable()),
                "Nothing was changed. --yes would fix",
            ),
            (count(|row| !row.finding.kind.is_fixable()), "Left to you"),
        ];
        let totals = totals.into_iter().filter(|(count, _)| *count > 0);
        let totals = totals.map(|(count, what)| format!("{what}: {count}.")).join(" ");
        let text = format!("{table}\n\n{totals}").trim_end().to_owned();
        [text].into_iter().chain(self.unread.iter().map(Unread::text)).join("\n\n")
    }
}
