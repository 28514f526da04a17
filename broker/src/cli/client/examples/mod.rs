//! `pak run-examples`: which examples run, and what became of them.

mod cluster;
mod lifecycle;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use eks_broker_catalog::{Example, Plan, Service, quoted};
use itertools::Itertools;
use serde::Serialize;

use super::api::Broker;
use super::marketplace::Catalog;
use super::parameters::ParametersFlag;
use crate::cli::output::{Output, listing};
use crate::cli::progress::note;
use lifecycle::{Interruptions, Lifecycle};

#[derive(clap::Args)]
#[command(
    after_help = "Each example creates a cluster, which bills. -c adds to its provision_params.\n\
    The login comes from SECURITY_USER_NAME and SECURITY_USER_PASSWORD."
)]
pub(in crate::cli) struct Args {
    /// The broker's address [default: http://127.0.0.1:$PORT, or port 8080]
    #[arg(long, env = "EKS_BROKER_URL", hide_env_values = true)]
    url: Option<String>,
    /// Run only the example of this name. May be repeated
    #[arg(long = "example", visible_alias = "example-name", value_name = "NAME")]
    examples: Vec<String>,
    /// Run only this plan's examples. May be repeated
    #[arg(long = "plan", value_name = "NAME")]
    plans: Vec<String>,
    #[command(flatten)]
    parameters: ParametersFlag,
    /// How long an example may take until its deletion, and how long that may take
    #[arg(long, default_value = "90m", value_name = "TIME", value_parser = crate::settings::duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

struct Chosen<'a> {
    service: &'a Service,
    plan: &'a Plan,
    example: &'a Example,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Report<'a> {
    example: &'a str,
    plan: &'a str,
    result: Verdict,
    seconds: u64,
    problems: Vec<String>,
    /// The id of an instance that may still exist.
    left_behind: Option<String>,
}

impl Args {
    pub(in crate::cli) async fn run(self, pak: &eks_broker_catalog::Catalog) -> Result<()> {
        let chosen = self.choose(pak)?;
        let more = self.parameters.read()?;
        let broker = Broker::new(self.url.as_deref())?;
        let offered = Catalog::fetch(&broker).await?;
        let mut interruptions = Interruptions::listen()?;
        let mut reports = Vec::new();
        for chosen in &chosen {
            let mut report = Report {
                example: &chosen.example.name,
                plan: &chosen.plan.name,
                result: Verdict::Skipped,
                seconds: 0,
                problems: Vec::new(),
                left_behind: None,
            };
            if !interruptions.any() {
                let start = Instant::now();
                note(&format!("== {}", quoted(report.example)));
                match Lifecycle::new(&broker, &offered, chosen, &more) {
                    Ok(lifecycle) => {
                        lifecycle.run(self.timeout, &mut interruptions, &mut report).await
                    }
                    Err(why) => report.problems.push(format!("not started: {why:#}")),
                }
                report.seconds = start.elapsed().as_secs();
                report.result =
                    if report.problems.is_empty() { Verdict::Passed } else { Verdict::Failed };
            }
            reports.push(report);
        }
        self.output.show(&reports, &summary(&reports))?;
        let others = reports.iter().filter(|one| one.result != Verdict::Passed);
        match others.count() {
            0 => Ok(()),
            others => bail!("{others} of {} examples did not pass", reports.len()),
        }
    }

    fn choose<'a>(&self, pak: &'a eks_broker_catalog::Catalog) -> Result<Vec<Chosen<'a>>> {
        let all = pak.services().iter().flat_map(|service| {
            service.examples.iter().filter_map(move |example| {
                Some(Chosen { service, plan: service.plan(&example.plan_id)?, example })
            })
        });
        let mut chosen = all.collect_vec();
        ensure!(
            !chosen.is_empty(),
            "the pak has no examples: add some under `examples` in a service definition"
        );
        keep(&mut chosen, "--plan", &self.plans, |one| &one.plan.name)?;
        keep(&mut chosen, "--example", &self.examples, |one| &one.example.name)?;
        Ok(chosen)
    }
}

/// A name that matches nothing is refused, so that a slip cannot pass for a success.
fn keep<'a>(
    chosen: &mut Vec<Chosen<'a>>,
    flag: &str,
    wanted: &[String],
    name: impl Fn(&Chosen<'a>) -> &'a String,
) -> Result<()> {
    let known = chosen.iter().map(&name).unique().collect_vec();
    if let Some(unknown) = wanted.iter().find(|wanted| !known.contains(wanted)) {
        let unknown = quoted(unknown);
        let known = known.iter().map(|one| quoted(one)).join(", ");
        bail!("{flag} {unknown} picks no example. Choose from {known}");
    }
    chosen.retain(|one| wanted.is_empty() || wanted.contains(name(one)));
    Ok(())
}

fn summary(reports: &[Report]) -> String {
    let rows = reports.iter().map(|report| {
        let time = format!("{}m{:02}s", report.seconds / 60, report.seconds % 60);
        [report.example, report.plan, &report.result.to_string(), &time].map(String::from)
    });
    let mut text = listing(["EXAMPLE", "PLAN", "RESULT", "TIME"], rows, "");
    for report in reports.iter().filter(|report| !report.problems.is_empty()) {
        text += &format!("\n\n{}:", quoted(report.example));
        text.extend(report.problems.iter().map(|line| format!("\n  {line}")));
        if let Some(id) = &report.left_behind {
            text += &format!(
                "\n  Its instance may still exist, and bill. Run: eks-broker client delete-service {id}"
            );
        }
    }
    text
}
