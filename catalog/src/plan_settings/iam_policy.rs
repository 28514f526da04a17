//! An IAM policy for a role, in IAM's own grammar.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::message::problem::Problems;
use crate::message::quoted;
use crate::values::template::{References, TemplateMap};

const VERSION: &str = "2012-10-17";
/// What IAM allows a role's inline policies, without white space.
const MAX_SIZE: usize = 10_240;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
#[serde(expecting = "a policy with Statement, as YAML or JSON and not as quoted text")]
pub struct IamPolicy {
    /// 2012-10-17, which is also the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<IamStatement>")]
    pub statement: Vec<IamStatement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub struct IamStatement {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sid: Option<String>,
    pub effect: IamEffect,
    #[serde(default, deserialize_with = "one_or_many")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<String>")]
    pub action: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<String>")]
    pub not_action: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<String>")]
    pub resource: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "OneOrMany<String>")]
    pub not_resource: Vec<String>,
    /// Values by operator and key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub condition: BTreeMap<String, BTreeMap<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IamEffect {
    Allow,
    Deny,
}

/// For the schema only: as an untagged enum it would not say what is wrong with a value.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code)]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        one => vec![one],
    };
    serde_path_to_error::deserialize(Value::Array(items)).map_err(serde::de::Error::custom)
}

impl IamPolicy {
    pub(super) fn check(&self) -> Problems {
        let mut problems = Problems::default();
        if let Some(version) = self.version.as_ref().filter(|version| *version != VERSION) {
            problems.add(format!("Version: {} is not {VERSION}", quoted(version)));
        }
        if self.statement.is_empty() {
            problems.add("Statement: the list is empty");
        }
        for (index, statement) in self.statement.iter().enumerate() {
            problems.add_under(&format!("Statement[{index}]: "), statement.check());
        }
        let longest = References::longest();
        let filled: Vec<_> = self.statement.iter().map(|each| each.fill(&longest)).collect();
        let text = json!({"Version": VERSION, "Statement": filled}).to_string();
        let size = text.chars().filter(|c| !c.is_whitespace()).count();
        if size > MAX_SIZE {
            problems.add(format!(
                "Statement: IAM allows {MAX_SIZE} characters, and this has {size}. Move some to a managed policy"
            ));
        }
        problems
    }
}

impl IamStatement {
    /// A plan's statement as IAM is to get it.
    pub fn fill(&self, references: &References) -> Value {
        // It was checked as the plan was read.
        Value::Object(self.template().unwrap_or_default().fill(references))
    }

    fn template(&self) -> Result<TemplateMap, Problems> {
        TemplateMap::new(serde_json::from_value(json!(self)).unwrap_or_default())
    }

    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        problems.check("", self.template());
        let keys = self.condition.values().flat_map(BTreeMap::keys);
        for key in keys.filter(|key| key.contains("${")) {
            problems.add(format!(
                "the condition key {} has a reference, and only values can",
                quoted(key)
            ));
        }
        if self.action.is_empty() == self.not_action.is_empty() {
            problems.add("give either Action or NotAction");
        }
        if self.resource.is_empty() == self.not_resource.is_empty() {
            problems.add("give either Resource or NotResource");
        }
        if let Some(sid) = &self.sid
            && !sid.chars().all(|c| c.is_ascii_alphanumeric())
        {
            problems.add(format!("Sid {} may hold only letters and digits", quoted(sid)));
        }
        let actions = self.action.iter().chain(&self.not_action);
        for action in actions.filter(|action| *action != "*" && !action.contains(':')) {
            problems.add(format!("{} is not an action such as s3:GetObject", quoted(action)));
        }
        let resources = self.resource.iter().chain(&self.not_resource);
        for resource in resources.filter(|arn| *arn != "*" && !arn.starts_with("arn:")) {
            problems.add(format!("{} is neither an ARN nor *", quoted(resource)));
        }
        // A statement with no Action would count as allowing every action.
        if problems.is_empty() {
            problems.check("", self.check_is_bounded());
        }
        problems
    }

    /// Refuses what would make whoever holds it an administrator of the account.
    pub fn check_is_bounded(&self) -> Result<(), String> {
        const WILDCARDS: [char; 2] = ['*', '?'];
        let any_service = |action: &String| {
            action.split(':').next().is_some_and(|service| service.contains(WILDCARDS))
        };
        let assumes_roles = |action: &String| {
            let action = action.to_ascii_lowercase();
            match action.split_once(WILDCARDS) {
                Some((start, _)) => "sts:assumerole".starts_with(start),
                None => action == "sts:assumerole",
            }
        };
        let any_role = |arn: &String| {
            let name = arn.split_once(":role/").map(|(_, name)| name);
            name.map_or(arn.contains(WILDCARDS), |name| name.starts_with(WILDCARDS))
        };
        if self.effect == IamEffect::Deny {
            Ok(())
        } else if self.action.is_empty() || self.action.iter().any(any_service) {
            Err("it allows actions of every service. Name the services in Action".into())
        } else if self.action.iter().any(assumes_roles)
            && (self.resource.is_empty() || self.resource.iter().any(any_role))
        {
            Err("it allows assuming any role. Name the roles in Resource".into())
        } else {
            Ok(())
        }
    }
}
