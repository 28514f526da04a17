//! What every step of one operation on one cluster shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, References};
use eks_broker_engine::Graph;

use super::Result;
use super::backup_id::BackupId;
use super::cluster::Cluster;
use super::environment::Environment;
use super::error::StepError;
use super::findings::Findings;
use super::kept::KeptResources;
use super::listings::Listings;
use super::record::{BindingRecord, ClusterRecord};
use super::revision::Revision;
use super::route53_lag::Route53Lag;
use super::step::Stage;
use super::target::Target;

pub(crate) type StepContext = eks_broker_engine::StepContext<ClusterScope>;
pub(crate) type Steps = Graph<ClusterScope>;

/// What an operation does to its cluster.
pub(crate) enum Mode {
    /// A provision, or a look at the cluster that removes nothing.
    Build,
    Revise(Box<Revision>),
    /// The cluster itself is to go, and with it whatever its controllers made.
    Teardown,
}

#[derive(derive_more::Deref)]
pub(crate) struct ClusterScope {
    #[deref(forward)]
    pub environment: Arc<Environment>,
    pub cluster: Cluster,
    pub labels: BTreeMap<String, String>,
    /// The spec that the operation is to end at, if it aims at one.
    pub aim: Option<Arc<ClusterSpec>>,
    /// What the cluster is to say of itself and of its bindings.
    pub record: Option<ClusterRecord>,
    pub bindings: Vec<BindingRecord>,
    pub restore: Option<BackupId>,
    pub mode: Mode,
    /// No change is made, so the guards of a run need not be read.
    pub is_preview: bool,
    pub kept: Arc<KeptResources>,
    pub findings: Arc<Findings>,
    pub listings: Listings,
    pub route53_lag: Route53Lag,
}

impl ClusterScope {
    pub fn new(environment: &Arc<Environment>, cluster: &Cluster) -> Self {
        Self {
            environment: environment.at(&cluster.location),
            cluster: cluster.clone(),
            labels: BTreeMap::new(),
            aim: None,
            record: None,
            bindings: Vec::new(),
            restore: None,
            mode: Mode::Build,
            is_preview: false,
            kept: Arc::default(),
            findings: Arc::default(),
            listings: Listings::default(),
            route53_lag: Route53Lag::default(),
        }
    }

    pub fn aiming_at(self, target: &Target) -> Self {
        Self {
            labels: target.labels.clone(),
            aim: Some(Arc::new(target.spec.clone())),
            record: target.record(),
            bindings: target.bindings.clone(),
            restore: target.restore.clone(),
            ..self
        }
    }

    /// For work that only tags what it makes.
    pub fn tagging_as(self, labels: &BTreeMap<String, String>, spec: Option<&ClusterSpec>) -> Self {
        Self { labels: labels.clone(), aim: spec.cloned().map(Arc::new), ..self }
    }

    /// The name of one of the cluster's resources.
    pub fn name(&self, purpose: &str) -> String {
        format!("{}-{purpose}", self.cluster.name)
    }

    /// What `${...}` stands for in a plan's values.
    pub fn references(&self, spec: &ClusterSpec) -> References {
        References {
            domain_name: spec.domain(&self.cluster.parent_zone),
            cluster_name: self.cluster.name.clone(),
            region: self.aws.region.clone(),
        }
    }

    pub fn revising(self, revision: Option<&Revision>) -> Self {
        Self { mode: revision.map_or(Mode::Build, |it| Mode::Revise(Box::new(it.clone()))), ..self }
    }

    /// Whether the cluster was once ready, with a spec of which `test` holds.
    pub fn had(&self, test: impl FnOnce(&ClusterSpec) -> bool) -> bool {
        self.revision().is_some_and(|revision| test(&revision.from))
    }

    /// For a step that is about to make `what`, which holds data. Fails if there was one before.
    pub fn refuse_if_existed(
        &self,
        what: &str,
        had: impl FnOnce(&ClusterSpec) -> bool,
    ) -> Result<()> {
        if self.had(had) { Err(StepError::lost(what)) } else { Ok(()) }
    }

    pub fn tearing_down(self) -> Self {
        Self { mode: Mode::Teardown, ..self }
    }

    pub fn revision(&self) -> Option<&Revision> {
        match &self.mode {
            Mode::Revise(revision) => Some(revision),
            Mode::Build | Mode::Teardown => None,
        }
    }

    /// A provision destroys no data, whatever it finds that its spec does not ask for.
    pub fn is_provision(&self) -> bool {
        matches!(self.mode, Mode::Build)
    }

    pub fn is_teardown(&self) -> bool {
        matches!(self.mode, Mode::Teardown)
    }
}

impl eks_broker_engine::Scope for ClusterScope {
    type Error = StepError;
    type Stage = Stage;
}

/// A resource that AWS failed to make never recovers. Its reason stays on show for a while,
/// and then it is made again, in case the cause has been fixed.
pub(crate) async fn failure_is_fresh(cx: &StepContext, id: &str) -> Result<bool> {
    let shown_for = cx.since_first(&format!("failed {id}")).await?;
    Ok(shown_for < cx.settings.pacing.settle_time * 10)
}
