//! Choosing the account and region of a new cluster.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Location};
use futures::StreamExt;
use itertools::Itertools;
use tokio::time::{Instant, timeout_at};

use super::{CloudError, Clusters};
use crate::store::{Session, StoreError};

/// An account that takes longer is passed over.
const PATIENCE: Duration = Duration::from_secs(10);
/// Well within the minute that a platform waits.
const PATIENCE_IN_ALL: Duration = Duration::from_secs(20);
const REASONS_SHOWN: usize = 5;

/// What is known of the room in the locations that a cluster may go to, in order of preference.
pub(crate) struct Rooms {
    /// How many more clusters each can take, or why none.
    asked: Vec<(Location, Result<NonZeroU32, CloudError>)>,
    unasked: VecDeque<Location>,
    deadline: Instant,
}

pub(crate) enum Choice {
    At(Location),
    /// AWS must be asked first, which no writer may wait for.
    Undecided,
    /// With the reasons, as text for users.
    NoRoom(String),
}

impl Rooms {
    pub(crate) fn new(locations: &[Location]) -> Self {
        let deadline = Instant::now() + PATIENCE_IN_ALL;
        match locations {
            // With no choice to make, preflight says what is wrong.
            [only] => Self {
                asked: vec![(only.clone(), Ok(NonZeroU32::MAX))],
                unasked: VecDeque::new(),
                deadline,
            },
            several => Self { asked: Vec::new(), unasked: several.to_vec().into(), deadline },
        }
    }

    /// Asks all at once, and waits only until the next in order has room.
    pub(crate) async fn ask(&mut self, cloud: &dyn Clusters, spec: &ClusterSpec) {
        let deadline = self.deadline.min(Instant::now() + PATIENCE);
        let each = self.unasked.clone().into_iter().map(|location| async move {
            let room = timeout_at(deadline, cloud.room_for(spec, &location)).await;
            (location, room.unwrap_or(Err(CloudError::Timeout)))
        });
        let mut answers: futures::stream::FuturesOrdered<_> = each.collect();
        while let Some((location, room)) = answers.next().await {
            self.unasked.pop_front();
            let refusal = room.as_ref().err().inspect(|why| {
                tracing::warn!(%location, %why, "passed over for a new cluster");
            });
            let has_room = refusal.is_none();
            self.asked.push((location, room));
            if has_room {
                return;
            }
        }
    }

    /// The first that has room besides the clusters being built there. AWS may already count some
    /// of those, so failing that it is the one with the most to spare.
    pub(crate) async fn choose(&self, session: &mut Session) -> Result<Choice, StoreError> {
        let mut roomiest = None;
        for (location, room) in &self.asked {
            let Ok(room) = room else { continue };
            let spare = i64::from(room.get()) - session.count_being_built(location).await?;
            if spare > 0 {
                return Ok(Choice::At(location.clone()));
            }
            if roomiest.is_none_or(|(_, most)| spare > most) {
                roomiest = Some((location, spare));
            }
        }
        Ok(match roomiest {
            _ if !self.unasked.is_empty() => Choice::Undecided,
            Some((location, _)) => Choice::At(location.clone()),
            None => Choice::NoRoom(self.no_room()),
        })
    }

    /// For a preview, which has no database.
    pub(crate) async fn first(
        mut self,
        cloud: &dyn Clusters,
        spec: &ClusterSpec,
    ) -> Result<Location, String> {
        self.ask(cloud, spec).await;
        let first = self.asked.iter().find(|(_, room)| room.is_ok());
        first.map(|(location, _)| location.clone()).ok_or_else(|| self.no_room())
    }

    fn no_room(&self) -> String {
        let reasons = self.asked.iter().filter_map(|(location, room)| {
            let why = room.as_ref().err()?.to_string();
            Some(format!("In {location}, {}.", why.trim_end_matches('.')))
        });
        let more =
            (self.asked.len() > REASONS_SHOWN).then(|| "The broker's log has the rest.".to_owned());
        let reasons = reasons.take(REASONS_SHOWN).chain(more).join(" ");
        format!("No account of the plan can take the cluster now. {reasons}")
    }
}
