//! `eks-broker orphans`: what this deployment has in AWS that no instance holds.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use eks_broker_catalog::{BROKER_ACCOUNT, parent_zone, quoted};
use eks_broker_plans::{Holding, Inventory};
use itertools::Itertools;
use serde::Serialize;

use super::follow::{Job, Wait};
use super::unread::Unread;
use super::view::{Operation, timestamp};
use super::{DATABASE_HELP, Operator, attach, refusal};
use crate::cli::confirm::confirm_by_typing;
use crate::cli::output::{Output, escaped, listing, table};
use crate::cli::progress::note;
use crate::model::labels;
use crate::service;
use crate::settings::{AccountsArgs, DatabaseArgs, deployment};
use crate::store::Store;

#[derive(clap::Args)]
#[command(after_help = format!("It reads AWS_REGION and credentials as the AWS SDK does. {DATABASE_HELP}"))]
#[command(mut_arg("no_wait", |arg| arg.requires("delete")))]
pub(in crate::cli) struct Args {
    /// Delete this one cluster and all its data, once you have confirmed it
    #[arg(long, value_name = "CLUSTER")]
    delete: Option<String>,
    /// Look only at what is in this account of EKS_BROKER_ACCOUNTS, or in `broker`
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Confirm the deletion without being asked
    #[arg(long, requires = "delete")]
    yes: bool,
    /// List every cluster of the deployment, even those that instances hold
    #[arg(long, conflicts_with = "delete")]
    without_database: bool,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
    /// The parent zone
    #[arg(long, env = "AWS_ZONE", value_name = "AWS_ZONE", value_parser = parent_zone)]
    zone: String,
    /// The deployment whose resources are looked for
    #[arg(long, env = "EKS_BROKER_DEPLOYMENT", value_name = "EKS_BROKER_DEPLOYMENT", value_parser = deployment)]
    deployment: String,
    #[command(flatten)]
    accounts: AccountsArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(Serialize)]
struct Listed {
    orphans: Vec<Orphan>,
    /// Deleted clusters of which only that is left.
    retained_logs: Vec<Orphan>,
    /// Those that have backups, with or without logs.
    retained_backups: Vec<Orphan>,
    deletions: Vec<Deletion>,
    /// Whatever is there is missing from the rest.
    unread: Vec<Unread>,
}

#[derive(Serialize)]
struct Orphan {
    cluster: String,
    account_name: String,
    region: String,
    domain: Option<String>,
    instance_id: Option<String>,
    instance_name: Option<String>,
    organization_guid: Option<String>,
    organization: Option<String>,
    space_guid: Option<String>,
    space: Option<String>,
    /// Why it cannot be deleted with these settings.
    misplaced: Option<String>,
    resources: Vec<Resource>,
}

#[derive(Serialize)]
struct Resource {
    kind: String,
    id: String,
}

#[derive(Serialize)]
struct Deletion {
    cluster: String,
    #[serde(flatten)]
    operation: Operation,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        if let Some(name) = &self.delete {
            return self.delete(&attach(&self.database).await?, name.trim()).await;
        }
        let (inventory, deletions) = if self.without_database {
            (self.inventory().await?, Vec::new())
        } else {
            let store = attach(&self.database).await?;
            let unheld = self.unheld(&store).await?;
            (unheld, store.session().await?.orphan_deletions().await?)
        };
        let deletions = deletions
            .into_iter()
            .map(|(cluster, event)| Deletion { cluster, operation: Operation::from(&event) });
        let (retained, orphans): (Vec<_>, Vec<_>) =
            inventory.holdings.into_iter().partition(Holding::is_only_retained);
        let (backups, logs): (Vec<_>, Vec<_>) =
            retained.into_iter().partition(Holding::has_backups);
        let listed = Listed {
            orphans: orphans.iter().map(Orphan::from).collect(),
            retained_logs: logs.iter().map(Orphan::from).collect(),
            retained_backups: backups.iter().map(Orphan::from).collect(),
            deletions: deletions.collect(),
            unread: inventory.unread.into_iter().map(Unread::from).collect(),
        };
        self.output.show(&listed, &listed.text())?;
        Ok(ExitCode::from(u8::from(!listed.unread.is_empty())))
    }

    async fn inventory(&self) -> Result<Inventory> {
        let accounts = self.accounts.read()?;
        let only = self.account.as_deref();
        Ok(Inventory::take(&accounts, &self.deployment, &self.zone, &labels::ALL, only).await?)
    }

    /// The database is read before and after, since an instance may come or go meanwhile.
    async fn unheld(&self, store: &Store) -> Result<Inventory> {
        let mut held = store.session().await?.held_clusters().await?;
        let mut inventory = self.inventory().await?;
        held.extend(store.session().await?.held_clusters().await?);
        inventory.holdings.retain(|holding| !held.iter().any(|it| it.is(&holding.cluster)));
        Ok(inventory)
    }

    async fn delete(&self, store: &Store, name: &str) -> Result<ExitCode> {
        let holding = self.deletable(store, name).await?;
        if !self.yes {
            confirm(&Orphan::from(&holding))?;
        }
        let label = holding.domain().and_then(|domain| domain.split('.').next());
        let caller = self.operator.caller();
        let asked = service::delete_orphan(store, &holding.cluster, label.unwrap_or(""), &caller);
        let job = Job { subject: name.to_owned(), operation_id: asked.await.map_err(refusal)? };
        self.wait.report(store, job, self.output).await
    }

    async fn deletable(&self, store: &Store, name: &str) -> Result<Holding> {
        let begun = service::begun_deletion(&mut store.session().await?, name).await;
        let begun = begun.map_err(refusal)?;
        let inventory = self.inventory().await?;
        let namesakes = inventory.holdings.iter().filter(|it| it.cluster.name == name);
        let (retained, orphans): (Vec<_>, Vec<_>) = namesakes.partition(|it| it.is_only_retained());
        ensure!(
            orphans.len() <= 1,
            "{} each have a cluster named {name}. Choose one with --account",
            orphans.iter().map(|it| &it.cluster.location.account).join(" and ")
        );
        let found = orphans.into_iter().chain(retained).next();
        if let Some((at, why)) = inventory.unread.first()
            && found.is_none_or(|it| inventory.may_lack_part_of(it))
        {
            bail!(
                "nothing was deleted, since some of {name} may be in {at}, which cannot be read: {why}"
            );
        }
        let holding = match (found.cloned(), begun) {
            (Some(holding), None) if holding.is_only_retained() && holding.has_backups() => bail!(
                "{name} is no orphan: it is deleted, and its backups stay until they expire. To \
                 destroy them sooner, use `eks-broker backups --delete`"
            ),
            (Some(holding), None) if holding.is_only_retained() => bail!(
                "{name} is no orphan: it is deleted, and its logs stay until they expire. To \
                 destroy them sooner, use `aws logs delete-log-group`"
            ),
            (Some(holding), _) => holding,
            // A deletion that got this far must still end, to free the cluster's name.
            (None, Some(cluster_id)) => Holding {
                cluster: store.session().await?.cluster(&cluster_id).await?.identity,
                resources: Vec::new(),
                labels: Default::default(),
            },
            (None, None) => bail!(
                "the deployment {} has no cluster named {}. Give a name that `eks-broker orphans` \
                 lists, such as k8s-0123456789abcdef",
                self.deployment,
                quoted(name)
            ),
        };
        if let Some(why) = holding.misplacement() {
            bail!(
                "{name} was made with other settings: {why}. Delete it through a broker that has \
                 those, once you are sure that no broker holds it"
            );
        }
        Ok(holding)
    }
}

fn confirm(orphan: &Orphan) -> Result<()> {
    note(&orphan.text());
    let warning = "\nIf the broker's database was lost, a team may still be using this cluster: see \
        `eks-broker recover`. Deleting it destroys its volumes and files, after a last backup, and \
        any logs that are not retained.";
    confirm_by_typing(warning, &orphan.cluster, "deleted")
}

impl From<&Holding> for Orphan {
    fn from(holding: &Holding) -> Self {
        let label = |key| holding.labels.get(key).cloned();
        let resources = holding
            .resources
            .iter()
            .map(|resource| Resource { kind: resource.kind.to_string(), id: resource.id.clone() });
        Self {
            cluster: holding.cluster.name.clone(),
            account_name: holding.cluster.location.account.clone(),
            region: holding.cluster.location.region.clone(),
            domain: holding.domain().map(str::to_owned),
            instance_id: label(labels::INSTANCE_ID),
            instance_name: label(labels::INSTANCE_NAME),
            organization_guid: label(labels::ORGANIZATION_GUID),
            organization: label(labels::ORGANIZATION_NAME),
            space_guid: label(labels::SPACE_GUID),
            space: label(labels::SPACE_NAME),
            misplaced: holding.misplacement(),
            resources: resources.collect(),
        }
    }
}

impl Orphan {
    fn text(&self) -> String {
        let at = (self.account_name != BROKER_ACCOUNT)
            .then(|| format!("{}, {}", self.account_name, self.region));
        let facts = [
            ("account", [&at, &None]),
            ("instance", [&self.instance_name, &self.instance_id]),
            ("org", [&self.organization, &self.organization_guid]),
            ("space", [&self.space, &self.space_guid]),
            ("MISPLACED", [&self.misplaced, &None]),
        ];
        let facts = facts.map(|(label, values)| (label, values.into_iter().flatten().join(", ")));
        let resources = self.resources.iter().map(|r| (&*r.kind, r.id.clone()));
        let rows = facts.into_iter().chain(resources).filter(|(_, value)| !value.is_empty());
        let rows = table(rows.map(|(label, value)| [format!("  {label}"), value]));
        format!("{}\n{rows}", escaped(&self.cluster))
    }
}

impl Listed {
    fn text(&self) -> String {
        let mut sections = self.orphans.iter().map(Orphan::text).collect_vec();
        sections.extend(self.unread.iter().map(Unread::text));
        if sections.is_empty() {
            sections.push("No orphans.".to_owned());
        }
        if !self.retained_logs.is_empty() {
            sections.push("Logs that were retained when their instance was deleted:".to_owned());
            sections.extend(self.retained_logs.iter().map(Orphan::text));
        }
        if !self.retained_backups.is_empty() {
            sections.push("What deleted instances' backups need, until those expire:".to_owned());
            sections.extend(self.retained_backups.iter().map(Orphan::text));
        }
        let row = |Deletion { cluster, operation }: &Deletion| {
            [
                cluster.clone(),
                timestamp(operation.requested_at),
                operation.requested_by.clone().unwrap_or_default(),
                operation.state.clone(),
                operation.description.clone(),
            ]
        };
        let header = ["DELETION OF", "REQUESTED", "BY", "STATE", "NOTE"];
        sections.push(listing(header, self.deletions.iter().map(row), ""));
        sections.join("\n\n")
    }
}
