//! Finding claims' volumes and their key without their tags.

use aws_sdk_ec2::types::VolumeState;
use itertools::Itertools;

use super::volume;
use crate::aws::KeyKind;
use crate::aws::ownership::{Found, Link, Purpose, Search, keys};
use crate::scope::{Result, filter};

pub(crate) async fn find(search: &Search<'_>) -> Result<Vec<Found>> {
    let mut found = keys::find(search, KeyKind::Storage).await?;
    if search.purpose != Purpose::Change {
        let ours = found.iter().filter(|key| search.seems_ours(key));
        let ids: Vec<_> = ours.map(|key| key.id.clone()).collect();
        found.extend(volumes(search, &ids).await?);
    }
    Ok(found)
}

/// Those that the EBS driver marked, and those that would be unreadable without our `keys`.
async fn volumes(search: &Search<'_>, keys: &[String]) -> Result<Vec<Found>> {
    let marker = format!("tag:kubernetes.io/cluster/{}", search.cx.cluster.name);
    let by = |filter| volume::matching(search.cx, Some(vec![filter]));
    let mut volumes = by(filter(&marker, ["owned"])).await?;
    if !keys.is_empty() {
        // EC2 has no filter for a volume's key.
        let encrypted = by(filter("encrypted", ["true"])).await?;
        volumes.extend(encrypted.into_iter().filter(|volume| {
            let key = volume.kms_key_id().unwrap_or_default();
            keys.iter().any(|id| key.ends_with(id))
        }));
    }
    volumes.retain(|it| !matches!(it.state(), Some(VolumeState::Deleting | VolumeState::Deleted)));
    let found =
        volumes.iter().unique_by(|it| it.volume_id()).map(|it| Found::of(it, Link::InPlace));
    Ok(found.collect())
}
