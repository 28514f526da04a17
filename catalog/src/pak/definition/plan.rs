//! One plan: what it fixes, over the service's inputs and the operator's defaults.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::forms::PlanForm;
use super::inputs::{self, Input};
use super::values::{self, PlanValue, Values};
use super::{MAX_DESCRIPTION, UniqueValues, text};
use crate::message::quoted;
use crate::offering::plan::Plan;
use crate::pak::files::Files;
use crate::pak::yaml::field::Field;
use crate::parameters::availability::{Absence, displaces};
use crate::parameters::basics::{
    ACCOUNTS, COMPUTE, MAX_MONTHLY_COST, MINIMUM_KUBERNETES_VERSION, WARM_POOL,
};
use crate::parameters::{Entry, Parameter, Scope, ShownDefault};
use crate::plan_settings::compute::ComputeKind;
use crate::spec::pins::Pins;
use crate::spec::terms::{Rule, Terms};
use crate::values::Parameters;
use crate::values::kinds::Kind;

/// What all the plans of a service start from.
pub(super) struct ServiceContext<'a> {
    pub(super) files: &'a Files,
    pub(super) pins: &'a Pins,
    pub(super) inputs: Vec<Input<'a>>,
    pub(super) operator_defaults: Values<'a>,
}

/// A plan without the values that were refused, and where its parts were written.
pub(super) struct Draft<'a> {
    pub(super) plan: Plan,
    pub(super) field: Field<'a>,
    pub(super) origins: BTreeMap<&'static str, Field<'a>>,
    pub(super) refused: Vec<&'static str>,
    /// The settings that it has from the operator's defaults.
    pub(super) defaulted: Vec<&'static str>,
}

pub(super) fn read_all<'a>(
    plans: &[Field<'a>],
    context: &ServiceContext<'a>,
    ids: &mut UniqueValues,
) -> Vec<Draft<'a>> {
    let mut names = UniqueValues::default();
    let mut drafts = plans
        .iter()
        .map(|field| read(field.called("the plan"), context, &mut names, ids))
        .collect_vec();
    let kinds = drafts.iter().map(|one| (one.plan.name.clone(), one.plan.compute)).collect_vec();
    for Draft { plan, .. } in &mut drafts {
        let others = kinds.iter().filter(|(_, kind)| *kind != plan.compute);
        plan.alternatives = others.map(|(name, _)| name.clone()).collect();
    }
    drafts
}

fn read<'a>(
    field: Field<'a>,
    context: &ServiceContext<'a>,
    names: &mut UniqueValues,
    ids: &mut UniqueValues,
) -> Draft<'a> {
    let form: PlanForm = field.form();
    let name = names.register(&field.at("name"), form.name);
    let plan = Plan {
        id: ids.register(&field.at("id"), form.id),
        description: text(&field.at("description"), form.description, MAX_DESCRIPTION),
        display_name: form.display_name.unwrap_or_else(|| name.clone()),
        name,
        bullets: form.bullets.unwrap_or_default(),
        free: form.free.unwrap_or_default(),
        metadata: form.metadata.unwrap_or_default(),
        plan_updateable: form.plan_updateable,
        maximum_polling_duration: form.maximum_polling_duration,
        minimum_kubernetes_version: None,
        accounts: ACCOUNTS.default(),
        locations: Vec::new(),
        warm_pool: 0,
        max_monthly_cost: None,
        compute: ComputeKind::default(),
        terms: Terms::default(),
        details: BTreeMap::new(),
        pins: context.pins.clone(),
        alternatives: Vec::new(),
    };
    let mut draft =
        Draft { plan, field, origins: BTreeMap::new(), refused: Vec::new(), defaulted: Vec::new() };
    draft.read_properties(context);
    draft.read_user_inputs(context);
    draft
}

impl<'a> Draft<'a> {
    fn read_properties(&mut self, context: &ServiceContext<'a>) {
        let own = self.own_properties(context.files);
        // A team cannot give a setting, so the operator's default for one is as good as fixed.
        let mut all = context.operator_defaults.clone();
        let opened = self.field.get("user_inputs").map_or(Vec::new(), |list| list.children());
        let opened = opened.iter().filter_map(|input| input.get("field_name")?.node.text());
        let named = opened.chain(own.keys().copied()).collect_vec();
        all.retain(|name, given| {
            given.scope == Scope::Plan && !named.iter().any(|own| displaces(name, own))
        });
        self.defaulted.extend(all.keys().filter(|name| !own.contains_key(*name)));
        all.extend(own.clone());
        for (name, given) in &all {
            if let Some(value) = self.record_origin(given) {
                self.plan.terms.fixed.insert((*name).into(), value);
            }
        }
        let fixed = &mut self.plan.terms.fixed;
        self.plan.compute = remove_setting(fixed, &COMPUTE).unwrap_or_default();
        self.plan.minimum_kubernetes_version = remove_setting(fixed, &MINIMUM_KUBERNETES_VERSION);
        self.plan.accounts = remove_setting(fixed, &ACCOUNTS).unwrap_or_else(|| ACCOUNTS.default());
        self.plan.warm_pool = remove_setting(fixed, &WARM_POOL).unwrap_or_default();
        self.plan.max_monthly_cost = remove_setting(fixed, &MAX_MONTHLY_COST).map(|cap| cap.0);
        for (name, given) in &all {
            if let Some(problem) = self.absence(given.entry) {
                self.plan.terms.fixed.remove(*name);
                if own.contains_key(name) {
                    given.field.refuse(problem);
                }
            }
        }
    }

    fn own_properties(&self, files: &Files) -> Values<'a> {
        let mut own = Values::new();
        for part in self.field.children() {
            let scopes: &[_] = match part.key {
                "properties" => &[Scope::Provision, Scope::Bind, Scope::Plan],
                "provision_overrides" => &[Scope::Provision, Scope::Plan],
                "bind_overrides" => &[Scope::Bind],
                _ => continue,
            };
            for given in values::read(&part.called(part.key), scopes, files) {
                let name = given.entry.name();
                if let Some(first) = own.insert(name, given.clone()) {
                    let first = first.field.place();
                    let problem = format!("{name} is already fixed at {first}: keep one of them");
                    given.field.refuse(problem);
                }
            }
        }
        own
    }

    /// Gives the parameters that are left open their defaults and rules.
    fn read_user_inputs(&mut self, context: &ServiceContext<'a>) {
        let own = self.field.get("user_inputs");
        let scopes = [Scope::Provision, Scope::Bind];
        let own = own.map_or(Vec::new(), |list| inputs::read(&list, &scopes));
        for entry in scopes.into_iter().flat_map(Scope::entries) {
            let name = entry.name();
            let is_this = |input: &&Input| input.entry.name() == name;
            let own = own.iter().find(is_this);
            let service = context.inputs.iter().find(is_this);
            if !self.plan.terms.offers(entry, self.plan.compute) {
                if let Some(input) = own {
                    let problem = self.absence(entry).unwrap_or_else(|| {
                    format!("{name} is fixed by the plan's properties, so no request can give it: keep one of the two")
                });
                    input.field.refuse(problem);
                }
                continue;
            }
            let input = [own, service].into_iter().flatten().cloned().reduce(Input::over);
            if let Some(input) = &input {
                self.origins.insert(name, input.field.clone());
            }
            let default =
                context.operator_defaults.get(name).or_else(|| input.as_ref()?.default.as_ref());
            if let Some(value) = default.and_then(|default| self.record_origin(default)) {
                self.plan.terms.defaults.insert(name.into(), value);
            }
            if let Some(input) = &input {
                self.add_rule(input, default.is_some());
            }
        }
    }

    fn add_rule(&mut self, input: &Input, has_default: bool) {
        let name = input.entry.name();
        let rule = Rule {
            required: input.required == Some(true) && !has_default,
            prohibit_update: input.prohibit_update == Some(true),
            bounds: input.constraints.clone().unwrap_or_default().bounds,
        };
        if let ShownDefault::Words(words) = input.entry.shown_default()
            && !(rule.bounds.is_empty() || rule.required || has_default)
        {
            input.field.refuse(format!(
                "{name} has bounds, but a request that leaves it out would escape them, since its \
                 default is {words}: give a default, or required: true"
            ));
        }
        if rule != Rule::default() {
            self.plan.terms.rules.insert(name.into(), rule);
        }
        self.plan.details.insert(name.into(), input.meaning());
    }

    /// Notes where a value of the plan comes from.
    fn record_origin(&mut self, given: &PlanValue<'a>) -> Option<serde_json::Value> {
        let name = given.entry.name();
        self.origins.insert(name, given.field.clone());
        if given.value.is_none() {
            self.refused.push(name);
        }
        given.value.clone()
    }

    /// Says why the plan has no use for a parameter or a setting.
    fn absence(&self, entry: &dyn Entry) -> Option<String> {
        let name = entry.name();
        let plan = quoted(&self.plan.name);
        Some(match self.plan.terms.lacks(entry, self.plan.compute)? {
            Absence::Compute(only) => format!(
                "{name} is not for plan {plan}, which runs on {}: remove it, or set compute: {only}",
                self.plan.compute
            ),
            Absence::DisplacedBy(setting) => {
                format!("{name} is not for plan {plan}, which has {setting}: keep one of the two")
            }
            Absence::Without(setting) => {
                format!(
                    "{name} is not for plan {plan}, which has no {setting}: add that, or remove it"
                )
            }
        })
    }
}

fn remove_setting<K: Kind, D>(
    fixed: &mut Parameters,
    setting: &Parameter<K, D>,
) -> Option<K::Value> {
    setting.read(&fixed.remove(setting.name)?).ok()
}
