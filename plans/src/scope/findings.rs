//! What the build's steps note for the steps that come after them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::tagger::Tagger;

#[derive(Default)]
pub(crate) struct Findings {
    mislabelled: Mutex<BTreeMap<String, Tagger>>,
    owned: Mutex<BTreeSet<String>>,
    /// The kind of each resource that a deletion leaves, by its id.
    left: Mutex<BTreeMap<String, &'static str>>,
    /// Sentences for the message of an operation that succeeds.
    remarks: Mutex<BTreeSet<String>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Findings {
    pub fn note_owned(&self, id: &str) {
        lock(&self.owned).insert(id.to_owned());
    }

    pub fn owned(&self) -> BTreeSet<String> {
        lock(&self.owned).clone()
    }

    pub fn leave(&self, id: &str, kind: &'static str) {
        lock(&self.left).insert(id.to_owned(), kind);
    }

    pub fn leaves(&self, id: &str) -> bool {
        lock(&self.left).contains_key(id)
    }

    pub fn left(&self) -> Vec<String> {
        let left = lock(&self.left);
        left.iter().map(|(id, kind)| format!("{kind} {id}")).collect()
    }

    pub fn remark(&self, sentence: String) {
        lock(&self.remarks).insert(sentence);
    }

    pub fn remarks(&self) -> BTreeSet<String> {
        lock(&self.remarks).clone()
    }

    pub fn note_mislabelled(&self, id: &str, tagger: Tagger) {
        lock(&self.mislabelled).insert(id.to_owned(), tagger);
    }

    pub fn mislabelled(&self) -> BTreeMap<String, Tagger> {
        lock(&self.mislabelled).clone()
    }
}
