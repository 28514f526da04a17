//! Plans and defaults from cloud-service-broker's `GSB_` variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::error::LoadError;
use super::yaml::field::Document;
use super::yaml::source::Source;
use super::yaml::tree::{Content, Node};

const GLOBAL_DEFAULTS: &str = "GSB_PROVISION_DEFAULTS";

/// Any other field of such a plan is one of its properties.
const PLAN_FIELDS: [&str; 12] = [
    "id",
    "name",
    "description",
    "display_name",
    "bullets",
    "free",
    "plan_updateable",
    "maximum_polling_duration",
    "properties",
    "provision_overrides",
    "bind_overrides",
    "user_inputs",
];

/// The variables with which an operator adds to a pak.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let text = |os: OsString| os.to_string_lossy().into_owned();
        Self::of(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// An empty variable counts as unset.
    pub fn of(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let is_used =
            |(name, value): &(String, String)| name.starts_with("GSB_") && !value.trim().is_empty();
        Self(variables.into_iter().filter(is_used).collect())
    }

    /// The weaker comes first.
    pub(super) fn defaults(&self, service: &str) -> Vec<Result<Document, LoadError>> {
        [GLOBAL_DEFAULTS, &variable(service, "PROVISION_DEFAULTS")]
            .into_iter()
            .filter_map(|name| self.document(name))
            .collect()
    }

    /// A list of plans, laid out as in a service definition.
    pub(super) fn plans(&self, service: &str) -> Option<Result<Document, LoadError>> {
        let document = self.document(&variable(service, "PLANS"))?;
        Some(document.map(|mut document| {
            if let Content::List(plans) = &mut document.root.content {
                plans.iter_mut().for_each(unflatten);
            }
            document
        }))
    }

    /// JSON is YAML, and so gets the same checks as a file.
    fn document(&self, name: &str) -> Option<Result<Document, LoadError>> {
        let mut document = Source::variable(name, self.0.get(name)?).document();
        if let Ok(document) = &mut document {
            document.is_json = true;
        }
        Some(document)
    }
}

pub(super) fn variable(service: &str, suffix: &str) -> String {
    let service = service.to_uppercase().replace(['.', '-'], "_");
    format!("GSB_SERVICE_{service}_{suffix}")
}

fn unflatten(plan: &mut Node) {
    let Content::Map(entries) = plan.content.clone() else {
        return;
    };
    let has_id = entries.iter().any(|(key, _)| key == "id");
    let mut fields = Vec::new();
    let mut properties = Vec::new();
    let mut shown = Vec::new();
    for (key, node) in entries {
        match (key.as_str(), &node.content) {
            ("guid", _) if !has_id => fields.push(("id".to_owned(), node)),
            ("metadata", Content::Map(metadata)) => {
                for (key, node) in metadata.iter().cloned() {
                    match key.as_str() {
                        "displayName" => fields.push(("display_name".into(), node)),
                        "bullets" => fields.push((key, node)),
                        _ => shown.push((key, node)),
                    }
                }
            }
            ("bindable", Content::Plain { value, .. }) if value == true => {}
            (key, _) if PLAN_FIELDS.contains(&key) => fields.push((key.to_owned(), node)),
            _ => properties.push((key, node)),
        }
    }
    // cloud-service-broker needs no description, but Cloud Foundry does.
    let field = |name: &str| fields.iter().find(|(key, _)| key == name).cloned();
    if let (None, Some((_, name))) = (field("description"), field("name")) {
        fields.push(("description".into(), name));
    }
    fields.push(("metadata".into(), plan.holding(Content::Map(shown))));
    fields.push(("properties".into(), plan.holding(Content::Map(properties))));
    plan.content = Content::Map(fields);
}
