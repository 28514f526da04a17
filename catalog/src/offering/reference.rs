//! A plan's parameters, as a reader is told of them.

use itertools::Itertools;
use serde_json::Value;

use super::plan::Plan;
use crate::parameters::table::REGION;
use crate::parameters::{Entry, Scope, ShownDefault};
use crate::spec::terms::Bound;

/// A parameter that a request can give.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub name: &'static str,
    pub meaning: String,
    pub allowed: String,
    pub default: ShownDefault,
}

/// A parameter or a setting that the plan gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub name: &'static str,
    pub meaning: &'static str,
    /// `None` where it is not for everybody to read.
    pub value: Option<Value>,
}

/// Any other setting with items or fields is withheld, since it can name accounts or hold a chart's values.
const PUBLIC_SETTINGS: [&str; 3] = ["allowed_registries", "node_pools", "pod_sizes"];

impl Plan {
    pub fn provision_reference(&self) -> Vec<Reference> {
        let offered = self.offered(Scope::Provision);
        offered.map(|entry| self.reference(entry)).collect()
    }

    pub fn bind_reference(&self) -> Vec<Reference> {
        let offered = self.offered(Scope::Bind);
        offered.map(|entry| self.reference(entry)).collect()
    }

    /// Whether a request can give this parameter, and an update can then change it.
    pub fn lets_update(&self, name: &str) -> bool {
        self.offered(Scope::Provision).any(|entry| entry.name() == name)
            && !self.terms.prohibits_update(name)
    }

    /// The settings that a plan of this compute kind can give, and no request can.
    pub fn settings_reference(&self) -> Vec<Reference> {
        let own = Scope::Plan.entries().filter(|entry| entry.applies_to(self.compute));
        own.map(|entry| self.reference(entry)).collect()
    }

    /// What the plan fixes, but for its compute kind and its minimum version.
    pub fn fixed_reference(&self) -> Vec<Fixed> {
        let fixed = Scope::all().filter_map(|(entry, scope)| {
            let value = self.terms.fixed.get(entry.name())?;
            let is_public = scope != Scope::Plan
                || !(value.is_array() || value.is_object())
                || PUBLIC_SETTINGS.contains(&entry.name());
            Some(Fixed {
                name: entry.name(),
                meaning: entry.details(),
                value: is_public.then(|| value.clone()),
            })
        });
        fixed.collect()
    }

    pub(super) fn offered(&self, scope: Scope) -> impl Iterator<Item = &'static dyn Entry> {
        scope.entries().filter(|entry| self.terms.offers(*entry, self.compute))
    }

    pub(super) fn reference(&self, entry: &dyn Entry) -> Reference {
        let name = entry.name();
        let mut meaning = self.details.get(name).cloned().unwrap_or_else(|| entry.details().into());
        if self.terms.prohibits_update(name) {
            meaning += " In this plan an update cannot change it.";
        }
        let mut allowed = match self.fewer_choices(entry) {
            Some(choices) => format!("one of {}", choices.iter().join(", ")),
            None => entry.allowed(),
        };
        let bounds = self.terms.bounds(name);
        if !bounds.is_empty() {
            allowed += &format!("; in this plan, {}", Bound::words(bounds));
        }
        let default = match self.terms.defaults.get(name) {
            Some(value) => ShownDefault::Value(value.clone()),
            None if self.terms.requires(name) => ShownDefault::Words("none, and it is required"),
            None => entry.shown_default(),
        };
        Reference { name, meaning, allowed, default }
    }

    /// A parameter's choices, if the plan does not have them all.
    pub(super) fn fewer_choices(&self, entry: &dyn Entry) -> Option<Vec<Value>> {
        if entry.name() == REGION.name {
            let regions = self.regions().into_iter().map(Value::from).collect_vec();
            return Some(regions).filter(|regions| !regions.is_empty());
        }
        let schema = entry.value_schema();
        let (hidden, shown): (Vec<_>, _) = schema["enum"]
            .as_array()?
            .iter()
            .cloned()
            .partition(|choice| self.terms.hides(entry.name(), choice));
        (!hidden.is_empty()).then_some(shown)
    }
}
