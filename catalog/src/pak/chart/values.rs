//! Whether Helm could read a `values.yaml`.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::values_as_json::check_fits_json;
use crate::message::problem::{Problem, problem};

pub(super) fn check(bytes: &[u8]) -> Result<(), Problem> {
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8 text: save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    let is_forbidden = |c: char| c.is_control() && !"\t\r\u{85}".contains(c);
    if let Some(index) = text.lines().position(|line| line.contains(is_forbidden)) {
        return Err(problem!("cannot be read (a control character at line {})", index + 1));
    }
    let mut line = 0;
    // Helm cuts the text into documents before it parses any.
    for part in format!("\n{text}").split("\n---") {
        let (after_hyphens, document) = part.split_once('\n').unwrap_or((part, ""));
        if after_hyphens.trim().starts_with(|first| first != '#') {
            return Err(problem!("cannot be read (text follows --- at line {line})"));
        }
        if check_document(document).is_err() {
            // Once more in its place, so that the error names the file's own line.
            return check_document(&("\n".repeat(line) + document))
                .map_err(|why| problem!("cannot be read ({:.200})", why.to_string()));
        }
        line += part.matches('\n').count() + 1;
    }
    Ok(())
}

fn check_document(document: &str) -> Result<(), Problem> {
    // First, since it limits the depth, and libyaml's time grows with the square of that.
    check_fits_json(document)?;
    // Helm's parser is a port of libyaml, which departs from the standard on tabs and indentation.
    let parsed = yaml_serde::Deserializer::from_str(document).next().map(IgnoredAny::deserialize);
    let Some(Err(error)) = parsed else { return Ok(()) };
    let error = error.to_string();
    // Only Helm's port takes `{a:}` and the escape \'.
    if error.starts_with("found unexpected ':'")
        || (error.starts_with("found unknown escape") && document.contains("\\'"))
    {
        return Ok(());
    }
    Err(error.into())
}
