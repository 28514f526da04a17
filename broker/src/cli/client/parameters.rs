//! The `-c` flag: a JSON object, or a file that holds one.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use eks_broker_catalog::{Parameters, quoted, read_text};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};

#[derive(clap::Args)]
pub(in crate::cli) struct ParametersFlag {
    /// Parameters: a JSON object, or a file that holds one
    #[arg(short = 'c', long = "parameters", value_name = "JSON|FILE")]
    source: Option<String>,
}

impl ParametersFlag {
    pub(in crate::cli) fn is_given(&self) -> bool {
        self.source.is_some()
    }

    pub(in crate::cli) fn read(&self) -> Result<Parameters> {
        let Some(source) = self.source.as_deref() else {
            return Ok(Parameters::new());
        };
        if source.trim_start().starts_with(['{', '[']) {
            return parse(source)
                .context(r#"-c is not a JSON object, such as -c '{"name": "value"}'"#);
        }
        let text = read_text(Path::new(source)).map_err(|problem| {
            anyhow!("-c takes a JSON object or a file, and the file {source:?} {problem}")
        })?;
        parse(&text).with_context(|| {
            format!("{source} does not hold one JSON object (with no comments or trailing commas)")
        })
    }
}

fn parse(text: &str) -> Result<Parameters> {
    let Distinct(parameters) = serde_json::from_str(text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        anyhow!("{error}, near {}", quoted(line.trim_ascii()))
    })?;
    Ok(parameters)
}

/// An object that gives no parameter twice. A plain map would silently keep the last.
struct Distinct(Parameters);

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Parameters::new()))
    }
}

impl<'de> Visitor<'de> for Distinct {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if self.0.contains_key(&name) {
                return Err(A::Error::custom(format!("{} is given twice", quoted(&name))));
            }
            self.0.insert(name, map.next_value()?);
        }
        Ok(self)
    }
}
