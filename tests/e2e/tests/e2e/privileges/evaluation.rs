//! Questions to the sandbox's policy simulator.

use std::collections::BTreeSet;

use eks_broker_e2e::{Json, Sandbox};
use serde_json::{Value, json};
use uuid::Uuid;

/// One question that a service puts to IAM.
#[derive(Clone, Debug)]
pub struct Question {
    action: String,
    resource: String,
    context: Vec<Value>,
}

impl Question {
    pub fn new(action: &str, resource: &str) -> Self {
        Self { action: action.to_owned(), resource: resource.to_owned(), context: Vec::new() }
    }

    pub fn with(self, key: &str, value: &str) -> Self {
        self.with_a(key, "string", value)
    }

    pub fn with_a(mut self, key: &str, kind: &str, value: &str) -> Self {
        let entry =
            json!({"ContextKeyName": key, "ContextKeyType": kind, "ContextKeyValues": [value]});
        self.context.push(entry);
        self
    }
}

/// A principal that has some documents and no others.
pub struct Statements<'a> {
    sandbox: &'a Sandbox,
    arn: Value,
    documents: Vec<Value>,
}

impl<'a> Statements<'a> {
    pub fn of<'v>(sandbox: &'a Sandbox, documents: impl IntoIterator<Item = &'v Value>) -> Self {
        let name = Uuid::new_v4().to_string();
        let documents = Vec::from_iter(documents.into_iter().cloned());
        let arn = sandbox.post("principals", json!({"name": name}))["iam_arn"].take();
        let named = Value::from_iter((1..).map(|n| format!("p{n}")).zip(documents.clone()));
        sandbox.post("iam/policies", json!({"principal": name, "documents": named}));
        Self { sandbox, arn, documents }
    }

    pub fn granted_actions(&self) -> BTreeSet<&str> {
        let statements = self.documents.iter().flat_map(|d| d["Statement"].items());
        let allowing = statements.filter(|each| each["Effect"] == "Allow");
        allowing.flat_map(|each| each["Action"].texts()).collect()
    }

    pub fn allow(&self, question: &Question) -> bool {
        let params = json!({
            "PolicySourceArn": self.arn,
            "ActionNames": [question.action],
            "ResourceArns": [question.resource],
            "ContextEntries": question.context,
        });
        let results = self.sandbox.aws("iam:SimulatePrincipalPolicy", params);
        results["EvaluationResults"].only()["EvalDecision"] == "allowed"
    }
}
