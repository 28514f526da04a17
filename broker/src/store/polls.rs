//! Reading instances' latest operations, which is most of what platforms ask.
//!
//! Polls that arrive together share one query, since one each misses the benchmark's targets on
//! PostgreSQL. Nothing is cached: a query starts after each of its polls has arrived.

use std::sync::{Arc, LazyLock};

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use sqlx::any::AnyRow;
use sqlx::{AnyPool, Row, query};
use tokio::time::timeout;

use super::{ANSWER_LIMIT, Link, Result, Session, Store, StoreError, operations};
use crate::model::{InstanceId, OperationId, Status};

const POLLS_A_QUERY: usize = 48;

/// Always of the same length, so that the database prepares it once.
static SQL: LazyLock<String> = LazyLock::new(|| {
    let ids = (1..=POLLS_A_QUERY).map(|n| format!("${n}")).join(", ");
    format!(
        "SELECT i.id AS instance_id, o.id, o.kind, o.state, o.description,
                CASE WHEN o.state = 'running' THEN o.progress END AS progress
         FROM instances i JOIN operations o ON o.id = i.operation_id WHERE i.id IN ({ids})"
    )
});

/// An operation's id and status.
type Latest = Option<(OperationId, Status)>;

pub(super) struct Poll {
    instance_id: InstanceId,
    reply: oneshot::Sender<Result<Latest>>,
}

/// Answers polls until every sender is dropped.
pub(super) fn start(connections: AnyPool) -> mpsc::UnboundedSender<Poll> {
    let (sender, polls) = mpsc::unbounded::<Poll>();
    tokio::spawn(async move {
        let mut waiting = polls.ready_chunks(POLLS_A_QUERY);
        let mut session = None;
        loop {
            // The pool pings a connection that it lends or gets back, so a busy spell keeps one.
            let next = match waiting.next().now_or_never() {
                Some(next) => next,
                None => {
                    session = None;
                    waiting.next().await
                }
            };
            let Some(polls) = next else { return };
            answer(&connections, &mut session, polls).await;
        }
    });
    sender
}

impl Store {
    pub(crate) async fn latest_status(&self, instance_id: &InstanceId) -> Result<Latest> {
        let instance_id = instance_id.clone();
        let (reply, answer) = oneshot::channel();
        let closed = || StoreError::Database(sqlx::Error::PoolClosed);
        self.polls.unbounded_send(Poll { instance_id, reply }).map_err(|_| closed())?;
        timeout(ANSWER_LIMIT, answer)
            .await
            .map_err(|_| StoreError::Timeout)?
            .map_err(|_| closed())?
    }
}

async fn answer(connections: &AnyPool, kept: &mut Option<Session>, mut polls: Vec<Poll>) {
    polls.retain(|poll| !poll.reply.is_canceled());
    if polls.is_empty() {
        return;
    }
    let rows = read(connections, kept, &polls).await.map_err(Arc::new);
    for Poll { instance_id, reply } in polls {
        let _ = reply.send(match &rows {
            Ok(rows) => latest_of(&instance_id, rows),
            Err(error) => Err(StoreError::Shared(error.clone())),
        });
    }
}

/// A connection that has failed is not kept.
async fn read(
    connections: &AnyPool,
    kept: &mut Option<Session>,
    polls: &[Poll],
) -> Result<Vec<(InstanceId, AnyRow)>> {
    let ids = polls.iter().map(|poll| &poll.instance_id).cycle();
    let select = ids.take(POLLS_A_QUERY).fold(query(SQL.as_str()), |select, id| select.bind(id));
    let mut session = match kept.take() {
        Some(session) => session,
        None => Session(Link::Plain(connections.acquire().await?)),
    };
    let rows = session.rows(select).await?.into_iter();
    *kept = Some(session);
    rows.map(|row| Ok((row.try_get("instance_id")?, row))).collect()
}

fn latest_of(instance_id: &InstanceId, rows: &[(InstanceId, AnyRow)]) -> Result<Latest> {
    let found = rows.iter().find(|(id, _)| id == instance_id);
    found.map(|(_, row)| Ok((row.try_get("id")?, operations::status(row)?))).transpose()
}
