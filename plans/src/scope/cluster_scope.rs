//! What every step of one operation on one cluster shares.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, References};
use eks_broker_engine::{Graph, StepContext};
use sha2::{Digest, Sha256};

use super::error::StepError;
use super::findings::Findings;
use crate::operations::provisioner::{Cluster, Shared, Target};
use crate::operations::record::{BindingRecord, ClusterRecord};
use crate::operations::update::Revision;

pub(crate) type Cx = StepContext<Site>;
pub(crate) type Steps = Graph<Site>;

pub(crate) struct Site {
    pub shared: Arc<Shared>,
    pub cluster: Cluster,
    pub labels: BTreeMap<String, String>,
    /// What the cluster is to say of itself and of its bindings.
    pub record: Option<ClusterRecord>,
    pub bindings: Vec<BindingRecord>,
    pub revision: Option<Revision>,
    /// No change is made, so the guards of a run need not be read.
    pub is_preview: bool,
    pub findings: Arc<Findings>,
}

impl Site {
    pub fn new(cloud: &crate::operations::provisioner::Cloud, cluster: &Cluster) -> Self {
        Self {
            shared: cloud.0.clone(),
            cluster: cluster.clone(),
            labels: BTreeMap::new(),
            record: None,
            bindings: Vec::new(),
            revision: None,
            is_preview: false,
            findings: Arc::default(),
        }
    }

    pub fn aiming_at(self, target: &Target) -> Self {
        Self {
            labels: target.labels.clone(),
            record: target.record(),
            bindings: target.bindings.clone(),
            ..self
        }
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
        Self {
            revision: revision.cloned(),
            ..self
        }
    }

    /// Whether the cluster was once ready, with a spec of which `test` holds.
    pub fn had(&self, test: impl FnOnce(&ClusterSpec) -> bool) -> bool {
        self.revision
            .as_ref()
            .is_some_and(|revision| test(&revision.from))
    }

    /// For a step that is about to make `what`, which holds data. Fails if there was one before.
    pub fn first_time(
        &self,
        what: &str,
        had: impl FnOnce(&ClusterSpec) -> bool,
    ) -> Result<(), StepError> {
        if self.had(had) {
            Err(StepError::lost(what))
        } else {
            Ok(())
        }
    }

    /// Spares a resource from cleanup, which removes all that is ours and was not kept.
    pub fn keep(&self, id: &str) {
        self.findings.keep(id);
    }

    pub fn keeps(&self, id: &str) -> bool {
        self.findings.keeps(id)
    }

    /// A provision destroys no data, whatever it finds that its spec does not ask for.
    pub fn is_provision(&self) -> bool {
        self.revision.is_none() && !self.is_doomed()
    }

    /// Whether the cluster itself is to go, and with it whatever its controllers made.
    pub fn is_doomed(&self) -> bool {
        !self.keeps(&self.cluster.name)
    }
}

impl eks_broker_engine::Scope for Site {
    type Error = StepError;
    type Stage = crate::scope::step::Stage;
}

/// A resource that AWS failed to make never recovers. Its reason stays on show for a while,
/// and then it is made again, in case the cause has been mended.
pub(crate) async fn failure_is_fresh(cx: &Cx, id: &str) -> Result<bool, StepError> {
    let shown_for = cx.since_first(&format!("failed {id}")).await?;
    Ok(shown_for < cx.settings.pacing.settle_time * 10)
}

impl Deref for Site {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// The first `digits` hex digits of the SHA-256 of `text`.
pub(crate) fn digest(text: &str, digits: usize) -> String {
    let mut digest = hex::encode(Sha256::digest(text));
    digest.truncate(digits);
    digest
}
