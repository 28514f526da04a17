//! How a mistake is put into words.

pub(crate) mod problem;
pub(crate) mod refusal;

const MAX_ECHO_CHARS: usize = 64;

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
        letters.take(MAX_ECHO_CHARS).collect::<String>().to_ascii_lowercase()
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
