//! How a bad request is explained.

use std::fmt;

const MAX_ECHO_CHARS: usize = 64;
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
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self { problems })
        }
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

/// A user's text made safe for a message: quoted, escaped and cut short.
pub fn quoted(text: &str) -> String {
    let mut echo = String::new();
    let mut length = 0;
    for character in text.chars() {
        let piece = match character {
            '\'' => character.to_string(),
            _ => character.escape_debug().to_string(),
        };
        length += piece.chars().count();
        if length > MAX_ECHO_CHARS {
            return format!("\"{echo}\"...");
        }
        echo += &piece;
    }
    format!("\"{echo}\"")
}

/// A value as JSON, cut short.
pub(crate) fn shown(value: &serde_json::Value) -> String {
    cut(&value.to_string(), 2 * MAX_ECHO_CHARS)
}

pub(crate) fn cut(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// The known name that `typed` is most likely a slip for.
pub(crate) fn nearest<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let letters = |name: &str| -> String {
        let letters = name.chars().filter(char::is_ascii_alphanumeric);
        letters
            .take(MAX_ECHO_CHARS)
            .collect::<String>()
            .to_ascii_lowercase()
    };
    let typed = letters(typed);
    known
        .into_iter()
        .filter_map(|name| {
            let known = letters(name);
            let distance = strsim::damerau_levenshtein(&typed, &known);
            let is_part = typed.len() >= 4 && known.contains(&typed);
            (is_part || distance <= (known.len() / 4).max(1)).then_some((distance, name))
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
