//! MutatingAdmissionPolicies: which API version has them, and the CEL that patches a pod.

use std::fmt::Display;

use itertools::Itertools;
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, MatchResources, Variable};
use k8s_openapi::api::admissionregistration::v1beta1::{
    JSONPatch, MutatingAdmissionPolicyBindingSpec, Mutation,
};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use serde::Serialize;
use serde_json::Value;

use super::errors::if_found;
use super::objects::Object;
use super::parts::named;
use crate::scope::Result;

const GROUP: &str = "admissionregistration.k8s.io";
const POLICY: &str = "MutatingAdmissionPolicy";
const BINDING: &str = "MutatingAdmissionPolicyBinding";

/// A version of the API. Those that we know have the same fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ApiVersion(&'static str);

/// The bindings that this crate is built with have it only as a beta.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicySpec {
    failure_policy: &'static str,
    reinvocation_policy: &'static str,
    match_constraints: MatchResources,
    match_conditions: Vec<MatchCondition>,
    variables: Vec<Variable>,
    mutations: [Mutation; 1],
}

impl ApiVersion {
    pub const STABLE: Self = Self("v1");
    const BETA: Self = Self("v1beta1");

    /// The most stable one in which the cluster serves these policies, if it does.
    pub async fn discover(client: &Client) -> Result<Option<Self>> {
        for version in [Self::STABLE, Self::BETA] {
            let api_version = format!("{GROUP}/{}", version.0);
            let served = if_found(client.list_api_group_resources(&api_version).await)?;
            if served.is_some_and(|list| list.resources.iter().any(|it| it.kind == POLICY)) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    fn kind(self, kind: &str) -> GroupVersionKind {
        GroupVersionKind::gvk(GROUP, self.0, kind)
    }

    pub fn resources(self) -> [ApiResource; 2] {
        [BINDING, POLICY].map(|kind| ApiResource::from_gvk(&self.kind(kind)))
    }

    pub(crate) fn policy_and_binding(
        self,
        name: String,
        match_constraints: MatchResources,
        match_conditions: Vec<MatchCondition>,
        variables: Vec<Variable>,
        patches: Vec<String>,
    ) -> [Object; 2] {
        let policy = PolicySpec {
            failure_policy: "Fail",
            // A webhook may add a container after the first pass.
            reinvocation_policy: "IfNeeded",
            match_constraints,
            match_conditions,
            variables,
            mutations: [Mutation {
                patch_type: "JSONPatch".to_owned(),
                json_patch: Some(JSONPatch { expression: Some(patches.join("\n+ ")) }),
                apply_configuration: None,
            }],
        };
        let binding = MutatingAdmissionPolicyBindingSpec {
            policy_name: Some(name.clone()),
            ..MutatingAdmissionPolicyBindingSpec::default()
        };
        [
            Object::custom(&self.kind(POLICY), named(&name), policy),
            Object::custom(&self.kind(BINDING), named(&name), binding),
        ]
    }
}

/// A list with a patch that sets `path` to `value`, or an empty one unless `when` holds.
pub(crate) fn add(when: &str, path: &str, value: impl Display) -> String {
    format!("({when} ? [JSONPatch{{op: 'add', path: '{path}', value: {value}}}] : [])")
}

/// The same for each container `c` of a pod's `list`, with `path` below the container's.
pub(crate) fn add_to_each(list: &str, when: &str, path: &str, value: impl Display) -> String {
    format!(
        "dyn(object.spec).?{list}.orValue([]).transformList(i, c, {when}, \
         JSONPatch{{op: 'add', path: '/spec/{list}/' + string(i) + '{path}', value: {value}}})"
    )
}

/// `value` in CEL. Kubernetes refuses a list or a map of mixed types unless each item is `dyn`.
pub(crate) fn literal(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Array(items) => {
            let mut items = items.iter().map(|item| format!("dyn({})", literal(item)));
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let field = |(key, value)| format!("{}: dyn({})", literal(key), literal(value));
            format!("{{{}}}", fields.iter().map(field).join(", "))
        }
        // CEL knows each escape that serde_json writes.
        scalar => scalar.to_string(),
    }
}
