//! Reading what a later release may have written.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::message::quoted;

/// Displays as a sentence for users.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "A newer release of eks-broker has written what this one does not know ({0}), so this one \
     leaves the cluster alone. The broker's operator must run the newer release."
)]
pub struct NotUnderstood(String);

/// Refuses JSON with a field that `T` would drop, since what that field made would be swept away.
pub fn read_whole<T: Serialize + DeserializeOwned>(json: &str) -> Result<T, NotUnderstood> {
    let refusal = |error: serde_json::Error| NotUnderstood(error.to_string());
    let stored: Value = serde_json::from_str(json).map_err(refusal)?;
    let read = T::deserialize(&stored).map_err(refusal)?;
    // Serde reports no unknown field within a tagged enum, so it is written out again and compared.
    match dropped_field(&stored, &serde_json::to_value(&read).map_err(refusal)?) {
        Some(field) => Err(NotUnderstood(format!("the field {}", quoted(field)))),
        None => Ok(read),
    }
}

fn dropped_field<'a>(stored: &'a Value, kept: &Value) -> Option<&'a str> {
    match (stored, kept) {
        (Value::Object(stored), Value::Object(kept)) => {
            stored.iter().find_map(|(name, value)| match kept.get(name) {
                Some(kept) => dropped_field(value, kept),
                None => Some(name.as_str()),
            })
        }
        (Value::Array(stored), Value::Array(kept)) => {
            let mut pairs = stored.iter().zip(kept);
            pairs.find_map(|(stored, kept)| dropped_field(stored, kept))
        }
        _ => None,
    }
}
