//! `user_inputs`: the defaults and bounds of the parameters that a plan leaves open.

use itertools::Itertools;

use super::constraints::{self, Constraints};
use super::forms::InputForm;
use super::values::{PlanValue, find_in_scopes};
use crate::message::quoted;
use crate::pak::yaml::conform::takes;
use crate::pak::yaml::field::Field;
use crate::parameters::{Entry, Scope};

#[derive(Clone)]
pub(super) struct Input<'a> {
    pub(super) entry: &'static dyn Entry,
    pub(super) field: Field<'a>,
    pub(super) default: Option<PlanValue<'a>>,
    pub(super) details: Option<String>,
    pub(super) required: Option<bool>,
    pub(super) prohibit_update: Option<bool>,
    pub(super) constraints: Option<Constraints>,
}

impl Input<'_> {
    /// A plan's input keeps what it leaves out of the service's.
    pub(super) fn over(self, service: Self) -> Self {
        Self {
            default: self.default.or(service.default),
            details: self.details.or(service.details),
            required: self.required.or(service.required),
            prohibit_update: self.prohibit_update.or(service.prohibit_update),
            constraints: self.constraints.or(service.constraints),
            ..self
        }
    }

    /// What teams are told of the parameter.
    pub(super) fn meaning(&self) -> String {
        let details = self.details.as_deref().unwrap_or(self.entry.details());
        let notes = self.constraints.iter().flat_map(|own| &own.notes);
        let sentences = [details].into_iter().chain(notes.map(String::as_str));
        sentences.map(sentence).join(" ")
    }
}

pub(super) fn read<'a>(list: &Field<'a>, scopes: &[Scope]) -> Vec<Input<'a>> {
    let mut inputs: Vec<Input> = Vec::new();
    for input in list.items().iter().filter_map(|item| input(item, scopes)) {
        let name = input.entry.name();
        match inputs.iter().find(|first| first.entry.name() == name) {
            Some(first) => input.field.refuse(format!(
                "{name} is already listed at {}: merge the two",
                first.field.place()
            )),
            None => inputs.push(input),
        }
    }
    inputs
}

fn input<'a>(field: &Field<'a>, scopes: &[Scope]) -> Option<Input<'a>> {
    let form: InputForm = field.form();
    let (entry, scope) = find_in_scopes(&field.at("field_name"), &form.field_name?, scopes)?;
    let schema = entry.value_schema();
    let is_numeric = takes(&schema, "integer") || takes(&schema, "number");
    if let Some(given) = form.json_type
        && !takes(&schema, &given)
        && !(is_numeric && ["integer", "number"].contains(&given.as_str()))
    {
        field.at("type").refuse(format!(
            "{} is not of type {}, but {}: leave type out",
            entry.name(),
            quoted(&given),
            entry.allowed()
        ));
    }
    Some(Input {
        entry,
        field: field.clone(),
        default: field.get("default").map(|default| PlanValue::read(&default, (entry, scope))),
        details: form.details,
        required: form.required,
        prohibit_update: form.prohibit_update,
        constraints: constraints::read(field, entry),
    })
}

fn sentence(text: &str) -> String {
    match text.trim() {
        text if text.ends_with(['.', '!', '?']) => text.into(),
        text => format!("{text}."),
    }
}
