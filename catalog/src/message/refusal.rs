//! How a bad request is explained.

use std::fmt;

/// Leaves a whole description under 2,000 characters, which a terminal can still show.
const MAX_PROBLEM_CHARS: usize = 1_900;

/// Why a request's parameters were refused. Displays as text for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Whole sentences, each naming its parameter; never empty.
    problems: Vec<String>,
}

impl Refusal {
    pub(crate) fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(crate) fn unless_empty(problems: Vec<String>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self { problems }) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [problem] = self.problems.as_slice() {
            return f.write_str(problem);
        }
        write!(f, "The parameters have {} problems.", self.problems.len())?;
        let mut length = 0;
        for (shown, problem) in self.problems.iter().enumerate() {
            let item = format!(" ({}) {problem}", shown + 1);
            length += item.chars().count();
            if length > MAX_PROBLEM_CHARS {
                return write!(f, " ({} more not shown.)", self.problems.len() - shown);
            }
            f.write_str(&item)?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}
