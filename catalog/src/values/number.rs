//! A whole number is the same with a fraction as without: some tools write every number as `3.0`.

use serde_json::Value;

/// Up to here, a float holds every whole number exactly.
const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// `3.0` as `3`, and any other value as it is.
pub(crate) fn normalized(value: &Value) -> Value {
    match value.as_f64() {
        Some(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT => (number as i64).into(),
        _ => value.clone(),
    }
}

pub(crate) fn same_value(a: Option<&Value>, b: Option<&Value>) -> bool {
    a.map(normalized) == b.map(normalized)
}
