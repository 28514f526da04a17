//! Third-party controllers, from their charts.

use eks_broker_catalog::{Compute, Operator};
use eks_broker_engine::{Given, StepId};

use super::{solr, trivy};
use crate::aws::iam_role;
use crate::components::compute::{NeedsPods, Pods, autoscaler, fluent_bit};
use crate::components::control_plane::Base;
use crate::components::ingress::aws_steps::Entrance;
use crate::components::ingress::lb_controller;
use crate::components::kube::objects::{self, Object};
use crate::components::tenancy::system_network;
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::{Aws, K8s};

const HOME: &str = "it lives in a namespace";

/// Returns the step after which a TargetGroupBinding can be made. After `served`, the tenant's
/// namespaces and the plan's exist.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    entrance: &Entrance,
    served: &[StepId],
) -> StepId {
    let registrar = add_registrar(g, base, pods, entrance);
    if base.spec.compute != Compute::Fargate {
        add_autoscaler(g, base, pods);
        add_log_agent(g, base, pods);
    }
    if base.spec.scanning {
        add_scanner(g, base, pods, served);
    }
    for operator in &base.spec.operators {
        match operator {
            Operator::Solr => add_solr(g, base, pods, served),
        }
    }
    registrar
}

fn add_registrar(g: &mut Steps, base: &Base, pods: &Pods, entrance: &Entrance) -> StepId {
    let inputs = (&base.issuer, &entrance.targets, base.spec());
    let role = g
        .step(
            Aws,
            "lb-controller-role",
            inputs,
            |cx, (issuer, groups, spec)| {
                iam_role::ensure(cx, lb_controller::role(&issuer, &groups, &spec))
            },
        )
        .handle();
    let inputs = (&base.kube, &role, &base.subnets, base.spec());
    g.step(K8s, "lb-controller", inputs, lb_controller::ensure)
        .after([base.namespaces], HOME)
        .needs(pods)
        .eager()
        .id()
}

fn add_autoscaler(g: &mut Steps, base: &Base, pods: &Pods) {
    let inputs = (&base.identity, &base.issuer);
    let role = g
        .step(Aws, "autoscaler-role", inputs, |cx, (id, issuer)| {
            let role = autoscaler::role(&cx, &id, &issuer);
            iam_role::ensure(cx, role)
        })
        .handle();
    let inputs = (&base.kube, &role, &base.cluster, base.spec());
    g.step(K8s, "autoscaler", inputs, autoscaler::ensure)
        .eager()
        .after([base.namespaces], HOME)
        .needs(pods);
}

fn add_log_agent(g: &mut Steps, base: &Base, pods: &Pods) {
    let inputs = (&base.issuer, &base.workload_logs);
    let role = g
        .step(Aws, "fluent-bit-role", inputs, |cx, (issuer, logs)| {
            iam_role::ensure(cx, fluent_bit::role(&issuer, &logs))
        })
        .handle();
    let all = closed(base, fluent_bit::NAMESPACE, fluent_bit::objects());
    let home = add_objects(g, base, "fluent-bit-objects", all, &[]);
    let inputs = (&base.kube, &role, &base.workload_logs, base.spec());
    g.step(K8s, "fluent-bit", inputs, fluent_bit::ensure)
        .after([home], HOME)
        .needs(pods);
}

fn add_scanner(g: &mut Steps, base: &Base, pods: &Pods, served: &[StepId]) {
    let inputs = (&base.identity, &base.issuer);
    let role = g
        .step(Aws, "scanner-role", inputs, |cx, (id, issuer)| {
            iam_role::ensure(cx, trivy::role(&id, &issuer))
        })
        .handle();
    let all = closed(base, trivy::NAMESPACE, trivy::objects(&base.spec));
    let home = add_objects(g, base, "scanner-objects", all, served);
    g.step(
        K8s,
        "scanner",
        (&base.kube, &role, base.spec()),
        trivy::ensure,
    )
    .eager()
    .after([home], HOME)
    .needs(pods);
}

fn add_solr(g: &mut Steps, base: &Base, pods: &Pods, served: &[StepId]) {
    let all = closed(base, solr::NAMESPACE, solr::objects(&base.spec));
    let home = add_objects(g, base, "solr-operator-objects", all, served);
    g.step(
        K8s,
        "solr-operator",
        (&base.kube, base.spec()),
        solr::ensure,
    )
    .eager()
    .after([home], HOME)
    .needs(pods);
}

/// Adds what keeps tenants' pods out of a chart's namespace.
fn closed(base: &Base, namespace: &str, mut all: Vec<Object>) -> Vec<Object> {
    if system_network::is_wanted(&base.spec) {
        all.push(system_network::closed_to_tenants(namespace));
    }
    all
}

/// What a chart needs beside it: its namespace, its rights, and tenants' rights to its resources.
fn add_objects(
    g: &mut Steps,
    base: &Base,
    name: &str,
    all: Vec<Object>,
    served: &[StepId],
) -> StepId {
    g.step(K8s, name, (&base.kube, Given(all)), |_, (kube, all)| {
        objects::ensure(kube, all)
    })
    .after(served.iter().copied(), "it gets rights in each")
    .id()
}
