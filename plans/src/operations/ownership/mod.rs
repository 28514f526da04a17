//! Telling what is ours from what is there but cannot be shown to be.
//!
//! Steps find resources by their tags, which anyone in the account can edit. So before an operation
//! changes anything, the resources are found a second way: by name, by the ids that the journal
//! remembers, and by what the cluster points at. One that is found so, and lacks the tags, stops it.

mod advice;
mod cluster;
pub(crate) mod guards;
mod keys_and_storage;
mod load_balancing;
mod memory;
mod network;

use std::collections::{BTreeSet, HashMap};

use aws_sdk_eks::types::Cluster;

pub(crate) use self::memory::remember;
use crate::aws::tagging::Tagger;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::tags::{CLUSTER, DEPLOYMENT, NAME, Tagged, Tags};

/// What ties a resource to the cluster, apart from its tags and the journal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    /// It stands where only the broker would put one.
    InPlace,
    /// Its name starts with the cluster's, as an operator's own might.
    Namesake,
    None,
}

impl Link {
    fn in_place_if(is_in_place: bool) -> Self {
        if is_in_place {
            Self::InPlace
        } else {
            Self::None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Ours,
    /// It seems to be ours, and its tags do not say so.
    Unproven,
    /// It only has a name like ours. A deletion leaves it, and says so.
    Namesake,
    Unrelated,
}

struct Found {
    kind: &'static str,
    tagger: Tagger,
    /// As its API takes it, and as steps give it to `check_labels`.
    id: String,
    link: Link,
    tags: HashMap<String, String>,
    /// The `Name` tag that it needs, if steps tell it from its siblings by that.
    needs_name: Option<String>,
    /// The ids of other resources that it points at.
    uses: Vec<String>,
}

impl Found {
    fn new<'a>(
        kind: &'static str,
        tagger: Tagger,
        id: Option<&str>,
        link: Link,
        tags: impl Tagged<'a>,
    ) -> Self {
        let read = |key: &str| Some((key.to_owned(), tags.tag(key)?.to_owned()));
        Self {
            kind,
            tagger,
            id: id.unwrap_or_default().to_owned(),
            link,
            tags: [DEPLOYMENT, CLUSTER, NAME]
                .into_iter()
                .filter_map(read)
                .collect(),
            needs_name: None,
            uses: Vec::new(),
        }
    }

    fn wrong_tags(&self, cx: &Cx) -> Tags {
        let wrong = cx.wrong_ownership_tags(Some(&self.tags));
        let is_named = (self.tags.get(NAME)).is_some_and(|name| name.starts_with(&cx.name("")));
        match &self.needs_name {
            Some(name) if !is_named => wrong.with(NAME, name),
            _ => wrong,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Add-ons and access entries are looked at, since a change may drop one.
    Change,
    /// Those go with the control plane, but claims' volumes are looked at.
    Deletion,
    /// As for a deletion, of a cluster that no journal remembers.
    Trace,
}

struct Search<'a> {
    cx: &'a Cx,
    /// The ids that the journal remembers, and those that something of ours points at.
    known: BTreeSet<String>,
    /// What is tagged with this name and another deployment is then that deployment's.
    may_have_lost_the_name: bool,
}

/// All that a search found.
struct Survey {
    /// The EKS cluster of our name, unless it is another deployment's.
    cluster: Option<Cluster>,
    resources: Vec<(Found, Standing)>,
}

impl Survey {
    async fn take(cx: &Cx, purpose: Purpose) -> Result<Self, StepError> {
        let cluster = crate::components::control_plane::cluster::find(cx).await?;
        let mut search = Search {
            cx,
            known: memory::remembered(cx),
            may_have_lost_the_name: purpose == Purpose::Trace
                || memory::has_lost_the_name(cx, cluster.as_ref()).await?,
        };
        let mut found = Vec::from_iter(cluster.as_ref().map(cluster::control_plane));
        let cluster = cluster.filter(|_| found.iter().any(|it| search.seems_ours(it)));
        let others: [_; 8] = tokio::try_join!(
            search.parts_of(cluster.as_ref(), purpose),
            search.roles_and_templates(),
            search.oidc_providers(cluster.as_ref()),
            search.log_groups(),
            search.network(cluster.as_ref()),
            search.load_balancing(),
            search.file_system(),
            search.keys_and_volumes(purpose),
        )?
        .into();
        found.extend(others.into_iter().flatten());

        let pointing = found.iter().filter(|it| search.seems_ours(it));
        let pointed_at: Vec<_> = pointing.flat_map(|it| it.uses.clone()).collect();
        search.known.extend(pointed_at);
        let judge = |it: Found| {
            let standing = search.standing(&it);
            (it, standing)
        };
        Ok(Self {
            cluster,
            resources: found.into_iter().map(judge).collect(),
        })
    }

    fn those(&self, standing: Standing) -> impl Iterator<Item = &Found> {
        let resources = self.resources.iter();
        resources.filter_map(move |(found, its)| (*its == standing).then_some(found))
    }

    /// Names the first one, since a platform shows no more than a few lines.
    fn advice(&self, cx: &Cx) -> Option<String> {
        let mut unproven = self.those(Standing::Unproven);
        let first = unproven.next()?;
        let advice = cx.advice(first.tagger, first.kind, &first.id, &first.wrong_tags(cx));
        Some(match unproven.count() {
            0 => advice,
            more => format!("{advice} Then the same goes for {more} more, each named in turn."),
        })
    }
}

impl Search<'_> {
    fn standing(&self, found: &Found) -> Standing {
        let (cx, tags) = (self.cx, Some(&found.tags));
        let deployment = tags.tag(DEPLOYMENT);
        let names_our_deployment = deployment == Some(&cx.cluster.deployment);
        let names_our_cluster = tags.tag(CLUSTER) == Some(&cx.cluster.name);
        let is_anothers = names_our_cluster
            && deployment.is_some()
            && !names_our_deployment
            && self.may_have_lost_the_name;
        if found.wrong_tags(cx).0.is_empty() {
            return Standing::Ours;
        }
        if self.known.contains(&found.id) || names_our_cluster && deployment.is_none() {
            return Standing::Unproven;
        }
        match found.link {
            Link::InPlace if is_anothers => Standing::Namesake,
            Link::InPlace => Standing::Unproven,
            Link::Namesake if names_our_deployment => Standing::Unproven,
            Link::Namesake => Standing::Namesake,
            Link::None => Standing::Unrelated,
        }
    }

    fn seems_ours(&self, found: &Found) -> bool {
        matches!(self.standing(found), Standing::Ours | Standing::Unproven)
    }

    fn known_like(&self, is_like: impl Fn(&str) -> bool) -> Vec<String> {
        let ids = self.known.iter().filter(|id| is_like(id));
        ids.cloned().collect()
    }
}
