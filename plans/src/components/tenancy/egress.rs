//! On nodes, where a plan fixes or bounds `egress_cidrs`: no NetworkPolicy of a tenant's goes
//! beyond them. Policies add up, so each is checked, and the default one has to stay.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use ipnet::IpNet;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::{IPBlock, NetworkPolicy, NetworkPolicyPeer};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{Client, ResourceExt};

use super::limits::BY_TENANT;
use super::network_policy::{self, NAME};
use crate::components::kube::admission::Policy;
use crate::components::kube::{Kube, objects};
use crate::components::network::nat64;
use crate::scope::{Observed, Result, StepContext};

/// What a tenant's rules must stay within.
pub(crate) struct Allowed {
    ranges: Vec<IpNet>,
    /// Pods reach IPv4 hosts by IPv6 addresses, which a wide IPv6 range must leave out.
    limits_nat64: bool,
}

pub(crate) async fn ensure(_: StepContext, (kube, spec): (Kube, Arc<ClusterSpec>)) -> Observed<()> {
    let allowed = allowed(&kube.client().await?, &spec).await?;
    objects::ensure(kube, policy(&allowed).deny().into()).await
}

/// `egress_cidrs`, and what else the default policy names by its address.
pub(crate) async fn allowed(client: &Client, spec: &ClusterSpec) -> Result<Allowed> {
    let default = network_policy::rules(spec, network_policy::api_address(client).await?);
    let rules = default.egress.into_iter().flatten();
    let peers = rules.flat_map(|rule| rule.to.unwrap_or_default());
    let blocks = peers.filter_map(|peer| peer.ip_block).collect_vec();
    let ranges = blocks.iter().filter_map(|block| block.cidr.parse().ok());
    Ok(Allowed {
        ranges: ranges.chain(spec.all_egress_cidrs()).unique().collect(),
        limits_nat64: blocks.iter().any(|block| block.except.is_some()),
    })
}

impl Allowed {
    fn admits(&self, block: &IPBlock) -> bool {
        let (prefix, Ok(range)) = (IpNet::V6(nat64::PREFIX), block.cidr.parse::<IpNet>()) else {
            return false;
        };
        let mut wider = self.ranges.iter().filter(|wider| wider.contains(&range));
        if self.limits_nat64 && prefix.contains(&range) {
            return wider.any(|wider| prefix.contains(wider));
        }
        let leaves_out = block.except.iter().flatten().any(|it| *it == prefix.to_string());
        wider.next().is_some() && (!self.limits_nat64 || !range.contains(&prefix) || leaves_out)
    }

    /// The same in CEL, of the peer `p`.
    fn expression(&self) -> String {
        let range = "string(p.ipBlock.cidr)";
        let prefix = nat64::PREFIX;
        let within = |ranges: &mut dyn Iterator<Item = &IpNet>| {
            let ranges = ranges.map(|range| format!("'{range}'")).join(", ");
            format!("[{ranges}].exists(a, cidr(a).containsCIDR({range}))")
        };
        let within_any = within(&mut self.ranges.iter());
        if !self.limits_nat64 {
            return within_any;
        }
        let mut translated = self.ranges.iter().filter(|it| IpNet::V6(prefix).contains(*it));
        format!(
            "(cidr('{prefix}').containsCIDR({range}) ? {} : {within_any} \
             && (!cidr({range}).containsCIDR('{prefix}') \
             || '{prefix}' in p.ipBlock.?except.orValue([])))",
            within(&mut translated)
        )
    }
}

/// A selector can name only pods of the cluster, each of which admits whom it likes.
fn policy(allowed: &Allowed) -> Policy {
    let is_allowed = allowed.expression();
    let operations = ["CREATE", "UPDATE", "DELETE"];
    Policy::new("egress")
        .on("networking.k8s.io", ["networkpolicies"], operations)
        .only_if("by-tenant", BY_TENANT)
        .require(
            format!(
                "object == null || oldObject != null && object.spec == oldObject.spec \
                 || object.spec.?egress.orValue([]).all(r, size(r.?to.orValue([])) > 0 \
                 && r.to.all(p, !has(p.ipBlock) || {is_allowed}))"
            ),
            "This instance's plan limits where pods may connect to. Give each egress rule a \
             \"to\" of pods, or of ranges within the service's egress_cidrs.",
        )
        // With an owner, the garbage collector would delete it for the tenant.
        .require(
            format!(
                "(object == null ? oldObject : object).metadata.?name.orValue('') != '{NAME}' \
                 || object != null && 'Egress' in object.spec.policyTypes \
                 && size(object.spec.?podSelector.orValue({{}})) == 0 \
                 && !has(object.metadata.ownerReferences)"
            ),
            format!(
                "This instance's plan limits where pods may connect to, so {NAME} must stay, \
                 with no owner, and hold for every pod's egress. You may narrow its rules."
            ),
        )
}

/// Whether the policy above would refuse it, or the broker could not keep it in place.
pub(crate) fn goes_beyond(policy: &NetworkPolicy, allowed: &Allowed) -> bool {
    let spec = policy.spec.clone().unwrap_or_default();
    if policy.name_any() == NAME {
        let holds_every_pod = spec.pod_selector.unwrap_or_default() == LabelSelector::default()
            && spec.policy_types.iter().flatten().any(|of| of == "Egress");
        if !holds_every_pod || !policy.owner_references().is_empty() {
            return true;
        }
        // The same update rewrites it.
        if network_policy::is_untouched(policy) {
            return false;
        }
    }
    let is_allowed =
        |peer: &NetworkPolicyPeer| peer.ip_block.as_ref().is_none_or(|block| allowed.admits(block));
    let rules = spec.egress.into_iter().flatten();
    rules
        .map(|rule| rule.to.unwrap_or_default())
        .any(|peers| peers.is_empty() || !peers.iter().all(is_allowed))
}
