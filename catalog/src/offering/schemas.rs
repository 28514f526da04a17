//! A plan's parameters as JSON Schemas, for the catalog.

use itertools::Itertools;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas, ReplaceConstValue, Transform};
use serde_json::{Value, json};

use super::plan::Plan;
use super::reference::Reference;
use crate::parameters::table::REGION;
use crate::parameters::{Entry, Scope, ShownDefault};
use crate::spec::terms::Bound;
use crate::values::Parameters;

/// Without these a schema only admits more.
const LATER_KEYWORDS: [&str; 10] = [
    "$comment",
    "contains",
    "else",
    "examples",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "if",
    "propertyNames",
    "then",
];

impl Plan {
    /// The JSON Schema (draft-04) of a provision's parameters.
    pub fn provision_schema(&self) -> Value {
        self.schema(Scope::Provision)
    }

    /// As a provision's, but what is left out stays as it is, and a null brings back the default.
    pub fn update_schema(&self) -> Value {
        let mut schema = self.provision_schema();
        schema.as_object_mut().map(|own| own.remove("required"));
        // An instance may name its own region, which its plan need no longer have.
        let region = schema["properties"].get_mut(REGION.name).and_then(Value::as_object_mut);
        region.map(|own| own.remove("enum"));
        let properties = schema["properties"].as_object_mut().into_iter();
        properties.flatten().for_each(|(_, own)| admit_null(own));
        for entry in Scope::Provision.entries() {
            if entry.applies_to(self.compute) && !self.terms.offers(entry, self.compute) {
                schema["properties"][entry.name()] = json!({
                    "type": "null",
                    "description": "The plan decides this. A null drops a value from an earlier request.",
                });
            }
        }
        schema
    }

    /// The JSON Schema (draft-04) of a binding's parameters.
    pub fn bind_schema(&self) -> Value {
        self.schema(Scope::Bind)
    }

    /// Cloud Foundry checks every schema against draft-04, and knows that draft only by this exact URI.
    fn schema(&self, scope: Scope) -> Value {
        let properties: Parameters =
            self.offered(scope).map(|entry| (entry.name().into(), self.property(entry))).collect();
        let required = properties.keys().filter(|name| self.terms.requires(name)).collect_vec();
        let mut schema = json!({
            "$schema": "http://json-schema.org/draft-04/schema#",
            "type": "object",
            "additionalProperties": false,
            "properties": properties,
        });
        // Draft-04 has no empty `required`.
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        let names = scope.entries().map(Entry::name);
        let fixed = names.filter(|name| self.terms.fixes(name)).collect_vec();
        if !fixed.is_empty() {
            schema["description"] = format!("The plan fixes {}.", fixed.join(", ")).into();
        }
        schema
    }

    fn property(&self, entry: &dyn Entry) -> Value {
        let mut schema = draft04(entry.value_schema());
        if let Some(choices) = self.fewer_choices(entry) {
            schema["enum"] = choices.into();
        }
        Bound::narrow(self.terms.bounds(entry.name()), &mut schema);
        let Reference { meaning, allowed, default, .. } = self.reference(entry);
        let mut description = format!("{meaning} Allowed: {allowed}.");
        match default {
            ShownDefault::Value(value) => schema["default"] = value,
            ShownDefault::Words(words) => description += &format!(" Default: {words}."),
        }
        schema["description"] = description.into();
        schema
    }
}

fn draft04(schema: Value) -> Value {
    let mut schema = Schema::try_from(schema).unwrap_or_default();
    let mut booleans = ReplaceBoolSchemas::default();
    booleans.skip_additional_properties = true;
    booleans.transform(&mut schema);
    ReplaceConstValue::default().transform(&mut schema);
    RecursiveTransform(|schema: &mut Schema| {
        for keyword in LATER_KEYWORDS {
            schema.remove(keyword);
        }
    })
    .transform(&mut schema);
    schema.to_value()
}

fn admit_null(property: &mut Value) {
    let Some(property) = property.as_object_mut() else {
        return;
    };
    property.remove("default");
    let null = json!({"type": "null"});
    let nulls =
        [("type", json!("null")), ("enum", Value::Null), ("anyOf", null.clone()), ("oneOf", null)];
    for (keyword, choice) in nulls {
        match property.get_mut(keyword) {
            Some(Value::Array(choices)) if choices.contains(&choice) => {}
            Some(Value::Array(choices)) => choices.push(choice),
            Some(one) => *one = json!([one.take(), choice]),
            None => {}
        }
    }
}
