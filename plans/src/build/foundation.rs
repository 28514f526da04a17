//! The control plane, on its network.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;

use super::network::{self, Routed};
use super::preflight::Checked;
use crate::aws::availability::Machines;
use crate::aws::control_plane::{self, ControlPlane};
use crate::aws::identity::Identity;
use crate::aws::log_group::{self, Logs};
use crate::aws::oidc::{self, Issuer};
use crate::aws::subnet::Subnets;
use crate::aws::{access_entry, admin_access, cluster_config, cluster_rules, role, secrets_key};
use crate::k8s::{Kube, connection, namespaces};
use crate::site::Steps;
use crate::step::Stage::{Aws, K8s};
use crate::step::{Given, Handle, PreviewFallback, StepId};
use crate::{Revision, upgrade};

/// What the other parts build on.
pub(super) struct Base {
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

pub(super) fn add(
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
            |cx, (id, spec)| role::ensure(cx, control_plane::role(&id, &spec)),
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
        .step(Aws, "control-plane", inputs, control_plane::ensure)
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
