//! What is wrong with a pak.

use std::fmt::{self, Display};

use itertools::Itertools;

const MAX_SHOWN: usize = 100;

/// Why a pak cannot be used. Displays as one `FILE:LINE: why` a line.
#[derive(Debug)]
pub struct LoadError {
    /// Never empty.
    problems: Vec<String>,
}

impl LoadError {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self { problems: vec![format!("{place}: {problem}")] }
    }

    /// One error that holds them all, if there is any.
    pub(crate) fn all(errors: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let problems = errors.into_iter().flat_map(|error| error.problems);
        match problems.unique().collect_vec() {
            problems if problems.is_empty() => Ok(()),
            problems => Err(Self { problems }),
        }
    }

    /// Each as `FILE:LINE: why`.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }
}

impl Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problems.iter().take(MAX_SHOWN).join("\n"))?;
        match self.problems.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more problems"),
        }
    }
}

impl std::error::Error for LoadError {}
