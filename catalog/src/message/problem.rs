//! What is wrong with a value, in words for whoever wrote it.

use std::fmt;

use itertools::Itertools;

/// More than a pak's report shows. It keeps a value that is all mistakes quick to refuse.
const MAX_KEPT: usize = 200;
const MAX_IN_A_SENTENCE: usize = 3;

/// One mistake, with no final full stop. The caller says whose it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, derive_more::From)]
#[error("{0}")]
#[from(String, &str)]
pub struct Problem(String);

/// Formats a [`Problem`].
macro_rules! problem {
    ($($argument:tt)*) => {
        $crate::message::problem::Problem::from(format!($($argument)*))
    };
}
pub(crate) use problem;

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        problem.0
    }
}

/// Every mistake in one value, so that one hides no other. Displays the first few as a sentence.
#[derive(Debug, Default, thiserror::Error)]
#[must_use]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub(crate) fn add(&mut self, problems: impl Into<Self>) {
        self.0.extend(problems.into().0);
        self.0.truncate(MAX_KEPT);
    }

    pub(crate) fn add_under(&mut self, prefix: &str, problems: impl Into<Self>) {
        self.add(problems.into().under(prefix));
    }

    /// Starts each with `prefix`, which names the part at fault.
    pub(crate) fn under(self, prefix: &str) -> Self {
        self.iter().map(|problem| problem!("{prefix}{problem}")).collect()
    }

    /// The value, or else `None` once its problems have been added under `prefix`.
    pub(crate) fn check<T>(&mut self, prefix: &str, read: Result<T, impl Into<Self>>) -> Option<T> {
        read.map_err(|problems| self.add_under(prefix, problems)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    /// `value`, if there is no problem.
    pub(crate) fn or_ok<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl<T: Into<Problem>> From<T> for Problems {
    fn from(problem: T) -> Self {
        Self(vec![problem.into()])
    }
}

impl<T: Into<Problem>> FromIterator<T> for Problems {
    fn from_iter<I: IntoIterator<Item = T>>(problems: I) -> Self {
        Self(problems.into_iter().take(MAX_KEPT).map(T::into).collect())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().take(MAX_IN_A_SENTENCE).join("; "))?;
        match self.0.len().saturating_sub(MAX_IN_A_SENTENCE) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}
