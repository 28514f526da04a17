//! What an operator is told of a resource whose tags no longer show that it is ours.

use itertools::Itertools;

use super::Result;
use super::cluster_scope::ClusterScope;
use super::error::StepError;
use super::tagger::Tagger;
use super::tags::{Tagged, Tags};

impl ClusterScope {
    /// For a resource that was found by the name that we would give it.
    pub fn check_owned<'a>(
        &self,
        tagger: Tagger,
        kind: &str,
        id: &str,
        tags: impl Tagged<'a>,
    ) -> Result<()> {
        if self.owns(tags) {
            return Ok(());
        }
        let wrong = self.wrong_ownership_tags(tags);
        Err(StepError::needs_operator(self.advice(tagger, kind, id, &wrong)))
    }

    /// With the values that they should have.
    pub(crate) fn wrong_ownership_tags<'a>(&self, tags: impl Tagged<'a>) -> Tags {
        let mut wrong = self.ownership();
        wrong.0.retain(|key, value| tags.tag(key) != Some(value));
        wrong
    }

    pub(crate) fn advice(&self, tagger: Tagger, kind: &str, id: &str, wrong: &Tags) -> String {
        let pairs = wrong.0.iter().map(|(key, value)| format!("{key}={value}"));
        format!(
            "{kind} {id} exists, but is not tagged {}, so the broker will not touch it or make \
             another. If it is this instance's, restore its tags with `{}`. Delete it only \
             if you are sure that nothing uses it.",
            pairs.format(" and "),
            tagger.shell_command(&self.aws, id, wrong)
        )
    }
}
