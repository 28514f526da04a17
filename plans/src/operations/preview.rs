//! What a run would do, found without changing anything.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Compute};
use eks_broker_engine::{Attempt, Destruction, DryRun, NullJournal, Preview, Problem, ProblemKind};

use super::graphs;
use super::hibernation::{self, Course};
use super::provisioner::Provisioner;
use crate::aws::tagging;
use crate::components::access::identity_provider;
use crate::components::compute::node_group_config::LOWERING_AFTER_WAKING;
use crate::components::control_plane::{foreign_access, record_stamp};
use crate::components::domains;
use crate::components::hibernation::STOPPING_STEPS;
use crate::components::tenancy::ungrouped_pods;
use crate::scope::cluster::Cluster;
use crate::scope::{ClusterScope, Revision, StepContext, Steps, Target};

impl Provisioner {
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
        let mut preview = self.dry_run(scope(), attempts.clone(), target).await;
        let Some(revision) = revision else {
            return preview;
        };
        // A resource that has lost its tags shows as one to make, so only then is it looked for.
        if !preview.is_clean() {
            let guarded = graphs::ownership()
                .dry_run(Arc::new(scope()), self.dry_run_options(attempts))
                .await;
            if guarded.problems.iter().any(|it| it.kind == ProblemKind::Refused) {
                return guarded;
            }
        }
        // An entry that the plan is about to name, or to stop naming, is no stranger's.
        let mut named = target.spec.clone();
        named.admin_principals.extend(revision.from.admin_principals.iter().cloned());
        preview.problems.extend(self.widened_access(cluster, &named).await);
        preview
    }

    /// One look by each step of the provision or revision that `scope` is for.
    pub(crate) async fn dry_run(
        &self,
        scope: ClusterScope,
        attempts: Vec<Attempt>,
        target: &Target,
    ) -> Preview {
        let revision = scope.revision();
        let survey = DryRun {
            built_by: revision.map(|revision| unrecorded(None, &revision.from)),
            destruction: revision.map_or(Destruction::Allowed, |it| it.intent.destruction()),
            ..self.dry_run_options(attempts)
        };
        let revision = revision.cloned();
        let steps = previewed(revision.as_ref(), &target.spec);
        let looking = ClusterScope { is_preview: true, ..scope };
        let mut preview = steps.dry_run(Arc::new(looking), survey).await;
        hibernation::surround(&mut preview, revision.as_ref(), &target.spec);
        preview
    }

    pub(crate) fn dry_run_options(&self, attempts: Vec<Attempt>) -> DryRun<ClusterScope> {
        DryRun {
            attempts,
            built_by: None,
            destruction: Destruction::Allowed,
            pause: self.0.settings.pacing.poll_interval.min(Duration::from_secs(1)),
        }
    }

    /// Whether no stranger has an access entry, and no pod lacks its groups. It takes a few calls, where a
    /// preview takes over a hundred.
    pub async fn is_fenced(&self, cluster: &Cluster, spec: &ClusterSpec) -> bool {
        if !self.widened_access(cluster, spec).await.is_empty() {
            return false;
        }
        if spec.compute != Compute::Fargate || spec.hibernated {
            return true;
        }
        let look = self.dry_run_options(Vec::new());
        graphs::ungrouped_pods(spec).dry_run(Arc::new(self.scope(cluster)), look).await.is_clean()
    }

    /// Access that someone else has given, and that no operation takes away.
    pub async fn widened_access(&self, cluster: &Cluster, spec: &ClusterSpec) -> Vec<Problem> {
        let cx = StepContext::outside_a_run(self.scope(cluster), Vec::new());
        let (entries, provider) =
            tokio::join!(foreign_access::problem(&cx, spec), identity_provider::foreign(&cx));
        entries.into_iter().chain(provider).collect()
    }
}

/// What the preview of a repair says of a cluster's drift.
pub trait Drift {
    fn has_stale_tags(&self) -> bool;

    /// Whether the team's records allow more for one of its own names.
    fn has_domains_to_finish(&self) -> bool;

    /// Whether a hibernated cluster has compute.
    fn has_compute_to_stop(&self) -> bool;

    /// Whether a repair would do nothing but replace pods that started outside their security
    /// groups, finish waking, and write the cluster's record. No operator means to
    /// keep that drift.
    fn needs_no_consent(&self) -> bool;
}

impl Drift for Preview {
    fn has_stale_tags(&self) -> bool {
        self.changes.iter().any(|change| change.step == tagging::STEP)
    }

    fn has_domains_to_finish(&self) -> bool {
        self.changes.iter().any(|change| domains::STEPS.contains(&change.step.as_str()))
    }

    fn has_compute_to_stop(&self) -> bool {
        self.changes.iter().any(|change| STOPPING_STEPS.contains(&change.step.as_str()))
    }

    fn needs_no_consent(&self) -> bool {
        let steps = [ungrouped_pods::STEP, record_stamp::STEP];
        self.changes.iter().all(|change| {
            steps.contains(&change.step.as_str()) || change.summary == LOWERING_AFTER_WAKING
        })
    }
}

fn unrecorded(revision: Option<&Revision>, spec: &ClusterSpec) -> Steps {
    graphs::converge(revision, spec, Arc::new(NullJournal::default()))
}

/// The one graph that shows most of a provision or revision. No pod answers a look while asleep.
fn previewed(revision: Option<&Revision>, spec: &ClusterSpec) -> Steps {
    match Course::of(revision, spec) {
        Course { builds: Some(built), wakes, .. } => {
            unrecorded(revision, &ClusterSpec { hibernated: built.hibernated || wakes, ..built })
        }
        Course { builds: None, .. } => graphs::hibernate(spec),
    }
}

/// The graph of a provision or revision as a Mermaid flowchart, with a preview's changes marked.
pub fn mermaid(
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    preview: Option<&Preview>,
) -> String {
    previewed(revision, spec).mermaid(preview)
}
