//! `eks-broker access`: who can get in to one instance, by the database, EKS and the cluster.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use eks_broker_catalog::Login;
use eks_broker_plans::{AccessEntry, EksAccess, Grant, Provisioner, TokenName};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::view::{Binding, timestamp};
use super::{DATABASE_HELP, attach, find};
use crate::cli::output::{Output, escaped, listing};
use crate::model::{BindingReport, InstanceReport, Phase};
use crate::settings;

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[group(id = "access")]
#[command(after_help = DATABASE_HELP, mut_args(settings::Args::hide_serving))]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name
    instance: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "The broker's settings")]
    settings: settings::Args,
}

#[derive(Default, Serialize)]
struct Review {
    keys: Vec<Key>,
    /// The audit log outlasts them.
    former_keys: Vec<Key>,
    #[serde(flatten)]
    eks: EksAccess,
    /// Without those that `keys` account for.
    role_bindings: Vec<Grant>,
    /// What could not be read, and so is missing above.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Key {
    #[serde(flatten)]
    binding: Binding,
    /// A user's name, or for a key with `group` a group's.
    kubernetes_name: String,
    expires_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
}

impl Key {
    fn new(report: &BindingReport, of: &InstanceReport) -> Self {
        let account = || TokenName::of_binding(&report.id).kubernetes_user();
        Self {
            binding: Binding::new(report, of.name()),
            kubernetes_name: report
                .spec
                .login
                .as_ref()
                .map_or_else(account, Login::kubernetes_name),
            expires_at: report.expires_at(),
            ended_at: report.ended_at,
        }
    }

    /// A namespace's admin can edit a key's RoleBinding, so more than its name must agree.
    fn accounts_for(&self, grant: &Grant) -> bool {
        grant.role_binding == TokenName::of_binding(&self.binding.id).to_string()
            && grant.kubernetes_name == self.kubernetes_name
            && (grant.role == self.binding.role
                && grant.namespace.as_ref().is_none_or(|it| *it == self.binding.namespace)
                || self.binding.logs && grant.is_for_logs())
    }
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let store = attach(&self.settings.database).await?;
        let report = find::any(&store, &self.instance).await?;
        let is_deleted = report.instance.phase == Phase::Deleted;
        let mut review = Review::default();
        for binding in store.session().await?.binding_history(&report.instance.cluster_id).await? {
            let works = !is_deleted && binding.may_work(Timestamp::now());
            let list = if works { &mut review.keys } else { &mut review.former_keys };
            list.push(Key::new(&binding, &report));
        }
        if !is_deleted {
            let settings = self.settings.cloud(Default::default())?;
            let cloud = Provisioner::new(settings, self.settings.dns.validator()?).await?;
            review.ask(&cloud, &report).await;
        }
        self.output.show(&review, &review.text())?;
        Ok(ExitCode::from(u8::from(!review.problems.is_empty())))
    }
}

impl Review {
    async fn ask(&mut self, cloud: &Provisioner, report: &InstanceReport) {
        let cluster = &report.cluster.identity;
        let (eks, grants) =
            tokio::join!(cloud.eks_access(cluster, PATIENCE), cloud.grants(cluster, PATIENCE));
        match eks {
            Ok(eks) => self.eks = eks,
            Err(why) => self.problems.push(format!("Access entries are missing here. {why}")),
        }
        match grants {
            Ok(grants) => self.role_bindings = grants,
            Err(why) => self.problems.push(format!("Role bindings are missing here. {why}")),
        }
        self.role_bindings.retain(|grant| !self.keys.iter().any(|key| key.accounts_for(grant)));
    }

    fn text(&self) -> String {
        let (people, tokens): (Vec<_>, Vec<_>) = self
            .keys
            .iter()
            .partition(|it| it.binding.user.is_some() || it.binding.group.is_some());
        let providers = self.eks.identity_providers.iter().map(|it| {
            let whose = if it.from_plan { "" } else { ", which the plan does not name" };
            escaped(&format!("They can log in at {}{whose}.", it.issuer))
        });
        let (system, others): (Vec<_>, Vec<_>) =
            self.role_bindings.iter().partition(|it| it.system);
        let (wide, narrow): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| it.namespace.is_none());
        let mut sections = vec![
            format!("Keys and bindings with a token\n{}", keys(tokens, "EXPIRES")),
            [format!("People\n{}", keys(people, "EXPIRES"))]
                .into_iter()
                .chain(providers)
                .join("\n"),
            format!("EKS access entries\n{}", entries(&self.eks.access_entries)),
            format!("Other cluster-wide bindings\n{}", grants(wide)),
            format!("Other bindings in a namespace\n{}", grants(narrow)),
            format!("Former keys\n{}", keys(self.former_keys.iter().collect(), "ENDED")),
        ];
        if !system.is_empty() {
            sections.push(format!(
                "--json also has {} grants to Kubernetes and EKS themselves.",
                system.len()
            ));
        }
        sections.extend(self.problems.iter().map(|problem| escaped(problem)));
        sections.join("\n\n")
    }
}

fn keys(keys: Vec<&Key>, end: &str) -> String {
    let row = |key: &Key| {
        let Key { binding, .. } = key;
        let group = binding.group.as_ref().map_or("", |_| "group ");
        let ends = [key.ended_at, key.expires_at].into_iter().flatten().min();
        let pending = binding.pending_revocation.as_ref().map_or("", |_| " (still being revoked)");
        [
            format!("{group}{}", key.kubernetes_name),
            binding.rights(),
            binding.id.to_string(),
            binding.app_guid.as_deref().unwrap_or("-").to_owned(),
            binding.requested_by.as_deref().unwrap_or("-").to_owned(),
            timestamp(binding.created_at),
            ends.map_or("-".to_owned(), timestamp) + pending,
        ]
    };
    let header = ["KUBERNETES NAME", "ACCESS", "BINDING", "APP", "BY", "CREATED", end];
    listing(header, keys.into_iter().map(row), "None.")
}

fn entries(entries: &[AccessEntry]) -> String {
    let row = |entry: &AccessEntry| {
        let groups = entry.kubernetes_groups.iter().map(|group| format!("group {group}"));
        let rights = Vec::from_iter(entry.policies.iter().cloned().chain(groups));
        [entry.kubernetes_user.clone(), rights.join(", "), entry.principal_arn.clone()]
    };
    listing(["KUBERNETES NAME", "ACCESS", "PRINCIPAL"], entries.iter().map(row), "None.")
}

fn grants(grants: Vec<&Grant>) -> String {
    let row = |grant: &Grant| {
        let group = if grant.kind == "Group" { "group " } else { "" };
        let place = grant.namespace.as_deref().unwrap_or("every namespace");
        [
            format!("{group}{}", grant.kubernetes_name),
            format!("{} in {place}", grant.role),
            grant.role_binding.clone(),
        ]
    };
    listing(["KUBERNETES NAME", "ACCESS", "ROLE BINDING"], grants.into_iter().map(row), "None.")
}
