//! `${name}` in a plan's values. References are filled into parsed strings, never into YAML text,
//! so what they stand for cannot change a document's structure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::names::MAX_DOMAIN;
use crate::message::problem::{Problem, Problems, problem};
use crate::message::{nearest, quoted};

const NAMES: [&str; 3] = ["domain_name", "cluster_name", "region"];

/// What references stand for in one instance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct References {
    pub domain_name: String,
    pub cluster_name: String,
    pub region: String,
}

impl References {
    /// For checking a value's length and characters before there is an instance.
    pub(crate) fn longest() -> Self {
        Self {
            domain_name: format!("{:x<1$}", "x.", MAX_DOMAIN),
            cluster_name: "k8s-0123456789abcdef".into(),
            region: "ap-southeast-1".into(),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        let values = [&self.domain_name, &self.cluster_name, &self.region];
        let mut pairs = NAMES.into_iter().zip(values);
        pairs.find_map(|(known, value)| (known == name).then_some(value.as_str()))
    }

    fn fill(&self, text: &str) -> Result<String, Problem> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            filled += before;
            if before.ends_with('$') {
                filled.push('{');
                rest = after;
                continue;
            }
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| problem!("{} has a ${{ with no }}. {ESCAPE}", quoted(text)))?;
            filled += self.get(name).ok_or_else(|| unknown(name))?;
            rest = after;
        }
        Ok(filled + rest)
    }

    /// Each problem starts with the path of the value at fault.
    fn fill_fields(&self, fields: &mut Map<String, Value>) -> Problems {
        let mut problems = Problems::default();
        for (key, value) in fields {
            problems.add_under(&format!("{key:.64}"), self.fill_value(value));
        }
        problems
    }

    fn fill_value(&self, value: &mut Value) -> Problems {
        let mut problems = Problems::default();
        match value {
            Value::String(text) => {
                *text = problems.check(": ", self.fill(text)).unwrap_or_default()
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    problems.add_under(&format!("[{index}]"), self.fill_value(item));
                }
            }
            Value::Object(fields) => problems.add_under(".", self.fill_fields(fields)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        problems
    }
}

const ESCAPE: &str = "For a literal ${, write $${";

fn unknown(name: &str) -> String {
    let hint = match nearest(name, NAMES) {
        Some(known) => format!("Did you mean ${{{known}}}?"),
        None => format!("The references are ${{{}}}.", NAMES.join("}, ${")),
    };
    let reference = quoted(&format!("${{{name}}}"));
    format!("unknown reference {reference}. {hint} {ESCAPE}")
}

/// Text that may hold `${domain_name}`, `${cluster_name}` and `${region}`. `$${` is a literal `${`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        References::default().fill(&text)?;
        Ok(Self(text))
    }
}

impl Template {
    pub fn fill(&self, references: &References) -> String {
        // It was checked as it was made.
        references.fill(&self.0).unwrap_or_default()
    }

    pub fn as_written(&self) -> &str {
        &self.0
    }
}

/// A mapping whose string values, at any depth, may hold `${domain_name}`, `${cluster_name}` and
/// `${region}`. `$${` is a literal `${`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
pub struct TemplateMap(Map<String, Value>);

impl TryFrom<Map<String, Value>> for TemplateMap {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        Self::new(fields).map_err(|problems| problems.to_string())
    }
}

impl TemplateMap {
    pub(crate) fn new(fields: Map<String, Value>) -> Result<Self, Problems> {
        let problems = References::default().fill_fields(&mut fields.clone());
        problems.or_ok(Self(fields))
    }

    pub fn fill(&self, references: &References) -> Map<String, Value> {
        let mut fields = self.0.clone();
        // It was checked as it was made.
        let _ = references.fill_fields(&mut fields);
        fields
    }

    pub fn as_written(&self) -> &Map<String, Value> {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn references_are_filled_once_and_only_into_strings() {
        let references = References {
            domain_name: "a.example.gov".into(),
            cluster_name: "k8s-1".into(),
            region: "\": ${region}".into(),
        };
        let written = json!({
            "${region}": [{"host": "é.${domain_name}/${cluster_name}"}, 1, null],
            "odd": "${region}",
            "shell": "$HOME $${HOME} $$ ${cluster_name}$ }",
        });
        let filled = json!({
            "${region}": [{"host": "é.a.example.gov/k8s-1"}, 1, null],
            "odd": "\": ${region}",
            "shell": "$HOME ${HOME} $$ k8s-1$ }",
        });
        let template: TemplateMap = from_value(written.clone()).unwrap();
        assert_eq!(json!(template.fill(&references)), filled);
        assert_eq!(json!(template), written);
    }

    #[test]
    fn a_bad_reference_is_refused_with_its_place_and_a_suggestion() {
        for (text, words) in [
            ("${domain}", "Did you mean ${domain_name}?"),
            ("${HOME}", "${cluster_name}, ${region}. For a literal"),
            ("${region", "with no }"),
        ] {
            let error = from_value::<TemplateMap>(json!({"a": {"b": [text]}})).unwrap_err();
            let error = error.to_string();
            assert!(error.starts_with("a.b[0]: ") && error.contains(words), "{error}");
            assert!(from_value::<Template>(json!(text)).is_err());
        }
    }
}
