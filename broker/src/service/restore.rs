//! From a provision's `restore_from` to the backup that it means.
//!
//! All that a space may not restore is passed over before anything is matched. So no answer tells
//! a stranger whether a backup or an instance exists.

use std::collections::BTreeSet;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Parameters, Plan, quoted};
use eks_broker_plans::{BackupId, BackupKind, BackupState, ClusterBackups, Restorable};
use itertools::Itertools;
use tokio::time::timeout;

use super::backups::start_backup;
use super::{Caller, RequestError, Result, Service};
use crate::cloud::CloudError;
use crate::model::{InstanceAttributes, InstanceId, InstanceReport, Phase, Restore, labels};
use crate::store::Writer;
use crate::text;

/// Within the minute that a platform waits.
const PATIENCE: Duration = Duration::from_secs(40);

enum Source {
    Backup(BackupId),
    /// It is yet to be backed up.
    Live(Box<InstanceReport>),
    /// Its deletion is taking its last backup.
    Deleting(Box<InstanceReport>),
}

/// A restore that nothing known rules out.
pub(super) struct Accepted {
    source: Source,
    /// The request's, and those that it takes from the backup.
    pub parameters: Parameters,
    pub spec: ClusterSpec,
}

/// Whose backups a space may restore.
struct Reach<'a> {
    space: &'a str,
    granted: BTreeSet<String>,
}

impl Reach<'_> {
    fn has_instance(&self, report: &InstanceReport) -> bool {
        report.instance.attributes.space_guid == self.space
            || self.granted.contains(&report.cluster.identity.name)
    }

    fn has(&self, found: &ClusterBackups) -> bool {
        found.is_of_space(self.space) || self.granted.contains(&found.cluster)
    }
}

fn unavailable(why: CloudError) -> RequestError {
    RequestError::Unavailable(format!(
        "What restore_from names could not be read: {}. Nothing was built. Try again once that is \
         over.",
        why.to_string().trim_end_matches('.')
    ))
}

fn refused(problem: impl std::fmt::Display) -> RequestError {
    RequestError::Invalid(format!("restore_from: {problem}"))
}

fn not_found(typed: &str) -> RequestError {
    refused(format!(
        "this space has no backup of that id, and no instance with a backup under the id or name \
         {}. It may have expired. To restore from another space, ask the broker's operator to \
         allow that.",
        quoted(typed)
    ))
}

impl Service {
    /// `None` if the provision restores nothing.
    pub(super) async fn check_restore(
        &self,
        id: &InstanceId,
        plan: &Plan,
        request: &InstanceAttributes,
    ) -> Result<Option<Accepted>> {
        let Some(typed) = plan.restore_from(&request.parameters) else {
            return Ok(None);
        };
        let reading = async {
            let source = self.find_source(&typed, &request.space_guid).await?;
            Ok((self.read(&source).await.map_err(unavailable)?, source))
        };
        let read: Result<_> =
            timeout(PATIENCE, reading).await.unwrap_or(Err(unavailable(CloudError::Timeout)));
        let (restorable, source) = read?;

        let inherited = plan.inherited(restorable.parameters(), &request.parameters);
        let mut parameters = request.parameters.clone();
        parameters.extend(inherited.clone());
        let spec = self.resolve(id, plan, &parameters).map_err(|refusal| {
            let said = refusal.to_string();
            match inherited.keys().filter(|name| said.contains(*name)).join(" and ") {
                none if none.is_empty() => refusal,
                names => RequestError::Invalid(format!(
                    "{said} The value of {names} comes from the backup. Give your own in its place."
                )),
            }
        })?;
        restorable.check_fit(&spec).map_err(RequestError::Invalid)?;
        Ok(Some(Accepted { source, parameters, spec }))
    }

    async fn read(&self, source: &Source) -> std::result::Result<Restorable, CloudError> {
        match source {
            Source::Backup(id) => self.cloud.restorable(id).await,
            Source::Live(report) | Source::Deleting(report) => match &report.cluster.spec {
                Some(spec) => self.cloud.restorable_now(&report.cluster.identity, spec).await,
                None => {
                    Err(CloudError::Failed("it was never ready, or a newer release made it".into()))
                }
            },
        }
    }

    async fn find_source(&self, typed: &str, space: &str) -> Result<Source> {
        let mut session = self.store.session().await?;
        let grants = session.restore_grants().await?.into_iter();
        let granted = grants.filter(|grant| grant.space_guid == space).map(|grant| grant.cluster);
        let reach = Reach { space, granted: granted.collect() };
        if let Ok(id) = typed.parse::<BackupId>() {
            drop(session);
            return self.find_backup(id, &reach).await;
        }
        let mut known = session.fleet().await?;
        known.extend(session.deleted_instances().await?);
        drop(session);

        let own = || known.iter().filter(|report| reach.has_instance(report));
        let by_id = own().filter(|report| report.id.as_str() == typed).collect_vec();
        let has_id = !by_id.is_empty();
        let named =
            if has_id { by_id } else { own().filter(|it| it.name().trim() == typed).collect() };
        let (live, named): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|report| report.instance.phase.is_in_use());
        // One that was restored has taken its namesake's place. An empty one may hide its backups.
        if let [live] = live[..]
            && live.cluster.spec.as_ref().is_some_and(|spec| spec.restore_from.is_some())
        {
            return Ok(Source::Live(Box::new(live.clone())));
        }

        let mut sources = Vec::from_iter(live.iter().map(|&it| Source::Live(Box::new(it.clone()))));
        let mut unfinished = Vec::new();
        let mut consider = |found: ClusterBackups| match found.newest_complete() {
            Some(backup) => sources.push(Source::Backup(backup.id.clone())),
            None => unfinished.extend(found.backups),
        };
        let mut deleting = Vec::new();
        for report in named {
            let found = self.backups_within(&reach, &report.cluster.identity.name).await?;
            let has_its_last =
                found.newest_complete().is_some_and(|it| it.kind == BackupKind::Final);
            let was_built = report.cluster.identity.account.is_some();
            if report.instance.phase == Phase::Deleting && was_built && !has_its_last {
                deleting.push(Source::Deleting(Box::new(report.clone())));
            } else {
                consider(found);
            }
        }
        if !has_id {
            self.unknown_to_the_database(typed, &reach, &known)
                .await?
                .into_iter()
                .for_each(consider);
        }
        sources.extend(deleting);
        if sources.len() > 1 {
            let choices = sources.iter().map(|source| match source {
                Source::Backup(id) => id.to_string(),
                Source::Live(report) => format!("{} (live)", report.id),
                Source::Deleting(report) => report.id.to_string(),
            });
            return Err(ambiguous(typed, choices));
        }
        sources.pop().ok_or_else(|| match unfinished.first() {
            Some(it) => refused(format!(
                "{} has no complete backup. Its newest is {}, whose state is {}. To restore what \
                 that holds, give its id.",
                quoted(typed),
                it.id,
                it.state
            )),
            None => not_found(typed),
        })
    }

    /// Their own labels decide. An instance may have the id, and so the cluster's name, of another
    /// space's deleted one.
    async fn backups_within(&self, reach: &Reach<'_>, cluster: &str) -> Result<ClusterBackups> {
        if !reach.has(&self.cloud.owner_of_backups(cluster).await.map_err(unavailable)?) {
            return Ok(ClusterBackups::default());
        }
        self.cloud.backups_of(cluster).await.map_err(unavailable)
    }

    async fn find_backup(&self, id: BackupId, reach: &Reach<'_>) -> Result<Source> {
        let found = self.backups_within(reach, &id.cluster).await?;
        match found.backups.iter().find(|backup| backup.id == id) {
            None => Err(not_found(&id.to_string())),
            Some(backup) if backup.state == BackupState::Running => {
                Err(refused(format!("{id} is still being taken. Try again once it is complete.")))
            }
            Some(_) => Ok(Source::Backup(id)),
        }
    }

    /// After the loss of the database, only their tags tell whose backups are.
    async fn unknown_to_the_database(
        &self,
        typed: &str,
        reach: &Reach<'_>,
        known: &[InstanceReport],
    ) -> Result<Vec<ClusterBackups>> {
        let mut clusters = self.cloud.clusters_with_backups().await.map_err(unavailable)?;
        // With no account, it built nothing, so the backups under its name are another's.
        for report in known.iter().filter(|it| it.cluster.identity.account.is_some()) {
            clusters.remove(&report.cluster.identity.name);
        }
        let mut all = Vec::new();
        for cluster in clusters {
            let found = self.backups_within(reach, &cluster).await?;
            let names = [labels::INSTANCE_ID, labels::INSTANCE_NAME];
            if names.iter().any(|key| found.has_label(key, typed)) {
                all.push(found);
            }
        }
        Ok(all)
    }
}

fn ambiguous(typed: &str, choices: impl ExactSizeIterator<Item = String>) -> RequestError {
    let choices = text::short_list(choices);
    refused(format!(
        "several instances have had the name {}. Give one of: {choices}.",
        quoted(typed)
    ))
}

impl Accepted {
    /// Starts the backup that it needs, if any.
    pub(super) async fn begin(self, writer: &mut Writer, caller: &Caller) -> Result<Restore> {
        let (report, kind, operation_id) = match self.source {
            Source::Backup(backup) => return Ok(Restore { backup, after: None }),
            Source::Live(report) => {
                let copying = start_backup(writer, &report.id, BackupKind::Copy, caller).await?;
                (report, BackupKind::Copy, copying)
            }
            Source::Deleting(report) => {
                let deletion = report.instance.operation_id.clone();
                (report, BackupKind::Final, deletion)
            }
        };
        let requested_at = writer.event(&operation_id).await?.requested_at;
        let backup = BackupId::new(&report.cluster.identity.name, kind, requested_at);
        Ok(Restore { backup, after: Some(operation_id) })
    }
}
