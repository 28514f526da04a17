//! Which of a plan's terms hold for an instance that was made under earlier ones.

use serde_json::Value;

use super::Current;
use crate::message::quoted;
use crate::message::refusal::Refusal;
use crate::offering::plan::Plan;
use crate::parameters::reader::fixed_by;
use crate::parameters::{Scope, ShownDefault, find, table};
use crate::plan_settings::compute::Compute;
use crate::spec::ClusterSpec;
use crate::values::Parameters;
use crate::values::number::same_value;

impl Plan {
    /// The plan for an ordinary update: the values and pins that the instance was made with, and
    /// today's bounds.
    pub(crate) fn for_update(&self, from: &ClusterSpec) -> Self {
        let mut plan = self.clone();
        plan.terms = from.terms.clone();
        plan.terms.rules.clone_from(&self.terms.rules);
        plan.pins.images.extend(from.pins.images.clone());
        plan.pins.charts.extend(from.pins.charts.clone());
        plan
    }

    /// The plan for an upgrade. What no update may change does not follow a new default either.
    pub(crate) fn for_upgrade(&self, from: &ClusterSpec) -> Self {
        let mut plan = self.clone();
        for name in self.terms.rules.keys().filter(|name| self.terms.prohibits_update(name)) {
            match from.terms.fixed.get(name).or(from.terms.defaults.get(name)) {
                Some(value) => plan.terms.defaults.insert(name.clone(), value.clone()),
                None => plan.terms.defaults.remove(name),
            };
        }
        plan
    }

    /// Refuses what an update names but may not change, whichever terms it then resolves under.
    pub(crate) fn check_changes(
        &self,
        current: Current<'_>,
        changes: &Parameters,
        upgrade: bool,
    ) -> Result<(), Refusal> {
        let plan = format!("plan {}", quoted(&self.name));
        let made = &current.spec.terms;
        let problems = changes.iter().filter_map(|(name, value)| {
            let problem = match (self.terms.fixed.get(name), made.fixed.get(name)) {
                (None, _) if self.terms.prohibits_update(name) => {
                    self.would_change(current, name, value).then(|| {
                        format!(
                            "{plan} lets no update change it. Leave it out, or create another instance"
                        )
                    })?
                }
                _ if upgrade || value.is_null() || !is_parameter(name) => return None,
                // Naming the plan's new value is the way to it that passes through no default.
                (Some(fixed), _) if !same_value(Some(fixed), Some(value)) => fixed_by(&plan, fixed),
                (None, Some(_)) => format!(
                    "{plan} fixed it when the instance was made, and now leaves it open. Run cf \
                     upgrade-service first"
                ),
                _ => return None,
            };
            Some(format!("{name}: {problem}."))
        });
        Refusal::unless_empty(problems.collect())
    }

    /// A node count that is not named gives way to one that is, which must not move one that is held.
    pub(crate) fn check_immutable_counts(
        &self,
        from: &ClusterSpec,
        to: &ClusterSpec,
        changes: &Parameters,
    ) -> Result<(), Refusal> {
        let (Compute::ManagedNodes(from), Compute::ManagedNodes(to)) = (&from.compute, &to.compute)
        else {
            return Ok(());
        };
        let counts = [
            (table::MNG_MIN_CAPACITY.name, from.min, to.min),
            (table::MNG_DESIRED_CAPACITY.name, from.desired, to.desired),
            (table::MNG_MAX_CAPACITY.name, from.max, to.max),
        ];
        let moved = counts.into_iter().filter(|(name, from, to)| {
            from != to && self.terms.prohibits_update(name) && !changes.contains_key(*name)
        });
        let problems = moved.map(|(name, from, to)| {
            format!(
                "{name}: this would move it from {from} to {to}, and plan {} lets no update change it. Keep the other counts in order with it.",
                quoted(&self.name)
            )
        });
        Refusal::unless_empty(problems.collect())
    }

    fn would_change(&self, current: Current<'_>, name: &str, value: &Value) -> bool {
        let made = &current.spec.terms;
        let stored = current.parameters.get(name);
        let brokers = match find(name).map(|(entry, _)| entry.shown_default()) {
            Some(ShownDefault::Value(default)) => Some(default),
            _ => None,
        };
        let default = made.fixed.get(name).or(made.defaults.get(name)).or(brokers.as_ref());
        let wanted = Some(value).filter(|value| !value.is_null()).or(default);
        // An instance from before the plan required it must be able to get it once.
        let is_first = stored.is_none() && self.terms.requires(name);
        !is_first && !same_value(wanted, stored.or(default))
    }
}

fn is_parameter(name: &str) -> bool {
    find(name).is_some_and(|(_, scope)| scope == Scope::Provision)
}
