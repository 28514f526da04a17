//! Runs one component's steps against the sandbox, with no control plane.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use eks_broker_catalog::{Catalog, ClusterSpec, ProvisionContext};
use eks_broker_dnssec::Validator;
use eks_broker_e2e::Sandbox;
use eks_broker_engine::{Attempt, Handle, Journal, JournalError};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::aws::{Identity, identity};
use crate::components::dns::{Parent, parent};
use crate::components::network::{self, Routed};
use crate::operations::cleanup::cleanup;
use crate::operations::preflight::add_offers;
use crate::scope::connections::Connections;
use crate::scope::{Aws, Environment, Stage, Steps};
use crate::{Cluster, ClusterJournal, Governance, Pacing, Progress, Provisioner, Run, Settings};

pub(crate) struct Rig {
    pub sandbox: Sandbox,
    /// That of the plan `managed-nodes`, for a test to change.
    pub spec: ClusterSpec,
    provisioner: Provisioner,
    journal: Arc<MemoryJournal>,
    runtime: Runtime,
}

/// What preflight gives a component.
pub(crate) struct Preflight {
    pub spec: Arc<ClusterSpec>,
    pub identity: Handle<Identity>,
}

impl Preflight {
    pub fn parent_zone(&self, g: &mut Steps) -> Handle<Parent> {
        g.step(Stage::Preflight, "parent-zone", (), parent::find_signed).handle()
    }

    pub fn network(&self, g: &mut Steps) -> Routed {
        let (_, machines) = add_offers(g, &self.spec, &self.identity, true);
        let source = network::check(g, &self.spec, &machines);
        network::add(g, &self.spec, &source, &machines)
    }
}

impl Rig {
    pub fn start() -> Self {
        let sandbox = Sandbox::start();
        let runtime = Runtime::new().unwrap();
        let environment = runtime.block_on(environment(sandbox.env()));
        let context = ProvisionContext {
            instance_id: "team",
            parent_zone: sandbox.zone(),
            egress_cidrs: &BTreeSet::new(),
        };
        let catalog = Catalog::built_in().unwrap();
        let mut plans = catalog.services()[0].plans.iter();
        let plan = plans.find(|plan| plan.name == "managed-nodes").unwrap();
        Self {
            spec: plan.resolve(&Default::default(), &context).unwrap(),
            provisioner: Provisioner(Arc::new(environment)),
            journal: Arc::default(),
            sandbox,
            runtime,
        }
    }

    /// Runs the steps that `add` adds, and cleanup after them. A second run must change nothing.
    #[track_caller]
    pub fn build(&self, add: impl Fn(&mut Steps, &Preflight)) {
        self.converge(&add);
        let changes = self.sandbox.changes().len();
        self.converge(&add);
        let more = self.sandbox.changes().split_off(changes);
        assert!(more.is_empty(), "a second run changed {more:#?}");
    }

    /// The next call of that operation takes effect, and its reply is lost.
    pub fn lose_reply(&self, operation: &str) {
        self.sandbox.fault(json!({"action": "drop", "operation": operation, "count": 1}));
    }

    /// A list in an answer, such as the `Vpcs` of `ec2:DescribeVpcs`.
    pub fn list(&self, action: &str, field: &str) -> Vec<Value> {
        serde_json::from_value(self.sandbox.aws(action, json!({}))[field].take()).unwrap()
    }

    /// A whole deprovision, which must leave nothing.
    #[track_caller]
    pub fn tear_down(self) -> Sandbox {
        let deletion = self.provisioner.deprovision(self.run(), None);
        self.runtime.block_on(deletion).unwrap();
        self.sandbox.assert_clean();
        self.sandbox
    }

    #[track_caller]
    fn converge(&self, add: impl Fn(&mut Steps, &Preflight)) {
        let mut g = Steps::new();
        let identity = g.step(Stage::Preflight, "identity", (), identity::check).handle();
        add(&mut g, &Preflight { spec: Arc::new(self.spec.clone()), identity });
        let built = g.ends();
        g.cleanup(|g| cleanup(g, &built, "what is kept must be known first"));
        let run = self.run();
        let scope = self.provisioner.scope(&run.cluster);
        let options = self.provisioner.run_options(run.requested_at, true);
        self.runtime.block_on(run.walk(&g, scope, options)).unwrap();
    }

    fn run(&self) -> Run {
        let caller = self.sandbox.aws("sts:GetCallerIdentity", json!({}));
        let account = caller["Account"].as_str().map(str::to_owned);
        Run {
            cluster: Cluster { account, ..self.provisioner.cluster_for("team") },
            requested_at: Timestamp::now(),
            journal: self.journal.clone(),
        }
    }
}

/// With the broker's own role, so that a call that its policies lack is denied.
async fn environment(env: &BTreeMap<String, String>) -> Environment {
    let pacing = Pacing {
        poll_interval: Duration::from_millis(200),
        settle_time: Duration::from_secs(1),
        blocked_limit: Duration::from_secs(20),
        delegation_ttl: Duration::from_secs(1),
        route53_rate: env["EKS_BROKER_ROUTE53_RATE"].parse().unwrap(),
        ..Pacing::default()
    };
    let token = env.get("AWS_SESSION_TOKEN").cloned();
    let credentials = Credentials::new(
        &env["AWS_ACCESS_KEY_ID"],
        &env["AWS_SECRET_ACCESS_KEY"],
        token,
        None,
        "sandbox",
    );
    let loader = aws_config::defaults(BehaviorVersion::latest())
        .empty_test_environment()
        .endpoint_url(&env["AWS_ENDPOINT_URL"])
        .region(Region::new(env["AWS_REGION"].clone()))
        .credentials_provider(credentials);
    let anchor = Path::new(&env["EKS_BROKER_DNS_TRUST_ANCHOR"]);
    let validator = Validator::new(Some(&env["EKS_BROKER_DNS_RESOLVERS"]), Some(anchor)).unwrap();
    let aws = Aws::load(loader, &pacing).await.unwrap();
    let settings = Settings {
        accounts: Arc::default(),
        deployment: env["EKS_BROKER_DEPLOYMENT"].clone(),
        parent_zone: env["AWS_ZONE"].clone(),
        egress_cidrs: BTreeSet::new(),
        held_charts: Default::default(),
        charts_dir: None,
        image_registry: None,
        governance: Governance {
            permissions_boundary: env.get("EKS_BROKER_PERMISSIONS_BOUNDARY").cloned(),
            workload_boundary: None,
            role_path: "/".to_owned(),
            extra_tags: BTreeMap::new(),
        },
        pacing,
    };
    let connections = Connections::new(aws, &settings.accounts, &settings.deployment, &pacing);
    Environment::new(settings, connections.unwrap(), validator)
}

#[derive(Default)]
struct MemoryJournal(Mutex<BTreeMap<(String, String), Attempt>>);

#[async_trait]
impl Journal<Stage> for MemoryJournal {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        Ok(self.0.lock().unwrap().values().cloned().collect())
    }

    async fn record(&self, attempt: &Attempt) -> Result<(), JournalError> {
        let key = (attempt.step.clone(), attempt.change.clone());
        self.0.lock().unwrap().insert(key, attempt.clone());
        Ok(())
    }

    async fn report(&self, _: &Progress) -> Result<(), JournalError> {
        Ok(())
    }
}

#[async_trait]
impl ClusterJournal for MemoryJournal {
    async fn pin_account(&self, _: &str) -> Result<(), JournalError> {
        Ok(())
    }
}
