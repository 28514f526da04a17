//! Each account's backlog of calls to Route 53, which replicas share.

use std::time::Duration;

use async_trait::async_trait;
use eks_broker_plans::Route53Ledger;
use sqlx::{Row, query};

use super::{Result, Store};

#[async_trait]
impl Route53Ledger for Store {
    async fn reserve(
        &self,
        account: &str,
        interval: Duration,
        limit: Duration,
    ) -> Option<Duration> {
        // The process's own share still holds, and whatever else needs the database says that it is away.
        self.reserve_route53(account, interval, limit).await.unwrap_or(Some(Duration::ZERO))
    }
}

impl Store {
    pub(super) async fn reserve_route53(
        &self,
        account: &str,
        interval: Duration,
        limit: Duration,
    ) -> Result<Option<Duration>> {
        let sql = "INSERT INTO route53_rates AS r (account_name, spent_until)
                   VALUES ($1, (SELECT now * 1000 FROM clock) + $2)
                   ON CONFLICT (account_name) DO UPDATE
                   SET spent_until = CASE WHEN r.spent_until + $2 > excluded.spent_until
                                          THEN r.spent_until + $2 ELSE excluded.spent_until END
                   WHERE r.spent_until + $2 - excluded.spent_until <= $3
                   RETURNING spent_until - (SELECT now * 1000 FROM clock) AS backlog";
        let micros = |time: Duration| i64::try_from(time.as_micros()).unwrap_or(i64::MAX);
        let upsert = query(sql).bind(account).bind(micros(interval)).bind(micros(limit));
        let Some(row) = self.session().await?.optional(upsert).await? else {
            return Ok(None);
        };
        let backlog = row.try_get::<i64, _>("backlog")?.try_into().unwrap_or_default();
        Ok(Some(Duration::from_micros(backlog)))
    }
}
