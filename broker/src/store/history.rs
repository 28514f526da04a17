//! Letting old operations' steps expire. Who asked for what, when, and how it ended all stay.

use std::time::Duration;

use eks_broker_plans::Progress;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{Result, Session, millis};
use crate::model::OperationId;

const AT_ONCE: i64 = 100;

impl Session {
    /// Of some operations that ended over `age` ago. False if there were none.
    pub(crate) async fn expire_steps(&mut self, age: Duration) -> Result<bool> {
        let sql = "SELECT id, progress FROM operations
                   WHERE steps_expired = 0 AND finished_at <= (SELECT now FROM clock) - $1 LIMIT $2";
        let rows = self.rows(query(sql).bind(millis(age)).bind(AT_ONCE)).await?;
        for row in &rows {
            // The rest stays, since it shows that the operation ran. So does what cannot be read.
            let mut progress: Option<Progress> =
                row.optional_document("progress").unwrap_or_default();
            progress.iter_mut().for_each(|it| it.steps.clear());
            let sql = "UPDATE operations SET steps_expired = 1, progress = COALESCE($2, progress)
                       WHERE id = $1";
            let update = query(sql).bind(row.try_get::<OperationId, _>("id")?);
            self.execute(update.bind(progress.as_ref().map(encode).transpose()?)).await?;
        }
        Ok(!rows.is_empty())
    }
}
