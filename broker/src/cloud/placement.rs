//! Choosing the account and region of a new cluster.

use std::num::NonZeroU32;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Location};
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::timeout;

use super::{CloudError, Clusters};
use crate::store::{Session, StoreError};

/// Well within the minute that a platform waits. An account that takes longer is passed over.
const PATIENCE: Duration = Duration::from_secs(10);
const REASONS_SHOWN: usize = 5;

/// How many more clusters each location can take, or why none. In order of preference.
pub(crate) struct Rooms(Vec<(Location, Result<NonZeroU32, CloudError>)>);

/// Displays as text for users.
#[derive(Debug, thiserror::Error)]
#[error("No account of the plan can take the cluster now. {0}")]
pub(crate) struct NoRoom(String);

impl Rooms {
    /// With no choice to make, AWS need not be asked: preflight says what is wrong.
    pub(crate) fn without_asking(locations: &[Location]) -> Option<Self> {
        let unasked = |only: &Location| (only.clone(), Ok(NonZeroU32::MAX));
        (locations.len() <= 1).then(|| Self(locations.iter().map(unasked).collect()))
    }

    pub(crate) async fn ask(
        cloud: &dyn Clusters,
        spec: &ClusterSpec,
        locations: &[Location],
    ) -> Self {
        if let Some(rooms) = Self::without_asking(locations) {
            return rooms;
        }
        let each = locations.iter().map(|location| async move {
            let room = timeout(PATIENCE, cloud.room_for(spec, location)).await;
            let room = room.unwrap_or(Err(CloudError::Timeout));
            if let Err(why) = &room {
                tracing::warn!(%location, %why, "passed over for a new cluster");
            }
            (location.clone(), room)
        });
        Self(join_all(each).await)
    }

    /// The first that has room besides the clusters being built there. AWS may already count some
    /// of those, so failing that it is the one with the most to spare.
    pub(crate) async fn choose(
        &self,
        session: &mut Session,
    ) -> Result<Result<Location, NoRoom>, StoreError> {
        let mut roomiest = None;
        for (location, room) in &self.0 {
            let Ok(room) = room else { continue };
            let spare = i64::from(room.get()) - session.count_being_built(location).await?;
            if spare > 0 {
                return Ok(Ok(location.clone()));
            }
            if roomiest.is_none_or(|(_, most)| spare > most) {
                roomiest = Some((location, spare));
            }
        }
        Ok(roomiest.map(|(location, _)| location.clone()).ok_or_else(|| self.no_room()))
    }

    /// For a preview, which has no database.
    pub(crate) fn first(&self) -> Result<Location, NoRoom> {
        let first = self.0.iter().find(|(_, room)| room.is_ok());
        first.map(|(location, _)| location.clone()).ok_or_else(|| self.no_room())
    }

    fn no_room(&self) -> NoRoom {
        let reasons = self.0.iter().filter_map(|(location, room)| {
            let why = room.as_ref().err()?.to_string();
            Some(format!("In {location}, {}.", why.trim_end_matches('.')))
        });
        let more =
            (self.0.len() > REASONS_SHOWN).then(|| "The broker's log has the rest.".to_owned());
        NoRoom(reasons.take(REASONS_SHOWN).chain(more).join(" "))
    }
}
