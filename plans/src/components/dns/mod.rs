//! The instance's hosted zone, its signing, its place in the parent zone, and external-dns.

pub(crate) mod delegation;
pub(crate) mod ds_record;
pub(crate) mod external_dns;
mod external_dns_log;
pub(crate) mod gate;
pub(crate) mod heartbeat;
pub(crate) mod inventory;
pub(crate) mod key_aliases;
pub(crate) mod key_roll;
pub(crate) mod negative_ttl;
pub(crate) mod parent;
pub(crate) mod permissions;
pub(crate) mod probe;
pub(crate) mod signing;
#[cfg(test)]
mod tests;
pub(crate) mod zone;

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle, StepId};

pub(crate) use self::parent::Parent;
pub(crate) use self::zone::Zone;
use crate::aws::{Bill, Rate};
use crate::aws::{Identity, iam_role, kms_key};
use crate::components::compute::{NeedsPods, Pods};
use crate::components::kube::Base;
use crate::scope::Stage::{Aws, K8s};
use crate::scope::Steps;

pub(crate) struct SignedZone {
    pub zone: Handle<Zone>,
    /// After this step every answer from it is signed.
    pub signed: StepId,
}

/// `is_awaited` if no slow control plane is built meanwhile.
pub(crate) fn add(
    g: &mut Steps,
    spec: &Arc<ClusterSpec>,
    identity: &Handle<Identity>,
    parent: &Handle<Parent>,
    is_awaited: bool,
) -> SignedZone {
    let zone = g.step(Aws, "zone", (parent, Given(spec.clone())), zone::ensure).handle();
    let delegated = g
        .step(Aws, "delegation", (parent, &zone), delegation::ensure)
        .eager_if(is_awaited)
        .deadline(Duration::from_mins(12))
        .id();
    let key = g
        .step(Aws, "dnssec-key", (identity, &zone), |cx, (id, zone)| {
            kms_key::ensure(cx, signing::key(&id, &zone))
        })
        .handle();
    let early_key = is_awaited
        .then(|| g.step(Aws, "key-signing-key", (&zone, &key), signing::ensure_key).eager().id());
    let ds = g
        .step(Aws, "signing", (&zone, &key), signing::ensure)
        .after([delegated], "Route 53 checks the delegation")
        .after(early_key, "it would make a second")
        .eager_if(is_awaited)
        .deadline(Duration::from_mins(12))
        .handle();
    g.step(Aws, ds_record::STEP, (parent, &zone, &ds), ds_record::ensure)
        .eager_if(is_awaited)
        .deadline(Duration::from_mins(12));
    SignedZone { zone, signed: ds.id }
}

/// Returns the step after which external-dns is installed and has somewhere to run.
pub(crate) fn add_external_dns(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    zone: &Handle<Zone>,
) -> StepId {
    let inputs = (&base.identity, &base.issuer, zone);
    let role = iam_role::add(g, "external-dns-role", inputs, |_, (id, issuer, zone)| {
        external_dns::role(&id, &issuer, &zone)
    });
    g.step(K8s, "external-dns", (&base.kube, zone, &role, base.spec()), external_dns::ensure)
        .after([base.namespaces], "it lives in one")
        .needs(pods)
        .id()
}

pub(crate) fn costs(bill: &mut Bill) {
    bill.fixed("Hosted zone", 1, Rate::HostedZoneMonth);
    bill.fixed("KMS key for DNSSEC", 1, Rate::KmsKeyMonth);
    bill.leave_out("DNS queries");
}
