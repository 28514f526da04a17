//! Where the cluster's own pods go, and what keeps tenants' pods away from them.

use std::collections::BTreeMap;

use eks_broker_catalog::{Architecture, ClusterSpec, NodePool};
use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use serde_json::{Value, json};

use super::admission::{Policy, WRITE, pod_spec_of};

/// Empty where any node will do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// On the system pools, if there are any.
    pub fn system(spec: &ClusterSpec) -> Self {
        if !spec.compute.has_system_pool() {
            return Self::default();
        }
        Self {
            node_selector: [(NodePool::SYSTEM_LABEL.to_owned(), "true".to_owned())].into(),
            tolerations: vec![Toleration {
                key: Some(NodePool::SYSTEM_TAINT.to_owned()),
                operator: Some("Exists".to_owned()),
                ..Toleration::default()
            }],
        }
    }

    /// For a pod that every node needs.
    pub fn everywhere(spec: &ClusterSpec) -> Self {
        let is_tainted = |pool: &NodePool| !pool.taints.is_empty();
        let any_taint =
            spec.compute.pools().iter().any(is_tainted).then(|| Toleration {
                operator: Some("Exists".to_owned()),
                ..Toleration::default()
            });
        Self { tolerations: any_taint.into_iter().collect(), ..Self::default() }
    }

    /// For an image that is not built for Arm.
    pub fn on_amd64(mut self, spec: &ClusterSpec) -> Self {
        let is_arm = |pool: &NodePool| pool.architecture == Some(Architecture::Arm64);
        if spec.compute.pools().iter().any(is_arm) {
            let amd64 = Architecture::Amd64.to_string();
            self.node_selector.insert("kubernetes.io/arch".to_owned(), amd64);
        }
        self
    }

    pub fn pod(&self, pod: PodSpec) -> PodSpec {
        PodSpec {
            node_selector: Some(self.node_selector.clone()).filter(|all| !all.is_empty()),
            tolerations: Some(self.tolerations.clone()).filter(|all| !all.is_empty()),
            ..pod
        }
    }

    /// Adds itself to a chart's or an add-on's values, under the names that most of them use.
    pub fn values(&self, values: Value) -> Value {
        self.values_as("nodeSelector", "tolerations", values)
    }

    /// `values` is an object, or null for none.
    pub fn values_as(&self, selector: &str, tolerations: &str, mut values: Value) -> Value {
        if !self.node_selector.is_empty() {
            values[selector] = json!(self.node_selector);
        }
        if !self.tolerations.is_empty() {
            values[tolerations] = json!(self.tolerations);
        }
        values
    }

    /// As an add-on's only values.
    pub fn alone(&self) -> Option<Value> {
        Some(self.values(Value::Null)).filter(|values| !values.is_null())
    }
}

/// A taint holds only against pods that neither tolerate it nor go round the scheduler.
pub(crate) fn system_pool_policy() -> Policy {
    let key = NodePool::SYSTEM_TAINT;
    Policy::new("system-pool")
        // A pod that waits for a node can still be given tolerations.
        .on("", ["pods"], WRITE)
        .on("apps", ["deployments", "statefulsets", "daemonsets"], WRITE)
        .on("batch", ["jobs", "cronjobs"], WRITE)
        .only_if("new-spec", "oldObject == null || object.spec != oldObject.spec")
        .variable("spec", "dyn(object.spec)")
        .variable("pod", pod_spec_of("variables.spec"))
        .variable(
            "hasNode",
            "request.kind.kind == 'Pod' && oldObject != null && has(variables.spec.nodeName)",
        )
        .require(
            format!(
                "variables.hasNode || !variables.pod.?tolerations.orValue([]).exists(t, \
                 t.?key.orValue('') in ['', '{key}'] \
                 && t.?effect.orValue('') in ['', 'NoSchedule'])"
            ),
            format!(
                "The system pool is kept for the cluster's own pods. Give each toleration a key, \
                 other than {key}."
            ),
        )
        .require(
            "variables.hasNode || variables.pod.?nodeName.orValue('') == ''",
            format!(
                "A pod may not name its node. Use a nodeSelector, such as {}.",
                NodePool::NAME_LABEL
            ),
        )
}
