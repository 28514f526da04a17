//! From a provision's `restore_from` to the backup that it means.
//!
//! All that a space may not restore is passed over before anything is matched. So no answer tells
//! a stranger whether a backup or an instance exists.

use std::collections::BTreeSet;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Location, Parameters, Plan, quoted};
use eks_broker_plans::{BackupId, BackupKind, BackupState, Cluster, ClusterBackups, Restorable};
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
    Backup(BackupId, Location),
    /// It is yet to be backed up.
    Live(Box<InstanceReport>),
    /// Its deletion is taking its last backup.
    Deleting(Box<InstanceReport>),
}

impl Source {
    fn location(&self) -> &Location {
        match self {
            Self::Backup(_, location) => location,
            Self::Live(report) | Self::Deleting(report) => &report.cluster.identity.location,
        }
    }
}

/// A restore that nothing known rules out.
pub(super) struct Accepted {
    source: Source,
    /// The request's, and those that it takes from the backup.
    pub parameters: Parameters,
    pub spec: ClusterSpec,
    /// The backup's, which is where the new cluster goes.
    pub location: Location,
}

/// Whose backups a space may restore.
struct Reach<'a> {
    space: &'a str,
    granted: BTreeSet<String>,
    /// Where to look for those that the database does not know.
    locations: &'a [Location],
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

/// A snapshot is under a key that only its own account and region can use.
fn elsewhere(plan: &Plan, location: &Location) -> RequestError {
    let advice = if plan.locations_for(&Parameters::new()).contains(location) {
        "Leave region out".to_owned()
    } else if plan.admits(location) {
        format!("Give the region {}", location.region)
    } else {
        format!("Choose another plan than {}, which has no clusters there", quoted(&plan.name))
    };
    refused(format!(
        "the backup is in {location}, and can be restored only there. Nothing was built. {advice}."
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
        let locations = plan.locations_for(&request.parameters);
        let reading = async {
            let source = self.find_source(&typed, &request.space_guid, &locations).await?;
            if !locations.contains(source.location()) {
                return Err(elsewhere(plan, source.location()));
            }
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
        Ok(Some(Accepted { location: source.location().clone(), source, parameters, spec }))
    }

    async fn read(&self, source: &Source) -> std::result::Result<Restorable, CloudError> {
        match source {
            Source::Backup(id, at) => self.cloud.restorable(at, id).await,
            Source::Live(report) | Source::Deleting(report) => match &report.cluster.spec {
                Some(spec) => self.cloud.restorable_now(&report.cluster.identity, spec).await,
                None => {
                    Err(CloudError::Failed("it was never ready, or a newer release made it".into()))
                }
            },
        }
    }

    async fn find_source(
        &self,
        typed: &str,
        space: &str,
        locations: &[Location],
    ) -> Result<Source> {
        let mut session = self.store.session().await?;
        let grants = session.restore_grants().await?.into_iter();
        let granted = grants.filter(|grant| grant.space_guid == space).map(|grant| grant.cluster);
        let reach = Reach { space, granted: granted.collect(), locations };
        if let Ok(id) = typed.parse::<BackupId>() {
            let known = session.locations_of(&id.cluster).await?;
            drop(session);
            return self
                .find_backup(id, &reach, if known.is_empty() { locations } else { &known })
                .await;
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
        let mut consider = |(at, found): (Location, ClusterBackups)| match found.newest_complete() {
            Some(backup) => sources.push(Source::Backup(backup.id.clone(), at)),
            None => unfinished.extend(found.backups),
        };
        let mut deleting = Vec::new();
        for report in named {
            let Cluster { name, location, .. } = &report.cluster.identity;
            let found = self.backups_within(&reach, location, name).await?;
            let has_its_last =
                found.newest_complete().is_some_and(|it| it.kind == BackupKind::Final);
            let was_built = report.cluster.identity.account.is_some();
            if report.instance.phase == Phase::Deleting && was_built && !has_its_last {
                deleting.push(Source::Deleting(Box::new(report.clone())));
            } else {
                consider((location.clone(), found));
            }
        }
        let mut unread = Vec::new();
        for at in reach.locations.iter().filter(|_| !has_id) {
            match self.unknown_to_the_database(typed, &reach, at, &known).await {
                Ok(found) => found.into_iter().for_each(|it| consider((at.clone(), it))),
                Err(why) => unread.push((at, why)),
            }
        }
        sources.extend(deleting);
        // An account that cannot be read holds up no restore in another.
        let is_found_elsewhere = |at| sources.iter().any(|it| it.location() != at);
        if let Some((_, why)) = unread.into_iter().find(|(at, _)| !is_found_elsewhere(*at)) {
            return Err(why);
        }
        if sources.len() > 1 {
            let choices = sources.iter().map(|source| match source {
                Source::Backup(id, _) => id.to_string(),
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
    async fn backups_within(
        &self,
        reach: &Reach<'_>,
        at: &Location,
        cluster: &str,
    ) -> Result<ClusterBackups> {
        if !reach.has(&self.cloud.owner_of_backups(at, cluster).await.map_err(unavailable)?) {
            return Ok(ClusterBackups::default());
        }
        self.cloud.backups_of(at, cluster).await.map_err(unavailable)
    }

    async fn find_backup(
        &self,
        id: BackupId,
        reach: &Reach<'_>,
        locations: &[Location],
    ) -> Result<Source> {
        let mut refusal = not_found(&id.to_string());
        for at in locations {
            let found = match self.backups_within(reach, at, &id.cluster).await {
                Ok(found) => found,
                // It may be in another.
                Err(unread) => {
                    refusal = unread;
                    continue;
                }
            };
            match found.backups.iter().find(|backup| backup.id == id) {
                None => {}
                Some(backup) if backup.state == BackupState::Running => {
                    return Err(refused(format!(
                        "{id} is still being taken. Try again once it is complete."
                    )));
                }
                Some(_) => return Ok(Source::Backup(id, at.clone())),
            }
        }
        Err(refusal)
    }

    /// After the loss of the database, only their tags tell whose backups are.
    async fn unknown_to_the_database(
        &self,
        typed: &str,
        reach: &Reach<'_>,
        at: &Location,
        known: &[InstanceReport],
    ) -> Result<Vec<ClusterBackups>> {
        let mut clusters = self.cloud.clusters_with_backups(at).await.map_err(unavailable)?;
        // With no account, it built nothing, so the backups under its name are another's.
        for report in known.iter().filter(|it| it.cluster.identity.account.is_some()) {
            if report.cluster.identity.location == *at {
                clusters.remove(&report.cluster.identity.name);
            }
        }
        let mut all = Vec::new();
        for cluster in clusters {
            let found = self.backups_within(reach, at, &cluster).await?;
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
    pub(super) async fn begin(&self, writer: &mut Writer, caller: &Caller) -> Result<Restore> {
        let (report, kind, operation_id) = match &self.source {
            Source::Backup(backup, _) => {
                return Ok(Restore { backup: backup.clone(), after: None });
            }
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
