//! `gcp_workload_identity`: the Google identity pool that trusts the cluster's service accounts.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::message::problem::Problems;
use crate::message::quoted;
use crate::values::structured::Shape;
use crate::values::template::{References, Template};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GoogleIdentity {
    /// The number, not the id, of the project that holds the pool.
    #[serde(deserialize_with = "quoted_or_not")]
    #[schemars(extend("type" = ["string", "integer"]))]
    pub project_number: String,
    /// The workload identity pool's id.
    pub pool: Template,
    /// The id of the pool's provider for this cluster, such as ${cluster_name}.
    pub provider: Template,
    /// The address of a Google service account to impersonate. Without it, pods act as themselves.
    #[serde(default)]
    pub service_account: Option<Template>,
}

fn quoted_or_not<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let value = Value::deserialize(deserializer)?;
    Ok(value.as_str().map_or_else(|| value.to_string(), Into::into))
}

impl Shape for GoogleIdentity {
    const ALLOWED: &'static str = "project_number, pool, provider and optionally service_account";

    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        let number = &self.project_number;
        if number.parse::<u64>().is_err() || number.starts_with(['0', '+']) {
            problems.add(format!(
                "project_number: {} is not a project's number, which `gcloud projects describe` shows",
                quoted(number)
            ));
        }
        let fits = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        for (field, typed) in [("pool", &self.pool), ("provider", &self.provider)] {
            let id = typed.fill(&References::longest());
            if !(4..=32).contains(&id.len()) || !id.chars().all(fits) || id.starts_with("gcp-") {
                problems.add(format!(
                    "{field}: Google takes no id like {}. Use 4 to 32 lower-case letters, digits and hyphens, not starting with gcp-. ${{cluster_name}} counts as 20",
                    quoted(typed.as_written())
                ));
            }
        }
        let is_address = |typed: &Template| {
            let address = typed.fill(&References::longest());
            let parts = address.strip_suffix(".gserviceaccount.com");
            parts.and_then(|parts| parts.split_once('@')).is_some_and(|(name, project)| {
                [name, project]
                    .iter()
                    .all(|part| !part.is_empty() && part.chars().all(|c| fits(c) || c == '.'))
            })
        };
        if let Some(typed) = &self.service_account
            && !is_address(typed)
        {
            problems.add(format!(
                "service_account: {} is not an address such as NAME@PROJECT.iam.gserviceaccount.com",
                quoted(typed.as_written())
            ));
        }
        problems
    }
}
