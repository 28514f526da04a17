//! What has the Load Balancer Controller register Traefik's pods in the broker's target groups.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::GroupVersionKind;
use serde::Serialize;

use super::target_group::{Path, TargetGroups};
use super::traefik::NAME;
use crate::components::kube::namespaces::INGRESS;
use crate::components::kube::parts::{NAME_LABEL, named_in, pairs};
use crate::components::kube::{Kube, Object, objects, reasons};
use crate::components::network::Subnets;
use crate::scope::{Observed, StepContext};

/// With no `networking`, the controller leaves security groups to the broker.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    service_ref: ServiceRef,
    #[serde(rename = "targetGroupARN")]
    target_group_arn: String,
    target_type: &'static str,
    #[serde(rename = "vpcID")]
    vpc_id: String,
    ip_address_type: &'static str,
}

#[derive(Serialize)]
struct ServiceRef {
    name: &'static str,
    port: u16,
}

pub(crate) fn binding_name(path: &Path) -> String {
    format!("{NAME}-{}", path.name)
}

/// The controller reports AWS's refusals as events of the binding.
pub(crate) async fn why_none_is_registered(kube: &Kube, path: &Path) -> String {
    const NONE: &str = "the Load Balancer Controller has registered none";
    let warning = async {
        reasons::latest_warning(&kube.client().await?, INGRESS, &binding_name(path)).await
    };
    match warning.await {
        Ok(Some(warning)) => format!("{NONE}: {warning}"),
        Ok(None) | Err(_) => NONE.to_owned(),
    }
}

pub(crate) async fn ensure(
    _: StepContext,
    (kube, groups, subnets): (Kube, TargetGroups, Subnets),
) -> Observed<()> {
    let ports = groups.each().map(|(path, _)| ServicePort {
        name: Some(path.name.to_owned()),
        port: path.public_port.into(),
        target_port: Some(IntOrString::Int(path.pod_port.into())),
        ..ServicePort::default()
    });
    let service = Object::new(Service {
        metadata: named_in(INGRESS, NAME),
        spec: Some(ServiceSpec {
            selector: pairs([(NAME_LABEL, NAME)]),
            ports: Some(ports.into()),
            ..ServiceSpec::default()
        }),
        status: None,
    });
    let kind = GroupVersionKind::gvk("elbv2.k8s.aws", "v1beta1", "TargetGroupBinding");
    let bindings = groups.each().map(|(path, arn)| {
        let spec = Spec {
            service_ref: ServiceRef { name: NAME, port: path.public_port },
            target_group_arn: arn.to_owned(),
            target_type: "ip",
            vpc_id: subnets.vpc_id.to_string(),
            ip_address_type: if subnets.is_ipv6() { "ipv6" } else { "ipv4" },
        };
        Object::custom(&kind, named_in(INGRESS, &binding_name(&path)), spec)
    });
    objects::ensure(kube, [service].into_iter().chain(bindings).collect()).await
}
