//! Running the build again on a cluster that exists.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_dnssec::Chain;
use eks_broker_engine::{
    Attempt, Destruction, DryRun, NullJournal, Preview, Problem, ProblemKind, RunOptions, Stopped,
};

use super::graphs;
use super::provisioner::{Cloud, Run};
use crate::aws::tagging;
use crate::components::control_plane::version::{self, Support};
use crate::components::control_plane::{foreign_access, record_stamp};
use crate::components::network::egress;
use crate::components::tenancy::ungrouped_pods;
use crate::scope::cluster::Cluster;
use crate::scope::revision::{Intent, Revision};
use crate::scope::target::Target;
use crate::scope::{ClusterScope, StepContext, Steps};

/// In settling times. Nothing looks for drift while work that nobody waits for is blocked.
const UNATTENDED_BLOCKED_LIMIT: u32 = 30;

/// What the preview of a repair says of a cluster's drift.
pub trait Drift {
    fn has_stale_tags(&self) -> bool;

    /// Whether a repair would do nothing but replace pods that started outside their security
    /// groups, and write the cluster's record. No operator means to keep that drift.
    fn needs_no_consent(&self) -> bool;
}

impl Drift for Preview {
    fn has_stale_tags(&self) -> bool {
        self.changes
            .iter()
            .any(|change| change.step == tagging::STEP)
    }

    fn needs_no_consent(&self) -> bool {
        let steps = [ungrouped_pods::STEP, record_stamp::STEP];
        self.changes
            .iter()
            .all(|change| steps.contains(&change.step.as_str()))
    }
}

impl Cloud {
    /// As [`provision`](Self::provision), for a cluster that was once ready. What would lose data
    /// is refused before anything changes, and what held data is never made again.
    pub async fn update(
        &self,
        run: Run,
        revision: &Revision,
        target: &Target,
    ) -> Result<String, Stopped> {
        let limit = match revision.intent {
            Intent::Repair => self.unattended_limit(),
            Intent::Update | Intent::Upgrade => self.0.settings.pacing.update_blocked_limit,
        };
        self.revise(run, revision, target, limit).await
    }

    pub(crate) async fn revise(
        &self,
        run: Run,
        revision: &Revision,
        target: &Target,
        blocked_limit: Duration,
    ) -> Result<String, Stopped> {
        let steps = graphs::converge(Some(revision), &target.spec, run.ledger.clone());
        let scope = self
            .scope(&run.cluster)
            .aiming_at(target)
            .revising(Some(revision));
        let findings = scope.findings.clone();
        let timing = RunOptions {
            destruction: revision.intent.destruction(),
            ..self.revision_timing(&run, blocked_limit).await?
        };
        run.walk(&steps, scope, timing).await?;
        let mut remarks = findings.remarks();
        remarks.extend(self.new_egress_notice(&run, &target.spec).await?);
        Ok(self
            .ready_message(&run.cluster, &target.spec, remarks)
            .await)
    }

    /// From the journal, since an earlier claim of the operation may have allocated the address.
    async fn new_egress_notice(
        &self,
        run: &Run,
        spec: &ClusterSpec,
    ) -> Result<Option<String>, Stopped> {
        let mut attempts = run.ledger.attempts().await?.into_iter();
        let has_allocated = attempts.any(|it| {
            it.may_have_acted_for(run.requested_at)
                && ["nat-address", "zone-addresses"].contains(&it.step.as_str())
        });
        if !has_allocated {
            return Ok(None);
        }
        let found = egress::addresses(&self.scope(&run.cluster), &spec.network).await;
        let now = found.map(|all| format!(" to {}", all.join(", ")));
        Ok(Some(format!(
            "Its egress_ips have changed{}: mend every allow-list that names them. Keys that were \
             made before may show the old ones.",
            now.unwrap_or_default()
        )))
    }

    /// Access that someone else has given, and that no operation takes away.
    pub async fn widened_access(&self, cluster: &Cluster, spec: &ClusterSpec) -> Option<Problem> {
        let cx = StepContext::outside_a_run(self.scope(cluster), Vec::new());
        foreign_access::problem(&cx, spec).await
    }

    /// Replaces the nodes with ones on the newest image of their Kubernetes version.
    pub async fn refresh_nodes(&self, run: Run) -> Result<String, Stopped> {
        let timing = self.revision_timing(&run, self.unattended_limit()).await?;
        let scope = self.scope(&run.cluster);
        run.walk(&graphs::refresh_nodes(), scope, timing).await?;
        Ok("Each node whose image comes from EKS runs the newest.".to_owned())
    }

    /// What a run would do. It changes nothing and stores nothing. With no `revision` it is a
    /// provision's; with [`Intent::Repair`] and the stored spec, it is the cluster's drift.
    pub async fn preview(
        &self,
        cluster: &Cluster,
        attempts: Vec<Attempt>,
        revision: Option<&Revision>,
        target: &Target,
    ) -> Preview {
        let scope = || self.scope(cluster).aiming_at(target).revising(revision);
        let mut preview = self.survey(scope(), attempts.clone(), target).await;
        let Some(revision) = revision else {
            return preview;
        };
        // A resource that has lost its tags shows as one to make, so only then is it looked for.
        if !preview.is_clean() {
            let guarded = graphs::ownership()
                .dry_run(Arc::new(scope()), self.one_look(attempts))
                .await;
            if guarded
                .problems
                .iter()
                .any(|it| it.kind == ProblemKind::Refused)
            {
                return guarded;
            }
        }
        // An entry that the plan is about to name, or to stop naming, is no stranger's.
        let mut named = target.spec.clone();
        named
            .admin_principals
            .extend(revision.from.admin_principals.iter().cloned());
        preview
            .problems
            .extend(self.widened_access(cluster, &named).await);
        preview
    }

    /// One look by each step of the provision or revision that `scope` is for.
    pub(crate) async fn survey(
        &self,
        scope: ClusterScope,
        attempts: Vec<Attempt>,
        target: &Target,
    ) -> Preview {
        let revision = scope.revision();
        let survey = DryRun {
            built_by: revision.map(|revision| unrecorded(None, &revision.from)),
            destruction: revision.map_or(Destruction::Allowed, |it| it.intent.destruction()),
            ..self.one_look(attempts)
        };
        let steps = unrecorded(revision, &target.spec);
        let looking = ClusterScope {
            is_preview: true,
            ..scope
        };
        steps.dry_run(Arc::new(looking), survey).await
    }

    pub(crate) fn one_look(&self, attempts: Vec<Attempt>) -> DryRun<ClusterScope> {
        DryRun {
            attempts,
            built_by: None,
            destruction: Destruction::Allowed,
            pause: self
                .0
                .settings
                .pacing
                .poll_interval
                .min(Duration::from_secs(1)),
        }
    }

    pub async fn chain_of_trust(&self, cluster: &Cluster, spec: &ClusterSpec) -> Chain {
        self.0
            .validator
            .check_zone(&spec.domain(&cluster.parent_zone))
            .await
    }

    /// How long EKS supports the version that the cluster runs now.
    pub async fn version_support(&self, cluster: &Cluster) -> Result<Support, String> {
        version::support(&self.scope(cluster))
            .await
            .map_err(|error| error.message)
    }

    /// Preflight fails at once until this operation, rather than an earlier one, has acted.
    pub(crate) async fn revision_timing(
        &self,
        run: &Run,
        blocked_limit: Duration,
    ) -> Result<RunOptions, Stopped> {
        let attempts = run.ledger.attempts().await?;
        let begun = attempts
            .iter()
            .any(|a| a.may_have_acted_for(run.requested_at));
        Ok(RunOptions {
            blocked_limit,
            ..self.timing(run.requested_at, begun)
        })
    }

    pub(crate) fn unattended_limit(&self) -> Duration {
        let pacing = &self.0.settings.pacing;
        pacing
            .blocked_limit
            .min(pacing.settle_time * UNATTENDED_BLOCKED_LIMIT)
    }
}

fn unrecorded(revision: Option<&Revision>, spec: &ClusterSpec) -> Steps {
    graphs::converge(revision, spec, Arc::new(NullJournal::default()))
}

/// The graph of a provision or revision as a Mermaid flowchart, with a preview's changes marked.
pub fn mermaid(
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    preview: Option<&Preview>,
) -> String {
    unrecorded(revision, spec).mermaid(preview)
}
