//! The build graph: all that a spec asks for, from the components. Step names are stored data.
//!
//! A step depends on those whose handles it takes. Any other edge is declared with its reason.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, VpcChoice};
use eks_broker_engine::{Given, Handle, StepId};

use super::conflicts::{self, Tightening};
use super::preflight::{self, Checked};
use super::upgrade;
use crate::aws::{Identity, Machines, tagging};
use crate::components::dns::Zone;
use crate::components::ingress::target_group::TargetGroups;
use crate::components::kube::{self, Base, Kube};
use crate::components::network::{PrivateRoutes, route_table};
use crate::components::{self, access, control_plane, extras, firewall, network, restore};
use crate::scope::{ClusterJournal, Revision, Stage, Steps};

/// What the steps after the build look at.
pub(crate) struct Built {
    pub kube: Handle<Kube>,
    pub machines: Handle<Machines>,
    pub targets: Handle<TargetGroups>,
    pub zone: Handle<Zone>,
    pub external_dns: StepId,
}

pub(crate) fn build(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &Arc<ClusterSpec>,
    identity: &Handle<Identity>,
    journal: Arc<dyn ClusterJournal>,
) -> Built {
    let checked = preflight::add(g, revision, spec, identity, journal);
    let base = add_base(g, revision, spec, identity, &checked);
    let Checked { parent, own_images, restoring, detector, .. } = &checked;
    let added = components::add(
        g,
        &base,
        parent,
        own_images,
        revision,
        restoring.as_ref(),
        detector.as_ref(),
    );
    if let Some(tightening) = revision.and_then(|by| Tightening::between(&by.from, spec)) {
        let inputs = (&base.kube, Given(tightening));
        g.step(Stage::K8s, "conflicts-again", inputs, conflicts::check_again)
            .after(added.limits, "until they hold, a tenant can add another");
    }
    extras::add(g, &base, &added.pods, &added.roles);
    if let Some(from) = restoring {
        restore::add_objects(g, &base, from);
    }
    access::add_identity_provider(g, &base);
    if spec.hibernated {
        g.pass_over(&added.pods.starters);
    }
    let all = g.ends();
    g.step(Stage::Aws, tagging::STEP, (), tagging::ensure)
        .after(all, "each notes whose tags are out of date");
    Built {
        kube: base.kube,
        machines: checked.machines,
        targets: added.targets,
        zone: added.zone,
        external_dns: added.external_dns,
    }
}

/// The network, the control plane and its API. An upgrade comes here, so that all else is built on
/// the version that it ends at.
fn add_base(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &Arc<ClusterSpec>,
    identity: &Handle<Identity>,
    checked: &Checked,
) -> Base {
    let routed = network::add(g, spec, &checked.network, &checked.machines);
    let admins = checked.admins.as_ref();
    let eks =
        control_plane::add(g, revision, spec, identity, &routed.subnets, &checked.version, admins);
    let private_routes = match routed.private_routes {
        PrivateRoutes::Made(step) => step,
        PrivateRoutes::LeftToTheFirewall(vpc, gateway) => {
            firewall::add(g, spec, vpc, &routed.subnets, &gateway, &eks.logs_key)
        }
    };
    if let VpcChoice::Own(vpc) = spec.network.vpc
        && revision
            .is_some_and(|by| by.from.egress_firewall.is_some() != spec.egress_firewall.is_some())
    {
        g.step(
            Stage::Aws,
            "private-tables",
            (&routed.subnets, Given(vpc)),
            route_table::keep_private,
        );
    }
    let kube = kube::connect(g, &eks);
    let cluster = if revision.is_some_and(|revision| revision.changes_versions(spec)) {
        let inputs = (&kube, Given(spec.clone()));
        g.step(Stage::Aws, "versions", inputs, upgrade::ensure)
            .after([private_routes], "new nodes and pods pull images")
            .deadline(Duration::from_mins(upgrade::MINUTES))
            .handle()
    } else {
        eks.cluster
    };
    Base {
        namespaces: kube::add_namespaces(g, &kube, spec),
        spec: spec.clone(),
        identity: identity.clone(),
        machines: checked.machines.clone(),
        subnets: routed.subnets,
        public_routes: routed.public_routes,
        private_routes,
        workload_logs: eks.workload_logs,
        logs_key: eks.logs_key,
        cluster,
        settled: eks.encrypted.unwrap_or(eks.configured),
        issuer: eks.issuer,
        kube,
    }
}
