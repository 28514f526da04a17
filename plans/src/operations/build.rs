//! The build graph: all that a spec asks for, a file for each part. Step names are stored data.
//!
//! A step depends on those whose handles it takes. Any other edge is declared with its reason.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Handle, StepId};

use super::preflight;
use super::provisioner::Ledger;
use super::update::Revision;
use crate::aws::availability::Machines;
use crate::aws::identity::Identity;
use crate::aws::tagging;
use crate::components::dns::zone::Zone;
use crate::components::extras::{self, operator_steps};
use crate::components::ingress::target_group::TargetGroups;
use crate::components::ingress::{self, aws_steps};
use crate::components::kube::connection::Kube;
use crate::components::tenancy::{self, isolation_steps, workload_steps};
use crate::components::{compute, control_plane, efs};
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage;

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
    let base = control_plane::add(g, revision, spec, identity, &checked);
    let entrance = aws_steps::add(g, &base, &checked.parent);
    let pods = compute::add(g, &base, &checked, revision.is_none());
    let files = efs::add(g, &base, &pods);
    let tenants = tenancy::add(g, &base, files.as_ref());
    if let Some(files) = &files {
        efs::admit_clients(g, &base, files, tenants.as_ref());
    }
    let roles = workload_steps::add(g, &base);
    let own_namespaces = extras::add_namespaces(g, &base, &roles);
    let served = Vec::from_iter(own_namespaces.into_iter().chain([base.namespaces]));
    let registrar = operator_steps::add(g, &base, &pods, &entrance, &served);
    let ingresses = ingress::add(g, &base, &pods, &entrance, registrar);
    isolation_steps::add(g, revision, &base, ingresses.policed);
    extras::add(g, &base, &pods, &roles);
    let all = g.ends();
    g.step(Stage::Aws, tagging::STEP, (), tagging::ensure)
        .after(all, "each notes whose tags are out of date");
    Built {
        kube: base.kube,
        machines: checked.machines,
        targets: entrance.targets,
        zone: entrance.zone,
        external_dns: ingresses.published,
    }
}
