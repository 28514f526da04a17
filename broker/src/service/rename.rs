//! An update that brings only new names. It succeeds at once, since a platform refuses a team all
//! else while an update runs, and the tags follow in the background.

use eks_broker_catalog::ChangedValue;

use super::update::start;
use super::{Caller, Result, Update};
use crate::model::{Instance, InstanceId, Kind, Labels, Phase, Task, labels};
use crate::store::{NewOperation, Writer};

/// The instance's new labels, if they are all that the request changes.
pub(super) fn new_labels(instance: &Instance, update: &Update) -> Option<Labels> {
    let now = &instance.attributes;
    let mut new = instance.labels.clone();
    new.extend(update.names.labels());
    let is_same = |sent: &Option<String>, stored: &str| sent.as_ref().is_none_or(|it| it == stored);
    let asks_nothing_else = is_same(&update.service_id, &now.service_id)
        && is_same(&update.plan_id, &now.plan_id)
        && (update.maintenance_version.is_none()
            || update.maintenance_version == instance.maintenance_version);
    // Cloud Foundry sends `{}` both with a rename and with `-c '{}'`, which asks for a whole
    // update, and which may be the first to tell of a space's new name.
    let is_renamed = match &update.parameters {
        None => new != instance.labels,
        Some(parameters) => {
            parameters.is_empty()
                && new.get(labels::INSTANCE_NAME) != instance.labels.get(labels::INSTANCE_NAME)
        }
    };
    (instance.phase == Phase::Ready && asks_nothing_else && is_renamed).then_some(new)
}

pub(super) async fn rename(
    writer: &mut Writer,
    id: &InstanceId,
    instance: &Instance,
    new: &Labels,
    caller: &Caller,
) -> Result<()> {
    let changed = new.iter().filter(|(key, value)| instance.labels.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| ChangedValue {
        name: key.trim_start_matches("pcf-").replace('-', "_"),
        before: instance.labels.get(key).cloned().into(),
        after: value.clone().into(),
    });
    let operation_id = match writer.running_on(&instance.cluster_id).await? {
        // A repair or a refresh goes on, and its end starts the tagging.
        Some(running) if Kind::from(&running.task).outlasts_a_rename() => {
            let noted = NewOperation::new(&instance.cluster_id, Some(id), Task::Rename)
                .description("The name is stored. Its tags follow the running operation.")
                .requested_by(&caller.identity);
            writer.add_succeeded_operation(noted).await?
        }
        _ => start(writer, id, instance, Task::Rename, caller).await?,
    };
    writer.set_changed_values(&operation_id, &Vec::from_iter(changed)).await?;
    writer.set_labels(id, new).await?;
    tracing::info!(operation_id = operation_id.as_str(), "renamed the instance");
    Ok(())
}
