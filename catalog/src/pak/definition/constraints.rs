//! An input's `constraints` and `enum`, as bounds that draft-04 can say.

use itertools::Itertools;
use serde_json::{Value, json};

use super::values::refuse_each;
use crate::message::shown;
use crate::pak::yaml::conform::{field_names, of_type, takes};
use crate::pak::yaml::field::Field;
use crate::pak::yaml::tree::Content;
use crate::parameters::Entry;
use crate::spec::terms::Bound;

const NUMBERS: &[&str] = &["integer", "number"];
const MAX_CHOICES: usize = 1_000;

/// A keyword that takes a whole number.
pub(in crate::pak) struct Limit {
    pub(in crate::pak) keyword: &'static str,
    /// The JSON types that it bounds.
    of: &'static [&'static str],
    least: i64,
    bound: fn(i64) -> Bound,
}

const fn limit(
    keyword: &'static str,
    of: &'static [&'static str],
    least: i64,
    bound: fn(i64) -> Bound,
) -> Limit {
    Limit { keyword, of, least, bound }
}

pub(in crate::pak) const LIMITS: [Limit; 9] = [
    limit("minimum", NUMBERS, 0, Bound::Minimum),
    limit("maximum", NUMBERS, 0, Bound::Maximum),
    // Every number here is whole, so these need no keyword of their own.
    limit("exclusiveMinimum", NUMBERS, -1, |n| Bound::Minimum(n.saturating_add(1))),
    limit("exclusiveMaximum", NUMBERS, 1, |n| Bound::Maximum(n - 1)),
    limit("multipleOf", NUMBERS, 1, Bound::MultipleOf),
    limit("minLength", &["string"], 0, Bound::MinLength),
    limit("maxLength", &["string"], 0, Bound::MaxLength),
    limit("minItems", &["array"], 0, Bound::MinItems),
    limit("maxItems", &["array"], 0, Bound::MaxItems),
];

pub(in crate::pak) const OTHER_KEYWORDS: [&str; 6] =
    ["pattern", "const", "enum", "examples", "items", "properties"];

#[derive(Clone, Default)]
pub(super) struct Constraints {
    pub(super) bounds: Vec<Bound>,
    /// What the choices mean, and examples.
    pub(super) notes: Vec<String>,
}

pub(super) fn read(input: &Field, entry: &dyn Entry) -> Option<Constraints> {
    let constraints = input.get("constraints");
    let choices = input.get("enum");
    constraints.as_ref().or(choices.as_ref())?;
    let mut reader = ConstraintReader { entry, notes: Vec::new() };
    let schema = entry.value_schema();
    let mut bounds = constraints.map_or(Vec::new(), |own| reader.bounds(&own, &schema));
    bounds.extend(choices.and_then(|choices| reader.choices(&choices, &schema)));
    Some(Constraints { bounds, notes: reader.notes })
}

struct ConstraintReader<'a> {
    entry: &'a dyn Entry,
    notes: Vec<String>,
}

impl ConstraintReader<'_> {
    fn bounds(&mut self, constraints: &Field, schema: &Value) -> Vec<Bound> {
        let mut bounds = Vec::new();
        for field in constraints.entries() {
            match field.key {
                "pattern" if self.applies(&field, schema, &["string"]) => {
                    bounds.extend(pattern(&field));
                }
                "const" => {
                    let only = self.choice(&field, schema);
                    bounds.extend(only.map(|only| Bound::OneOf(vec![only])));
                }
                "enum" => bounds.extend(self.choices(&field, schema)),
                "examples" => {
                    let examples = field.items().into_iter();
                    let examples = examples.filter_map(|one| one.value(schema)).collect_vec();
                    let notes = examples.iter().map(|one| format!("For example, {one}"));
                    self.notes.extend(notes);
                }
                "items" if self.applies(&field, schema, &["array"]) => {
                    let inner = self.bounds(&field, items(schema).unwrap_or(schema));
                    bounds.extend((!inner.is_empty()).then_some(Bound::Items(inner)));
                }
                "properties" if self.applies(&field, schema, &["object"]) => {
                    let object = of_type(schema, "object").next().unwrap_or(schema);
                    let fields = field.entries().into_iter();
                    bounds.extend(fields.filter_map(|field| self.field(&field, object)));
                }
                key if OTHER_KEYWORDS.contains(&key) => {}
                _ => bounds.extend(self.limit(&field, schema)),
            }
        }
        bounds
    }

    fn field(&mut self, field: &Field, object: &Value) -> Option<Bound> {
        let Some(schema) = object["properties"].get(field.key) else {
            field.refuse_unknown("field", &field_names(object));
            return None;
        };
        let inner = self.bounds(field, schema);
        (!inner.is_empty()).then(|| Bound::Field(field.key.into(), inner))
    }

    fn limit(&self, field: &Field, schema: &Value) -> Option<Bound> {
        let Some(limit) = LIMITS.iter().find(|limit| limit.keyword == field.key) else {
            let known = LIMITS.iter().map(|limit| limit.keyword);
            field.refuse_unknown("constraint", &known.chain(OTHER_KEYWORDS).collect_vec());
            return None;
        };
        if !self.applies(field, schema, limit.of) {
            return None;
        }
        match field.value(&json!({"type": "integer"}))?.as_i64() {
            Some(number) if number >= limit.least => Some((limit.bound)(number)),
            _ => field.mistyped(&format!("a whole number from {}", limit.least)),
        }
    }

    /// A keyword for another type would bound nothing.
    fn applies(&self, field: &Field, schema: &Value, types: &[&str]) -> bool {
        // A duration can be given as text, but is measured as a number.
        let is_number = NUMBERS.iter().any(|name| takes(schema, name));
        let applies =
            if is_number { types == NUMBERS } else { types.iter().any(|name| takes(schema, name)) };
        if !applies {
            let advice = if takes(schema, "array") {
                "To bound each item, put it under items"
            } else {
                "Remove it, or list the values under enum"
            };
            let key = field.key;
            let name = self.entry.name();
            let allowed = self.entry.allowed();
            field.refuse(format!("{key} cannot bound {name}, which is {allowed}. {advice}"));
        }
        applies
    }

    /// A list, or a mapping from each value to its description. For a list parameter, of its items.
    fn choices(&mut self, field: &Field, schema: &Value) -> Option<Bound> {
        if let Some(item) = items(schema) {
            return Some(Bound::Items(vec![self.choices(field, item)?]));
        }
        let is_mapping = matches!(field.node.content, Content::Map(_));
        let listed = field.children();
        if !(1..=MAX_CHOICES).contains(&listed.len()) {
            return field.mistyped(&format!("a list or a mapping of 1 to {MAX_CHOICES} values"));
        }
        let mut values = Vec::new();
        for one in listed {
            if !is_mapping {
                values.push(self.choice(&one, schema));
                continue;
            }
            let key = one.node.holding(Content::Text(one.key.into()));
            let value = self.choice(&one.standing_for(&key), schema);
            let meaning = one.value(&json!({"type": ["string", "null"]}));
            if let (Some(value), Some(Value::String(meaning))) = (&value, meaning) {
                self.notes.push(format!("{}: {meaning}", shown(value)));
            }
            values.push(value);
        }
        let values: Vec<_> = values.into_iter().collect::<Option<_>>()?;
        Some(Bound::OneOf(values.into_iter().unique().collect()))
    }

    /// One value of the parameter, or of an item or a field of it.
    fn choice(&self, field: &Field, schema: &Value) -> Option<Value> {
        let whole = self.entry.value_schema();
        let is_good = |value: &Value| *schema != whole || self.entry.check(value).is_empty();
        let value = field.term(schema, is_good)?;
        let (problems, value) = if *schema == whole {
            (self.entry.check(&value), self.entry.measured(&value))
        } else if items(&whole) == Some(schema) {
            (self.entry.check(&json!([value])), value)
        } else {
            return Some(value);
        };
        refuse_each(field, self.entry, &problems);
        problems.is_empty().then_some(value)
    }
}

fn items(schema: &Value) -> Option<&Value> {
    of_type(schema, "array").next().map(|list| &list["items"])
}

fn pattern(field: &Field) -> Option<Bound> {
    let pattern = field.value(&json!({"type": "string"}))?;
    match jsonschema::draft4::new(&json!({ "pattern": pattern })) {
        Ok(_) => Some(Bound::Pattern(pattern.as_str()?.into())),
        Err(_) => field.mistyped("a regular expression, such as ^team-[a-z]+$"),
    }
}
