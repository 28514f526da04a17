//! What holds or guards data: the file system, KMS keys and claims' volumes.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::VolumeState;
use aws_sdk_efs::types::LifeCycleState;
use itertools::Itertools;

use super::{Found, Link, Purpose, Search};
use crate::aws::kms_key::{self, KeyKind};
use crate::aws::tagging::Tagger;
use crate::components::ebs::volume;
use crate::components::efs::file_system;
use crate::scope::aws_errors::Optional;
use crate::scope::error::StepError;
use crate::scope::tags::filter;

impl Search<'_> {
    pub(super) async fn file_system(&self) -> Result<Vec<Found>, StepError> {
        let system = file_system::find(self.cx).await?;
        let Some(system) = system.filter(|it| it.life_cycle_state != LifeCycleState::Deleting)
        else {
            return Ok(Vec::new());
        };
        let (id, tags) = (&*system.file_system_id, system.tags());
        let it = Found::new("file system", Tagger::Efs, Some(id), Link::InPlace, tags);
        if !self.seems_ours(&it) {
            return Ok(vec![it]);
        }
        let request = self.cx.aws.read.efs.describe_access_points();
        let pages = request.file_system_id(id).into_paginator();
        let points = pages.items().send().try_collect().await.optional()?;
        let points = points.iter().flatten().map(|point| {
            // The EFS driver's own have other tokens.
            let is_ours = point.client_token().is_some_and(|it| it.starts_with(id));
            let (id, link) = (point.access_point_id(), Link::in_place_if(is_ours));
            Found::new("access point", Tagger::Efs, id, link, point.tags())
        });
        Ok([it].into_iter().chain(points).collect())
    }

    pub(super) async fn keys_and_volumes(&self, purpose: Purpose) -> Result<Vec<Found>, StepError> {
        let mut found = self.keys(&[KeyKind::Dnssec]).await?;
        found.extend(self.keys(&[KeyKind::Storage, KeyKind::Secrets]).await?);
        if purpose != Purpose::Change {
            let keys = found.iter().filter(|key| {
                matches!(key.tagger, Tagger::Key(KeyKind::Storage)) && self.seems_ours(key)
            });
            let keys: Vec<_> = keys.map(|key| key.id.clone()).collect();
            found.extend(self.volumes(&keys).await?);
        }
        Ok(found)
    }

    /// `kinds` are all of one region.
    async fn keys(&self, kinds: &[KeyKind]) -> Result<Vec<Found>, StepError> {
        let (cx, kms) = (self.cx, kinds[0].client(&self.cx.aws.read));
        let aliases = kms_key::aliases(kms).await?;
        let mut keys = BTreeMap::new();
        for kind in kinds {
            let creation = format!("{} {kind} ", kms_key::CREATE);
            for attempt in cx.history() {
                if let Some((purpose, id)) =
                    attempt.change.strip_prefix(&creation).zip(attempt.receipt)
                {
                    keys.insert(id, (*kind, cx.name(purpose)));
                }
            }
            for alias in &aliases {
                let name = alias.alias_name().and_then(|it| it.strip_prefix("alias/"));
                let name = name.filter(|name| name.starts_with(&cx.name(&kind.to_string())));
                if let Some((name, id)) = name.zip(alias.target_key_id()) {
                    keys.insert(id.to_owned(), (*kind, name.to_owned()));
                }
            }
        }
        let mut found = Vec::new();
        for (id, (kind, name)) in keys {
            if let Some(key) = kms_key::describe(kms, &id)
                .await?
                .filter(|key| !key.is_leaving())
            {
                let tagger = Tagger::Key(kind);
                found.push(Found {
                    // Cleanup spares the secrets key by its name.
                    needs_name: (kind == KeyKind::Secrets).then_some(name),
                    ..Found::new("KMS key", tagger, Some(&id), Link::InPlace, &*key.tags)
                });
            }
        }
        Ok(found)
    }

    /// Those that the EBS driver marked, and those that would be unreadable without our `keys`.
    async fn volumes(&self, keys: &[String]) -> Result<Vec<Found>, StepError> {
        let marker = format!("tag:kubernetes.io/cluster/{}", self.cx.cluster.name);
        let by = |filter| volume::matching(self.cx, Some(vec![filter]));
        let mut volumes = by(filter(&marker, ["owned"])).await?;
        if !keys.is_empty() {
            // EC2 has no filter for a volume's key.
            let encrypted = by(filter("encrypted", ["true"])).await?;
            volumes.extend(encrypted.into_iter().filter(|volume| {
                let key = volume.kms_key_id().unwrap_or_default();
                keys.iter().any(|id| key.ends_with(id))
            }));
        }
        volumes.retain(|it| {
            !matches!(
                it.state(),
                Some(VolumeState::Deleting | VolumeState::Deleted)
            )
        });
        let found = volumes.iter().unique_by(|it| it.volume_id()).map(|it| {
            Found::new(
                "volume",
                Tagger::Ec2,
                it.volume_id(),
                Link::InPlace,
                it.tags(),
            )
        });
        Ok(found.collect())
    }
}
