//! The values that a pak gives to parameters and settings.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::objects;
use crate::message::problem::Problems;
use crate::pak::files::Files;
use crate::pak::yaml::field::{Document, Field, unknown};
use crate::parameters::plan_table::MANIFESTS;
use crate::parameters::{Entry, Scope, find};

/// A value, and where it was written.
#[derive(Clone)]
pub(super) struct PlanValue<'a> {
    pub(super) entry: &'static dyn Entry,
    pub(super) scope: Scope,
    pub(super) field: Field<'a>,
    /// `None` if it has been refused.
    pub(super) value: Option<Value>,
}

pub(super) type Values<'a> = BTreeMap<&'static str, PlanValue<'a>>;

impl<'a> PlanValue<'a> {
    pub(super) fn read(field: &Field<'a>, (entry, scope): (&'static dyn Entry, Scope)) -> Self {
        let field = field.called(entry.name());
        let schema = entry.value_schema();
        let value = field.term(&schema, |value| entry.check(value).is_empty());
        let problems = match &value {
            Some(value) => entry.check(value),
            None => entry.check_items(&field.well_shaped_items(&schema)),
        };
        refuse_each(&field, entry, &problems);
        Self { entry, scope, field, value: value.filter(|_| problems.is_empty()) }
    }

    fn manifests(field: &Field<'a>, files: &Files) -> Self {
        let field = field.called(MANIFESTS.name);
        let (objects, is_complete) = objects::read(&field, files);
        let problems = MANIFESTS.check(&objects);
        refuse_each(&field, &MANIFESTS, &problems);
        Self {
            entry: &MANIFESTS,
            scope: Scope::Plan,
            field,
            value: (is_complete && problems.is_empty()).then_some(objects),
        }
    }
}

/// Each on the line of the part of `field` that it names.
pub(super) fn refuse_each(field: &Field, entry: &dyn Entry, problems: &Problems) {
    for problem in problems.iter().map(ToString::to_string) {
        let message = format!("{}: {problem}. Allowed: {}", entry.name(), entry.allowed());
        field.locate(&problem).refuse(message);
    }
}

/// Reads a mapping from names to values. A null counts as left out.
pub(super) fn read<'a>(mapping: &Field<'a>, scopes: &[Scope], files: &Files) -> Vec<PlanValue<'a>> {
    let read = |field: Field<'a>| {
        let found = find_in_scopes(&field, field.key, scopes)?;
        if field.is_null() {
            None
        } else if field.key == MANIFESTS.name {
            Some(PlanValue::manifests(&field, files))
        } else {
            Some(PlanValue::read(&field, found))
        }
    };
    mapping.entries().into_iter().filter_map(read).collect()
}

/// A later document wins.
pub(super) fn operator_defaults<'a>(documents: &'a [Document], files: &Files) -> Values<'a> {
    let scopes = [Scope::Provision, Scope::Plan];
    documents
        .iter()
        .flat_map(|document| read(&document.root("the variable"), &scopes, files))
        .map(|given| (given.entry.name(), given))
        .collect()
}

/// Refuses a name that is in none of `scopes`.
pub(super) fn find_in_scopes(
    field: &Field,
    name: &str,
    scopes: &[Scope],
) -> Option<(&'static dyn Entry, Scope)> {
    let problem = match find(name) {
        Some(found) if scopes.contains(&found.1) => return Some(found),
        Some((_, Scope::Plan)) => {
            format!("{name} is a setting that only a plan can give: put it in a plan's properties")
        }
        Some((_, Scope::Bind)) => {
            format!("{name} is a parameter of a binding, not of an instance: move or remove it")
        }
        Some((_, Scope::Provision)) => {
            format!("{name} is a parameter of an instance, not of a binding: move or remove it")
        }
        None => {
            let known = scopes.iter().flat_map(|scope| scope.entries());
            let what = if scopes.contains(&Scope::Plan) { "setting" } else { "parameter" };
            unknown(what, name, &known.map(Entry::name).collect_vec())
        }
    };
    field.refuse(problem);
    None
}
