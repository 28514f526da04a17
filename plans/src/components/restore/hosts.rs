//! Moving host names from the old cluster's domain to the new one's.

use serde_json::Value;

use crate::components::backups::contents::SavedObject;

/// The Solr operator makes its Ingresses from a SolrCloud.
const KINDS: [&str; 2] = ["Ingress", "SolrCloud"];

pub(super) fn move_in(saved: &mut SavedObject, old: &str, new: &str) {
    if old.is_empty() || !KINDS.contains(&saved.kind()) {
        return;
    }
    let annotations = saved.object.metadata.annotations.iter_mut().flatten();
    annotations.for_each(|(_, text)| *text = moved(text, old, new));
    let mut unread = vec![&mut saved.object.data];
    while let Some(value) = unread.pop() {
        match value {
            Value::String(text) => *text = moved(text, old, new),
            Value::Array(items) => unread.extend(items),
            Value::Object(fields) => unread.extend(fields.values_mut()),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Only whole names: `my-team.example.gov` is not under `team.example.gov`.
fn moved(text: &str, old: &str, new: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    let words = text.split_inclusive(|c| !is_in_name(c)).map(|word| {
        let name = word.trim_end_matches(|c| !is_in_name(c)).trim_end_matches('.');
        match name.strip_suffix(old).filter(|host| host.is_empty() || host.ends_with('.')) {
            Some(host) => format!("{host}{new}{}", &word[name.len()..]),
            None => word.to_owned(),
        }
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_names_within_the_old_domain_move() {
        for (before, after) in [
            ("team.example.gov", "copy.example.gov"),
            ("*.team.example.gov.", "*.copy.example.gov."),
            (
                "https://a.team.example.gov/é, b.team.example.gov",
                "https://a.copy.example.gov/é, b.copy.example.gov",
            ),
            ("my-team.example.gov", "my-team.example.gov"),
            ("team.example.gov.uk", "team.example.gov.uk"),
        ] {
            assert_eq!(super::moved(before, "team.example.gov", "copy.example.gov"), after);
        }
    }
}
