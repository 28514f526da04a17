//! From a request's parameters to a spec, with the rules that span several parameters.

pub(crate) mod binding;
pub(crate) mod mutation;
pub(crate) mod node_counts;

use std::collections::BTreeSet;

use ipnet::{Ipv4Net, Ipv6Net};
use itertools::Itertools;

use crate::message::refusal::{Refusal, quoted};
use crate::offering::{ComputeKind, Plan};
use crate::parameters::reader::Reader;
use crate::parameters::{Parameters, plan_table, table};
use crate::plan_settings::additions::Additions;
use crate::plan_settings::ip_family::{IpFamily, Ipv6Cidrs};
use crate::plan_settings::network::Network;
use crate::plan_settings::node_pools;
use crate::plan_settings::quota::Quota;
use crate::spec::safeguards::Safeguard;
use crate::spec::{BindingSpec, ClusterSpec, Compute, NodeGroup, NodeImage};
use crate::values::cidr::MAX_PUBLIC_CIDRS;
use crate::values::names::{self, MAX_DOMAIN};
use crate::values::version::KubernetesVersion;
use node_counts::node_counts;

/// What decides a cluster's spec besides its plan and parameters.
#[derive(Clone, Copy, Debug)]
pub struct ProvisionContext<'a> {
    /// Any text.
    pub instance_id: &'a str,
    /// As `parent_zone` gives it.
    pub parent_zone: &'a str,
    /// The broker's own ranges, which every cluster admits.
    pub egress_cidrs: &'a BTreeSet<Ipv4Net>,
}

impl Plan {
    /// Checks a provision's parameters and fills in the defaults. The same input always gives the same spec.
    pub fn resolve(
        &self,
        parameters: &Parameters,
        context: &ProvisionContext<'_>,
    ) -> Result<ClusterSpec, Refusal> {
        let reader = Reader::for_provision(parameters, self);
        let spec = self.resolve_with_minimum(reader, context, self.minimum_kubernetes_version)?;
        Refusal::unless_empty(Vec::from_iter(spec.check_mutation().err())).map(|()| spec)
    }

    pub(crate) fn resolve_with_minimum(
        &self,
        mut reader: Reader<'_>,
        context: &ProvisionContext<'_>,
        minimum: Option<KubernetesVersion>,
    ) -> Result<ClusterSpec, Refusal> {
        // Checked, though it has no effect.
        reader.value(&table::WRITE_KUBECONFIG);
        let ip_family = reader.value(&plan_table::IP_FAMILY);
        let mut ipv6_cidrs = Ipv6Cidrs::default();
        let mut spec = ClusterSpec {
            subdomain: subdomain(&mut reader, context),
            kubernetes_version: kubernetes_version(&mut reader, minimum),
            control_plane_ingress_cidrs: control_plane_ingress_cidrs(
                &mut reader,
                context,
                ip_family,
                &mut ipv6_cidrs.control_plane_ingress,
            ),
            namespaces: namespaces(&mut reader),
            compute: match self.compute {
                ComputeKind::Fargate => Compute::Fargate,
                ComputeKind::ManagedNodes => node_pools::read(&mut reader)
                    .unwrap_or_else(|| Compute::ManagedNodes(node_group(&mut reader))),
            },
            ingress_cidrs: ip_family.read(
                &mut reader,
                &table::INGRESS_CIDRS,
                &mut ipv6_cidrs.ingress,
            ),
            egress_cidrs: ip_family.read(&mut reader, &table::EGRESS_CIDRS, &mut ipv6_cidrs.egress),
            ip_family,
            ipv6_cidrs,
            network: Network::read(&mut reader, ip_family),
            efs: reader.value(&table::EFS),
            // On Fargate each scan is a pod that bills.
            scanning: (reader.named(&table::SCANNING))
                .unwrap_or(self.compute == ComputeKind::ManagedNodes),
            operators: reader.value(&table::OPERATORS).into_iter().collect(),
            additions: Additions::read(&mut reader),
            secrets_store: reader.value(&plan_table::SECRETS_STORE),
            gitops: reader.named(&table::GITOPS).flatten(),
            log_retention_days: reader.value(&plan_table::LOG_RETENTION_DAYS),
            retain_logs: reader.value(&plan_table::RETAIN_LOGS),
            secrets_key: reader.value(&plan_table::SECRETS_KEY),
            admin_principals: BTreeSet::from_iter(reader.value(&plan_table::ADMIN_PRINCIPALS)),
            allow_cluster_admin: reader.value(&plan_table::ALLOW_CLUSTER_ADMIN),
            safeguards: Safeguard::all(),
            pins: self.pins.clone(),
            minimum_kubernetes_version: minimum,
            terms: self.terms.clone(),
            deletion_protection: reader.value(&table::DELETION_PROTECTION),
            maintenance_window: match self.compute {
                ComputeKind::Fargate => None,
                ComputeKind::ManagedNodes => reader.value(&table::MAINTENANCE_WINDOW),
            },
            workload_identities: (reader.named(&plan_table::WORKLOAD_IDENTITIES))
                .unwrap_or_default(),
            gcp_workload_identity: reader.named(&plan_table::GCP_WORKLOAD_IDENTITY),
            pod_sizes: reader.named(&plan_table::POD_SIZES),
            allowed_registries: (reader.named(&plan_table::ALLOWED_REGISTRIES)).unwrap_or_default(),
            pod_security: reader.value(&plan_table::POD_SECURITY),
            quota: Quota::default(),
        };
        spec.quota = Quota::read(&mut reader, &spec.additions.manifests);
        crate::plan_settings::workload_identities::check_namespaces(&mut reader, &spec);
        node_pools::check_operators(&mut reader, &spec);
        crate::plan_settings::additions::check(&mut reader, &spec);
        crate::plan_settings::gitops::check(&mut reader, &spec);
        reader.finish(spec)
    }
}

impl ClusterSpec {
    /// The name of the cluster's own zone, with no final dot.
    pub fn domain(&self, parent_zone: &str) -> String {
        format!("{}.{parent_zone}", self.subdomain)
    }
}

impl BindingSpec {
    /// Checks a binding's parameters against the cluster alone, since its plan may have left the catalog.
    pub fn resolve(parameters: &Parameters, cluster: &ClusterSpec) -> Result<Self, Refusal> {
        let mut reader = Reader::for_bind(parameters, cluster);
        let namespace = reader.value(&table::NAMESPACE);
        if !cluster.namespaces.contains(&namespace) {
            let allowed = cluster.namespaces.iter().join(", ");
            let problem = format!(
                "the instance has no namespace {}. Allowed: {allowed}",
                quoted(&namespace)
            );
            reader.refuse(table::NAMESPACE.name, problem);
        }
        let role = binding::read(&mut reader, parameters, cluster);
        let expires_in = reader.named(&table::EXPIRES_IN);
        let argocd = reader.value(&table::ARGOCD);
        reader.finish(Self {
            namespace,
            role,
            expires_in,
            argocd,
        })
    }
}

fn subdomain(reader: &mut Reader, context: &ProvisionContext) -> String {
    let room = names::subdomain_room(context.parent_zone);
    let Some(subdomain) = reader.named(&table::SUBDOMAIN) else {
        return names::default_subdomain(context.instance_id, room);
    };
    if subdomain.len() > room {
        let problem = format!(
            "{} has {} characters, which makes the domain too long for a certificate ({MAX_DOMAIN}). Allowed under {}: at most {room}",
            quoted(&subdomain),
            subdomain.len(),
            context.parent_zone
        );
        reader.refuse(table::SUBDOMAIN.name, problem);
    }
    subdomain
}

fn kubernetes_version(
    reader: &mut Reader,
    minimum: Option<KubernetesVersion>,
) -> Option<KubernetesVersion> {
    let version = reader.named(&table::KUBERNETES_VERSION)?;
    if let Some(minimum) = minimum.filter(|minimum| version < *minimum) {
        let problem = format!("{version} is too old for this plan. Allowed: {minimum} or later");
        reader.refuse(table::KUBERNETES_VERSION.name, problem);
    }
    Some(version)
}

fn control_plane_ingress_cidrs(
    reader: &mut Reader,
    context: &ProvisionContext,
    family: IpFamily,
    ipv6: &mut BTreeSet<Ipv6Net>,
) -> BTreeSet<Ipv4Net> {
    let cidrs = family.read(reader, &table::CONTROL_PLANE_INGRESS_CIDRS, ipv6);
    let total = cidrs.union(context.egress_cidrs).count() + ipv6.len();
    if total > MAX_PUBLIC_CIDRS {
        let own = context.egress_cidrs.len();
        let problem = format!(
            "with the broker's own {own} that makes {total} ranges, and EKS allows {MAX_PUBLIC_CIDRS}. Allowed: at most {} of yours",
            MAX_PUBLIC_CIDRS.saturating_sub(own)
        );
        reader.refuse(table::CONTROL_PLANE_INGRESS_CIDRS.name, problem);
    }
    cidrs
}

fn namespaces(reader: &mut Reader) -> BTreeSet<String> {
    let named = reader.value(&table::NAMESPACES);
    named
        .into_iter()
        .chain([table::DEFAULT_NAMESPACE.into()])
        .collect()
}

fn node_group(reader: &mut Reader) -> NodeGroup {
    let (min, desired, max) = node_counts(reader);
    NodeGroup {
        min,
        desired,
        max,
        instance_types: reader.value(&table::MNG_INSTANCE_TYPES),
        single_az: reader.value(&table::SINGLE_AZ),
        image: match reader.value(&table::USE_HARDENED_AMI) {
            true => NodeImage::BottlerocketFips,
            false => NodeImage::Al2023,
        },
    }
}
