//! Fully resolved requests. These types are stored, so their serialised form is a promise.

pub(crate) mod safeguards;
pub(crate) mod stored;
pub(crate) mod terms;

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::plan_settings::additions::Additions;
use crate::plan_settings::compute::NodePool;
use crate::plan_settings::gitops::Gitops;
use crate::plan_settings::google_identity::GoogleIdentity;
use crate::plan_settings::ip_family::{IpFamily, Ipv6Cidrs};
use crate::plan_settings::network::Network;
use crate::plan_settings::pod_security::PodSecurity;
use crate::plan_settings::pod_sizes::PodSizes;
use crate::plan_settings::quota::Quota;
use crate::plan_settings::registries::AllowedRegistries;
use crate::plan_settings::workload_identities::WorkloadIdentity;
use crate::values::digest::Digest;
use crate::values::version::KubernetesVersion;
use crate::values::window::MaintenanceWindow;
use safeguards::Safeguard;
use terms::Terms;

/// Everything that decides what one cluster looks like.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterSpec {
    /// One lower-case DNS label under the parent zone.
    pub subdomain: String,
    /// A floor, since EKS may upgrade by itself. `None` is EKS's default at creation.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Who may reach the cluster's API, besides the broker.
    pub control_plane_ingress_cidrs: BTreeSet<Ipv4Net>,
    /// The tenant's namespaces, `default` among them.
    pub namespaces: BTreeSet<String>,
    pub compute: Compute,
    /// Who may reach the load balancer.
    pub ingress_cidrs: BTreeSet<Ipv4Net>,
    /// Where tenant pods may connect to, beyond what they need in the cluster.
    pub egress_cidrs: BTreeSet<Ipv4Net>,
    #[serde(default)]
    pub ip_family: IpFamily,
    #[serde(default)]
    pub ipv6_cidrs: Ipv6Cidrs,
    #[serde(default)]
    pub network: Network,
    #[serde(default)]
    pub workload_identities: Vec<WorkloadIdentity>,
    #[serde(default)]
    pub gcp_workload_identity: Option<GoogleIdentity>,
    #[serde(default)]
    pub pod_sizes: Option<PodSizes>,
    #[serde(default)]
    pub allowed_registries: AllowedRegistries,
    #[serde(default)]
    pub pod_security: PodSecurity,
    #[serde(default, skip_serializing_if = "Quota::is_empty")]
    pub quota: Quota,
    pub efs: bool,
    pub scanning: bool,
    pub operators: BTreeSet<Operator>,
    #[serde(default)]
    pub additions: Additions,
    #[serde(default)]
    pub secrets_store: bool,
    #[serde(default)]
    pub gitops: Option<Gitops>,
    pub log_retention_days: u16,
    pub pins: Pins,
    /// The plan's, as of the provision or the last upgrade.
    #[serde(default)]
    pub minimum_kubernetes_version: Option<KubernetesVersion>,
    /// The plan's, as of the provision or the last upgrade.
    #[serde(default, skip_serializing_if = "Terms::is_empty")]
    pub terms: Terms,
    #[serde(default)]
    pub deletion_protection: bool,
    /// When nodes get the newest image. `None` is never.
    #[serde(default)]
    pub maintenance_window: Option<MaintenanceWindow>,
    #[serde(default)]
    pub secrets_key: bool,
    #[serde(default)]
    pub retain_logs: bool,
    /// The ARNs of IAM roles and users.
    #[serde(default)]
    pub admin_principals: BTreeSet<String>,
    #[serde(default)]
    pub allow_cluster_admin: bool,
    /// The broker's, as of the provision or the last upgrade.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub safeguards: BTreeSet<Safeguard>,
}

impl ClusterSpec {
    /// The earliest version that the cluster may run.
    pub fn version_floor(&self) -> Option<KubernetesVersion> {
        self.kubernetes_version.max(self.minimum_kubernetes_version)
    }

    /// Whether tenants are held to `egress_cidrs`. On Fargate they have no way past them anyway.
    pub fn holds_egress(&self) -> bool {
        let name = crate::parameters::table::EGRESS_CIDRS.name;
        self.has(Safeguard::TenantFence)
            && self.compute != Compute::Fargate
            && (self.terms.fixed.contains_key(name)
                || !self.terms.bounds(name).is_empty()
                || self.terms.prohibits_update(name))
    }

    /// Whether the two differ at most in what the broker alone acts on.
    pub fn builds_the_same_as(&self, other: &Self) -> bool {
        self.holds_egress() == other.holds_egress()
            && *other
                == Self {
                    allow_cluster_admin: other.allow_cluster_admin,
                    deletion_protection: other.deletion_protection,
                    maintenance_window: other.maintenance_window,
                    terms: other.terms.clone(),
                    ..self.clone()
                }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Compute {
    Fargate,
    ManagedNodes(NodeGroup),
    /// Managed nodes too. [`Compute::pools`] treats both alike.
    NodePools {
        pools: Vec<NodePool>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeGroup {
    pub min: u16,
    pub desired: u16,
    pub max: u16,
    /// In order of preference; never empty.
    pub instance_types: Vec<String>,
    pub single_az: bool,
    pub image: NodeImage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeImage {
    Al2023,
    Bottlerocket,
    BottlerocketFips,
}

/// A third-party operator that tenants can use.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Operator {
    /// With the ZooKeeper operator that it needs.
    Solr,
}

/// The manifest's versions at the time of the request, so that a new release changes no cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    /// Full image references by name, such as `external-dns`.
    pub images: BTreeMap<String, String>,
    /// By the name that each has in its repository.
    pub charts: BTreeMap<String, ChartPin>,
}

impl Pins {
    /// The same for a pak's folder and for the file that is built from it.
    pub(crate) fn as_written(&self) -> Self {
        let mut pins = self.clone();
        pins.charts.values_mut().for_each(|pin| pin.packed = None);
        pins
    }
}

/// One version of a Helm chart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartPin {
    /// An `https://` or `oci://` address, without the chart's name. Empty if the chart is local.
    pub repository: String,
    pub version: String,
    /// Of its archive: the manifest's, or that of a local chart as it was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Of the archive that a built pak holds. It is checked, but it makes no chart another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<Digest>,
}

impl ChartPin {
    /// Whether it is one of the pak's own files, with no repository.
    pub fn is_local(&self) -> bool {
        self.repository.is_empty()
    }

    /// Changes when a release must be installed again. A local chart may be edited under one version.
    pub fn identity(&self) -> String {
        match self.digest {
            Some(digest) => format!("{}@{digest}", self.version),
            None => self.version.clone(),
        }
    }

    pub fn expected(&self) -> Option<Digest> {
        self.digest.or(self.packed)
    }

    /// The error completes a sentence that starts with the chart's name.
    pub fn verify(&self, found: Digest) -> Result<(), String> {
        match self.expected().filter(|expected| *expected != found) {
            Some(expected) => Err(format!(
                "has the digest {found}, and is pinned at {expected}"
            )),
            None => Ok(()),
        }
    }
}

/// What one binding may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BindingSpec {
    pub namespace: String,
    pub role: Role,
    /// The token's life in seconds. `None` is until the unbind.
    #[serde(default)]
    pub expires_in: Option<u32>,
    /// The credentials also hold a cluster Secret for Argo CD.
    #[serde(default)]
    pub argocd: bool,
}

/// A built-in Kubernetes ClusterRole, by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Admin,
    Edit,
    View,
    /// In the whole cluster. The binding's namespace is only its kubeconfig's default.
    ClusterAdmin,
}
