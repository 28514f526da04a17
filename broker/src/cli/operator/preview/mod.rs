//! `eks-broker preview`: what an operation would add, change and destroy. It only looks.

mod cost;
mod render;

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use eks_broker_catalog::{Catalog, Parameters, Plan, ProvisionContext, Service, quoted};
use eks_broker_plans::{Preview, Prices, Problem, ProblemKind, Provisioner, Target};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use self::cost::MonthlyCost;
use self::render::{FleetPreview, InstancePreview};
use super::{DATABASE_HELP, attach, find, refusal};
use crate::cli::client::parameters::ParametersFlag;
use crate::cli::output::Output;
use crate::cli::progress::note;
use crate::cloud::placement::Rooms;
use crate::model::{
    InstanceReport, Kind, Phase, Quote, RegionalPrices, Task, UpdateTarget, labels, steps,
};
use crate::runner::changes_only_broker_settings;
use crate::service::{Caps, Update, Updater};
use crate::settings;
use crate::store::Store;

/// Route 53's rate limit is the account's, and the broker needs its share.
const AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[group(id = "preview")]
#[command(after_help = DATABASE_HELP, mut_args(settings::Args::hide_serving))]
pub(in crate::cli) struct Args {
    /// The instance's id or name, or its cluster's name. With --new, the id that it is to have
    #[arg(required_unless_present_any = ["all", "new"])]
    instance: Option<String>,
    /// Every instance
    #[arg(long, conflicts_with_all = ["instance", "new"])]
    all: bool,
    /// A provision of --plan
    #[arg(long, requires = "plan")]
    new: bool,
    /// The plan to create or to move to, by name or id
    #[arg(short, long)]
    plan: Option<String>,
    #[command(flatten)]
    parameters: ParametersFlag,
    /// A repair: the instance's drift
    #[arg(long, conflicts_with_all = ["new", "plan", "source"])]
    repair: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "text", conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "The broker's settings")]
    settings: settings::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
    /// One instance's graph, with the steps that would act in colour
    Mermaid,
}

struct Previewer<'a> {
    args: &'a Args,
    settings: eks_broker_plans::Settings,
    cloud: Provisioner,
    catalog: Catalog,
    parameters: Parameters,
    prices: RegionalPrices,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        ensure!(
            !(self.all && self.format == Format::Mermaid),
            "--format mermaid draws one graph. Name an instance in place of --all"
        );
        let pak = self.settings.pak.open()?;
        let settings = self.settings.cloud(pak.charts)?;
        let parameters = self.parameters.read()?;
        let validator = self.settings.dns.validator()?;
        let cloud = Provisioner::new(settings.clone(), validator).await?;
        let previewer = Previewer {
            args: &self,
            catalog: pak.catalog,
            prices: self.prices(&cloud).await?,
            cloud,
            settings,
            parameters,
        };
        let instances = if self.new {
            vec![previewer.provision().await?]
        } else {
            previewer.existing().await?
        };
        let previews = FleetPreview::from(instances);
        let text = match self.format {
            Format::Text | Format::Json => previews.text(),
            Format::Markdown => previews.markdown(),
            Format::Mermaid => previews.mermaid(),
        };
        let json = self.output.json || self.format == Format::Json;
        Output { json }.show(&previews, &text)?;
        Ok(ExitCode::from(u8::from(previews.problems > 0)))
    }

    /// The operator's files, or else the broker's own where there is a database.
    async fn prices(&self, cloud: &Provisioner) -> Result<RegionalPrices> {
        let mut all = RegionalPrices::default();
        if !self.new {
            let mut session = attach(&self.settings.database).await?.session().await?;
            for at in cloud.locations() {
                session.prices(&at.region).await?.into_iter().for_each(|it| all.set(it));
            }
        }
        self.settings.prices.read_for(cloud.locations())?.into_iter().for_each(|it| all.set(it));
        Ok(all)
    }
}

impl Previewer<'_> {
    /// It needs no database, so it can run where a pak is reviewed.
    async fn provision(&self) -> Result<InstancePreview> {
        let id = self.args.instance.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let plan = self.plan(self.catalog.services())?;
        let context = ProvisionContext {
            instance_id: &id,
            parent_zone: &self.settings.parent_zone,
            egress_cidrs: &self.settings.egress_cidrs,
        };
        let plan = &plan
            .context("--new needs --plan")?
            .located(self.cloud.locations())
            .map_err(anyhow::Error::msg)?;
        let target = Target {
            labels: [(labels::INSTANCE_ID.to_owned(), id.clone())].into(),
            ..Target::unowned(plan.resolve(&self.parameters, &context)?)
        };
        let locations = plan.locations_for(&self.parameters);
        let at = Rooms::new(&locations)
            .first(&self.cloud, &target.spec)
            .await
            .map_err(anyhow::Error::msg)?;
        if self.cloud.locations().len() > 1 {
            note(&format!("It would go to {at}."));
        }
        let cluster = self.cloud.at(&at).cluster_for(&id);
        let prices = match self.prices.of(&at.region) {
            Some(own) => Some(own.clone()),
            None => {
                let read = self.cloud.prices(&at.region).await;
                read.inspect_err(|why| note(&format!("cannot read AWS's prices: {why}"))).ok()
            }
        };
        self.updater(prices.as_ref())
            .caps
            .check_plan(Some(plan), None, &target.spec)
            .map_err(refusal)?;
        let preview = self.cloud.preview(&cluster, Vec::new(), None, &target).await;
        let quote = Quote::new(Some(plan), Some(&target.spec), None, prices.as_ref());
        Ok(InstancePreview {
            monthly_cost: Some(MonthlyCost::new(None, &quote)),
            graph: eks_broker_plans::mermaid(None, &target.spec, Some(&preview)),
            ..InstancePreview::new(&id, &id, Kind::Provision, preview)
        })
    }

    async fn existing(&self) -> Result<Vec<InstancePreview>> {
        let store = attach(&self.args.settings.database).await?;
        let reports = match &self.args.instance {
            Some(typed) => {
                let report = find::living(&store, typed).await?;
                let phase = report.instance.phase;
                ensure!(
                    phase == Phase::Ready,
                    "only a ready instance can be previewed, and {} is {phase}",
                    quoted(typed)
                );
                vec![report]
            }
            None => store.session().await?.fleet().await?,
        };
        let previews = reports.iter().map(|report| self.revision(&store, report));
        let previews = futures::stream::iter(previews).buffered(AT_ONCE);
        previews.try_collect().await
    }

    async fn revision(&self, store: &Store, report: &InstanceReport) -> Result<InstancePreview> {
        let instance = &report.instance;
        let cluster = &report.cluster;
        let previewed =
            |kind, preview| InstancePreview::new(&report.id, report.name(), kind, preview);
        let asked = if self.args.repair { Kind::Repair } else { Kind::Update };
        if instance.phase != Phase::Ready {
            return Ok(InstancePreview {
                skipped: Some(format!("it is {}", instance.phase)),
                ..previewed(asked, Preview::default())
            });
        }
        let task = match self.admitted_task(store, report).await {
            Ok(task) => task,
            Err(why) if self.args.all => return Ok(previewed(asked, refused(&why))),
            Err(why) => return Err(why),
        };
        if self.args.repair && store.session().await?.is_half_upgraded(&instance.cluster_id).await?
        {
            eprintln!(
                "{}: a repair is refused for now. {}",
                quoted(&report.id),
                crate::service::HALF_UPGRADED
            );
        }
        let tenant = store.session().await?.tenant(Some(&report.id)).await?;
        let revised = task.revision(cluster, tenant);
        let (revision, target) = revised.context("the cluster was never built")?;
        let mut preview = Preview::default();
        if !changes_only_broker_settings(&task, &revision, &target) {
            let mut session = store.session().await?;
            let attempts = session.attempts(&instance.cluster_id).await?;
            drop(session);
            preview =
                self.cloud.preview(&cluster.identity, attempts, Some(&revision), &target).await;
        }
        Ok(InstancePreview {
            monthly_cost: task.update_target().map(|to| self.monthly_cost(report, to)),
            changed_values: self
                .updater(self.prices_of(report))
                .changed_values(instance, cluster, &task),
            graph: eks_broker_plans::mermaid(Some(&revision), &target.spec, Some(&preview)),
            ..previewed(Kind::from(&task), preview)
        })
    }

    fn monthly_cost(&self, report: &InstanceReport, to: &UpdateTarget) -> MonthlyCost {
        let service = self.catalog.service(&report.instance.attributes.service_id);
        let from = report.cluster.spec.as_ref();
        let support = report.health.as_ref().and_then(|health| health.support.as_ref());
        let prices = self.prices_of(report);
        let before = Quote::new(report.plan(&self.catalog), from, support, prices);
        // A later version has dates of its own.
        let stays = from.is_some_and(|from| from.version_floor() == to.spec.version_floor());
        let plan = service.and_then(|service| service.plan(&to.plan_id));
        let after = Quote::new(plan, Some(&to.spec), support.filter(|_| stays), prices);
        MonthlyCost::new(Some(&before), &after)
    }

    async fn admitted_task(&self, store: &Store, report: &InstanceReport) -> Result<Task> {
        if let Some(why) = &report.left_alone {
            bail!("{why}");
        }
        let task = self.task(report)?;
        let mut session = store.session().await?;
        let checked = self.updater(self.prices_of(report)).check(
            &mut session,
            &report.instance,
            &report.cluster,
            &task,
        );
        checked.await.map_err(refusal)?;
        Ok(task)
    }

    /// With no change named, it is whatever brings the instance to the pak.
    fn task(&self, report: &InstanceReport) -> Result<Task> {
        if self.args.repair {
            return Ok(Task::Repair);
        }
        let service = self.catalog.service(&report.instance.attributes.service_id);
        let mut update = Update {
            plan_id: self.plan(service)?.map(|plan| plan.id.clone()),
            parameters: Some(self.parameters.clone()),
            ..Update::default()
        };
        if update.plan_id.is_none() && !self.args.parameters.is_given() {
            let plan = report.plan(&self.catalog);
            let plan = plan.context("Its plan is not in this pak. Move it to another first.")?;
            update.maintenance_version = Some(plan.maintenance_version());
        }
        let updater = self.updater(self.prices_of(report));
        updater.resolve(&report.id, &report.instance, &report.cluster, &update).map_err(refusal)
    }

    fn prices_of(&self, report: &InstanceReport) -> Option<&Prices> {
        self.prices.of(&report.cluster.identity.location.region)
    }

    fn updater<'a>(&'a self, prices: Option<&'a Prices>) -> Updater<'a> {
        let per_organization = self.args.settings.max_monthly_cost_per_org;
        let caps = Caps { prices, per_organization };
        Updater { catalog: &self.catalog, egress_cidrs: &self.settings.egress_cidrs, caps }
    }

    /// The one that `--plan` names.
    fn plan<'a>(&self, among: impl IntoIterator<Item = &'a Service>) -> Result<Option<&'a Plan>> {
        let Some(typed) = self.args.plan.as_deref().map(str::trim) else {
            return Ok(None);
        };
        let plans = among.into_iter().flat_map(|s| &s.plans).collect_vec();
        let fits = |plan: &&&Plan| plan.name == typed || plan.id == typed;
        match plans.iter().filter(fits).at_most_one() {
            Ok(Some(plan)) => Ok(Some(plan)),
            Ok(None) => bail!(
                "there is no plan {}. Choose one of: {}",
                quoted(typed),
                plans.iter().map(|plan| &plan.name).join(", ")
            ),
            Err(_) => bail!("several services have a plan {}. Give its id", quoted(typed)),
        }
    }
}

fn refused(why: &anyhow::Error) -> Preview {
    let problem = Problem {
        step: steps::REQUEST.to_owned(),
        kind: ProblemKind::Refused,
        message: format!("{why:#}"),
    };
    Preview { changes: Vec::new(), problems: vec![problem] }
}
