//! JSON Schemas of a pak's files, for editors. They come from the types and tables that read them.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::definition::constraints::{LIMITS, OTHER_KEYWORDS};
use super::definition::forms::{ActionForm, ExampleForm, InputForm, PlanForm, ServiceForm};
use super::manifest::Manifest;
use super::yaml::conform::{Form, OWN_FIELD};
use crate::parameters::{Entry, Scope, ShownDefault};
use crate::values::structured::schema_of;

/// The name and the text of each schema's file: a manifest's, then a service definition's.
pub fn editor_schemas() -> Vec<(&'static str, String)> {
    let metadata = json!({"description": "Anything, for the people who read the file."});
    let manifest = with_parts(schema_of::<Manifest>(), [("metadata", metadata)]);
    let schemas = [
        ("manifest.schema.json", "manifest", manifest),
        ("service-definition.schema.json", "service definition", service()),
    ];
    let file = |(name, title, mut schema): (_, _, Value)| {
        // The latest draft that the YAML language server knows in full.
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema["title"] = format!("eks-broker {title}").into();
        (name, format!("{schema:#}\n"))
    };
    schemas.map(file).into()
}

fn service() -> Value {
    use Scope::{Bind, Plan, Provision};
    let plan = form::<PlanForm, _>([
        values(
            "What the plan fixes. A request that names one of these is refused.",
            &[Provision, Bind, Plan],
        ),
        values("As properties, but not for a binding's parameters.", &[Provision, Plan]),
        values("As properties, but only for a binding's parameters.", &[Bind]),
        inputs(&[Provision, Bind]),
    ]);
    let example = form::<ExampleForm, _>([
        values("The parameters of the instance.", &[Provision]),
        values("The parameters of its binding. Without this, it gets none.", &[Bind]),
    ]);
    let mut service = form::<ServiceForm, _>([
        json!({"type": "array", "items": plan}),
        form::<ActionForm, _>([inputs(&[Provision])]),
        form::<ActionForm, _>([inputs(&[Bind])]),
        json!({"type": "array", "items": example}),
    ]);
    let definitions = Scope::all().map(|(entry, _)| (entry.name(), definition(entry)));
    service["definitions"] = definitions.collect();
    service["definitions"]["input"] = input();
    service["definitions"]["constraints"] = constraints();
    service
}

/// `parts` are in the order of the form's.
fn form<T: Form, const N: usize>(parts: [Value; N]) -> Value {
    with_parts(schema_of::<T>(), T::PARTS.iter().copied().zip_eq(parts))
}

fn with_parts(mut schema: Value, parts: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    for (name, part) in parts {
        schema["properties"][name] = part;
    }
    schema["patternProperties"] = json!({format!("^{OWN_FIELD}"): {}});
    schema["additionalProperties"] = false.into();
    schema
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn names(scopes: &[Scope]) -> Vec<&'static str> {
    let entries = scopes.iter().flat_map(|scope| scope.entries());
    entries.map(Entry::name).collect()
}

fn definition(entry: &dyn Entry) -> Value {
    let mut schema = entry.value_schema();
    schema["description"] = format!("{} Allowed: {}.", entry.details(), entry.allowed()).into();
    if let ShownDefault::Value(value) = entry.shown_default()
        && !value.is_null()
    {
        schema["default"] = value;
    }
    schema
}

fn values(description: &str, scopes: &[Scope]) -> Value {
    let properties = names(scopes).into_iter();
    let properties: Map<_, _> = properties.map(|name| (name.into(), reference(name))).collect();
    json!({
        "description": description,
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
    })
}

fn inputs(scopes: &[Scope]) -> Value {
    let known = json!({"properties": {"field_name": {"enum": names(scopes)}}});
    json!({
        "description": "Defaults and bounds of the parameters that teams can give.",
        "type": "array",
        "items": {"allOf": [reference("input"), known]},
    })
}

fn input() -> Value {
    let mut input = form::<InputForm, _>([
        json!({"description": "The value when a request leaves it out."}),
        json!({
            "description": "The values allowed, as a list or each with its meaning. For a list, of its items.",
            "type": ["object", "array"],
        }),
        reference("constraints"),
    ]);
    let typed = names(&[Scope::Provision, Scope::Bind]).into_iter();
    let typed = typed.map(|name| {
        json!({
            "if": {"properties": {"field_name": {"const": name}}},
            "then": {"properties": {"default": {"anyOf": [reference(name), {"type": "null"}]}}},
        })
    });
    input["allOf"] = typed.collect();
    input
}

fn constraints() -> Value {
    let limits = LIMITS.iter().map(|limit| (limit.keyword, json!({"type": "integer"})));
    let others = OTHER_KEYWORDS.map(|keyword| {
        let schema = match keyword {
            "pattern" => json!({"type": "string"}),
            "enum" | "examples" => json!({"type": "array"}),
            "items" => reference("constraints"),
            "properties" => {
                json!({"type": "object", "additionalProperties": reference("constraints")})
            }
            _ => json!({}),
        };
        (keyword, schema)
    });
    json!({
        "description": "Bounds, in JSON Schema's words.",
        "type": "object",
        "properties": limits.chain(others).collect::<Value>(),
        "additionalProperties": false,
    })
}
