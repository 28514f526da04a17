//! `manifest.yml`. Field names are the brokerpak specification's wherever the meaning is the same.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::error::LoadError;
use super::files::TERRAFORM_ADVICE;
use super::yaml::source::Source;
use crate::message::quoted;
use crate::spec::pins::ChartPin;
use crate::values::names::is_alphanumeric_or;
use crate::values::structured::schema_of;

pub(super) const MAX_DEFINITIONS: usize = 100;

/// A pak: its service definitions, and the versions that it pins.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Manifest {
    /// The version of this format, which is 1.
    #[schemars(with = "String", extend("type" = ["integer", "string"]))]
    packversion: Spanned<String>,
    /// The pak's name, best in lower case with hyphens.
    pub(super) name: String,
    /// The pak's version, such as 1.0.0.
    pub(super) version: String,
    /// Files, relative to this one.
    #[schemars(with = "Vec<String>")]
    pub(super) service_definitions: Spanned<Vec<Spanned<String>>>,
    /// The broker does not start without these.
    #[serde(default)]
    #[schemars(with = "Option<Vec<String>>", !default)]
    required_env_variables: Vec<Spanned<String>>,
    /// Images to use in place of the broker's own, each with a tag or a digest.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, String>>", !default)]
    pub(super) images: BTreeMap<String, Spanned<String>>,
    /// Helm charts for the plans to install, or to use in place of the broker's own.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, ChartEntry>>", !default)]
    pub(super) charts: BTreeMap<String, Spanned<ChartEntry>>,
}

/// The field that every Terraform brokerpak has.
#[derive(Deserialize)]
struct TerraformProbe {
    terraform_binaries: Option<Spanned<IgnoredAny>>,
}

impl Manifest {
    pub(super) fn read(source: &Source) -> Result<Self, LoadError> {
        if let Some(binaries) = source.parse::<TerraformProbe>()?.terraform_binaries {
            let problem = format!("this is a Terraform brokerpak, and {TERRAFORM_ADVICE}");
            return Err(source.error_at(&binaries, problem));
        }
        source.parse().or_else(|first| {
            LoadError::all(Self::schema_problems(source)?)?;
            Err(first)
        })
    }

    /// Every field that is unknown, missing or of the wrong type.
    pub(super) fn schema_problems(source: &Source) -> Result<Vec<LoadError>, LoadError> {
        let document = source.document()?;
        document.root("the manifest").fields(&schema_of::<Self>(), &["metadata"]);
        Ok(document.problems())
    }

    /// All but those of its pins.
    pub(super) fn problems(&self, source: &Source) -> Vec<LoadError> {
        let mut problems = Vec::new();
        if self.packversion.value.parse() != Ok(1.0) {
            problems.push(source.error_at(&self.packversion, "packversion must be 1"));
        }
        let definitions = &self.service_definitions;
        if !(1..=MAX_DEFINITIONS).contains(&definitions.value.len()) {
            let problem = format!("service_definitions must list 1 to {MAX_DEFINITIONS} files");
            problems.push(source.error_at(definitions, problem));
        }
        for name in &self.required_env_variables {
            if !is_variable(&name.value) {
                let problem = format!(
                    "{} is not the name of an environment variable: use letters, digits and _",
                    quoted(&name.value)
                );
                problems.push(source.error_at(name, problem));
            }
        }
        problems
    }

    pub(super) fn required_env_variables(&self) -> Vec<String> {
        self.required_env_variables.iter().map(|name| name.value.clone()).collect()
    }
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && is_alphanumeric_or(name, "_")
}

/// One version of a Helm chart, from `repository` or from `path`.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct ChartEntry {
    /// An https:// or oci:// address, without the chart's name.
    pub(super) repository: Option<String>,
    /// The chart's folder or .tgz, relative to the manifest.
    pub(super) path: Option<String>,
    /// Exact, such as 1.2.3.
    version: String,
    /// The SHA-256 of the chart's .tgz.
    pub(super) digest: Option<String>,
}

impl ChartEntry {
    /// Without its digest, which may not parse.
    pub(super) fn pin(&self) -> ChartPin {
        ChartPin {
            repository: self.repository.clone().unwrap_or_default(),
            version: self.version.clone(),
            digest: None,
            packed: None,
        }
    }
}
