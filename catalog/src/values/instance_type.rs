//! The name of an EC2 instance type.

use serde_json::{Value, json};

use super::kinds::{Kind, List, text};
use crate::message::problem::Problems;
use crate::message::quoted;

/// Only the form is checked here: which types exist depends on the region.
pub(crate) struct InstanceType;

impl Kind for InstanceType {
    type Value = String;

    fn schema(&self) -> Value {
        json!({"type": "string", "pattern": r"^[A-Za-z][A-Za-z0-9-]*\.[A-Za-z0-9-]+$"})
    }

    fn allowed(&self) -> String {
        "an EC2 instance type, such as \"m5.large\"".into()
    }

    fn read(&self, value: &Value) -> Result<String, Problems> {
        let text = text(value)?;
        let name = text.to_ascii_lowercase();
        match name.split_once('.') {
            Some((family, size)) if name.len() <= 32 && is_family(family) && is_size(size) => {
                Ok(name)
            }
            _ => Err(format!("{} is not an instance type", quoted(text)).into()),
        }
    }
}

/// Such as `m5`, `m7i-flex` and `u-6tb1`.
fn is_family(family: &str) -> bool {
    family.starts_with(|c: char| c.is_ascii_lowercase())
        && family.contains(|c: char| c.is_ascii_digit())
        && family
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn is_size(size: &str) -> bool {
    let multiple = size
        .strip_suffix("xlarge")
        .or_else(|| size.strip_prefix("metal-")?.strip_suffix("xl"));
    multiple.is_some_and(|digits| digits.chars().all(|c| c.is_ascii_digit()))
        || ["nano", "micro", "small", "medium", "large", "metal"].contains(&size)
}

/// CreateNodegroup takes at most 20.
pub(crate) const INSTANCE_TYPES: List<InstanceType> = List {
    item: InstanceType,
    min: 1,
    max: 20,
};
