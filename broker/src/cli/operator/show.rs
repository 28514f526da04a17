//! `eks-broker show`: one instance, living or deleted.

use std::process::ExitCode;

use anyhow::Result;
use eks_broker_catalog::BROKER_ACCOUNT;
use itertools::Itertools;
use serde::Serialize;

use super::view::{Binding, Health, Instance, Operation, timestamp};
use super::{DATABASE_HELP, attach, bindings, find};
use crate::cli::output::{Output, escaped, listing, table};
use crate::settings::{DatabaseArgs, PakArgs};

/// A weekly refresh alone would soon fill a screen.
const HISTORY_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = DATABASE_HELP)]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name
    instance: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    pak: PakArgs,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    instance: Instance,
    bindings: Vec<Binding>,
    history: Vec<Operation>,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let catalog = self.pak.load()?;
        let store = attach(&self.database).await?;
        let report = find::any(&store, &self.instance).await?;
        let history = store.session().await?.history(&report.id).await?;
        let shown = Shown {
            instance: Instance::new(&report, &catalog, &history),
            bindings: bindings::of(&store, std::slice::from_ref(&report)).await?,
            history: history.iter().map(Operation::from).collect(),
        };
        let mut sections = vec![facts(&shown.instance)];
        sections.extend(shown.instance.health.as_ref().map(findings));
        sections.push(bindings::text(&shown.bindings));
        sections.push(operations(&shown.history));
        self.output.show(&shown, &sections.join("\n\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn facts(instance: &Instance) -> String {
    let owner = format!("{}/{}", instance.organization, instance.space);
    let cluster = &instance.cluster;
    let change = if instance.hibernated { "Wakes at" } else { "Hibernates at" };
    let account = [&cluster.account_name].into_iter().chain(&cluster.account).join(", ");
    let account = (cluster.account_name != BROKER_ACCOUNT).then_some(account);
    let rows = [
        ("Name", Some(instance.name.clone())),
        ("Id", Some(instance.id.to_string())),
        ("Org/space", Some(owner)),
        ("Plan", instance.plan.clone().or(Some(instance.plan_id.clone()))),
        ("State", Some(instance.condition())),
        (change, instance.next_scheduled_change.map(timestamp)),
        ("Protected", instance.deletion_protection.then(|| "from deletion".to_owned())),
        ("Domain", Some(instance.domain.clone())),
        ("Cluster", Some(format!("{} in {}", cluster.name, cluster.region))),
        ("Account", account),
        ("Kubernetes", instance.kubernetes_version.clone()),
        ("Version", instance.maintenance_version.clone()),
        ("Upgrade to", instance.available_upgrade.clone()),
        ("Lacks", (!instance.lacks.is_empty()).then(|| instance.lacks.iter().join("; "))),
        ("Left alone", instance.left_alone.clone()),
        ("Next window", instance.next_maintenance_window.map(timestamp)),
        ("Parameters", serde_json::to_string(&instance.parameters).ok()),
        ("Created", Some(timestamp(instance.created_at))),
    ];
    table(rows.into_iter().filter_map(|(label, value)| Some([format!("{label}:"), value?])))
}

fn findings(health: &Health) -> String {
    let mut lines = vec![format!("Checked {}: {}", timestamp(health.checked_at), health.summary())];
    let conditions = health.conditions.iter();
    lines.extend(conditions.map(|it| format!("  {} {}: {}", it.kind, it.status, it.message)));
    for record in health.domains.iter().flat_map(|domain| &domain.records) {
        let state = if record.published { "published" } else { "not published" };
        lines.push(format!("  {} record, {state}: {record}", record.purpose));
    }
    lines.extend(health.signing_key.map(|key| {
        let rolling = if key.rolling { ", and being rolled" } else { "" };
        format!("  key-signing key made {}{rolling}", timestamp(key.created_at))
    }));
    let chain = health.chain_of_trust.broken.iter();
    lines.extend(chain.map(|broken| format!("  chain of trust: {broken}")));
    let drift = health.drift.iter();
    lines.extend(drift.map(|change| format!("  drift in {}: {}", change.step, change.summary)));
    let problems = health.problems.iter();
    lines.extend(problems.map(|p| format!("  {} in {}: {}", p.kind, p.step, p.message)));
    lines.extend(health.support_notice.iter().map(|notice| format!("  {notice}")));
    lines.iter().map(|line| escaped(line)).join("\n")
}

fn operations(history: &[Operation]) -> String {
    let row = |operation: &Operation| {
        let of = operation.binding_id.as_deref();
        // What a success tells its tenant is long, and nothing to act on.
        let note = (operation.state != "succeeded").then_some(&operation.description);
        let first = [
            timestamp(operation.requested_at),
            [operation.kind.as_str()].into_iter().chain(of).join(" "),
            operation.state.clone(),
            operation.requested_by.as_deref().unwrap_or("-").to_owned(),
            note.cloned().unwrap_or_default(),
        ];
        let values = operation.changed_values.iter();
        let below = values.map(|value| ["", "", "", "", &value.to_string()].map(String::from));
        [first].into_iter().chain(below).collect_vec()
    };
    let header = ["REQUESTED", "OPERATION", "STATE", "BY", "NOTE"];
    let shown = listing(header, history.iter().take(HISTORY_SHOWN).flat_map(row), "No history.");
    match history.len().saturating_sub(HISTORY_SHOWN) {
        0 => shown,
        more => format!("{shown}\n--json has {more} more."),
    }
}
