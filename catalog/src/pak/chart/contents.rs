//! What Helm needs of a chart's archive.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use serde::Deserialize;

use crate::message::problem::{Problem, Problems, problem};
use crate::message::quoted;
use crate::pak::text_file::{self, decode};

/// Helm's own limit.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;

#[derive(Deserialize)]
struct Metadata {
    version: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

/// What is checked of a chart's archive.
#[derive(Default)]
pub(super) struct Contents {
    chart_yaml: Option<Vec<u8>>,
    /// The names in `charts/`.
    subcharts: BTreeSet<String>,
    /// The `values.yaml` of the chart and of each subchart that is a folder, by path.
    pub(super) values: BTreeMap<String, Vec<u8>>,
}

impl Contents {
    pub(super) fn read(tgz: &[u8]) -> io::Result<Self> {
        let unpacked = flate2::read::GzDecoder::new(tgz).take(MAX_UNPACKED_BYTES);
        let mut archive = tar::Archive::new(unpacked);
        let mut contents = Self::default();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let parts: Vec<_> = path.split('/').skip(1).collect();
            if let ["charts", name, ..] = parts[..] {
                contents.subcharts.insert(name.to_owned());
            }
            if parts == ["Chart.yaml"] {
                let bytes = contents.chart_yaml.insert(Vec::new());
                entry.take(text_file::MAX_BYTES + 1).read_to_end(bytes)?;
            } else if is_values_file(&parts) {
                entry.read_to_end(contents.values.entry(parts.join("/")).or_default())?;
            }
        }
        // gzip's checksum comes last.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(contents)
    }

    fn metadata(&self) -> Result<Metadata, Problem> {
        let bytes = self.chart_yaml.as_ref().ok_or("has no Chart.yaml at its top")?;
        let text = decode(bytes).map_err(|why| problem!("has a Chart.yaml that {why}"))?;
        serde_saphyr::from_str(&text).map_err(|error| {
            let error = error.to_string();
            let error = error.lines().next().unwrap_or_default();
            problem!("has a Chart.yaml that cannot be read ({error:.200})")
        })
    }

    pub(super) fn check_metadata(&self, version: &str) -> Problems {
        let mut problems = Problems::default();
        let Some(metadata) = problems.check("", self.metadata()) else {
            return problems;
        };
        // Helm takes v1.2.3 and 1.2.3 for the same.
        if metadata.version.trim_start_matches('v') != version.trim_start_matches('v') {
            let found = quoted(&metadata.version);
            problems.add(format!(
                "has version {found} in its Chart.yaml, and is pinned at {version}: make the two agree"
            ));
        }
        if metadata.kind.as_deref() == Some("library") {
            problems.add("is a library chart, which Helm cannot install");
        }
        for Dependency { name } in metadata.dependencies.iter().flatten() {
            if !self.subcharts.iter().any(|held| held.starts_with(name)) {
                problems.add(format!(
                    "lacks its dependency {}: run `helm dependency build` on it",
                    quoted(name)
                ));
            }
        }
        problems
    }
}

fn is_values_file(path: &[&str]) -> bool {
    match path {
        ["values.yaml"] => true,
        // Helm skips a subchart whose name starts so.
        ["charts", name, rest @ ..] => !name.starts_with(['_', '.']) && is_values_file(rest),
        _ => false,
    }
}
