//! The control plane, on its network.

pub(crate) mod access_entry;
pub(crate) mod addon_offer;
pub(crate) mod admin_access;
pub(crate) mod cluster;
pub(crate) mod cluster_config;
pub(crate) mod cluster_rules;
pub(crate) mod eks_update;
pub(crate) mod foreign_access;
pub(crate) mod log_group;
pub(crate) mod oidc;
pub(crate) mod record_stamp;
pub(crate) mod retained_logs;
pub(crate) mod secrets_key;
pub(crate) mod version;

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle, PreviewFallback, StepId};

use self::cluster::ControlPlane;
use self::log_group::Logs;
use self::oidc::Issuer;
use crate::aws::availability::Machines;
use crate::aws::iam_role;
use crate::aws::identity::Identity;
use crate::components::kube::connection::{self, Kube};
use crate::components::kube::namespaces;
use crate::components::network::subnet::Subnets;
use crate::components::network::{self, Routed};
use crate::operations::preflight::Checked;
use crate::operations::update::Revision;
use crate::operations::upgrade;
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::{Aws, K8s};

/// What the other parts build on.
pub(crate) struct Base {
    pub spec: Arc<ClusterSpec>,
    pub identity: Handle<Identity>,
    pub machines: Handle<Machines>,
    pub subnets: Handle<Subnets>,
    pub public_routes: StepId,
    pub private_routes: StepId,
    pub workload_logs: Handle<Logs>,
    pub cluster: Handle<ControlPlane>,
    /// After this step the cluster is `ACTIVE`, and stays so.
    pub settled: StepId,
    pub issuer: Handle<Issuer>,
    pub kube: Handle<Kube>,
    /// The tenant's, and those of `k8s::namespaces`.
    pub namespaces: StepId,
}

impl Base {
    pub fn spec(&self) -> Given<Arc<ClusterSpec>> {
        Given(self.spec.clone())
    }
}

pub(crate) fn add(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
    checked: &Checked,
) -> Base {
    let spec = Arc::new(spec.clone());
    let cidrs = || Given(spec.all_control_plane_ingress_cidrs());
    let days = || Given((spec.log_retention_days, spec.retain_logs));

    let Routed {
        subnets,
        public_routes,
        private_routes,
    } = network::add(g, &spec, &checked.ground, &checked.machines);

    let workload_logs = g
        .step(Aws, "workload-logs", days(), log_group::ensure_workloads)
        .handle();
    let logs = g
        .step(
            Aws,
            "control-plane-logs",
            days(),
            log_group::ensure_control_plane,
        )
        .id();
    let role = g
        .step(
            Aws,
            "cluster-role",
            (identity, Given(spec.clone())),
            |cx, (id, spec)| iam_role::ensure(cx, cluster::role(&id, &spec)),
        )
        .handle();
    let key = spec.secrets_key.then(|| {
        g.step(Aws, "secrets-key", (identity, &role), secrets_key::ensure)
            .handle()
    });
    // A revision never creates the cluster, so there the key comes to it afterwards.
    let (first_key, later_key) = match revision {
        None => (key, None),
        Some(_) => (None, key),
    };
    let inputs = (
        (&role, first_key.as_ref()),
        &subnets,
        &checked.version,
        cidrs(),
    );
    let cluster = g
        .step(Aws, "control-plane", inputs, cluster::ensure)
        .after([logs], "or EKS makes a group that never expires")
        .deadline(Duration::from_mins(40))
        .handle();
    let configured = g
        .step(
            Aws,
            "cluster-config",
            (&cluster, cidrs()),
            cluster_config::ensure,
        )
        .preview_fallback(PreviewFallback::Idle)
        .deadline(Duration::from_mins(30))
        .id();
    let encrypted = later_key.map(|key| {
        g.step(Aws, "encryption", (&cluster, &key), secrets_key::associate)
            .after([configured], "EKS takes one update at a time")
            .deadline(Duration::from_mins(90))
            .id()
    });
    g.step(Aws, "cluster-rules", &cluster, cluster_rules::ensure)
        .preview_fallback(PreviewFallback::Idle);
    let admins = checked.admins.as_ref().map(|admins| {
        g.step(
            Aws,
            "admin-access",
            (identity, admins),
            admin_access::ensure,
        )
        .after([cluster.id], "they are part of the cluster")
        .id()
    });
    let admitted = g
        .step(Aws, "broker-access", identity, access_entry::ensure)
        .after([cluster.id], "it is part of the cluster")
        .id();
    g.step(
        Aws,
        "former-brokers",
        &cluster,
        access_entry::revoke_former_brokers,
    )
    .after(
        admins.into_iter().chain([admitted]),
        "those who stay must be known",
    )
    .preview_fallback(PreviewFallback::Idle);
    let issuer = g
        .step(Aws, "oidc-provider", (identity, &cluster), oidc::ensure)
        .handle();

    let kube = g
        .step(K8s, "kubernetes-api", &cluster, connection::connect)
        .after([configured, admitted], "the API must let the broker in")
        .after(encrypted, "what is written next is to be under the key")
        .preview_fallback(PreviewFallback::Idle)
        .handle();
    let cluster = match revision.filter(|revision| revision.changes_versions(&spec)) {
        Some(_) => g
            .step(
                Aws,
                "versions",
                (&kube, Given(spec.clone())),
                upgrade::ensure,
            )
            .after([private_routes], "new nodes and pods pull images")
            .deadline(Duration::from_mins(upgrade::MINUTES))
            .handle(),
        None => cluster,
    };
    let inputs = (&kube, Given(spec.clone()));
    let namespaces = g.step(K8s, "namespaces", inputs, namespaces::ensure).id();
    Base {
        spec,
        identity: identity.clone(),
        machines: checked.machines.clone(),
        subnets,
        public_routes,
        private_routes,
        workload_logs,
        cluster,
        settled: encrypted.unwrap_or(configured),
        issuer,
        kube,
        namespaces,
    }
}
