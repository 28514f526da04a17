//! `pod_sizes`: the CPU and memory that a pod's label can pick.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::problem::Problems;
use crate::message::quoted;
use crate::values::names::{MAX_LABEL, is_label_value};
use crate::values::structured::{Shape, check_each};

const MAX_SIZES: usize = 30;
const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodSizes {
    /// The size of a pod that has no label. Without it, such a pod is refused.
    #[serde(default)]
    pub default: Option<String>,
    /// By the value of the label eks-broker/size.
    pub sizes: BTreeMap<String, PodSize>,
}

/// What a whole pod gets, as both request and limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodSize {
    /// Such as 500m or 2.
    #[schemars(extend("type" = ["string", "number"]), with = "String")]
    pub cpu: Millicores,
    /// Such as 512Mi or 4Gi.
    #[schemars(with = "String")]
    pub memory: Mebibytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Millicores(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Mebibytes(pub u32);

impl TryFrom<Value> for Millicores {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let amount = amount(&value, &[("m", 1.0), ("", 1000.0)]).map(f64::round);
        match amount.filter(|amount| (10.0..=1e6).contains(amount)) {
            Some(amount) => Ok(Self(amount as u32)),
            None => Err(format!(
                "{} is not an amount of CPU from 10m to 1000, such as 500m or 2",
                quoted(&text(&value))
            )),
        }
    }
}

impl TryFrom<Value> for Mebibytes {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let units = [
            ("Mi", 1.0),
            ("Gi", 1024.0),
            ("Ti", MEBIBYTE),
            ("M", 1e6 / MEBIBYTE),
            ("G", 1e9 / MEBIBYTE),
        ];
        match amount(&value, &units).filter(|amount| (16.0..=32.0 * MEBIBYTE).contains(amount)) {
            Some(amount) => Ok(Self(amount as u32)),
            None => Err(format!(
                "{} is not an amount of memory from 16Mi to 32Ti, such as 512Mi or 4Gi",
                quoted(&text(&value))
            )),
        }
    }
}

impl From<Millicores> for String {
    fn from(cpu: Millicores) -> Self {
        format!("{}m", cpu.0)
    }
}

impl From<Mebibytes> for String {
    fn from(memory: Mebibytes) -> Self {
        format!("{}Mi", memory.0)
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The number in `value`, times the factor of its unit.
fn amount(value: &Value, units: &[(&str, f64)]) -> Option<f64> {
    let text = text(value);
    units.iter().find_map(|(unit, factor)| {
        let number: f64 = text.strip_suffix(unit)?.parse().ok()?;
        Some(number * factor)
    })
}

impl Shape for PodSizes {
    const ALLOWED: &'static str = "sizes, with 1 to 30 names that each have cpu and memory, and optionally the name of the default";

    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        if !(1..=MAX_SIZES).contains(&self.sizes.len()) {
            problems.add(format!("sizes: there are {}", self.sizes.len()));
        }
        for name in self.sizes.keys().filter(|name| !is_label_value(name)) {
            problems.add(format!(
                "sizes: {} cannot be a label's value. Use up to {MAX_LABEL} letters and digits, with - _ or . between them",
                quoted(name)
            ));
        }
        if let Some(name) = &self.default
            && !self.sizes.is_empty()
            && !self.sizes.contains_key(name)
        {
            problems.add(format!(
                "default: {} is not one of the sizes ({})",
                quoted(name),
                self.sizes.keys().take(MAX_SIZES).join(", ")
            ));
        }
        problems
    }

    fn check_items(value: &Value) -> Problems {
        check_each(&value["sizes"], |_: &PodSize| Problems::default()).under("sizes.")
    }
}
