//! `eks-broker backups`. What it lists and deletes is in AWS, so that needs no database.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use eks_broker_catalog::{BROKER_ACCOUNT, quoted};
use eks_broker_plans::{Backup, BackupId, BackupState};
use itertools::Itertools;
use serde::Serialize;

use super::follow::{Job, Wait};
use super::found_backups::{Found, Held};
use super::view::timestamp;
use super::{DATABASE_HELP, Operator, attach, find, refusal};
use crate::cli::confirm::confirm_by_typing;
use crate::cli::output::{Output, escaped, listing};
use crate::model::{Kind, Task, labels};
use crate::settings::{AccountsArgs, DatabaseArgs, deployment};
use crate::store::{RestoreGrant, Store};
use crate::{service, text};

#[derive(clap::Args)]
#[command(after_help = format!("It reads AWS_REGION and credentials as the AWS SDK does. {DATABASE_HELP}"))]
#[command(group(clap::ArgGroup::new("action")))]
#[command(group(clap::ArgGroup::new("loss").args(["delete", "waive"])))]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name. It may be deleted
    instance: Option<String>,
    /// Take a backup of the instance now
    #[arg(long, group = "action", requires = "instance")]
    take: bool,
    /// Delete this one backup for good, once you have confirmed it
    #[arg(long, group = "action", value_name = "BACKUP")]
    delete: Option<BackupId>,
    /// Let the instance's running deletion or update go on without its last backup
    #[arg(long, group = "action", requires = "instance")]
    waive: bool,
    /// Let this space restore the instance's backups, and copy it while it lives
    #[arg(long, group = "action", requires = "instance", value_name = "SPACE_GUID")]
    grant: Option<String>,
    /// Take such a grant back
    #[arg(long, group = "action", requires = "instance", value_name = "SPACE_GUID")]
    revoke: Option<String>,
    /// Confirm the deletion or the waiver without being asked
    #[arg(long, requires = "loss")]
    yes: bool,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    operator: Operator,
    /// The deployment whose backups are looked for
    #[arg(long, env = "EKS_BROKER_DEPLOYMENT", value_name = "EKS_BROKER_DEPLOYMENT", value_parser = deployment)]
    deployment: String,
    #[command(flatten)]
    accounts: AccountsArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    backup: Backup,
    cluster: String,
    account_name: String,
    region: String,
    instance_id: Option<String>,
    instance_name: Option<String>,
    organization_guid: Option<String>,
    organization: Option<String>,
    space_guid: Option<String>,
    space: Option<String>,
    /// The other spaces that may restore it.
    granted_spaces: Vec<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let typed = self.instance.as_deref().unwrap_or_default();
        if self.take {
            let store = attach(&self.database).await?;
            let report = find::living(&store, typed).await?;
            let operation_id = service::back_up(&store, &report.id, &self.operator.caller()).await;
            let job = Job {
                subject: report.name().to_owned(),
                operation_id: operation_id.map_err(refusal)?,
            };
            return self.wait.report(&store, job, self.output).await;
        }
        if self.waive {
            return self.waive(typed).await;
        }
        match (&self.delete, &self.grant, &self.revoke) {
            (Some(id), ..) => self.delete(id).await?,
            (_, Some(space), _) => self.set_grant(typed, space.trim(), true).await?,
            (_, _, Some(space)) => self.set_grant(typed, space.trim(), false).await?,
            _ => return self.list().await,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn in_aws(&self, clusters: Option<&BTreeSet<String>>) -> Result<Found> {
        Found::in_aws(&*self.accounts.read()?, &self.deployment, clusters).await
    }

    /// Of every instance that has or had that id or name: by the database, and by the tags in AWS.
    async fn named(&self, store: Option<&Store>, typed: &str) -> Result<Found> {
        let typed = typed.trim();
        let mut known = Vec::new();
        if let Some(store) = store {
            let mut session = store.session().await?;
            let all = session.fleet().await?.into_iter().chain(session.deleted_instances().await?);
            let named = all.filter(|it| {
                [&it.id, &*it.cluster.identity.name, it.name().trim()].contains(&typed)
            });
            known.extend(named.map(|report| report.cluster.identity));
        }
        if !known.is_empty() {
            let names = known.iter().map(|it| it.name.clone()).collect();
            let mut found = self.in_aws(Some(&names)).await?;
            known
                .iter()
                .filter(|it| it.account.is_some())
                .for_each(|it| found.expect(&it.location));
            return Ok(found);
        }
        let mut all = self.in_aws(None).await?;
        let keys = [labels::INSTANCE_ID, labels::INSTANCE_NAME];
        all.held.retain(|Held { found, .. }| {
            found.cluster == typed || keys.iter().any(|key| found.has_label(key, typed))
        });
        ensure!(
            !all.held.is_empty(),
            "no instance, and no backup's instance, has the id or name {}. `eks-broker backups` \
             lists them all",
            quoted(typed)
        );
        Ok(all)
    }

    async fn list(&self) -> Result<ExitCode> {
        let store = attach(&self.database).await.ok();
        let found = match &self.instance {
            Some(typed) => self.named(store.as_ref(), typed).await?,
            None => self.in_aws(None).await?,
        };
        let grants = match &store {
            Some(store) => store.session().await?.restore_grants().await?,
            None => Vec::new(),
        };
        let all = found.held.iter().flat_map(|held| listed(held, &grants)).collect_vec();
        let text = if all.is_empty() && !found.is_whole {
            "None in what was read.".to_owned()
        } else {
            table(&all)
        };
        self.output.show(&all, &text)?;
        Ok(ExitCode::from(u8::from(!found.is_whole)))
    }

    async fn delete(&self, id: &BackupId) -> Result<()> {
        let store = attach(&self.database).await.ok();
        if let Some(typed) = &self.instance {
            let named = self.named(store.as_ref(), typed).await?;
            let is_its = named.clusters().contains(&id.cluster);
            ensure!(is_its, "{id} is no backup of {}, so nothing was deleted", quoted(typed));
        }
        let all = self.in_aws(Some(&[id.cluster.clone()].into())).await?.held;
        let it = all
            .iter()
            .find_map(|held| Some((held, listed(held, &[]).find(|it| it.backup.id == *id)?)));
        let (Held { backups, found, .. }, it) = it
            .with_context(|| format!("there is no backup {id}. `eks-broker backups` lists them"))?;
        ensure!(
            it.backup.state != BackupState::Running,
            "{id} is still being taken. Wait until it has ended"
        );
        if let Some(store) = &store {
            ensure!(
                !is_being_restored(store, id).await?,
                "{id} is being restored. Wait until that has ended"
            );
        }
        if !self.yes {
            let warning = format!(
                "{}\n\nThis destroys the backup for good.",
                table(std::slice::from_ref(&it))
            );
            confirm_by_typing(&warning, &id.to_string(), "deleted")?;
        }
        backups.delete(id).await?;
        if let Some(store) = &store {
            let left =
                found.backups.iter().filter(|backup| backup.id != *id).cloned().collect_vec();
            store.session().await?.set_backups(&id.cluster, &left).await?;
        }
        self.output.show(&it, &format!("Deleted {id}."))
    }

    async fn waive(&self, typed: &str) -> Result<ExitCode> {
        let store = attach(&self.database).await?;
        // An orphan's deletion has no instance.
        let cluster = match store.session().await?.owner(typed.trim()).await? {
            Some(_) => typed.trim().to_owned(),
            None => find::living(&store, typed).await?.cluster.identity.name,
        };
        if !self.yes {
            let warning = format!(
                "What {cluster} has had since its latest backup will be destroyed for good."
            );
            confirm_by_typing(&warning, &cluster, "waived")?;
        }
        let operation_id = service::waive_backup(&store, &cluster, &self.operator.caller()).await;
        let job = Job { subject: escaped(typed), operation_id: operation_id.map_err(refusal)? };
        self.wait.report(&store, job, self.output).await
    }

    async fn set_grant(&self, typed: &str, space: &str, is_granted: bool) -> Result<()> {
        ensure!(
            text::word(space, "") == space && !space.is_empty() && space.len() <= 255,
            "{} is no space's GUID. `cf space NAME --guid` prints one",
            quoted(space)
        );
        let store = attach(&self.database).await?;
        let cluster = match &self.named(Some(&store), typed).await?.clusters()[..] {
            [one] => one.clone(),
            several => bail!(
                "{} instances have had the name {}. Give the cluster of one: {}",
                several.len(),
                quoted(typed),
                several.join(", ")
            ),
        };
        let mut session = store.session().await?;
        let text = if is_granted {
            session
                .grant_restore(&cluster, space, self.operator.caller().identity.as_deref())
                .await?;
            format!("The space {space} may restore {cluster}, with all its data and Secrets.")
        } else {
            let was_granted = session.revoke_restore(&cluster, space).await?;
            ensure!(was_granted, "the space {space} has no grant for {cluster}");
            format!("The space {space} may no longer restore {cluster}.")
        };
        let mut grants = session.restore_grants().await?;
        grants.retain(|grant| grant.cluster == cluster);
        self.output.show(&grants, &text)
    }
}

async fn is_being_restored(store: &Store, id: &BackupId) -> Result<bool> {
    let mut session = store.session().await?;
    for event in session.running_events().await? {
        if event.status.kind == Kind::Provision
            && let Task::Provision { restore: Some(restore), .. } =
                session.operation(&event.id).await?.task
            && restore.backup == *id
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn listed<'a>(
    Held { at, found, .. }: &'a Held,
    grants: &'a [RestoreGrant],
) -> impl Iterator<Item = Listed> {
    let label = |key| found.labels.get(key).cloned();
    let granted = grants.iter().filter(|grant| grant.cluster == found.cluster);
    found.backups.iter().map(move |backup| Listed {
        backup: backup.clone(),
        cluster: found.cluster.clone(),
        account_name: at.account.clone(),
        region: at.region.clone(),
        instance_id: label(labels::INSTANCE_ID),
        instance_name: label(labels::INSTANCE_NAME),
        organization_guid: label(labels::ORGANIZATION_GUID),
        organization: label(labels::ORGANIZATION_NAME),
        space_guid: label(labels::SPACE_GUID),
        space: label(labels::SPACE_NAME),
        granted_spaces: granted.clone().map(|grant| grant.space_guid.clone()).collect(),
    })
}

fn table(all: &[Listed]) -> String {
    let either = |name: &Option<String>, id: &Option<String>| {
        name.clone().or(id.clone()).unwrap_or_default()
    };
    let row = |it: &Listed| {
        let granted = it.granted_spaces.iter().map(|space| format!("granted to {space}"));
        let at = (it.account_name != BROKER_ACCOUNT)
            .then(|| format!("in {}, {}", it.account_name, it.region));
        [
            it.backup.id.to_string(),
            either(&it.instance_name, &it.instance_id),
            format!(
                "{}/{}",
                either(&it.organization, &it.organization_guid),
                either(&it.space, &it.space_guid)
            ),
            it.backup.state.to_string(),
            text::size(it.backup.size_bytes),
            it.backup.expires_at.map_or("never".to_owned(), timestamp),
            it.backup.problem.iter().cloned().chain(at).chain(granted).join("; "),
        ]
    };
    let header = ["BACKUP", "INSTANCE", "ORG/SPACE", "STATE", "SIZE", "EXPIRES", "NOTE"];
    listing(header, all.iter().map(row), "No backups.")
}
