//! The name of an EC2 instance type.

use serde_json::json;

use super::kinds::{List, Text};
use super::names::is_alphanumeric_or;
use crate::message::problem::{Problem, problem};
use crate::message::quoted;

/// CreateNodegroup takes at most 20.
pub(crate) const INSTANCE_TYPES: List<Text<String>> = List { item: INSTANCE_TYPE, min: 1, max: 20 };

const INSTANCE_TYPE: Text<String> = Text {
    schema: || json!({"type": "string", "pattern": r"^[A-Za-z][A-Za-z0-9-]*\.[A-Za-z0-9-]+$"}),
    allowed: || "an EC2 instance type, such as \"m5.large\"".into(),
    parse,
};

/// Only the form is checked here: which types exist depends on the region.
fn parse(text: &str) -> Result<String, Problem> {
    let name = text.to_ascii_lowercase();
    match name.split_once('.') {
        Some((family, size)) if name.len() <= 32 && is_family(family) && is_size(size) => Ok(name),
        _ => Err(problem!("{} is not an instance type", quoted(text))),
    }
}

/// Such as `m5`, `m7i-flex` and `u-6tb1`.
fn is_family(family: &str) -> bool {
    family.starts_with(|c: char| c.is_ascii_lowercase())
        && family.contains(|c: char| c.is_ascii_digit())
        && is_alphanumeric_or(family, "-")
}

fn is_size(size: &str) -> bool {
    let multiple =
        size.strip_suffix("xlarge").or_else(|| size.strip_prefix("metal-")?.strip_suffix("xl"));
    multiple.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_digit()))
        || ["nano", "micro", "small", "medium", "large", "metal"].contains(&size)
}
