//! New nodes, when a cluster's weekly window opens.

use eks_broker_catalog::MaintenanceWindow;

use super::Runner;
use crate::model::Task;
use crate::store::StoreError;

impl Runner {
    pub(super) async fn open_next_window(&self) -> Result<bool, StoreError> {
        let opened = self.store.session().await?.opened_window().await?;
        if opened.is_none() {
            return Ok(false);
        }
        let mut writer = self.store.writer().await?;
        let Some(opened) = writer.opened_window().await? else {
            return Ok(false);
        };
        let next = MaintenanceWindow::opening_at(opened.opened_at).next_after(opened.now);
        writer.set_next_window(&opened.of.cluster_id, Some(next)).await?;
        if opened.now.duration_since(opened.opened_at) < MaintenanceWindow::LENGTH {
            writer.add_operation(opened.of.operation(Task::Refresh)).await?;
        } else {
            tracing::warn!(
                instance_id = opened.of.instance_id.as_deref(),
                "missed a maintenance window; the nodes keep their image until the next"
            );
        }
        writer.commit().await?;
        Ok(true)
    }
}
