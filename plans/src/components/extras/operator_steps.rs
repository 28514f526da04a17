//! Operators that serve tenants, from their charts.

use eks_broker_catalog::Operator;
use eks_broker_engine::StepId;

use super::{solr, trivy};
use crate::aws::iam_role;
use crate::components::compute::{NeedsPods, Pods};
use crate::components::kube::namespaces::SOLR;
use crate::components::kube::{Base, IN_NAMESPACE, add_chart_objects};
use crate::scope::Stage::K8s;
use crate::scope::Steps;

/// After `served`, the tenant's namespaces and the plan's exist.
pub(crate) fn add(g: &mut Steps, base: &Base, pods: &Pods, served: &[StepId]) {
    if base.spec.scanning {
        add_scanner(g, base, pods, served);
    }
    for operator in &base.spec.operators {
        match operator {
            Operator::Solr => add_solr(g, base, pods, served),
        }
    }
}

fn add_scanner(g: &mut Steps, base: &Base, pods: &Pods, served: &[StepId]) {
    let inputs = (&base.identity, &base.issuer);
    let role =
        iam_role::add(g, "scanner-role", inputs, |_, (id, issuer)| trivy::role(&id, &issuer));
    let all = trivy::objects(&base.spec);
    let home = add_chart_objects(g, base, "scanner-objects", trivy::NAMESPACE, all)
        .after(served.iter().copied(), "it gets rights in each")
        .id();
    g.step(K8s, "scanner", (&base.kube, &role, base.spec()), trivy::ensure)
        .eager()
        .after([home], IN_NAMESPACE)
        .needs(pods);
}

fn add_solr(g: &mut Steps, base: &Base, pods: &Pods, served: &[StepId]) {
    let all = solr::objects(&base.spec);
    let home = add_chart_objects(g, base, "solr-operator-objects", SOLR, all)
        .after(served.iter().copied(), "it gets rights in each")
        .id();
    g.step(K8s, "solr-operator", (&base.kube, base.spec()), solr::ensure)
        .eager()
        .after([home], IN_NAMESPACE)
        .needs(pods);
}
