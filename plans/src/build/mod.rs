//! The build graph: all that a spec asks for, a file for each part. Step names are stored data.
//!
//! A step depends on those whose handles it takes. Any other edge is declared with its reason.

mod additions;
mod compute;
mod controllers;
mod entrance;
mod fence;
mod foundation;
mod ingress;
mod network;
mod preflight;
mod storage;
mod tenancy;
mod workloads;

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;

pub(crate) use self::preflight::{HOME, add_offers};
use crate::aws::availability::Machines;
use crate::aws::identity::Identity;
use crate::aws::labels;
use crate::aws::target_group::TargetGroups;
use crate::dns::zone::Zone;
use crate::k8s::Kube;
use crate::site::Steps;
use crate::step::{Handle, Stage, StepId};
use crate::{Ledger, Revision};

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
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
    ledger: Arc<dyn Ledger>,
) -> Built {
    let checked = preflight::add(g, revision, spec, identity, ledger);
    let base = foundation::add(g, revision, spec, identity, &checked);
    let entrance = entrance::add(g, &base, &checked.parent);
    let pods = compute::add(g, &base, &checked, revision.is_none());
    let files = storage::add(g, &base, &pods);
    let tenants = tenancy::add(g, &base, files.as_ref());
    if let Some(files) = &files {
        storage::admit_clients(g, &base, files, tenants.as_ref());
    }
    let roles = workloads::add(g, &base);
    let own_namespaces = additions::add_namespaces(g, &base, &roles);
    let served = Vec::from_iter(own_namespaces.into_iter().chain([base.namespaces]));
    let registrar = controllers::add(g, &base, &pods, &entrance, &served);
    let ingresses = ingress::add(g, &base, &pods, &entrance, registrar);
    fence::add(g, revision, &base, ingresses.policed);
    additions::add(g, &base, &pods, &roles);
    let all = g.ends();
    g.step(Stage::Aws, labels::STEP, (), labels::ensure)
        .after(all, "each notes whose tags are out of date");
    Built {
        kube: base.kube,
        machines: checked.machines,
        targets: entrance.targets,
        zone: entrance.zone,
        external_dns: ingresses.published,
    }
}
