//! Admission policies, which hold in the tenant's namespaces and nowhere else.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MatchResources, NamedRuleWithOperations, ParamKind, ParamRef,
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec, Validation, Variable,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::mutation::ApiVersion;
use super::namespaces::USE_LABEL;
use super::objects::Object;
use super::parts::{named, selecting};
use crate::scope::strings;

pub(crate) const WRITE: [&str; 2] = ["CREATE", "UPDATE"];

/// A policy under construction. Every expression is CEL; one that fails counts as not met.
pub(crate) struct Policy {
    name: String,
    rules: Vec<NamedRuleWithOperations>,
    conditions: Vec<MatchCondition>,
    variables: Vec<Variable>,
    validations: Vec<Validation>,
    params: Option<ParamKind>,
}

impl Policy {
    /// Users read `eks-broker-<name>` in each refusal. The name is stored data.
    pub fn new(name: &str) -> Self {
        Self {
            name: format!("eks-broker-{name}"),
            rules: Vec::new(),
            conditions: Vec::new(),
            variables: Vec::new(),
            validations: Vec::new(),
            params: None,
        }
    }

    pub fn on<'a, 'b>(
        mut self,
        group: &str,
        resources: impl IntoIterator<Item = &'a str>,
        operations: impl IntoIterator<Item = &'b str>,
    ) -> Self {
        self.rules.push(NamedRuleWithOperations {
            api_groups: Some(strings([group])),
            api_versions: Some(strings(["*"])),
            resources: Some(strings(resources)),
            operations: Some(strings(operations)),
            // A namespace selector alone would let through every cluster-wide object.
            scope: Some("Namespaced".to_owned()),
            resource_names: None,
        });
        self
    }

    /// On pods, and on each write of a workload. Defines the variables `pod` and `oldPod`, which
    /// for a workload are its template.
    pub fn on_pods_and_templates<'a>(self, on_pods: impl IntoIterator<Item = &'a str>) -> Self {
        let pod = |object: &str| {
            let spec = format!("dyn({object}).spec");
            format!(
                "has({spec}.jobTemplate) ? {spec}.jobTemplate.spec.template \
                 : has({spec}.template) ? {spec}.template : dyn({object})"
            )
        };
        self.on("", ["pods"], on_pods)
            .on("apps", ["deployments", "statefulsets", "daemonsets"], WRITE)
            .on("batch", ["jobs", "cronjobs"], WRITE)
            .variable("pod", pod("object"))
            .variable("oldPod", pod("oldObject"))
    }

    /// Has the requirements met for each object of a cluster-wide kind, which is `params` in them.
    pub fn for_each(mut self, api_version: &str, kind: &str) -> Self {
        self.params = Some(ParamKind {
            api_version: Some(api_version.to_owned()),
            kind: Some(kind.to_owned()),
        });
        self
    }

    /// Other requests pass unchecked. `expression` cannot use variables.
    pub fn only_if(mut self, name: &str, expression: impl Into<String>) -> Self {
        self.conditions
            .push(MatchCondition { name: name.to_owned(), expression: expression.into() });
        self
    }

    /// Defines `variables.<name>`, for later variables and for requirements.
    pub fn variable(mut self, name: &str, expression: impl Into<String>) -> Self {
        self.variables.push(Variable { name: name.to_owned(), expression: expression.into() });
        self
    }

    /// `message` is one line that says what to do instead.
    pub fn require(mut self, expression: impl Into<String>, message: impl Into<String>) -> Self {
        self.validations.push(Validation {
            expression: expression.into(),
            message: Some(message.into()),
            reason: Some("Forbidden".to_owned()),
            message_expression: None,
        });
        self
    }

    /// Words the last requirement's message in CEL. Its plain message stays as the fallback.
    pub fn worded(mut self, expression: impl Into<String>) -> Self {
        if let Some(last) = self.validations.last_mut() {
            last.message_expression = Some(expression.into());
        }
        self
    }

    /// The policy and a binding that refuses what breaks it.
    pub fn deny(self) -> [Object; 2] {
        self.bound("Deny")
    }

    /// The policy and a binding that only warns.
    pub fn warn(self) -> [Object; 2] {
        self.bound("Warn")
    }

    /// A policy that changes the object instead, and its binding. Each of `patches` gives a list.
    pub fn patching(self, version: ApiVersion, patches: Vec<String>) -> [Object; 2] {
        let matched = of_tenants(self.rules);
        version.policy_and_binding(self.name, matched, self.conditions, self.variables, patches)
    }

    fn bound(self, action: &str) -> [Object; 2] {
        let each = self.params.as_ref().map(|_| ParamRef {
            selector: Some(LabelSelector::default()),
            parameter_not_found_action: Some("Allow".to_owned()),
            ..ParamRef::default()
        });
        let policy = Object::new(ValidatingAdmissionPolicy {
            metadata: named(&self.name),
            spec: Some(ValidatingAdmissionPolicySpec {
                failure_policy: Some("Fail".to_owned()),
                match_constraints: Some(of_tenants(self.rules)),
                match_conditions: Some(self.conditions),
                variables: Some(self.variables),
                validations: Some(self.validations),
                param_kind: self.params,
                ..ValidatingAdmissionPolicySpec::default()
            }),
            status: None,
        });
        let binding = Object::new(ValidatingAdmissionPolicyBinding {
            metadata: named(&self.name),
            spec: Some(ValidatingAdmissionPolicyBindingSpec {
                policy_name: Some(self.name),
                validation_actions: Some(strings([action])),
                param_ref: each,
                ..ValidatingAdmissionPolicyBindingSpec::default()
            }),
        });
        [policy, binding]
    }
}

fn of_tenants(rules: Vec<NamedRuleWithOperations>) -> MatchResources {
    MatchResources {
        namespace_selector: Some(selecting(USE_LABEL, "tenant")),
        resource_rules: Some(rules),
        ..MatchResources::default()
    }
}

/// CEL for the pod's part of `spec`, which is that of a pod or of a workload.
pub(crate) fn pod_spec_of(spec: &str) -> String {
    format!(
        "has({spec}.jobTemplate) ? {spec}.jobTemplate.spec.template.spec \
         : has({spec}.template) ? {spec}.template.spec : {spec}"
    )
}
