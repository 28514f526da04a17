//! `pak info`: what a pak offers and pins.

use std::collections::BTreeMap;

use eks_broker_catalog::{Built, ChartOrigin, Digest, Pak};
use serde::Serialize;

use crate::cli::output::{Output, listing, table};

#[derive(Serialize)]
struct Info<'a> {
    name: &'a str,
    version: &'a str,
    built: Option<Built>,
    required_env_variables: &'a [String],
    files: Vec<&'a str>,
    plans: Vec<Plan<'a>>,
    charts: Vec<Chart<'a>>,
    images: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Plan<'a> {
    service: &'a str,
    service_id: &'a str,
    name: &'a str,
    id: &'a str,
    description: &'a str,
    maintenance_version: String,
    examples: Vec<&'a str>,
}

#[derive(Serialize)]
struct Chart<'a> {
    name: &'a str,
    version: &'a str,
    repository: Option<&'a str>,
    digest: Option<Digest>,
    in_pak: bool,
    /// `None` unless it is in the pak.
    origin: Option<ChartOrigin>,
}

impl Chart<'_> {
    fn source(&self) -> &str {
        match self.origin {
            None | Some(ChartOrigin::Repository) => self.repository.unwrap_or("-"),
            Some(ChartOrigin::ChartsDir) => "a local folder (--charts-dir)",
            Some(ChartOrigin::Pak) => "the pak's own files",
            Some(ChartOrigin::Unrecorded) => "not recorded",
        }
    }
}

pub(super) fn show(pak: &Pak, output: Output) -> anyhow::Result<()> {
    let plans = pak.catalog.services().iter().flat_map(|service| {
        service.plans.iter().map(|plan| Plan {
            service: &service.name,
            service_id: &service.id,
            name: &plan.name,
            id: &plan.id,
            description: &plan.description,
            maintenance_version: plan.maintenance_version(),
            examples: service
                .examples
                .iter()
                .filter(|example| example.plan_id == plan.id)
                .map(|example| example.name.as_str())
                .collect(),
        })
    });
    let charts = pak.pins.charts.iter().map(|(name, pin)| Chart {
        name,
        version: &pin.version,
        repository: (!pin.is_local()).then_some(pin.repository.as_str()),
        digest: pin.expected(),
        in_pak: pak.charts.holds(name, pin),
        origin: pak.charts.origin(name, pin),
    });
    let info = Info {
        name: &pak.name,
        version: &pak.version,
        built: pak.built,
        required_env_variables: pak.catalog.required_env_variables(),
        files: pak.files().collect(),
        plans: plans.collect(),
        charts: charts.collect(),
        images: &pak.pins.images,
    };
    output.show(&info, &info.text())
}

impl Info<'_> {
    fn text(&self) -> String {
        let built = self.built.map(|built| format!("format {}, {}", built.format, built.digest));
        let facts = [
            ("name:", self.name.to_owned()),
            ("version:", self.version.to_owned()),
            ("built:", built.unwrap_or("no".into())),
            ("files:", self.files.join(", ")),
            ("requires:", self.required_env_variables.join(", ")),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        let plans = self.plans.iter().map(|plan| {
            [plan.service, plan.name, plan.id, &plan.examples.join(", ")].map(String::from)
        });
        let charts = self.charts.iter().map(|chart| {
            let digest = chart.digest.map(|digest| digest.to_string());
            let held = if chart.in_pak { "yes" } else { "no" };
            [chart.name, chart.version, held, chart.source(), digest.as_deref().unwrap_or("-")]
                .map(String::from)
        });
        let images = self.images.iter().map(|(name, image)| [name.clone(), image.clone()]);
        [
            table(facts.map(|(label, value)| [label.into(), value])),
            listing(["SERVICE", "PLAN", "ID", "EXAMPLES"], plans, ""),
            listing(["CHART", "VERSION", "IN PAK", "FROM", "DIGEST"], charts, ""),
            listing(["IMAGE", "PIN"], images, ""),
        ]
        .join("\n\n")
    }
}
