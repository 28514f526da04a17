//! What the build has found and wants. Cleanup removes all else that is ours.
//!
//! A step gets a resource's [`Id`] only by keeping it, so what later steps build on is never removed.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Mutex;

use super::Result;
use super::absence::Present;
use super::cluster_scope::ClusterScope;
use super::findings::lock;
use super::resource::AwsResource;
use super::tagger::Tagger;
use super::tags::{NAME, Tagged, Tags};

#[derive(Default)]
pub(crate) struct KeptResources {
    named: Mutex<HashSet<String>>,
    /// For a cleanup that follows no build: once this is set, all else is kept.
    only_unwanted: Mutex<Option<HashSet<String>>>,
}

impl KeptResources {
    pub fn insert(&self, name: &str) {
        lock(&self.named).insert(name.to_owned());
    }

    pub fn keep_all_but(&self, unwanted: HashSet<String>) {
        *lock(&self.only_unwanted) = Some(unwanted);
    }

    fn contains(&self, name: &str) -> bool {
        lock(&self.named).contains(name)
            || lock(&self.only_unwanted).as_ref().is_some_and(|it| !it.contains(name))
    }
}

/// The id of a resource of the type `R` that cleanup will leave alone.
#[derive(derive_more::Deref, derive_more::Display)]
#[display("{_0}")]
pub(crate) struct Id<R>(#[deref(forward)] String, PhantomData<fn() -> R>);

impl<R> Id<R> {
    /// For a resource that is not ours, such as a subnet that a plan names.
    pub fn of_another(id: &str) -> Self {
        Self(id.to_owned(), PhantomData)
    }
}

impl ClusterScope {
    /// Spares a resource of ours from cleanup, and notes if its labels are out of date.
    pub fn keep<R: AwsResource>(&self, resource: &R) -> Result<Id<R>> {
        let name = resource.name().present(&format!("the {}'s id", R::KIND))?;
        self.keep_named(name);
        self.check_labels(R::TAGGER, resource.id(), resource);
        Ok(Id(name.to_owned(), PhantomData))
    }

    /// As [`Self::keep`], for a resource that was found by its name, and so may be another's.
    pub fn adopt<R: AwsResource>(&self, resource: &R) -> Result<Id<R>> {
        let id = resource.id().present(&format!("the {}'s id", R::KIND))?;
        self.check_owned(R::TAGGER, R::KIND, id, resource)?;
        self.keep(resource)
    }

    /// For what has no tags, or comes without them. `name` is what its removal asks about.
    pub fn keep_named(&self, name: &str) {
        self.kept.insert(name);
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.kept.contains(name)
    }

    pub fn current_labels(&self) -> Tags {
        let mut tags = self.tags("");
        tags.0.remove(NAME);
        // One that the plan no longer has is emptied, so that the bill stops going there.
        for key in self.plan_tags(self.revision().map(|by| &by.from)).into_keys() {
            if !tags.0.keys().any(|kept| kept.eq_ignore_ascii_case(&key)) {
                tags.0.insert(key, String::new());
            }
        }
        tags
    }

    /// Notes a resource of ours whose labels are out of date. `id` is what its API takes.
    pub fn check_labels<'a>(&self, tagger: Tagger, id: Option<&str>, live: impl Tagged<'a>) {
        let Some(id) = id else { return };
        if self.owns(live) {
            self.findings.note_owned(id);
        }
        if self.is_mislabelled(live) {
            self.findings.note_mislabelled(id, tagger);
        }
    }

    pub fn is_mislabelled<'a>(&self, live: impl Tagged<'a>) -> bool {
        let labels = self.current_labels().0;
        labels.iter().any(|(key, value)| live.tag(key).unwrap_or_default() != value)
    }
}

impl<R> Clone for Id<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

/// As the text's own, since digests in resources' names are made from it.
impl<R> fmt::Debug for Id<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<R> From<Id<R>> for String {
    fn from(id: Id<R>) -> Self {
        id.0
    }
}

impl<R> From<&Id<R>> for String {
    fn from(id: &Id<R>) -> Self {
        id.0.clone()
    }
}
