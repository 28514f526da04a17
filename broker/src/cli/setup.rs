//! `eks-broker setup`: prepares an account, and can be run again at any time.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use eks_broker_catalog::principal_arn;
use eks_broker_plans::{
    AccountSetup, Effect, Grantee, Policies, PolicyInputs, Preview, Provisioner, Settings, Setup,
    Show,
};
use itertools::Itertools;
use jiff::Timestamp;

use super::confirm::confirm;
use super::output::{escaped, print};
use super::progress::{Progress, note};
use crate::settings::{DnsArgs, PacingArgs, PolicyArgs};

/// In poll intervals. A person is publishing the records.
const CHAIN_PAUSE: u32 = 3;

#[derive(clap::Args)]
#[command(
    mut_args = crate::settings::Args::hide_serving,
    after_help = "Run it with an administrator's credentials and the broker's settings, and again after each release."
)]
pub(super) struct Args {
    /// Attach the broker's policies to the IAM role of this name
    #[arg(long, value_name = "NAME", conflicts_with_all = ["user", "account"])]
    role: Option<String>,

    /// Attach them to the IAM user of this name
    #[arg(long, value_name = "NAME", conflicts_with = "account")]
    user: Option<String>,

    /// With --account: have its role trust this role or user, which is the broker's own, and no other. It creates the role if need be
    #[arg(long, value_name = "ARN", requires = "account", value_parser = principal_arn)]
    trust: Option<String>,

    /// Make the changes without asking. Away from a terminal, it otherwise only lists them
    #[arg(long)]
    yes: bool,

    /// Do not wait for the zone above to publish the records
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    dns: DnsArgs,

    #[command(flatten)]
    pacing: PacingArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        let pak = self.policy.pak.open()?;
        let pacing = self.pacing.read();
        let inputs = self.policy.inputs(pak.catalog)?;
        let settings = Settings {
            accounts: inputs.accounts.clone(),
            deployment: inputs.deployment.clone(),
            parent_zone: self.policy.zone.clone(),
            egress_cidrs: BTreeSet::new(),
            held_charts: pak.charts,
            charts_dir: None,
            image_registry: None,
            governance: inputs.governance.clone(),
            pacing,
        };
        let cloud = Provisioner::new(settings, self.dns.validator()?).await?;
        if let Some(name) = inputs.account.clone() {
            return self.prepare_account(&name, cloud, inputs).await;
        }
        ensure!(self.trust.is_none(), "--trust is for an account of EKS_BROKER_ACCOUNTS");
        let role = self.role.clone().map(Grantee::Role);
        let grantee = role.or(self.user.clone().map(Grantee::User));
        let setup = Setup::new(cloud, inputs, grantee.clone()).await?;
        if !self.is_approved(setup.preview().await)? {
            return Ok(ExitCode::SUCCESS);
        }

        let zone = &self.policy.zone;
        let servers = setup.prepare(shown()).await?;
        print(&for_the_broker(&setup, grantee.is_some()))?;
        let servers = servers.iter().map(|server| format!("  {zone}. NS {server}.")).join("\n");
        print(&format!("\nThe zone above {zone} must have these records:\n{servers}"))?;
        let ds = setup.sign(!self.no_wait, shown()).await?;
        print(&format!(
            "\nAnd this one. If the zone was in use unsigned, first wait out its longest TTL.\n  {zone}. DS {ds}"
        ))?;
        if self.no_wait {
            return Ok(ExitCode::SUCCESS);
        }

        let mut progress = Progress::new();
        while let Some(broken) = setup.chain_of_trust().await.broken {
            progress.show(&format!(
                "waiting for the chain of trust, which is safe to interrupt: {broken}"
            ));
            tokio::time::sleep(pacing.poll_interval * CHAIN_PAUSE).await;
        }
        drop(progress);
        print(&format!(
            "\nThe chain of trust validates down to {}. Now run `eks-broker doctor` with the broker's credentials.",
            self.policy.zone
        ))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn prepare_account(
        &self,
        name: &str,
        cloud: Provisioner,
        inputs: PolicyInputs,
    ) -> Result<ExitCode> {
        let setup = AccountSetup::new(cloud, inputs, self.trust.clone()).await?;
        if self.is_approved(setup.preview().await)? {
            setup.apply(shown()).await?;
            print(&format!(
                "\nThe account {name} is ready. If it is new to the broker, run `eks-broker setup` \
                 in the broker's own account, and then `eks-broker doctor`."
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn is_approved(&self, (preview, remarks): (Preview, Vec<String>)) -> Result<bool> {
        print(&listed(&preview, &remarks))?;
        if !preview.problems.is_empty() {
            bail!("nothing was changed. If a call was denied, use an administrator's credentials");
        }
        if !preview.changes.is_empty() && !self.yes {
            if !io::stdin().is_terminal() {
                note("Nothing was changed. Add --yes to make these changes.");
                return Ok(false);
            }
            confirm("Make these changes?", "changed")?;
        }
        Ok(true)
    }
}

fn listed(preview: &Preview, remarks: &[String]) -> String {
    let changes = preview.changes.iter().map(|change| {
        let sign = match change.effect {
            Effect::Add => '+',
            Effect::Change => '~',
            Effect::Destroy => '-',
        };
        format!("{sign} {}: {}", change.step, change.summary)
    });
    let problems = preview.problems.iter().map(|it| format!("! {}: {}", it.step, it.message));
    let nothing = preview.is_clean().then(|| "There is nothing to change.".to_owned());
    let lines = changes.chain(problems).chain(nothing).chain(remarks.iter().cloned());
    lines.map(|line| escaped(&line)).join("\n")
}

fn shown() -> impl Show {
    let progress = Mutex::new(Progress::new());
    move |at: &eks_broker_plans::Progress| {
        let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
        progress.show(&at.describe(Timestamp::now()));
    }
}

fn for_the_broker(setup: &Setup, is_attached: bool) -> String {
    let mut lines = vec!["\nGive the broker:".to_owned()];
    let mut own = Vec::new();
    for (name, arn) in setup.policies() {
        match name {
            Policies::BOUNDARY => lines.push(format!("  EKS_BROKER_PERMISSIONS_BOUNDARY={arn}")),
            Policies::WORKLOAD_BOUNDARY => {
                lines.push(format!("  EKS_BROKER_WORKLOAD_BOUNDARY={arn}"))
            }
            _ => own.push(format!("  {arn}")),
        }
    }
    if !is_attached {
        lines.push("\nIts IAM principal needs these, which --role or --user attaches:".to_owned());
        lines.extend(own);
    }
    lines.join("\n")
}
