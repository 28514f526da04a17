//! The cleanup graph: removes what the cluster owns and the build did not keep.
//!
//! It is the same for every spec. Each step lists one kind of resource, so it works from any
//! partial state. Step names are stored data.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, StepId};

use super::build::Built;
use super::{data_loss, prune, upgrade};
use crate::aws::{iam_role, kms_key};
use crate::components::access::identity_provider;
use crate::components::backups::{retention, schedule};
use crate::components::compute::{fargate_profile, launch_template, node_group};
use crate::components::control_plane::{access_entry, cluster, log_group, logs_key, oidc};
use crate::components::detection::flow_logs;
use crate::components::dns::{delegation, ds_record, signing, zone};
use crate::components::domains::listener;
use crate::components::ebs::volume;
use crate::components::efs::file_system;
use crate::components::extras::manifests;
use crate::components::firewall::{
    dns_rules, domain_lists, network_firewall, policy, query_logs, rule_groups,
};
use crate::components::ingress::{certificate, load_balancer, target_group};
use crate::components::kube::{addon, helm};
use crate::components::network::{
    egress_only_gateway, elastic_ip, internet_gateway, nat_gateway, network_interface, route_table,
    security_group, subnet, vpc, vpc_endpoint,
};
use crate::scope::Stage::{Aws, K8s};
use crate::scope::{Steps, step_names};

const SIGNS_TO_THE_LAST: &str = "Route 53 signs with its key to the last";

/// What goes with the cluster if that goes, and must be removed from it if it stays.
pub(crate) fn prune(
    g: &mut Steps,
    spec: &Arc<ClusterSpec>,
    built: &Built,
    start: &[StepId],
    why: &'static str,
) -> Vec<StepId> {
    let kube = &built.kube;
    let inputs = (kube, Given(spec.clone()), &built.machines);
    let unused = g
        .step(K8s, "data-loss-again", inputs, data_loss::check_again)
        .after(start.iter().copied(), why)
        .id();
    let inputs = (kube, Given(spec.clone()));
    let listed = g
        .step(K8s, "remove-manifests", inputs, manifests::remove)
        .after([unused], "no data may be lost")
        .id();
    let releases = g
        .step(K8s, "remove-releases", kube, helm::remove)
        .after([listed], "a controller releases its objects")
        .id();
    let objects = g
        .step(K8s, "remove-objects", kube, prune::remove)
        .after([releases], "Helm's records are in the namespaces")
        .id();
    let addons = g
        .step(Aws, "remove-addons", (), addon::remove)
        .after([objects], "a driver releases its volumes")
        .id();
    let entries = g
        .step(Aws, "remove-access-entries", (), access_entry::remove)
        .after(start.iter().copied(), why)
        .id();
    let drained = g
        .step(K8s, "drain-nodes", kube, upgrade::drain::unwanted_groups)
        .after([unused], "a volume must have nodes in its zone")
        .deadline(Duration::from_mins(60))
        .id();
    let providers = g
        .step(Aws, "remove-identity-provider", Given(spec.clone()), identity_provider::remove)
        .after([addons], "EKS takes one update at a time")
        .deadline(identity_provider::DEADLINE)
        .id();
    let unserved = g
        .step(Aws, "remove-listener-certificates", (), listener::remove)
        .after(start.iter().copied(), why)
        .id();
    vec![providers, entries, drained, unserved]
}

pub(crate) fn cleanup(g: &mut Steps, start: &[StepId], why: &'static str) {
    let start = || start.iter().copied();

    let nodes = g
        .step(Aws, "remove-node-groups", (), node_group::remove)
        .after(start(), why)
        .deadline(Duration::from_mins(60))
        .id();
    let profiles = g
        .step(Aws, "remove-fargate-profiles", (), fargate_profile::remove)
        .after(start(), why)
        .deadline(Duration::from_mins(45))
        .id();
    let compute = [nodes, profiles];
    let cluster = g
        .step(Aws, step_names::REMOVE_CONTROL_PLANE, (), cluster::remove)
        .after(compute, "EKS refuses while there is compute")
        .deadline(Duration::from_mins(60))
        .id();
    g.step(Aws, "remove-launch-templates", (), launch_template::remove)
        .after([nodes], "node groups use them");
    let unscheduled =
        g.step(Aws, "remove-backup-plans", (), schedule::remove).after(start(), why).id();
    let needs = g
        .step(Aws, "list-backups", (), retention::keep)
        .after([unscheduled], "a plan could add another")
        .handle();
    let vault = g.step(Aws, "remove-backup-vault", &needs, retention::remove_vault).id();
    g.step(Aws, "remove-backup-bucket", &needs, retention::remove_bucket)
        .after([vault], "it is what leads to the vault");
    let vpcs = g.step(Aws, "list-vpcs", (), vpc::list).after(start(), why).handle();
    let flows = g
        .step(Aws, "remove-flow-logs", &vpcs, flow_logs::remove)
        .after(compute, "pods are logged until they are gone")
        .id();
    g.step(Aws, "remove-roles", (), iam_role::remove)
        .after([flows], "a flow log uses one")
        .after([vault], "backups keep theirs")
        .after([cluster], "EKS uses them to take itself down");
    g.step(Aws, "remove-oidc-providers", (), oidc::remove)
        .after(compute, "the CNI uses it to release interfaces");

    let unsigned = remove_zones(g, &Vec::from_iter(start()), why, &compute);
    let volumes = g
        .step(Aws, "remove-volumes", (), volume::remove)
        .after([cluster], "nothing may be left to make or hold one")
        .id();
    g.step(Aws, "remove-keys", (), kms_key::remove)
        .after([unsigned], SIGNS_TO_THE_LAST)
        .after([vault], "snapshots keep theirs")
        .after([volumes], "they are encrypted with one")
        .after([cluster], "its secrets may be encrypted with one");

    let firewall = g
        .step(Aws, "remove-firewall", &vpcs, network_firewall::remove)
        .after(compute, "nodes need their route until they are gone")
        .deadline(Duration::from_mins(45))
        .id();
    let policy = g
        .step(Aws, "remove-firewall-policy", &vpcs, policy::remove)
        .after([firewall], "it uses that")
        .id();
    let firewall_rules = g
        .step(Aws, "remove-firewall-rules", &vpcs, rule_groups::remove)
        .after([policy], "it uses them")
        .id();
    let dns_rules = g
        .step(Aws, "remove-dns-firewall", &vpcs, dns_rules::remove)
        .after(compute, "pods are held to it until they are gone")
        .id();
    let dns_lists = g
        .step(Aws, "remove-dns-firewall-lists", &vpcs, domain_lists::remove)
        .after([dns_rules], "its rules use them")
        .id();
    let dns_logging = g
        .step(Aws, "remove-dns-logging", &vpcs, query_logs::remove)
        .after(compute, "pods are logged until they are gone")
        .id();
    let nats = g
        .step(Aws, "remove-nat-gateways", &vpcs, nat_gateway::remove)
        .after(compute, "nodes need their route until they are gone")
        .deadline(Duration::from_mins(15))
        .id();
    g.step(Aws, "remove-addresses", (), elastic_ip::remove)
        .after([nats], "a NAT gateway holds one");
    let ingress =
        g.step(Aws, "remove-ingress", (), load_balancer::remove_own).after(start(), why).id();
    let balancers = g
        .step(Aws, "remove-load-balancers", &vpcs, load_balancer::remove)
        .after([cluster], "its controllers could make more")
        .after([ingress], "it would find that one too")
        .id();
    let targets = g
        .step(Aws, "remove-target-groups", &vpcs, target_group::remove)
        .after([balancers], "listeners use them")
        .id();
    g.step(Aws, "remove-certificates", (), certificate::remove)
        .after([ingress], "a listener uses one")
        .deadline(Duration::from_mins(20));
    let files = g
        .step(Aws, step_names::REMOVE_FILE_SYSTEM, (), file_system::remove)
        .after(compute, "pods have it mounted")
        .id();
    let endpoints = g
        .step(Aws, "remove-vpc-endpoints", &vpcs, vpc_endpoint::remove)
        .after([cluster], "GuardDuty adds one while there is a cluster")
        .after([firewall], "its endpoints go with it")
        .id();
    let interfaces = g
        .step(Aws, "remove-interfaces", &vpcs, network_interface::remove)
        .after([nats, balancers, files, endpoints], "each holds some")
        .deadline(Duration::from_mins(20))
        .id();
    let gateways = g
        .step(Aws, "remove-internet-gateways", &vpcs, internet_gateway::remove)
        .after([interfaces], "no public address may be left")
        .id();
    let ipv6_gateways = g
        .step(Aws, "remove-egress-only-gateways", &vpcs, egress_only_gateway::remove)
        .after(compute, "nodes need their route until they are gone")
        .id();
    let groups = g
        .step(Aws, "remove-security-groups", &vpcs, security_group::remove)
        .after([interfaces], "interfaces use them")
        .after([targets], "in another's VPC, the groups lead to them")
        .id();
    let subnets = g
        .step(Aws, "remove-subnets", &vpcs, subnet::remove)
        .after([interfaces], "interfaces lie in them")
        .after([firewall_rules, dns_lists, dns_logging], "they are what shows a firewall")
        .id();
    let tables = g
        .step(Aws, "remove-route-tables", &vpcs, route_table::remove)
        .after([subnets], "subnets use them")
        .id();
    g.step(Aws, "remove-vpcs", &vpcs, vpc::remove)
        .after([gateways, ipv6_gateways, groups, tables], "it must be empty")
        .after([targets, flows], "they are found by their VPC");

    let quiet = g
        .step(Aws, "last-logs", (), log_group::await_last_batch)
        .after([cluster], "its last logs come after it has gone")
        .id();
    let rest: Vec<_> = g.ends().into_iter().filter(|id| *id != quiet).collect();
    let logs = g
        .step(Aws, "remove-log-groups", (), log_group::remove)
        .after([quiet], "EKS would make the group again")
        .after(rest, "it is checked last")
        .id();
    g.step(Aws, "remove-logs-key", (), logs_key::remove)
        .after([logs], "it stays for as long as one of them");
}

/// The steps for a zone and what belongs to it, with no others.
pub(crate) fn cleanup_of_a_zone(g: &mut Steps, start: StepId, why: &'static str) {
    let unsigned = remove_zones(g, &[start], why, &[]);
    g.step(Aws, "remove-keys", (), kms_key::remove).after([unsigned], SIGNS_TO_THE_LAST);
    let unserved =
        g.step(Aws, "remove-listener-certificates", (), listener::remove).after([start], why).id();
    g.step(Aws, "remove-certificates", (), certificate::remove)
        .after([unserved], "a listener uses one")
        .deadline(Duration::from_mins(20));
}

/// Returns the step after which they need no key.
fn remove_zones(g: &mut Steps, start: &[StepId], why: &'static str, compute: &[StepId]) -> StepId {
    let start = || start.iter().copied();
    let claims =
        g.step(Aws, "list-claims", (), delegation::list_unwanted).after(start(), why).handle();
    let zones = g.step(Aws, "list-zones", (), zone::list_unwanted).after(start(), why).handle();
    let insecure = g
        .step(Aws, "remove-ds-records", &claims, ds_record::remove)
        .deadline(Duration::from_mins(30))
        .id();
    let unsigned = g
        .step(Aws, "remove-signing", &zones, signing::remove)
        .after([insecure], "an unsigned zone under a DS is bogus")
        .deadline(Duration::from_mins(30))
        .id();
    let undelegated = g
        .step(Aws, "remove-delegations", &claims, delegation::undelegate)
        .after([unsigned], "Route 53 looks the zone up before it unsigns")
        .deadline(Duration::from_mins(30))
        .id();
    let no_zones = g
        .step(Aws, "remove-zones", (&zones, &claims), zone::remove)
        .after([undelegated], "anyone could take over a delegation to a deleted zone")
        .after(compute.iter().copied(), "external-dns would write records again")
        .id();
    g.step(Aws, "remove-claims", &claims, delegation::release)
        .after([no_zones], "the name is held until it is clean");
    unsigned
}
