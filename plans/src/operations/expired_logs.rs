//! Deleting retained log groups once nothing is left in them.

use jiff::Timestamp;

use super::provisioner::Provisioner;
use crate::components::control_plane::log_group;
use crate::components::control_plane::retained_logs::Fate;
use crate::scope::cluster::is_cluster_name;
use crate::scope::tags::{CLUSTER, DEPLOYMENT};
use crate::scope::{Optional, Result, Tagged};

impl Provisioner {
    /// Deletes the deployment's retained log groups whose events have all expired. CloudWatch
    /// would keep them for ever.
    pub async fn delete_expired_logs(&self) -> Result<()> {
        let aws = &self.0.aws;
        for group in log_group::find(aws, "/aws/eks/k8s-").await? {
            let name = group.log_group_name().unwrap_or_default();
            let cluster = name.split('/').nth(3).unwrap_or_default();
            // Expired events do not count as stored.
            if !is_cluster_name(cluster) || group.stored_bytes.unwrap_or_default() > 0 {
                continue;
            }
            let tags = log_group::tags(aws, &group).await?;
            let tags = tags.as_ref();
            let is_ours = tags.tag(DEPLOYMENT) == Some(&self.0.settings.deployment)
                && tags.tag(CLUSTER) == Some(cluster);
            let end = Fate::of(tags).end(&group);
            if !is_ours || end.is_none_or(|end| end > Timestamp::now()) {
                continue;
            }
            let namesake = aws.read.eks.describe_cluster().name(cluster);
            if namesake.send().await.optional()?.is_none() {
                tracing::info!(name, "deleting a log group whose events have expired");
                let delete = aws.write.logs.delete_log_group().log_group_name(name);
                delete.send().await.optional()?;
            }
        }
        Ok(())
    }
}
