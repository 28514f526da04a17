//! A service definition, checked for all that Cloud Foundry or the broker would refuse.

pub(super) mod constraints;
mod dry_run;
pub(super) mod forms;
mod inputs;
mod objects;
mod plan;
mod values;

use std::collections::HashMap;

use itertools::Itertools;

use super::environment::{self, Environment};
use super::error::LoadError;
use super::files::{Files, TERRAFORM_ADVICE};
use super::yaml::field::{Document, Field};
use super::yaml::source::Source;
use crate::message::quoted;
use crate::offering::Service;
use crate::parameters::Scope;
use crate::spec::pins::Pins;
use forms::{ActionForm, ServiceForm};
use plan::ServiceContext;

const MAX_NAME: usize = 255;
const MAX_DESCRIPTION: usize = 10_000;
const MAX_TAGS_JOINED: usize = 2_048;
const MAX_PLANS: usize = 200;

const ACTIONS: [(&str, Scope); 2] = [("provision", Scope::Provision), ("bind", Scope::Bind)];

/// The fields of a brokerpak's action that only mean something to Terraform.
const TERRAFORM_FIELDS: [&str; 8] = [
    "template",
    "templates",
    "template_ref",
    "template_refs",
    "computed_inputs",
    "plan_inputs",
    "import_inputs",
    "outputs",
];

/// What must be unique across the whole catalog.
#[derive(Default)]
pub(super) struct UsedNames {
    ids: UniqueValues,
    service_names: UniqueValues,
}

/// Values in use, each with the place that first used it. Cloud Foundry ignores the case of names.
#[derive(Default)]
struct UniqueValues(HashMap<String, String>);

impl UniqueValues {
    fn register(&mut self, field: &Field, value: Option<String>) -> String {
        let text = text(field, value, MAX_NAME);
        let first = self.0.get(&text.to_lowercase()).filter(|_| !text.is_empty());
        if let Some(first) = first {
            let name = field.key;
            let text = quoted(&text);
            let problem = format!("{name} {text} is already used at {first}: choose another");
            field.refuse_on(field.node.used_on, problem);
        }
        self.0.entry(text.to_lowercase()).or_insert_with(|| field.place());
        text
    }
}

pub(super) fn read(
    source: &Source,
    files: &Files,
    pins: &Pins,
    environment: &Environment,
    used: &mut UsedNames,
) -> Result<Service, LoadError> {
    let document = source.document()?;
    let root = document.root("the service");
    if refuse_terraform(&root) {
        LoadError::all(document.problems())?;
    }
    let mut service = service(&root, used);

    let mut errors = Vec::new();
    let mut open = |parsed: Result<Document, _>| parsed.map_err(|error| errors.push(error)).ok();
    let defaults = environment.defaults(&service.name).into_iter();
    let defaults = defaults.filter_map(&mut open).collect_vec();
    let added = environment.plans(&service.name).and_then(open);

    let context = ServiceContext {
        files,
        pins,
        inputs: service_inputs(&root),
        operator_defaults: values::operator_defaults(&defaults, files),
    };
    let lists = [root.get("plans"), added.as_ref().map(|added| added.root("the variable"))];
    let plans = lists.iter().flatten().flat_map(Field::items).collect_vec();
    if (1..=MAX_PLANS).contains(&plans.len()) {
        let drafts = plan::read_all(&plans, &context, &mut used.ids);
        drafts.iter().for_each(dry_run::check_plan);
        service.examples = dry_run::examples(&root, &drafts);
        service.plans = drafts.into_iter().map(|draft| draft.plan).collect();
    } else {
        let variable = environment::variable(&service.name, "PLANS");
        root.at("plans")
            .refuse(format!("plans must list 1 to {MAX_PLANS} plans, counting any in {variable}"));
    }
    let documents = [&document].into_iter().chain(&added).chain(&defaults);
    LoadError::all(documents.flat_map(Document::problems).chain(errors))?;
    Ok(service)
}

fn refuse_terraform(root: &Field) -> bool {
    let actions = ACTIONS.iter().filter_map(|(action, _)| root.get(action));
    let mut fields = actions.flat_map(|action| action.children());
    let Some(field) = fields.find(|field| TERRAFORM_FIELDS.contains(&field.key)) else {
        return false;
    };
    field.refuse(format!(
        "{} belongs to a Terraform brokerpak, and {TERRAFORM_ADVICE}",
        field.label
    ));
    true
}

/// Without its plans and examples.
fn service(root: &Field, used: &mut UsedNames) -> Service {
    let form: ServiceForm = root.form();
    if form.version.is_some_and(|given| given != 1 && given != "1") {
        root.at("version").refuse("version must be 1");
    }
    let tags = form.tags.unwrap_or_default();
    if tags.concat().chars().count() > MAX_TAGS_JOINED {
        let problem = format!("tags can have {MAX_TAGS_JOINED} characters in all: drop some");
        root.at("tags").refuse(problem);
    }
    let name = used.service_names.register(&root.at("name"), form.name);
    Service {
        id: used.ids.register(&root.at("id"), form.id),
        description: text(&root.at("description"), form.description, MAX_DESCRIPTION),
        display_name: form.display_name.unwrap_or_else(|| name.clone()),
        name,
        provider_display_name: form.provider_display_name,
        image_url: form.image_url,
        documentation_url: form.documentation_url,
        support_url: form.support_url,
        tags,
        plan_updateable: form.plan_updateable.unwrap_or(true),
        plans: Vec::new(),
        examples: Vec::new(),
    }
}

fn service_inputs<'a>(root: &Field<'a>) -> Vec<inputs::Input<'a>> {
    let of_action = |(action, scope): (&str, Scope)| {
        let action = root.get(action)?;
        action.form::<ActionForm>();
        Some(inputs::read(&action.get("user_inputs")?, &[scope]))
    };
    ACTIONS.into_iter().filter_map(of_action).concat()
}

/// Trimmed, since YAML's block styles end a value with a line break. `None` is refused already.
fn text(field: &Field, value: Option<String>, max: usize) -> String {
    let Some(text) = value.as_deref().map(str::trim) else {
        return String::new();
    };
    if !(1..=max).contains(&text.chars().count()) {
        field.refuse(format!("{} must have 1 to {max} characters", field.key));
    }
    text.into()
}
