//! The charts that a pak holds. They stay on disk until one is installed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::archive::{Archive, ChartOrigin};
use super::chart::ChartArchive;
use super::chart::size::MAX_BYTES;
use super::file_error::FileError;
use crate::spec::pins::ChartPin;
use crate::values::digest::Digest;

/// The default holds none.
#[derive(Clone, Debug, Default)]
pub struct HeldCharts(pub(super) BTreeMap<String, StoredChart>);

#[derive(Clone, Debug)]
pub(super) struct StoredChart {
    pub version: String,
    pub digest: Digest,
    pub place: Location,
}

#[derive(Clone, Debug)]
pub(super) enum Location {
    Folder { root: PathBuf, path: PathBuf },
    Built(Arc<Archive>),
}

/// Where a built pak keeps a chart. The name is the one that `helm pull` gives.
pub(super) fn entry(name: &str, version: &str) -> String {
    format!("charts/{name}-{version}.tgz")
}

impl HeldCharts {
    /// Whether the very chart that `pin` stands for is here.
    pub fn holds(&self, name: &str, pin: &ChartPin) -> bool {
        self.find(name, pin).is_some()
    }

    /// `None` unless it [holds](Self::holds) the chart.
    pub fn origin(&self, name: &str, pin: &ChartPin) -> Option<ChartOrigin> {
        Some(match &self.find(name, pin)?.place {
            Location::Built(archive) if !pin.is_local() => {
                let recorded = archive.contents.origins.get(name).copied();
                recorded.unwrap_or(ChartOrigin::Unrecorded)
            }
            _ => ChartOrigin::Pak,
        })
    }

    /// `None` unless it [holds](Self::holds) the chart.
    pub fn read(&self, name: &str, pin: &ChartPin) -> Option<Result<ChartArchive, FileError>> {
        Some(self.find(name, pin)?.read(name))
    }

    fn find(&self, name: &str, pin: &ChartPin) -> Option<&StoredChart> {
        let held = self.0.get(name).filter(|held| held.version == pin.version)?;
        pin.expected().is_none_or(|digest| digest == held.digest).then_some(held)
    }
}

impl StoredChart {
    fn read(&self, name: &str) -> Result<ChartArchive, FileError> {
        let chart = match &self.place {
            Location::Folder { root, path } => ChartArchive::read_within(root, path)?,
            Location::Built(archive) => {
                ChartArchive(archive.read(&entry(name, &self.version), MAX_BYTES)?)
            }
        };
        if chart.digest() == self.digest { Ok(chart) } else { Err(FileError::Changed) }
    }
}
