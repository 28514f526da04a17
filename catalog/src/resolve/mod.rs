//! From a request's parameters to a spec.

mod binding;
mod conflicts;
mod domains;
mod egress_firewall;
mod mutation;
mod network;
mod node_counts;
pub(crate) mod restore;

use std::collections::BTreeSet;

use ipnet::Ipv4Net;

use crate::message::quoted;
use crate::message::refusal::Refusal;
use crate::offering::plan::Plan;
use crate::parameters::reader::Reader;
use crate::parameters::{plan_table, table};
use crate::plan_settings::additions::Additions;
use crate::plan_settings::compute::{Compute, ComputeKind, NodeGroup, NodeImage};
use crate::plan_settings::ip_family::Ipv6Cidrs;
use crate::plan_settings::quota::Quota;
use crate::spec::ClusterSpec;
use crate::spec::safeguards::Safeguard;
use crate::values::Parameters;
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
        let mut reader = self.reader(parameters);
        // Only here, since a cluster stays in a region that its plan no longer has.
        if let Some(region) = self.region(parameters)
            && !self.locations.is_empty()
            && self.locations_for(parameters).is_empty()
        {
            let (plan, allowed) = (quoted(&self.name), self.regions().join(", "));
            let problem = format!("plan {plan} has no account in {region}. Allowed: {allowed}");
            reader.refuse(table::REGION.name, problem);
        }
        let spec = self.resolve_with_minimum(reader, context, self.minimum_kubernetes_version)?;
        Refusal::unless_empty(spec.check_mutation().err().into_iter().collect())?;
        Ok(spec)
    }

    /// What a request comes to that gives nothing, whatever the plan requires. It is for showing.
    pub fn default_spec(&self) -> Option<ClusterSpec> {
        let mut plan = self.clone();
        plan.terms.rules.clear();
        let context = ProvisionContext {
            instance_id: "example",
            parent_zone: "example",
            egress_cidrs: &BTreeSet::new(),
        };
        plan.resolve(&Parameters::new(), &context).ok()
    }

    pub(crate) fn resolve_with_minimum(
        &self,
        mut reader: Reader<'_>,
        context: &ProvisionContext<'_>,
        minimum: Option<KubernetesVersion>,
    ) -> Result<ClusterSpec, Refusal> {
        // Checked, though it has no effect.
        reader.value(&table::WRITE_KUBECONFIG);
        // Checked, though it is stored with the cluster and not in its spec.
        reader.named(&table::REGION);
        let ip_family = reader.value(&plan_table::IP_FAMILY);
        let mut ipv6_cidrs = Ipv6Cidrs::default();
        let mut spec = ClusterSpec {
            subdomain: subdomain(&mut reader, context),
            kubernetes_version: kubernetes_version(&mut reader, minimum),
            control_plane_ingress_cidrs: network::control_plane_ingress_cidrs(
                &mut reader,
                context,
                ip_family,
                &mut ipv6_cidrs.control_plane_ingress,
            ),
            namespaces: namespaces(&mut reader),
            compute: match self.compute {
                ComputeKind::Fargate => Compute::Fargate,
                ComputeKind::ManagedNodes => match reader.named(&plan_table::NODE_POOLS) {
                    Some(pools) => pools.resolve(),
                    None => Compute::ManagedNodes(node_group(&mut reader)),
                },
            },
            hibernated: reader.value(&table::HIBERNATED),
            hibernation: reader.named(&table::HIBERNATION).flatten(),
            domains: reader.value(&table::DOMAINS),
            ingress_cidrs: network::cidrs(
                &mut reader,
                ip_family,
                &table::INGRESS_CIDRS,
                &mut ipv6_cidrs.ingress,
            ),
            egress_cidrs: network::cidrs(
                &mut reader,
                ip_family,
                &table::EGRESS_CIDRS,
                &mut ipv6_cidrs.egress,
            ),
            egress_firewall: reader.named(&plan_table::EGRESS_FIREWALL).flatten(),
            egress_hosts: BTreeSet::from_iter(reader.value(&table::EGRESS_HOSTS)),
            ip_family,
            ipv6_cidrs,
            network: network::read(&mut reader, ip_family),
            efs: reader.value(&table::EFS),
            // On Fargate each scan is a pod that bills.
            scanning: reader
                .named(&table::SCANNING)
                .unwrap_or(self.compute == ComputeKind::ManagedNodes),
            operators: reader.value(&table::OPERATORS).into_iter().collect(),
            additions: Additions {
                addons: reader.value(&plan_table::ADDONS),
                charts: reader.value(&plan_table::CHARTS),
                manifests: reader.value(&plan_table::MANIFESTS),
            },
            secrets_store: reader.value(&plan_table::SECRETS_STORE),
            gitops: reader.named(&table::GITOPS).flatten(),
            log_retention_days: reader.value(&plan_table::LOG_RETENTION_DAYS),
            tags: reader.named(&plan_table::TAGS).map(|tags| tags.0).unwrap_or_default(),
            retain_logs: reader.value(&plan_table::RETAIN_LOGS),
            logs_key: reader.value(&plan_table::LOGS_KEY),
            flow_logs: reader.value(&plan_table::FLOW_LOGS),
            threat_detection: reader.value(&plan_table::THREAT_DETECTION),
            secrets_key: reader.value(&plan_table::SECRETS_KEY),
            admin_principals: BTreeSet::from_iter(reader.value(&plan_table::ADMIN_PRINCIPALS)),
            allow_cluster_admin: reader.value(&plan_table::ALLOW_CLUSTER_ADMIN),
            oidc: reader.named(&plan_table::OIDC),
            max_key_lifetime: reader.named(&plan_table::MAX_KEY_LIFETIME),
            backup_retention_days: reader.value(&table::BACKUP_RETENTION_DAYS),
            final_backup_days: reader.value(&plan_table::FINAL_BACKUP_DAYS),
            restore_from: reader.named(&table::RESTORE_FROM),
            restore_except: BTreeSet::from_iter(reader.value(&table::RESTORE_EXCEPT)),
            safeguards: Safeguard::all(),
            pins: self.pins.clone(),
            minimum_kubernetes_version: minimum,
            terms: self.terms.clone(),
            deletion_protection: reader.value(&table::DELETION_PROTECTION),
            maintenance_window: match self.compute {
                ComputeKind::Fargate => None,
                ComputeKind::ManagedNodes => reader.value(&table::MAINTENANCE_WINDOW),
            },
            workload_identities: reader.named(&plan_table::WORKLOAD_IDENTITIES).unwrap_or_default(),
            gcp_workload_identity: reader.named(&plan_table::GCP_WORKLOAD_IDENTITY),
            pod_sizes: reader.named(&plan_table::POD_SIZES),
            allowed_registries: reader.named(&plan_table::ALLOWED_REGISTRIES).unwrap_or_default(),
            pod_security: reader.value(&plan_table::POD_SECURITY),
            quota: Quota::default(),
        };
        let quota = reader.named(&plan_table::QUOTA).unwrap_or_default();
        spec.quota = quota.with_defaults(&spec.additions.manifests);
        conflicts::check(&mut reader, &spec);
        domains::check(&mut reader, &spec, context.parent_zone);
        egress_firewall::check(&mut reader, &spec);
        reader.finish(spec)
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

fn namespaces(reader: &mut Reader) -> BTreeSet<String> {
    let named = reader.value(&table::NAMESPACES);
    named.into_iter().chain([names::DEFAULT_NAMESPACE.into()]).collect()
}

fn node_group(reader: &mut Reader) -> NodeGroup {
    let (min, desired, max) = node_counts(reader);
    NodeGroup {
        min,
        desired,
        max,
        instance_types: reader.value(&table::MNG_INSTANCE_TYPES),
        capacity: reader.value(&plan_table::CAPACITY),
        single_az: reader.value(&table::SINGLE_AZ),
        image: if reader.value(&table::USE_HARDENED_AMI) {
            NodeImage::BottlerocketFips
        } else {
            NodeImage::Al2023
        },
    }
}
