//! Turns YAML into JSON as a schema directs, so that `1.40` stays text wherever text is wanted.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::field::{Field, unknown};
use super::tree::Content;
use crate::values::number::normalized;
use crate::values::structured::schema_of;

/// A field with this prefix is for holding anchors, and is otherwise ignored.
pub(crate) const OWN_FIELD: &str = "x-";

/// A mapping with known fields, all of them optional in Rust so that one mistake hides no other.
pub(crate) trait Form: Default + DeserializeOwned + JsonSchema {
    /// Further fields, which the caller reads.
    const PARTS: &[&str];
}

/// Whether `3.0` is read as `3`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Numbers {
    AsWritten,
    Normalized,
}

impl Field<'_> {
    /// The fields that are good.
    pub(crate) fn form<T: Form>(&self) -> T {
        let fields = self.fields(&schema_of::<T>(), T::PARTS);
        serde_json::from_value(fields.into()).unwrap_or_else(|error| {
            self.refuse(error);
            T::default()
        })
    }

    /// Those that the schema has and finds good. It may have `parts` besides.
    pub(crate) fn fields(&self, schema: &Value, parts: &[&str]) -> Map<String, Value> {
        if !matches!(self.node.content, Content::Map(_)) {
            return self.mistyped("a mapping").unwrap_or_default();
        }
        let known = field_names(schema).into_iter().chain(parts.iter().copied()).collect_vec();
        let mut fields = Map::new();
        for field in self.children() {
            if let Some(own) = schema["properties"].get(field.key) {
                let value = self.get(field.key).and_then(|field| field.value(own));
                fields.extend(value.map(|value| (field.key.into(), value)));
            } else if !known.contains(&field.key) && !field.key.starts_with(OWN_FIELD) {
                field.refuse_unknown("field", &known);
            }
        }
        self.has_required(schema);
        fields
    }

    /// As `value`, but a `3.0` that `is_good` takes stays as it is: a plan's maintenance version
    /// is a digest of its terms as they were written.
    pub(crate) fn term(&self, schema: &Value, is_good: impl Fn(&Value) -> bool) -> Option<Value> {
        let written = self.convert(schema, Numbers::AsWritten)?;
        if is_good(&written) { Some(written) } else { self.value(schema) }
    }

    /// `None` once every fault of shape in it has been refused. An empty schema takes any value.
    pub(crate) fn value(&self, schema: &Value) -> Option<Value> {
        self.convert(schema, Numbers::Normalized)
    }

    fn convert(&self, schema: &Value, numbers: Numbers) -> Option<Value> {
        let normalizes = numbers == Numbers::Normalized;
        let number = |value: &Value| {
            if normalizes { normalized(value) } else { value.clone() }
        };
        let takes = |name| takes(schema, name);
        match &self.node.content {
            Content::Null if is_free(schema) || takes("null") => Some(Value::Null),
            Content::Text(text) if is_free(schema) => Some(text.as_str().into()),
            Content::Plain { spelling, value } if is_free(schema) => self.guess(spelling, value),
            Content::List(_) if is_free(schema) || takes("array") => {
                let list = of_type(schema, "array").next().unwrap_or(schema);
                let items = self.children().into_iter();
                let items = items.map(|item| item.convert(&list["items"], numbers)).collect_vec();
                items.into_iter().collect()
            }
            Content::Map(_) if is_free(schema) || takes("object") => self.mapping(schema, numbers),
            Content::Plain { spelling, value }
                if fits(schema, value)
                    && (!takes("string")
                        || is_unambiguous(spelling, value)
                        || (normalizes && has_zero_fraction(spelling, value))) =>
            {
                Some(number(value))
            }
            Content::Text(text) | Content::Plain { spelling: text, .. } if takes("string") => {
                self.choice(text, schema)
            }
            // Brokerpaks often quote their numbers and booleans.
            Content::Text(text) => text
                .parse()
                .ok()
                .map(|value| number(&value))
                .filter(|value| fits(schema, value))
                .or_else(|| self.mistyped(&wanted(schema))),
            _ => self.mistyped(&wanted(schema)),
        }
    }

    /// For a value that `value` has refused: what is left of it, with a null for each misshapen item.
    pub(crate) fn well_shaped_items(&self, schema: &Value) -> Value {
        let children = self.children().into_iter();
        match self.node.content {
            Content::List(_) if takes(schema, "array") => {
                children.map(|item| item.value(&schema["items"])).collect()
            }
            Content::Map(_) if takes(schema, "object") => children
                .map(|field| match schema["properties"].get(field.key) {
                    Some(own) => (field.key, field.well_shaped_items(own)),
                    None if schema["additionalProperties"].is_object() => {
                        (field.key, field.value(&schema["additionalProperties"]).into())
                    }
                    None => (field.key, Value::Null),
                })
                .collect(),
            _ => Value::Null,
        }
    }

    /// Where no schema says whether text was meant, only a spelling that nothing is lost from passes.
    fn guess(&self, spelling: &str, value: &Value) -> Option<Value> {
        // JSON has no text without quotes, and OSB's amounts are numbers.
        let is_number = (self.is_json() && has_zero_fraction(spelling, value))
            || (self.label.starts_with("metadata.costs[") && value.is_number());
        if is_unambiguous(spelling, value) {
            return Some(value.clone());
        } else if is_number {
            return Some(normalized(value));
        }
        let other = match value {
            Value::Bool(value) => format!("{value} if it is a boolean"),
            _ => "it in its shortest decimal form if it is a number".into(),
        };
        self.refuse(format!(
            "{}: {spelling} could be misread. Write \"{spelling}\" in quotes if it is text, or {other}",
            self.label
        ));
        None
    }

    fn choice(&self, text: &str, schema: &Value) -> Option<Value> {
        let choices = of_type(schema, "string").map(|one| match one["const"].as_str() {
            Some(only) => Some(vec![only]),
            None => Some(one["enum"].as_array()?.iter().filter_map(Value::as_str).collect()),
        });
        match choices.collect::<Option<Vec<_>>>().map(|all| all.concat()) {
            Some(choices) if !choices.contains(&text) => {
                self.refuse(format!("{}: {}", self.label, unknown("value", text, &choices)));
                None
            }
            _ => Some(text.into()),
        }
    }

    fn mapping(&self, schema: &Value, numbers: Numbers) -> Option<Value> {
        let fields = self.children();
        let unknown_fields = |one: &&Value| {
            let is_unknown = |field: &&Field| one["properties"].get(field.key).is_none();
            fields.iter().filter(is_unknown).count()
        };
        let schema = of_type(schema, "object").min_by_key(unknown_fields).unwrap_or(schema);
        let patterned = schema["patternProperties"].as_object();
        let rest = patterned.and_then(|patterns| patterns.values().next());
        let rest = rest.unwrap_or(&schema["additionalProperties"]);
        let mut is_good = self.has_required(schema);
        let mut values = Map::new();
        for field in &fields {
            let value = match schema["properties"].get(field.key) {
                Some(_) if field.is_null() => continue,
                Some(own) => field.convert(own, numbers),
                None if rest == false => {
                    field.refuse_unknown(&format!("field of {}", self.label), &field_names(schema));
                    None
                }
                None => field.convert(rest, numbers),
            };
            is_good &= value.is_some();
            values.extend(value.map(|value| (field.key.into(), value)));
        }
        is_good.then(|| values.into())
    }

    fn has_required(&self, schema: &Value) -> bool {
        let required = schema["required"].as_array().into_iter().flatten();
        let missing = required.filter_map(Value::as_str).filter(|name| self.get(name).is_none());
        let missing = missing.collect_vec();
        for name in &missing {
            match self.children().iter().find(|field| field.key == *name) {
                Some(empty) => empty.refuse(format!("{name} has no value: give it one")),
                None => self.refuse(format!("{} has no {name}: add it", self.label)),
            }
        }
        missing.is_empty()
    }
}

/// The schema, or those of its alternatives, that take this JSON type.
pub(crate) fn of_type<'a>(schema: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    let found = match &schema["type"] {
        Value::Null => alternatives(schema).flat_map(|one| of_type(one, name)).collect(),
        Value::Array(types) if types.iter().any(|one| one == name) => vec![schema],
        one if one == name => vec![schema],
        _ => Vec::new(),
    };
    found.into_iter()
}

pub(crate) fn takes(schema: &Value, name: &str) -> bool {
    of_type(schema, name).next().is_some()
}

pub(crate) fn field_names(schema: &Value) -> Vec<&str> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.map(|(name, _)| name.as_str()).collect()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten()
}

fn is_free(schema: &Value) -> bool {
    schema["type"].is_null()
        && (alternatives(schema).next().is_none() || alternatives(schema).any(is_free))
}

/// Whether the schema takes this number or boolean.
fn fits(schema: &Value, value: &Value) -> bool {
    match value {
        Value::Bool(_) => takes(schema, "boolean"),
        Value::Number(_) => takes(schema, "integer") || takes(schema, "number"),
        _ => false,
    }
}

/// Whether the value, written out again, is what its author wrote. `1.40`, `1.0`, `010` and `no` are not.
fn is_unambiguous(spelling: &str, value: &Value) -> bool {
    let written = match value.as_f64() {
        Some(float) if value.is_f64() => float.to_string(),
        _ => value.to_string(),
    };
    spelling.eq_ignore_ascii_case(&written)
}

/// Whether it is a whole number, written as `187.0`.
fn has_zero_fraction(spelling: &str, value: &Value) -> bool {
    let parts = spelling.split_once('.');
    parts.is_some_and(|(whole, fraction)| {
        is_unambiguous(whole, value) && fraction.chars().all(|digit| digit == '0')
    })
}

fn wanted(schema: &Value) -> String {
    let words = [
        ("string", "text"),
        ("integer", "a whole number"),
        ("number", "a number"),
        ("boolean", "true or false"),
        ("array", "a list"),
        ("object", "a mapping"),
    ];
    let taken = words.iter().filter(|(name, _)| takes(schema, name));
    taken.map(|(_, words)| words).join(" or ")
}
