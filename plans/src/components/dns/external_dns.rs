//! external-dns, held to the instance's zone twice: by its flags and by its IAM role.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Safeguard};
use k8s_openapi::api::apps::v1::{DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::probe;
use super::zone::Zone;
use crate::aws::{Identity, RoleArn, RoleSpec, allow};
use crate::components::control_plane::Issuer;
use crate::components::kube::namespaces::SYSTEM;
use crate::components::kube::parts::{container, deployment, env, image};
use crate::components::kube::rbac::{READ, controller_account, rule};
use crate::components::kube::{Kube, Placement, objects};
use crate::scope::{Observed, StepContext, strings};

pub(crate) const NAME: &str = "external-dns";

pub(crate) fn role(id: &Identity, issuer: &Issuer, zone: &Zone) -> RoleSpec {
    // ACM validates at `_<hex digits>`, and external-dns's own records start with `_o-`.
    let validation = (0..16).map(|digit| format!("_{digit:x}*"));
    let brokers_own = validation.chain([zone.domain.clone()]);
    let change = allow(["route53:ChangeResourceRecordSets"])
        .on([zone.arn(id)])
        .when(
            "ForAllValues:StringEquals",
            "route53:ChangeResourceRecordSetsRecordTypes",
            ["A", "AAAA", "CNAME", "TXT"],
        )
        .when(
            "ForAllValues:StringNotLike",
            "route53:ChangeResourceRecordSetsNormalizedRecordNames",
            brokers_own,
        );
    RoleSpec {
        purpose: NAME,
        trust: issuer.trust(SYSTEM, NAME),
        managed: Vec::new(),
        inline: vec![
            change,
            allow(["route53:ListResourceRecordSets"]).on([zone.arn(id)]),
            // This action cannot be narrowed to a zone.
            allow(["route53:ListHostedZones"]).on(["*"]),
        ],
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, zone, role, spec): (Kube, Zone, RoleArn, Arc<ClusterSpec>),
) -> Observed<()> {
    let mut args = strings([
        "--provider=aws",
        "--source=ingress",
        "--policy=sync",
        "--events",
        "--registry=txt",
        // It can never change, or the records made so far would lose their owner.
        "--txt-prefix=_o-%{record_type}.",
        "--txt-wildcard-replacement=_wild",
        "--aws-zone-type=public",
        "--annotation-prefix=external-dns.alpha.kubernetes.io/",
    ]);
    args.extend([
        format!("--txt-owner-id={}", cx.cluster.name),
        format!("--domain-filter={}", zone.domain),
        // This filter matches the end of `/hostedzone/<id>`.
        format!("--zone-id-filter=/hostedzone/{}", zone.id),
    ]);
    if spec.has(Safeguard::DnsCaching) {
        // All clusters share the account's rate at Route 53. An event still starts a sync at once,
        // and one that fails is repeated at the interval.
        args.extend(strings(["--aws-zones-cache-duration=1h", "--interval=3m"]));
    }
    let pod = PodSpec {
        containers: vec![Container {
            args: Some(args),
            env: Some(vec![env("AWS_REGION", &cx.aws.region)]),
            ..container(NAME, image(&cx, &spec, NAME)?, "50m", "256Mi")
        }],
        ..PodSpec::default()
    };
    // It elects no leader, so two must never run at once.
    let alone = DeploymentSpec {
        replicas: Some(1),
        strategy: Some(DeploymentStrategy {
            type_: Some("Recreate".to_owned()),
            rolling_update: None,
        }),
        ..DeploymentSpec::default()
    };
    let rules = vec![rule("networking.k8s.io", ["ingresses"], READ)];
    let mut all = controller_account(SYSTEM, NAME, Some(&role), rules);
    let pod = Placement::system(&spec).pod(pod);
    all.push(deployment(SYSTEM, NAME, alone, pod));
    if spec.has(Safeguard::DnsProbe) {
        all.push(probe::ingress(&zone.domain));
    }
    objects::ensure(kube, all).await
}

pub(crate) const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io/";
