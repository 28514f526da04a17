//! The keys in dashboards' links. A cluster's first key is its id, which is a random UUID.

use sqlx::{Row, query};
use uuid::Uuid;

use super::{Result, Session};
use crate::model::ClusterId;

impl Session {
    pub(crate) async fn dashboard_key(&mut self, cluster_id: &ClusterId) -> Result<String> {
        let sql = "SELECT COALESCE(dashboard_key, id) FROM clusters WHERE id = $1";
        Ok(self.one(query(sql).bind(cluster_id)).await?.try_get(0)?)
    }

    /// The old key stops working at once.
    pub(crate) async fn replace_dashboard_key(&mut self, cluster_id: &ClusterId) -> Result<()> {
        let sql = "UPDATE clusters SET dashboard_key = $2 WHERE id = $1";
        let update = query(sql).bind(cluster_id).bind(Uuid::new_v4().to_string());
        self.execute(update).await
    }
}
