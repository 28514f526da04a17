//! What every component uses to put things inside a cluster: the client, objects, add-ons and Helm.

pub(crate) mod addon;
pub(crate) mod addon_workloads;
pub(crate) mod admission;
pub(crate) mod base;
pub(crate) mod connection;
pub(crate) mod errors;
pub(crate) mod helm;
pub(crate) mod image;
pub(crate) mod in_use;
pub(crate) mod listing;
pub(crate) mod mutation;
pub(crate) mod namespaces;
pub(crate) mod nodes;
pub(crate) mod objects;
pub(crate) mod parts;
pub(crate) mod placement;
mod pod_count;
pub(crate) mod quantity;
pub(crate) mod rbac;
pub(crate) mod reasons;
pub(crate) mod system_ingress;
pub(crate) mod token;
pub(crate) mod tracked_objects;
pub(crate) mod workloads;

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Added, Given, Handle, PreviewFallback, StepId};

pub(crate) use self::addon::Addon;
pub(crate) use self::base::Base;
pub(crate) use self::connection::Kube;
pub(crate) use self::helm::release::{Release, Workload};
pub(crate) use self::image::Image;
pub(crate) use self::mutation::ApiVersion;
pub(crate) use self::objects::Object;
pub(crate) use self::placement::Placement;
pub(crate) use self::pod_count::PodCount;
use crate::components::control_plane::ControlPlaneSteps;
use crate::scope::Stage::K8s;
use crate::scope::{ClusterScope, Steps};

pub(crate) fn connect(g: &mut Steps, control_plane: &ControlPlaneSteps) -> Handle<Kube> {
    let ControlPlaneSteps { cluster, configured, admitted, encrypted, .. } = control_plane;
    g.step(K8s, "kubernetes-api", cluster, connection::connect)
        .after([*configured, *admitted], "the API must let the broker in")
        .after(*encrypted, "what is written next is to be under the key")
        .preview_fallback(PreviewFallback::Idle)
        .handle()
}

pub(crate) fn add_namespaces(
    g: &mut Steps,
    kube: &Handle<Kube>,
    spec: &Arc<ClusterSpec>,
) -> StepId {
    g.step(K8s, "namespaces", (kube, Given(spec.clone())), namespaces::ensure).id()
}

/// A step that keeps a fixed list of objects.
pub(crate) fn add_objects<'g>(
    g: &'g mut Steps,
    base: &Base,
    name: &str,
    all: Vec<Object>,
) -> Added<'g, ClusterScope, ()> {
    g.step(K8s, name, (&base.kube, Given(all)), |_, (kube, all)| objects::ensure(kube, all))
}

/// What a chart needs beside it: its namespace, closed to tenants' pods, and its rights.
pub(crate) fn add_chart_objects<'g>(
    g: &'g mut Steps,
    base: &Base,
    name: &str,
    namespace: &str,
    mut all: Vec<Object>,
) -> Added<'g, ClusterScope, ()> {
    if system_ingress::is_wanted(&base.spec) {
        all.push(system_ingress::closed_to_tenants(namespace));
    }
    add_objects(g, base, name, all)
}

/// The reason for an edge to the step that makes a namespace.
pub(crate) const IN_NAMESPACE: &str = "it lives in a namespace";
