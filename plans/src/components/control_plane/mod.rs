//! The EKS cluster, who may reach it, its key and its logs.

pub(crate) mod access_entry;
pub(crate) mod addon_offer;
pub(crate) mod admin_access;
pub(crate) mod cluster;
pub(crate) mod cluster_config;
pub(crate) mod cluster_rules;
pub(crate) mod eks_update;
pub(crate) mod foreign_access;
pub(crate) mod inventory;
pub(crate) mod log_group;
pub(crate) mod logs_key;
pub(crate) mod oidc;
pub(crate) mod ownership;
pub(crate) mod permissions;
pub(crate) mod record_stamp;
pub(crate) mod retained_logs;
pub(crate) mod secrets_key;
pub(crate) mod version;

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle, PreviewFallback, StepId};

use self::access_entry::Admin;
pub(crate) use self::cluster::ControlPlane;
pub(crate) use self::eks_update::Standing;
pub(crate) use self::log_group::Logs;
pub(crate) use self::oidc::Issuer;
pub(crate) use self::record_stamp::Stamp;
use crate::aws::{Bill, Rate};
use crate::aws::{Identity, KeyArn, iam_role};
use crate::components::network::Subnets;
use crate::scope::Stage::Aws;
use crate::scope::{Revision, Steps, step_names};

pub(crate) struct ControlPlaneSteps {
    pub cluster: Handle<ControlPlane>,
    pub issuer: Handle<Issuer>,
    pub workload_logs: Handle<Logs>,
    pub logs_key: Option<Handle<KeyArn>>,
    /// After these two, the API lets the broker in.
    pub configured: StepId,
    pub admitted: StepId,
    /// The step that gives a cluster that exists its key.
    pub encrypted: Option<StepId>,
}

pub(crate) fn add(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &Arc<ClusterSpec>,
    identity: &Handle<Identity>,
    subnets: &Handle<Subnets>,
    version: &Handle<String>,
    admins: Option<&Handle<Vec<Admin>>>,
) -> ControlPlaneSteps {
    let cidrs = || Given(spec.all_control_plane_ingress_cidrs());
    let logs_key =
        spec.logs_key.then(|| g.step(Aws, "logs-key", identity, logs_key::ensure).handle());
    let workload_logs = log_group::add(g, "workload-logs", log_group::WORKLOADS, spec, &logs_key);
    let logs =
        log_group::add(g, "control-plane-logs", log_group::CONTROL_PLANE, spec, &logs_key).id;
    let role = iam_role::add(
        g,
        step_names::CLUSTER_ROLE,
        (identity, Given(spec.clone())),
        |_, (id, spec)| cluster::role(&id, &spec),
    );
    let key = spec
        .secrets_key
        .then(|| g.step(Aws, "secrets-key", (identity, &role), secrets_key::ensure).handle());
    // A revision never creates the cluster, so there the key comes to it afterwards.
    let (first_key, later_key) = match revision {
        None => (key, None),
        Some(_) => (None, key),
    };
    let inputs = ((&role, first_key.as_ref()), subnets, version, cidrs());
    let cluster = g
        .step(Aws, step_names::CONTROL_PLANE, inputs, cluster::ensure)
        .after([logs], "or EKS makes a group that never expires")
        .deadline(Duration::from_mins(40))
        .handle();
    let configured = g
        .step(Aws, "cluster-config", (&cluster, cidrs()), cluster_config::ensure)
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
    let admins = admins.map(|admins| {
        g.step(Aws, "admin-access", (identity, admins), admin_access::ensure)
            .after([cluster.id], "they are part of the cluster")
            .id()
    });
    let admitted = g
        .step(Aws, "broker-access", identity, access_entry::ensure)
        .after([cluster.id], "it is part of the cluster")
        .id();
    g.step(Aws, "former-brokers", &cluster, access_entry::revoke_former_brokers)
        .after(admins.into_iter().chain([admitted]), "those who stay must be known")
        .preview_fallback(PreviewFallback::Idle);
    let issuer = g.step(Aws, oidc::STEP, (identity, &cluster), oidc::ensure).handle();

    ControlPlaneSteps { cluster, issuer, workload_logs, logs_key, configured, admitted, encrypted }
}

pub(crate) fn costs(bill: &mut Bill, spec: &ClusterSpec, is_in_extended_support: bool) {
    bill.fixed("EKS control plane", 1, Rate::EksClusterHour);
    if is_in_extended_support {
        bill.fixed("Extended support for its Kubernetes version", 1, Rate::EksExtendedSupportHour);
    } else {
        bill.leave_out("EKS's surcharge for a Kubernetes version past standard support");
    }
    bill.fixed("KMS key for Secrets", spec.secrets_key.into(), Rate::KmsKeyMonth);
    bill.fixed("KMS key for logs", spec.logs_key.into(), Rate::KmsKeyMonth);
    bill.leave_out("logs");
}
