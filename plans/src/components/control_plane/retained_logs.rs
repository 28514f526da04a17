//! Log groups that outlive their instance. A deprovision has no spec, so their tags say so.

use std::collections::HashMap;

use aws_sdk_cloudwatchlogs::types::LogGroup;
use jiff::{SignedDuration, Timestamp};

use crate::scope::{Tagged, Tags};

const RETAIN: &str = "eks-broker:retain";
const RETAINED_SINCE: &str = "eks-broker:retained-since";

/// What becomes of a log group of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    GoesWithInstance,
    /// No tag says. It is retained, since that loses nothing.
    Undecided,
    ToBeRetained,
    /// Its instance went at that time. A later one with the same id must write to it, since EKS
    /// names the group after the cluster, but can neither delete it nor shorten its retention.
    Retained(Timestamp),
}

impl Fate {
    pub fn asked(retain_logs: bool) -> Self {
        if retain_logs { Self::ToBeRetained } else { Self::GoesWithInstance }
    }

    pub fn of(tags: Option<&HashMap<String, String>>) -> Self {
        match (tags.tag(RETAINED_SINCE), tags.tag(RETAIN)) {
            // A time that cannot be read never passes.
            (Some(since), _) => Self::Retained(since.parse().unwrap_or(Timestamp::MAX)),
            (None, Some("false")) => Self::GoesWithInstance,
            (None, Some("true")) => Self::ToBeRetained,
            (None, _) => Self::Undecided,
        }
    }

    pub fn mark(self, tags: Tags) -> Tags {
        match self {
            Self::GoesWithInstance => tags.with(RETAIN, "false"),
            Self::Undecided => tags,
            Self::ToBeRetained => tags.with(RETAIN, "true"),
            Self::Retained(since) => {
                let since = format!("{since:.0}");
                tags.with(RETAIN, "true").with(RETAINED_SINCE, &since)
            }
        }
    }

    /// When the last event of a retained group expires. That follows the group's own retention,
    /// so an operator can keep it longer.
    pub fn end(self, group: &LogGroup) -> Option<Timestamp> {
        let Self::Retained(since) = self else {
            return None;
        };
        let hours = i64::from(group.retention_in_days?) * 24;
        since.checked_add(SignedDuration::from_hours(hours)).ok()
    }
}
