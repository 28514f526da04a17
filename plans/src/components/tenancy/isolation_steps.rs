//! What keeps a tenant from the system's pods and from the world, and an update from leaving a gap.

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle, StepId};

use super::conflicts::{self, Tightening};
use super::{egress, system_network};
use crate::aws::identity::Identity;
use crate::components::control_plane::Base;
use crate::operations::update::Revision;
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::{K8s, Preflight};

pub(crate) fn preflight(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
) {
    if let Some(tightening) = revision.and_then(|by| Tightening::between(&by.from, spec)) {
        g.step(Preflight, "conflicts", Given(tightening), conflicts::check)
            .after([identity.id], crate::operations::preflight::HOME);
    }
}

pub(crate) fn add(
    g: &mut Steps,
    revision: Option<&Revision>,
    base: &Base,
    ingress_policies: StepId,
) {
    if system_network::is_wanted(&base.spec) {
        let inputs = (&base.kube, &base.subnets);
        g.step(K8s, "system-network", inputs, system_network::ensure)
            .after([base.namespaces], "its policies live in them");
    }
    let egress = base.spec.holds_egress().then(|| {
        let inputs = (&base.kube, base.spec());
        g.step(K8s, "egress-limits", inputs, egress::ensure).id()
    });
    if let Some(tightening) = revision.and_then(|by| Tightening::between(&by.from, &base.spec)) {
        let inputs = (&base.kube, Given(tightening));
        g.step(K8s, "conflicts-again", inputs, conflicts::check_again)
            .after(
                egress.into_iter().chain([ingress_policies]),
                "until they hold, a tenant can add another",
            );
    }
}
