//! Finding the file system and its access points without their tags.

use aws_sdk_efs::types::LifeCycleState;

use super::file_system;
use crate::aws::ownership::{Found, Link, Search};
use crate::scope::{Optional, Result, list_all};

pub(crate) async fn find(search: &Search<'_>) -> Result<Vec<Found>> {
    if file_system::is_being_restored(search.cx) {
        return Ok(Vec::new());
    }
    let system = file_system::find(search.cx).await?;
    let Some(system) = system.filter(|it| it.life_cycle_state != LifeCycleState::Deleting) else {
        return Ok(Vec::new());
    };
    let id = system.file_system_id();
    let it = Found::of(&system, Link::InPlace);
    if !search.seems_ours(&it) {
        return Ok(vec![it]);
    }
    let request = search.cx.aws.read.efs.describe_access_points().file_system_id(id);
    let points = list_all!(request).await.optional()?;
    let points = points.iter().flatten().map(|point| {
        // The EFS driver's own have other tokens.
        let is_ours = point.client_token().is_some_and(|it| it.starts_with(id));
        Found::of(point, Link::in_place_if(is_ours))
    });
    Ok([it].into_iter().chain(points).collect())
}
