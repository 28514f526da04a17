//! The manifest's `images` and `charts`, over the pins that it inherits.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::chart::ChartArchive;
use super::error::LoadError;
use super::file_error::FileError;
use super::files::{Files, Origin};
use super::held::{self, HeldCharts, Location, StoredChart};
use super::manifest::{ChartEntry, Manifest};
use super::paths::plain_path;
use super::yaml::source::Source;
use crate::message::problem::{Problem, Problems, problem};
use crate::message::{nearest, quoted};
use crate::offering::Service;
use crate::offering::plan::Plan;
use crate::parameters::plan_table::CHARTS;
use crate::spec::pins::{ChartPin, Pins};
use crate::values::names::{is_alphanumeric_or, starts_alphanumeric};

const MAX_CHARTS: usize = 100;
/// These two keep `NAME-VERSION.tgz` within the 100 bytes of a name in a tar file.
const MAX_NAME: usize = 53;
const MAX_VERSION: usize = 42;

/// Why a pak is read. A broker goes on serving what an earlier release served.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Serve,
    Validate,
}

/// The pins of a pak, and the charts that it holds.
pub(super) struct Pinned {
    pub pins: Pins,
    pub held: HeldCharts,
    purpose: Purpose,
}

impl Pinned {
    /// Adds to `problems`. A faulty chart is still pinned, so that no plan is blamed for naming it.
    pub(super) fn read(
        manifest: &Manifest,
        source: &Source,
        files: &Files,
        inherited: Pins,
        purpose: Purpose,
        problems: &mut Vec<LoadError>,
    ) -> Self {
        let mut pinned = Self { pins: inherited, held: HeldCharts::default(), purpose };
        for (name, image) in &manifest.images {
            if let Err(problem) = pinned.image(name, &image.value) {
                problems.push(source.error_at(image, problem));
            }
        }
        for (count, (name, entry)) in manifest.charts.iter().enumerate() {
            if count == MAX_CHARTS {
                let problem = format!("charts can pin at most {MAX_CHARTS} charts");
                problems.push(source.error_at(entry, problem));
                break;
            }
            if let Err(found) = pinned.chart(name, &entry.value, files) {
                problems.extend(found.iter().map(|problem| source.error_at(entry, problem)));
            }
        }
        if let Err(problem) = pinned.find_packed(files) {
            problems.push(LoadError::new(files.name(&files.manifest), problem));
        }
        pinned
    }

    fn image(&mut self, name: &str, image: &str) -> Result<(), Problem> {
        let Some(pin) = self.pins.images.get_mut(name) else {
            let name = quoted(name);
            let known = self.pins.images.keys().join(", ");
            return Err(problem!("unknown image {name}, expected one of {known}"));
        };
        if !is_pinned(image) {
            return Err(problem!(
                "{} is not a pinned image: give a version tag or a digest, as in {pin}",
                quoted(image)
            ));
        }
        *pin = image.into();
        Ok(())
    }

    fn chart(&mut self, name: &str, entry: &ChartEntry, files: &Files) -> Result<(), Problems> {
        let pin = self.pins.charts.entry(name.into()).insert_entry(entry.pin()).into_mut();
        check_name_and_version(name, &pin.version)?;
        pin.digest = entry.digest.as_deref().map(str::parse).transpose()?;
        let path = match (&entry.repository, &entry.path) {
            (Some(repository), None) => return Ok(check_repository(name, repository)?),
            (None, Some(path)) => path,
            _ => return Err(format!("give {name} either a repository or a path").into()),
        };
        let subject = format!("the chart {name} at {} ", quoted(path));
        let path = plain_path(path).map_err(|why| format!("{subject}{why}"))?;
        let Origin::Folder(root) = &files.origin else {
            return Ok(());
        };
        let path = root.join(path);
        let chart = ChartArchive::read_within(root, &path).map_err(|error| match error {
            FileError::Invalid(problems) => problems.under(&subject),
            other => format!("{subject}{other}").into(),
        })?;
        let mut problems = Problems::default();
        problems.check(&subject, chart.check(&pin.version));
        // An archive that cannot be unpacked fails both alike, and is reported once.
        if self.purpose == Purpose::Validate {
            problems.check(&subject, chart.check_values());
        }
        problems.or_ok(())?;
        let digest = chart.digest();
        pin.verify(digest).map_err(|why| format!("{subject}{why}"))?;
        pin.digest = Some(digest);
        let held = StoredChart {
            version: pin.version.clone(),
            digest,
            place: Location::Folder { root: root.clone(), path },
        };
        self.held.0.insert(name.into(), held);
        Ok(())
    }

    fn find_packed(&mut self, files: &Files) -> Result<(), Problem> {
        let Origin::Built(_, archive) = &files.origin else {
            return Ok(());
        };
        for (name, pin) in &mut self.pins.charts {
            let version = pin.version.clone();
            let Some(digest) = archive.digest_of(&held::entry(name, &version)) else {
                // A release that is newer than the pak may have a chart more.
                if !pin.is_local() && !archive.contents.inherited.charts.contains_key(name) {
                    continue;
                }
                return Err(problem!(
                    "the chart {name} {version} is not in the built pak: build it again"
                ));
            };
            pin.verify(digest).map_err(|why| problem!("the chart {name} {why}"))?;
            if pin.is_local() {
                pin.digest = Some(digest)
            } else {
                pin.packed = Some(digest)
            }
            let held = StoredChart { version, digest, place: Location::Built(archive.clone()) };
            self.held.0.insert(name.clone(), held);
        }
        Ok(())
    }
}

fn plan_charts(plan: &Plan) -> impl Iterator<Item = String> + use<> {
    let list = plan.terms.fixed.get(CHARTS.name).and_then(|list| CHARTS.read(list).ok());
    list.into_iter().flatten().map(|one| one.chart)
}

/// Leaves each plan the broker's charts and its own, so that another plan's upgrades nothing.
pub(super) fn narrow(services: &mut [Service], inherited: &Pins) {
    for plan in services.iter_mut().flat_map(|service| &mut service.plans) {
        let own = plan_charts(plan).collect_vec();
        plan.pins
            .charts
            .retain(|name, _| inherited.charts.contains_key(name) || own.contains(name));
    }
}

/// The charts that no plan installs and that are named nearly as one of the broker's, which would
/// quietly keep its own pin.
pub(super) fn misspelt_charts(
    manifest: &Manifest,
    source: &Source,
    inherited: &Pins,
    services: &[Service],
) -> Vec<LoadError> {
    let plans = services.iter().flat_map(|service| &service.plans);
    let installed = plans.flat_map(plan_charts).collect_vec();
    let unused = manifest
        .charts
        .iter()
        .filter(|(name, _)| !inherited.charts.contains_key(*name) && !installed.contains(name));
    let refuse = |(name, entry): (&String, _)| {
        let known = || inherited.charts.keys().map(String::as_str);
        let near = nearest(name, known()).or_else(|| known().find(|one| one.starts_with(name)))?;
        let problem = format!("no plan installs a chart {}: did you mean {near}?", quoted(name));
        Some(source.error_at(entry, problem))
    };
    unused.filter_map(refuse).collect()
}

/// What a manifest starts from: this release's pins or, in a built pak, those of its build.
pub(super) fn inherited(built_in: &Manifest, files: &Files) -> Result<Pins, Problem> {
    let images = built_in.images.iter();
    let charts = built_in.charts.iter().map(|(name, entry)| {
        let pin = ChartPin {
            digest: entry.value.digest.as_deref().map(str::parse).transpose()?,
            ..entry.value.pin()
        };
        Ok((name.clone(), pin))
    });
    let mut pins = Pins {
        images: images.map(|(name, image)| (name.clone(), image.value.clone())).collect(),
        charts: charts.collect::<Result<BTreeMap<_, _>, String>>()?,
    };
    if let Origin::Built(_, archive) = &files.origin {
        let Pins { images, charts } = archive.contents.inherited.clone();
        if let Some(image) = images.values().find(|image| !is_pinned(image)) {
            return Err(problem!("{} is not a pinned image", quoted(image)));
        }
        for (name, pin) in &charts {
            check_name_and_version(name, &pin.version)?;
            check_repository(name, &pin.repository)?;
        }
        pins.images.extend(images);
        pins.charts.extend(charts);
    }
    Ok(pins)
}

fn check_name_and_version(name: &str, version: &str) -> Result<(), Problem> {
    if !starts_alphanumeric(name) || !is_alphanumeric_or(name, "._-") || name.len() > MAX_NAME {
        return Err(problem!(
            "{} is not a chart's name: use up to {MAX_NAME} letters, digits and hyphens, and put \
             any path before it in `repository`",
            quoted(name)
        ));
    }
    if !is_exact_version(version) {
        let version = quoted(version);
        return Err(problem!("{version} is not an exact version, such as 1.2.0"));
    }
    Ok(())
}

/// Pins are stored and shown in messages, so an address may not carry a password.
fn check_repository(name: &str, address: &str) -> Result<(), Problem> {
    let rest = address.strip_prefix("https://").or_else(|| address.strip_prefix("oci://"));
    if rest.is_some_and(|rest| !rest.is_empty() && is_alphanumeric_or(rest, "._-/:~")) {
        Ok(())
    } else {
        Err(problem!(
            "the repository of {name} must start with https:// or oci://, and hold no login, \
             query or space"
        ))
    }
}

fn is_pinned(image: &str) -> bool {
    // A colon before the last slash belongs to the registry's port.
    let tag = image.rsplit_once(':').filter(|(name, tag)| !name.is_empty() && !tag.contains('/'));
    is_alphanumeric_or(image, "._-/:@")
        && tag.is_some_and(|(_, tag)| !tag.is_empty() && tag != "latest")
}

/// Helm takes anything else, even `1.2`, for a range.
fn is_exact_version(version: &str) -> bool {
    let release = version.split(['-', '+']).next().unwrap_or_default();
    let numbers = release.trim_start_matches('v').split('.');
    version.len() <= MAX_VERSION
        && is_alphanumeric_or(version, ".-+")
        && numbers.map(|n| n.parse::<u64>().is_ok()).eq([true; 3])
}
