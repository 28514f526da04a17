//! The parts of a cluster, and the one place that lists what each contributes.
//!
//! A component may import only those before it: `network`, `control_plane`, `firewall`, `kube`,
//! `compute`, `hibernation`, `detection`, `dns`, `ingress`, `domains`, `ebs`, `efs`, `tenancy`, `access`, `extras`,
//! `backups`, `restore`. The order of their removal is in `operations/cleanup.rs`.

pub(crate) mod access;
pub(crate) mod backups;
pub(crate) mod compute;
pub(crate) mod control_plane;
pub(crate) mod detection;
pub(crate) mod dns;
pub(crate) mod domains;
pub(crate) mod ebs;
pub(crate) mod efs;
pub(crate) mod extras;
pub(crate) mod firewall;
pub(crate) mod hibernation;
pub(crate) mod ingress;
pub(crate) mod kube;
pub(crate) mod network;
pub(crate) mod restore;
pub(crate) mod tenancy;

use std::sync::Arc;

use aws_sdk_eks::types::Cluster;
use eks_broker_catalog::{ClusterSpec, GUARDDUTY_AGENT};
use eks_broker_engine::{Handle, StepId};
use itertools::Itertools;

use self::compute::{CustomImages, Pods};
use self::control_plane::addon_offer::{COREDNS, METRICS_SERVER};
use self::detection::detector::Detector;
use self::dns::{Parent, Zone};
use self::ingress::target_group::TargetGroups;
use self::kube::{Base, Kube, PodCount};
use self::restore::Restoring;
use self::tenancy::workload_steps::Roles;
use crate::aws::inventory::{self, Listing};
use crate::aws::ownership::{self, keys};
use crate::aws::{Bill, KeyKind, Permissions, PolicyScope, shared_permissions};
use crate::scope::{Result, Revision, StepContext, Steps};

/// The Deployments of the add-ons, which a repair starts again if they are scaled to zero.
const ADDON_DEPLOYMENTS: &[&str] =
    &[COREDNS, METRICS_SERVER, ebs::ebs_driver::DEPLOYMENT, efs::efs_driver::DEPLOYMENT];

/// What later steps need of those that [`add`] added.
pub(crate) struct ComponentSteps {
    pub pods: Pods,
    pub roles: Roles,
    pub zone: Handle<Zone>,
    pub targets: Handle<TargetGroups>,
    pub external_dns: StepId,
    /// After these, a tenant's NetworkPolicies and Ingresses are held to the plan.
    pub limits: Vec<StepId>,
}

/// The build steps from `compute` on, but for a plan's own additions, which come after all others.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    parent: &Handle<Parent>,
    images: &CustomImages,
    revision: Option<&Revision>,
    restoring: Option<&Restoring>,
    detector: Option<&Handle<Detector>>,
) -> ComponentSteps {
    let changes_domain = revision.is_some_and(|by| by.changes_domain(&base.spec));
    let signed = dns::add(g, &base.spec, &base.identity, parent, changes_domain);
    let balancing = ingress::load_balancer_steps::add(
        g,
        &base.spec,
        &base.subnets,
        base.public_routes,
        &signed,
        changes_domain,
    );
    let pods = compute::add(g, base, images, ADDON_DEPLOYMENTS, revision.is_none());
    detection::add(g, base, &pods, detector);
    let key = ebs::add(g, base, &pods);
    if let Some((from, key)) = restoring.zip(key) {
        restore::add_volumes(g, base, from, &key, pods.can_run);
    }
    let restoring = restoring.filter(|_| base.spec.efs);
    let role = backups::add(g, &base.spec, &base.identity, restoring.is_some());
    let restored = restoring.zip(role).map(|(from, role)| restore::add_file_system(g, from, &role));
    let files = efs::add(g, base, &pods, restored);
    let tenant_group = tenancy::add(g, base, files.as_ref().map(|files| &files.service));
    if let Some(files) = &files {
        efs::admit_clients(g, base, &files.service, tenant_group.as_ref());
        let restored = restoring.map(|from| restore::add_files(g, base, from, &files.system));
        efs::add_policy(g, base, &pods, files, restored);
    }
    let roles = tenancy::workload_steps::add(g, base);
    let plan_namespaces = extras::add_namespaces(g, base, &roles);
    let lb_controller = ingress::add_lb_controller(g, base, &pods, &balancing);
    compute::controller_steps::add(g, base, &pods);
    let served = Vec::from_iter(plan_namespaces.into_iter().chain([base.namespaces]));
    extras::operator_steps::add(g, base, &pods, &served);
    let zone = signed.zone;
    let external_dns = dns::add_external_dns(g, base, &pods, &zone);
    let quotas = tenancy::add_quotas(g, base);
    ingress::add(g, base, &pods, &balancing, lb_controller, &zone, quotas.as_ref());
    let policies = add_hosts(g, &base.kube, &base.spec, Some(balancing.listening));
    access::add_log_reader(g, base);
    let egress = tenancy::add_isolation(g, base);
    ComponentSteps {
        pods,
        roles,
        zone,
        targets: balancing.targets,
        external_dns,
        limits: egress.into_iter().chain([policies]).collect(),
    }
}

/// Which hosts an Ingress may use, and the certificates of the team's own. Returns the step after
/// which an Ingress is held to that. `listening` is the step that makes the listener.
pub(crate) fn add_hosts(
    g: &mut Steps,
    kube: &Handle<Kube>,
    spec: &Arc<ClusterSpec>,
    listening: Option<StepId>,
) -> StepId {
    let proven = domains::add_certificates(g, spec);
    let admitted = ingress::add_policies(g, kube, spec, proven.as_ref());
    if let Some(proven) = &proven {
        domains::add_listener(g, spec, proven, listening, admitted);
    }
    admitted
}

/// The IAM statements of the broker, and of the boundary of the roles that it makes.
pub(crate) fn permissions(scope: &PolicyScope) -> Permissions {
    let mut all = Permissions::default();
    shared_permissions::add(&mut all, scope);
    network::permissions::add(&mut all, scope);
    control_plane::permissions::add(&mut all, scope);
    firewall::permissions::add(&mut all, scope);
    compute::permissions::add(&mut all, scope);
    detection::permissions::add(&mut all, scope);
    dns::permissions::add(&mut all, scope);
    ingress::permissions::add(&mut all, scope);
    domains::permissions::add(&mut all, scope);
    ebs::permissions::add(&mut all, scope);
    efs::permissions::add(&mut all, scope);
    access::permissions::add(&mut all, scope);
    backups::permissions::add(&mut all, scope);
    all
}

/// A month of all that a cluster has.
pub(crate) fn costs(bill: &mut Bill, spec: &ClusterSpec, is_in_extended_support: bool) {
    // Two each of CoreDNS and metrics-server, external-dns and the Load Balancer Controller.
    let mut on_fargate = vec![compute::costs::requesting(100, 256); 6];
    on_fargate.extend(ingress::traefik::fargate_pods(spec));
    on_fargate.extend(extras::fargate_pods(bill, spec));
    compute::costs::add(bill, spec, &on_fargate);
    network::costs(bill, spec);
    control_plane::costs(bill, spec, is_in_extended_support);
    firewall::costs(bill, spec);
    detection::costs(bill, spec);
    dns::costs(bill);
    ingress::costs(bill, spec);
    ebs::costs(bill, spec);
    tenancy::costs::add(bill, spec);
    if spec.backup_retention_days > 0 || spec.final_backup_days > 0 {
        bill.leave_out("backups");
    }
}

/// One cluster's resources, found without their tags.
pub(crate) async fn find_resources(
    search: &ownership::Search<'_>,
    cluster: Option<&Cluster>,
) -> Result<Vec<ownership::Found>> {
    let found: [_; 10] = tokio::try_join!(
        compute::ownership::find(search, cluster),
        control_plane::ownership::find(search, cluster),
        network::ownership::find(search, cluster),
        firewall::ownership::find(search),
        detection::flow_logs::find(search),
        ingress::ownership::find(search),
        efs::ownership::find(search),
        keys::find(search, KeyKind::Dnssec),
        ebs::ownership::find(search),
        backups::schedule::find(search),
    )?
    .into();
    Ok(found.into_iter().flatten().collect())
}

/// All that a deployment has which can outlast the rest of its cluster.
pub(crate) async fn inventory(search: inventory::Search<'_>) -> Listing {
    let mut found = network::inventory::list(search).await?;
    let tagged: [_; 10] = tokio::try_join!(
        search.roles(),
        search.keys(&search.aws.read.kms),
        search.keys(&search.aws.read.dnssec_kms),
        control_plane::inventory::oidc_providers(search),
        control_plane::inventory::log_groups(search),
        compute::inventory::list(search),
        ingress::inventory::list(search, &found),
        ebs::inventory::list(search),
        efs::inventory::list(search),
        backups::inventory::list(search),
    )?
    .into();
    found.extend(tagged.into_iter().flatten());
    // These are looked for under the names that the others have shown.
    let names = |found: &[inventory::Found]| {
        found.iter().map(|it| it.cluster.clone()).unique().collect_vec()
    };
    found.extend(dns::inventory::list(search, &names(&found)).await?);
    found.extend(control_plane::inventory::clusters(search, &names(&found)).await?);
    Ok(found)
}

/// Whether an update may remove something that holds data.
pub(crate) fn may_drop_data(old: &ClusterSpec, new: &ClusterSpec) -> bool {
    efs::in_use::may_drop(old, new) || extras::in_use::may_drop(old, new)
}

/// Fails if something that `spec` lacks is still in use.
pub(crate) async fn check_dropped_data(
    cx: &StepContext,
    client: &::kube::Client,
    spec: &ClusterSpec,
) -> Result<()> {
    efs::in_use::check(cx, client, spec).await?;
    extras::in_use::check(cx, client, spec).await
}

/// Something in AWS that holds the cluster's data, and that `spec` does not ask for.
pub(crate) async fn data_unasked_for(
    cx: &StepContext,
    spec: &ClusterSpec,
) -> Result<Option<&'static str>> {
    efs::in_use::unasked_for(cx, spec).await
}

/// The broker's own add-ons that a cluster cannot do without.
pub(crate) fn required_addons(spec: &ClusterSpec) -> Vec<&'static str> {
    let mut all = compute::addons::required(spec);
    all.extend(ebs::ebs_driver::required(spec));
    all.extend(efs::efs_driver::required(spec));
    all.extend(detection::has_an_agent(spec).then_some(GUARDDUTY_AGENT));
    all
}

/// The cluster's own pods, where it has nodes.
pub(crate) fn system_pods(spec: &ClusterSpec) -> PodCount {
    let always = PodCount {
        // The CNI, kube-proxy, node monitoring, the EBS driver and Fluent Bit.
        on_each_node: 5,
        // Two each of CoreDNS, metrics-server, the EBS controller, the Load Balancer Controller
        // and Traefik, and the autoscaler and external-dns.
        in_each_cluster: 12,
    };
    let agent = PodCount::of(spec.threat_detection, 1, 0);
    PodCount::sum(&[always, agent, efs::efs_driver::pods(spec), extras::pods(spec)])
}
