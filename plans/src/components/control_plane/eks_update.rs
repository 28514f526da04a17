//! Following an EKS update by its id. Its subject turns `UPDATING` late, and `ACTIVE` again even
//! if the update failed, so only the update itself tells.

use aws_sdk_eks::types::{ErrorCode, Update, UpdateStatus};
use eks_broker_engine::ChangeKey;
use itertools::Itertools;

use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::{Change, Optional, Result, StepContext, StepError};

#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Cluster,
    NodeGroup(&'a str),
    Addon(&'a str),
}

pub(crate) enum Standing {
    /// This operation has not started it, or does not know whether it has.
    Unstarted,
    Running,
    Succeeded,
    Failed(Failure),
}

pub(crate) struct Failure {
    pub id: String,
    /// A node could not be drained.
    pub eviction: bool,
    /// New nodes did not start.
    pub no_nodes: bool,
    /// What the errors are about, such as that node.
    pub resources: Vec<String>,
    pub why: String,
}

impl Failure {
    /// Blocks with EKS's words, and in the end lets the update be started again.
    pub async fn show_a_while(&self, cx: &StepContext) -> Result<()> {
        let Self { id, why, .. } = self;
        if failure_is_fresh(cx, id).await? {
            Err(StepError::needs_operator(format!("EKS update {id} failed ({why}).")))
        } else {
            Ok(())
        }
    }

    pub fn fatal(&self) -> StepError {
        let Self { id, why, .. } = self;
        StepError::fatal(format!(
            "EKS update {id} failed ({why}). Fix that, and update the service again."
        ))
    }
}

/// `call` is given the client token.
pub(crate) fn start<F>(
    key: ChangeKey,
    activity: impl Into<String>,
    call: impl FnOnce(String) -> F + Send + 'static,
) -> Change
where
    F: Future<Output = Result<Option<Update>>> + Send + 'static,
{
    Change::tracked(key, activity, |token| async {
        Ok(call(token).await?.and_then(|update| update.id))
    })
}

/// How the update stands that this step started under `key`.
pub(crate) async fn standing(
    cx: &StepContext,
    key: &str,
    subject: Subject<'_>,
) -> Result<Standing> {
    let started = cx.current_attempt(key);
    let Some(id) = started.and_then(|attempt| attempt.receipt) else {
        return Ok(Standing::Unstarted);
    };
    let request = cx.aws.read.eks.describe_update().name(&cx.cluster.name).update_id(&id);
    let request = match subject {
        Subject::Cluster => request,
        Subject::NodeGroup(name) => request.nodegroup_name(name),
        Subject::Addon(name) => request.addon_name(name),
    };
    let Some(update) = request.send().await.optional()?.and_then(|found| found.update) else {
        return Ok(Standing::Unstarted);
    };
    let errors = || update.errors().iter();
    Ok(match update.status() {
        Some(UpdateStatus::Successful) => Standing::Succeeded,
        Some(UpdateStatus::Failed | UpdateStatus::Cancelled) => Standing::Failed(Failure {
            id,
            eviction: errors().any(|error| error.error_code == Some(ErrorCode::PodEvictionFailure)),
            no_nodes: errors()
                .any(|error| error.error_code == Some(ErrorCode::NodeCreationFailure)),
            resources: errors().flat_map(|e| e.resource_ids()).cloned().collect(),
            why: errors().filter_map(|error| error.error_message()).join(" "),
        }),
        _ => Standing::Running,
    })
}

/// Whether it still runs.
pub(crate) async fn is_running(cx: &StepContext, key: &str, subject: Subject<'_>) -> Result<bool> {
    match standing(cx, key, subject).await? {
        Standing::Failed(failure) => failure.show_a_while(cx).await.map(|()| false),
        standing => Ok(matches!(standing, Standing::Running)),
    }
}
