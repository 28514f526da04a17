//! Which disruption budgets keep a pod from being evicted, by the rules of the eviction API.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::scope::StepError;

const MOST_NAMED: usize = 5;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hold {
    /// A clause that names the budget.
    why: String,
    /// It would hold even if every pod were ready.
    pub lasting: bool,
}

pub(super) fn hold_on(pod: &Pod, budgets: &[PodDisruptionBudget]) -> Option<Hold> {
    if phase(pod) != "Running" || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let covering: Vec<_> = budgets.iter().filter(|b| covers(b, pod)).collect();
    let names = covering.iter().map(|budget| full_name(*budget)).join(", ");
    let budget = match covering[..] {
        [] => return None,
        [budget] => budget,
        _ => {
            return Some(Hold {
                why: format!("PodDisruptionBudgets {names} overlap, which forbids any eviction"),
                lasting: true,
            });
        }
    };
    let status = budget.status.clone().unwrap_or_default();
    let policy = budget.spec.as_ref().and_then(|s| s.unhealthy_pod_eviction_policy.as_deref());
    let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
    let is_spare = !is_ready(pod) && (is_met || policy == Some("AlwaysAllow"));
    (status.disruptions_allowed == 0 && !is_spare).then(|| Hold {
        why: format!("PodDisruptionBudget {names} allows no eviction"),
        lasting: status.current_healthy >= status.expected_pods
            && status.disrupted_pods.is_none_or(|pods| pods.is_empty()),
    })
}

/// `None` if there are no holds.
pub(super) fn describe<'a>(holds: impl IntoIterator<Item = &'a Hold>) -> Option<String> {
    let clauses = holds.into_iter().map(|hold| &hold.why).sorted().dedup();
    Some(clauses.take(MOST_NAMED).join("; ")).filter(|text| !text.is_empty())
}

pub(super) fn not_forced(why: &str) -> StepError {
    StepError::needs_operator(format!(
        "{why}, and the broker does not force a drain. Add a replica, or relax or delete the \
         budget."
    ))
}

fn covers(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.clone());
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    budget.namespace() == pod.namespace() && selector.is_some_and(|s| s.matches(pod.labels()))
}

pub(super) fn full_name(object: &impl ResourceExt) -> String {
    let namespace = object.namespace().unwrap_or_default();
    format!("{namespace}/{}", object.name_any())
}

pub(super) fn phase(pod: &Pod) -> &str {
    let phase = pod.status.as_ref().and_then(|s| s.phase.as_deref());
    phase.unwrap_or_default()
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn pod(ready: &str) -> Pod {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        let metadata = json!({"namespace": "team", "labels": {"app": "web"}});
        from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    /// It wants `desired` of two pods.
    fn budget(namespace: &str, app: &str, healthy: i32, desired: i32) -> PodDisruptionBudget {
        from_value(json!({
            "metadata": {"namespace": namespace, "name": app},
            "spec": {"selector": {"matchLabels": {"app": app}}},
            "status": {
                "expectedPods": 2, "currentHealthy": healthy, "desiredHealthy": desired,
                "disruptionsAllowed": (healthy - desired).max(0),
            },
        }))
        .unwrap()
    }

    #[test]
    fn a_budget_holds_only_its_own_pods_and_for_good_only_if_all_are_ready() {
        let lasting = |ready, budgets: &[_]| hold_on(&pod(ready), budgets).map(|h| h.lasting);
        let web = |healthy, desired| budget("team", "web", healthy, desired);
        assert_eq!(lasting("True", &[web(2, 1)]), None);
        assert_eq!(lasting("True", &[web(1, 1)]), Some(false));
        assert_eq!(lasting("True", &[web(2, 2)]), Some(true));
        assert_eq!(lasting("False", &[web(1, 1)]), None);
        assert_eq!(lasting("False", &[web(1, 2)]), Some(false));
        assert_eq!(lasting("True", &[web(2, 1), web(2, 1)]), Some(true));
        let others = [budget("team", "db", 2, 2), budget("other", "web", 2, 2)];
        assert_eq!(lasting("True", &others), None);
    }
}
