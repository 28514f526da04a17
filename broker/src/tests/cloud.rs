//! A cloud that does as a test tells it, and notices two workers on one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use eks_broker_catalog::ClusterSpec;
use eks_broker_catalog::Location;
use eks_broker_dnssec::{Break, BreakKind, Chain};
use eks_broker_plans::{
    AccessError, Attempt, Backup, BackupCheck, BackupId, BackupKind, BackupSource, BackupState,
    BindingRecord, Cluster, ClusterBackups, Condition, ConditionKind, ConditionStatus, Credentials,
    DomainCheck, Effect, Expiry, Heartbeat, Intent, PlannedChange, Preview, Problem, Restorable,
    Revision, Run, SigningKey, Stopped, Support, Target, Token, TokenName, Trace,
};
use serde_json::json;

use crate::cloud::{Access, CloudError, Clusters};
use crate::model::{InstanceId, Kind};

/// A plan has only the first, unless it names accounts.
static LOCATIONS: LazyLock<[Location; 4]> = LazyLock::new(|| {
    [
        ("broker", "us-west-2"),
        ("first", "us-west-2"),
        ("second", "us-west-2"),
        ("second", "us-east-2"),
    ]
    .map(|(account, region)| Location { account: account.into(), region: region.into() })
});

pub(crate) fn cluster(name: &str) -> Cluster {
    Cluster {
        name: name.into(),
        account: None,
        location: LOCATIONS[0].clone(),
        parent_zone: "example.gov".into(),
        deployment: "test".into(),
    }
}

pub(crate) fn attempt(step: &str, change: &str, nonce: &str) -> Attempt {
    let stored = json!({
        "step": step, "change": change, "nonce": nonce, "at": "2026-01-01T00:00:00Z", "outcome": "unknown", "repeated": false,
    });
    serde_json::from_value(stored).unwrap()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Act {
    #[default]
    Succeed,
    /// Until told otherwise.
    Hang,
    Fail,
    /// Fails before it has changed anything.
    Refuse,
    Panic,
    OutOfReach,
    BrokenChain,
}

#[derive(Default)]
pub(super) struct World {
    acts: BTreeMap<(String, String), Act>,
    /// Each call, as "kind cluster".
    pub calls: Vec<String>,
    pub clusters: BTreeSet<String>,
    /// The clusters that a provision or deprovision is working on.
    pub busy: BTreeSet<String>,
    pub overlaps: usize,
    pub has_accounts: bool,
    /// The accounts in which a check hangs.
    pub stalled: BTreeSet<String>,
    /// For how many more clusters, by account.
    pub room: BTreeMap<String, u32>,
    /// Those that have compute, though they are to be hibernated.
    pub running: BTreeSet<String>,
    pub prices: Option<eks_broker_plans::Prices>,
    /// The instance that each cluster is tagged with, where a test says so.
    pub tenants: BTreeMap<String, String>,
    pub drifted: BTreeSet<String>,
    pub unfenced: BTreeSet<String>,
    /// Why, by the name of the cluster.
    pub unhealthy: std::collections::BTreeMap<String, String>,
    /// What each update, upgrade and repair was given.
    pub revisions: Vec<(Revision, Target)>,
    /// By cluster and binding id.
    pub tokens: BTreeMap<(String, String), String>,
    pub backups: BTreeMap<String, ClusterBackups>,
    /// The backup that each cluster was filled from.
    pub restored: BTreeMap<String, BackupId>,
}

impl World {
    pub(super) fn add_backup(&mut self, id: BackupId) {
        let found = self.backups.entry(id.cluster.clone()).or_default();
        found.cluster = id.cluster.clone();
        found.labels.insert(crate::model::labels::SPACE_GUID.into(), "space".into());
        let backup = Backup {
            kind: id.kind,
            id,
            state: BackupState::Complete,
            created_at: jiff::Timestamp::now(),
            expires_at: None,
            size_bytes: 1,
            resources: Vec::new(),
            problem: None,
        };
        found.backups.insert(0, backup);
    }
}

#[derive(Default)]
pub(super) struct ScriptedCloud(Mutex<World>);

struct Busy<'a>(&'a ScriptedCloud, String);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.world().busy.remove(&self.1);
    }
}

impl ScriptedCloud {
    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// A cluster is named after its instance's id, and `*` is any other. A sweep acts as a deprovision.
    pub(super) fn will(&self, kind: Kind, cluster: &str, act: Act) {
        self.world().acts.insert((kind.to_string(), cluster.into()), act);
    }

    pub(super) fn calls(&self, call: &str) -> usize {
        self.world().calls.iter().filter(|made| *made == call).count()
    }

    fn act_now(&self, kind: Kind, cluster: &str) -> Act {
        let world = self.world();
        let of = |name: &str| world.acts.get(&(kind.to_string(), name.into())).copied();
        of(cluster).or(of("*")).unwrap_or_default()
    }

    async fn act(&self, kind: Kind, cluster: &str) -> Act {
        self.world().calls.push(format!("{kind} {cluster}"));
        while self.act_now(kind, cluster) == Act::Hang {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.act_now(kind, cluster)
    }

    async fn operate(&self, kind: Kind, run: &Run) -> Result<(), Stopped> {
        let name = &run.cluster.name;
        let alone = self.world().busy.insert(name.clone());
        self.world().overlaps += usize::from(!alone);
        let _busy = Busy(self, name.clone());
        run.journal.pin_account("111122223333").await.map_err(Stopped::Journal)?;
        if self.act_now(kind, name) != Act::Refuse {
            let mut made = json!(attempt("vpc", &kind.to_string(), "n"));
            made["requested_at"] = json!(run.requested_at);
            run.journal.record(&serde_json::from_value(made).unwrap()).await?;
        }
        if kind == Kind::Provision {
            self.world().clusters.insert(name.clone());
        }
        match self.act(kind, name).await {
            Act::Succeed => Ok(()),
            Act::Panic => panic!("as the test asked"),
            _ => Err(Stopped::Failed(format!("scripted failure {}", "x".repeat(2000)))),
        }
    }
}

fn key(access: Access<'_>) -> (String, String) {
    (access.cluster.name.clone(), access.binding_id.to_string())
}

fn access_result(act: Act) -> Result<(), AccessError> {
    match act {
        Act::Succeed => Ok(()),
        Act::OutOfReach => Err(AccessError::NotYet("out of reach".into())),
        _ => Err(AccessError::Failed("scripted failure".into())),
    }
}

#[async_trait]
impl Clusters for ScriptedCloud {
    fn locations(&self) -> &[Location] {
        &LOCATIONS[..if self.world().has_accounts { LOCATIONS.len() } else { 1 }]
    }

    fn cluster_for(&self, instance_id: &str, at: &Location) -> Cluster {
        Cluster { location: at.clone(), ..cluster(instance_id) }
    }

    async fn room_for(&self, _: &ClusterSpec, at: &Location) -> Result<NonZeroU32, CloudError> {
        let mut world = self.world();
        world.calls.push(format!("room {}", at.account));
        let room = world.room.get(&at.account).copied().unwrap_or(100);
        NonZeroU32::new(room).ok_or(CloudError::Failed("it is full".into()))
    }

    async fn provision(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        self.world()
            .restored
            .extend(target.restore.clone().map(|id| (run.cluster.name.clone(), id)));
        self.operate(Kind::Provision, &run).await?;
        Ok(format!("built with {:?}", target.labels))
    }

    async fn update(&self, run: Run, by: &Revision, target: &Target) -> Result<String, Stopped> {
        self.world().revisions.push((by.clone(), target.clone()));
        let kind = match by.intent {
            Intent::Update => Kind::Update,
            Intent::Upgrade => Kind::Upgrade,
            Intent::Repair => Kind::Repair,
        };
        let ended = self.operate(kind, &run).await;
        let mut last = json!({
            "blocked": false, "stage": "verify", "done": 1, "total": 1, "activity": "", "since": "2026-01-01T00:00:00Z",
        });
        if self.act_now(kind, &run.cluster.name) == Act::Refuse {
            last["steps"] = json!([{"name": "ownership", "stage": "preflight", "state": "failed"}]);
        }
        let last = serde_json::from_value(last).unwrap();
        run.journal.report(&last).await?;
        ended?;
        self.world().drifted.remove(&run.cluster.name);
        Ok("revised".into())
    }

    async fn hand_over(&self, run: Run, _: &ClusterSpec, to: &Target) -> Result<String, Stopped> {
        let name = &run.cluster.name;
        self.world().calls.push(format!("hand over {name}"));
        self.operate(Kind::Update, &run).await?;
        Ok(format!("{name} handed over at {}", to.spec.subdomain))
    }

    async fn serves_another(
        &self,
        cluster: &Cluster,
        than: Option<&InstanceId>,
    ) -> Result<bool, CloudError> {
        let tenant = self.world().tenants.get(&cluster.name).cloned();
        Ok(tenant.is_some_and(|tenant| Some(&tenant.into()) != than))
    }

    async fn rename(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        self.operate(Kind::Rename, &run).await?;
        Ok(format!("tagged with {:?}", target.labels))
    }

    async fn conditions(&self, cluster: &Cluster, _: &ClusterSpec, _: Heartbeat) -> Vec<Condition> {
        let (status, message) = match self.world().unhealthy.get(&cluster.name) {
            Some(why) => (ConditionStatus::Unhealthy, why.clone()),
            None => (ConditionStatus::Healthy, "all run".to_owned()),
        };
        let kind = ConditionKind::Workloads;
        vec![Condition { kind, status, message }]
    }

    async fn is_fenced(&self, cluster: &Cluster, _: &ClusterSpec) -> bool {
        let mut world = self.world();
        world.calls.push(format!("fence {}", cluster.name));
        !world.unfenced.contains(&cluster.name)
    }

    async fn widened_access(&self, _: &Cluster, _: &ClusterSpec) -> Vec<Problem> {
        Vec::new()
    }

    async fn prices(&self, _: &str) -> Result<eks_broker_plans::Prices, CloudError> {
        let mut world = self.world();
        world.calls.push("prices".into());
        world.prices.clone().ok_or(CloudError::Timeout)
    }

    async fn tag_nodes(&self, _: &Cluster, _: &Target) -> Result<(), CloudError> {
        Ok(())
    }

    async fn follow_schedule(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        let kind = if target.spec.hibernated { Kind::Hibernate } else { Kind::Wake };
        self.world().running.insert(run.cluster.name.clone());
        self.operate(kind, &run).await?;
        self.world().running.remove(&run.cluster.name);
        Ok("on schedule".into())
    }

    async fn finish_domains(&self, run: Run, _: &Target) -> Result<String, Stopped> {
        self.operate(Kind::Domains, &run).await.map(|()| "finished".into())
    }

    async fn check_domains(&self, _: &Cluster, _: &ClusterSpec) -> DomainCheck {
        DomainCheck::default()
    }

    async fn roll_key(&self, run: Run, _: &Target) -> Result<String, Stopped> {
        self.operate(Kind::RollKey, &run).await.map(|()| "rolled".into())
    }

    async fn retire_zone(&self, run: Run, subdomain: &str) -> Result<String, Stopped> {
        self.operate(Kind::RetireZone, &run).await.map(|()| format!("retired {subdomain}"))
    }

    async fn signing_key(&self, _: &Cluster, _: &ClusterSpec) -> Option<SigningKey> {
        None
    }

    async fn refresh_nodes(&self, run: Run) -> Result<String, Stopped> {
        self.operate(Kind::Refresh, &run).await?;
        Ok("refreshed".into())
    }

    async fn preview(
        &self,
        cluster: &Cluster,
        _: Vec<Attempt>,
        _: Option<&Revision>,
        target: &Target,
    ) -> Preview {
        self.world().calls.push(format!("preview {}", cluster.name));
        while self.world().stalled.contains(&cluster.location.account) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let world = self.world();
        let drifted = world.drifted.get(&cluster.name).map(|_| "vpc");
        let running = world.running.get(&cluster.name).filter(|_| target.spec.hibernated);
        let steps = drifted.into_iter().chain(running.map(|_| "hibernate"));
        let changes = steps.map(|step| PlannedChange {
            step: step.into(),
            effect: Effect::Change,
            summary: "fixing it".into(),
        });
        Preview { changes: changes.collect(), ..Preview::default() }
    }

    async fn chain_of_trust(&self, _: &Cluster, _: &ClusterSpec) -> Chain {
        Chain { links: Vec::new(), broken: None }
    }

    async fn version_support(&self, _: &Cluster) -> Result<Support, CloudError> {
        Ok(Support { version: "1.36".into(), standard_ends: None, extended_ends: None })
    }

    async fn back_up(
        &self,
        run: Run,
        kind: BackupKind,
        _: &BackupSource,
    ) -> Result<String, Stopped> {
        let cluster = &run.cluster.name;
        if self.act(Kind::Backup, cluster).await == Act::Fail {
            return Err(Stopped::Failed("The vault is locked.".into()));
        }
        self.world().add_backup(BackupId::new(cluster, kind, run.requested_at));
        Ok("The backup is complete.".into())
    }

    async fn check_backups(&self, _: &Cluster, _: &ClusterSpec, _: bool) -> BackupCheck {
        BackupCheck::default()
    }

    async fn clusters_with_backups(&self, _: &Location) -> Result<BTreeSet<String>, CloudError> {
        Ok(self.world().backups.keys().cloned().collect())
    }

    async fn owner_of_backups(
        &self,
        _: &Location,
        cluster: &str,
    ) -> Result<ClusterBackups, CloudError> {
        Ok(ClusterBackups { backups: Vec::new(), ..self.backups_of(&LOCATIONS[0], cluster).await? })
    }

    async fn backups_of(&self, _: &Location, cluster: &str) -> Result<ClusterBackups, CloudError> {
        Ok(self.world().backups.get(cluster).cloned().unwrap_or_default())
    }

    async fn restorable(&self, _: &Location, _: &BackupId) -> Result<Restorable, CloudError> {
        Ok(Restorable::default())
    }

    async fn restorable_now(&self, _: &Cluster, _: &ClusterSpec) -> Result<Restorable, CloudError> {
        Ok(Restorable::default())
    }

    async fn expire_backups(&self, _: &Location, _: &str) -> Result<(), CloudError> {
        Ok(())
    }

    async fn deprovision(&self, run: Run, _: Option<&BackupSource>) -> Result<String, Stopped> {
        self.operate(Kind::Deprovision, &run).await?;
        let mut world = self.world();
        world.clusters.remove(&run.cluster.name);
        world.tokens.retain(|(cluster, _), _| *cluster != run.cluster.name);
        Ok("The cluster and its zone are deleted.".into())
    }

    async fn delete_expired_logs(&self, _: &Location) -> Result<(), CloudError> {
        Ok(())
    }

    async fn write_record(&self, _: &Run, _: &Target) -> Result<bool, Stopped> {
        Ok(true)
    }

    async fn trace(
        &self,
        _: &Location,
        instance_id: &InstanceId,
        _: &[String],
        _: bool,
    ) -> Result<Option<Trace>, CloudError> {
        if self.act_now(Kind::Recover, instance_id) == Act::OutOfReach {
            return Err(CloudError::Failed("out of reach".into()));
        }
        Ok(self
            .world()
            .clusters
            .get(instance_id.as_str())
            .map(|name| Trace { cluster: cluster(name), resource: "its control plane".into() }))
    }

    async fn labelled_for(
        &self,
        _: &Location,
        _: &InstanceId,
        _: &[String],
    ) -> Result<Option<Trace>, CloudError> {
        Ok(None)
    }

    async fn bind(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        binding: &BindingRecord,
        patience: Duration,
    ) -> Result<Credentials, AccessError> {
        let access = Access {
            cluster,
            spec,
            binding_id: &binding.id.as_str().into(),
            binding: &binding.spec,
        };
        if self.act_now(Kind::Bind, &access.cluster.name) == Act::BrokenChain {
            return Err(AccessError::ChainBroken(Break {
                zone: "example.gov".into(),
                kind: BreakKind::NoDs,
                keys_cached_for: None,
                above: None,
                cause: "its parent has no DS".into(),
                cure: "add one".into(),
            }));
        }
        self.world().tokens.entry(key(access)).or_insert_with(|| uuid::Uuid::new_v4().to_string());
        access_result(self.act(Kind::Bind, &access.cluster.name).await)?;
        self.credentials(access, patience).await
    }

    async fn credentials(
        &self,
        access: Access<'_>,
        _: Duration,
    ) -> Result<Credentials, AccessError> {
        let token = self.world().tokens.get(&key(access)).cloned().ok_or(AccessError::Revoked)?;
        Ok(Credentials {
            kubeconfig: format!("token: {token}").into(),
            argocd_cluster_secret: None,
            token: Some(token.into()),
            logs: None,
            certificate_authority_data: "Y2E=".into(),
            server: "https://127.0.0.1".into(),
            namespace: access.binding.namespace.clone(),
            domain_name: access.spec.domain(&access.cluster.parent_zone),
            cluster_name: access.cluster.name.clone(),
            oidc_issuer: "https://127.0.0.1/id".into(),
            egress_ips: vec![],
            workload_roles: [].into(),
            expiry: Expiry::of(access.binding, "2030-01-01T00:00:00Z".parse().ok()),
        })
    }

    async fn revoke(
        &self,
        cluster: &Cluster,
        names: &[TokenName],
        _: Duration,
    ) -> Result<(), AccessError> {
        access_result(self.act(Kind::Revoke, &cluster.name).await)?;
        let is_named = |(of, id): &(String, String)| {
            *of == cluster.name && names.contains(&TokenName::of_binding(id))
        };
        self.world().tokens.retain(|key, _| !is_named(key));
        Ok(())
    }

    async fn tokens(
        &self,
        cluster: &Cluster,
        _: bool,
        _: Duration,
    ) -> Result<Vec<Token>, AccessError> {
        access_result(self.act_now(Kind::RevokeUnknown, &cluster.name))?;
        let world = self.world();
        let its = world.tokens.keys().filter(|(of, _)| *of == cluster.name);
        let token = |(_, id): &(String, String)| Token {
            name: TokenName::of_binding(id),
            created_at: None,
            binding: None,
        };
        Ok(its.map(token).collect())
    }

    async fn obstacle(&self, _: &Cluster, _: Duration) -> Option<String> {
        None
    }
}
