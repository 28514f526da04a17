//! The charts that a cluster with nodes needs.

use eks_broker_catalog::Compute;

use super::{NeedsPods, Pods, autoscaler, fluent_bit};
use crate::aws::iam_role;
use crate::components::kube::{Base, IN_NAMESPACE, add_chart_objects};
use crate::scope::Stage::K8s;
use crate::scope::Steps;

pub(crate) fn add(g: &mut Steps, base: &Base, pods: &Pods) {
    if base.spec.compute != Compute::Fargate {
        add_autoscaler(g, base, pods);
        add_log_agent(g, base, pods);
    }
}

fn add_autoscaler(g: &mut Steps, base: &Base, pods: &Pods) {
    let inputs = (&base.identity, &base.issuer);
    let role = iam_role::add(g, "autoscaler-role", inputs, |cx, (id, issuer)| {
        autoscaler::role(cx, &id, &issuer)
    });
    let inputs = (&base.kube, &role, &base.cluster, base.spec());
    g.step(K8s, "autoscaler", inputs, autoscaler::ensure)
        .eager()
        .after([base.namespaces], IN_NAMESPACE)
        .needs(pods);
}

fn add_log_agent(g: &mut Steps, base: &Base, pods: &Pods) {
    let inputs = (&base.issuer, &base.workload_logs);
    let role = iam_role::add(g, "fluent-bit-role", inputs, |_, (issuer, logs)| {
        fluent_bit::role(&issuer, &logs)
    });
    let all = fluent_bit::objects();
    let home = add_chart_objects(g, base, "fluent-bit-objects", fluent_bit::NAMESPACE, all).id();
    let inputs = (&base.kube, &role, &base.workload_logs, base.spec());
    g.step(K8s, "fluent-bit", inputs, fluent_bit::ensure).after([home], IN_NAMESPACE).needs(pods);
}
