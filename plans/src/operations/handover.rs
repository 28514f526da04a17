//! Giving a cluster that was built in advance to its first tenant.

use std::collections::BTreeSet;
use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::Stopped;

use super::graphs;
use super::provisioner::{Provisioner, Run};
use crate::aws::eks_cluster;
use crate::scope::cluster::Cluster;
use crate::scope::tags::tag_value;
use crate::scope::{Intent, Result, Revision, Tagged, Target};

impl Provisioner {
    /// Brings a cluster that was built as `from`, and that nobody has used, to `target`. Unlike
    /// an update, it can give the cluster another subdomain, and [`Self::retire_zone`] is then to
    /// follow.
    ///
    /// The EKS cluster is labelled first, so that AWS too knows that it is in use. If the two
    /// specs build the same and the cluster serves, that is all, and a repair is to follow.
    pub async fn hand_over(
        &self,
        run: Run,
        from: &ClusterSpec,
        target: &Target,
    ) -> Result<String, Stopped> {
        let revision =
            Revision { from: from.clone(), intent: Intent::Update, set_node_count: true };
        let scope = self.scope(&run.cluster).aiming_at(target).revising(Some(&revision));
        let options = self.run_options(run.requested_at, true);
        run.walk(&graphs::label_cluster(), scope, options).await?;
        if target.spec.builds_the_same_as(from) && self.is_serving(&run.cluster, from).await {
            self.write_record(&run, target).await?;
            return Ok(self.ready_message(&run.cluster, &target.spec, BTreeSet::new()).await);
        }
        // To its platform this is a create, which has longer.
        let limit = self.0.settings.pacing.blocked_limit;
        self.revise(run, &revision, target, limit).await
    }

    /// Whether the EKS cluster has the label `key` with a value that is not `ours`.
    pub async fn is_labelled_otherwise(
        &self,
        cluster: &Cluster,
        key: &str,
        ours: Option<&str>,
    ) -> Result<bool> {
        let found = eks_cluster::find_ours(&self.scope(cluster)).await?;
        let label = found.as_ref().and_then(|found| found.tags().tag(key));
        Ok(label.is_some_and(|label| Some(label) != ours.map(tag_value).as_deref()))
    }

    async fn is_serving(&self, cluster: &Cluster, spec: &ClusterSpec) -> bool {
        let steps = graphs::serving(spec);
        let scope = Arc::new(self.scope(cluster));
        steps.dry_run(scope, self.dry_run_options(Vec::new())).await.is_clean()
    }
}
