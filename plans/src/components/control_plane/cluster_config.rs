//! The settings of a cluster that can change in place. EKS takes one kind at a time.

use std::collections::BTreeSet;

use aws_sdk_eks::operation::update_cluster_config::builders::UpdateClusterConfigFluentBuilder;
use aws_sdk_eks::types::builders::VpcConfigRequestBuilder;
use aws_sdk_eks::types::{Cluster, ClusterStatus, LogSetup, LogType, Logging, VpcConfigRequest};
use eks_broker_engine::ChangeKey;
use ipnet::IpNet;
use itertools::Itertools;

use super::cluster::ControlPlane;
use super::eks_update::{self, Subject};
use crate::aws::{Issues, eks_cluster};
use crate::scope::{ClusterScope, Observed, Present, Seen, StepContext, digest};

const LOG_TYPES: [LogType; 5] = [
    LogType::Api,
    LogType::Audit,
    LogType::Authenticator,
    LogType::ControllerManager,
    LogType::Scheduler,
];

pub(crate) fn all_logs() -> Logging {
    let setup = LogSetup::builder().set_types(Some(LOG_TYPES.into())).enabled(true);
    Logging::builder().cluster_logging(setup.build()).build()
}

/// The broker is always allowed in, by IPv4, which an IPv6 cluster's endpoint has too.
pub(crate) fn allowed(scope: &ClusterScope, others: &BTreeSet<IpNet>) -> BTreeSet<IpNet> {
    own(scope).chain(others.iter().copied()).collect()
}

fn own(scope: &ClusterScope) -> impl Iterator<Item = IpNet> {
    scope.settings.egress_cidrs.iter().copied().map(IpNet::V4)
}

/// With the public endpoint restricted, nodes can only join through the private one.
pub(crate) fn endpoint(allowed: &BTreeSet<IpNet>) -> VpcConfigRequestBuilder {
    VpcConfigRequest::builder()
        .endpoint_private_access(true)
        .endpoint_public_access(true)
        .set_public_access_cidrs(Some(allowed.iter().map(IpNet::to_string).collect()))
}

fn admitted(cluster: &Cluster) -> BTreeSet<IpNet> {
    let vpc = cluster.resources_vpc_config().filter(|vpc| vpc.endpoint_public_access);
    let cidrs = vpc.iter().flat_map(|vpc| vpc.public_access_cidrs());
    cidrs.filter_map(|cidr| cidr.parse().ok()).collect()
}

pub(crate) async fn ensure(
    cx: StepContext,
    (_, cidrs): (ControlPlane, BTreeSet<IpNet>),
) -> Observed<()> {
    let cluster = eks_cluster::find_ours(&cx).await?.present("the cluster")?;
    let wanted = allowed(&cx, &cidrs);
    let private = cluster.resources_vpc_config().is_some_and(|vpc| vpc.endpoint_private_access);
    if admitted(&cluster) != wanted || !private {
        return admit(&cx, &cluster, &wanted).await;
    }
    let setups = cluster.logging().map(|l| l.cluster_logging()).unwrap_or_default();
    let enabled = setups.iter().filter(|setup| setup.enabled == Some(true));
    let enabled: Vec<_> = enabled.flat_map(|setup| setup.types()).collect();
    if !LOG_TYPES.iter().all(|kind| enabled.contains(&kind)) {
        let request = cx.aws.write.eks.update_cluster_config().logging(all_logs());
        return update(&cx, &cluster, "logging", "control plane logging", request).await;
    }
    Ok(Seen::InSync(()))
}

/// Adds the broker's addresses to those that the cluster admits. It needs no spec.
pub(crate) async fn admit_broker(cx: StepContext, (): ()) -> Observed<()> {
    let cluster = eks_cluster::find_ours(&cx).await?.present("the cluster")?;
    let admitted = admitted(&cluster);
    let covered = |own: IpNet| admitted.iter().any(|cidr| cidr.contains(&own));
    if own(&cx).all(covered) {
        return Ok(Seen::InSync(()));
    }
    admit(&cx, &cluster, &allowed(&cx, &admitted)).await
}

async fn admit(cx: &StepContext, cluster: &Cluster, cidrs: &BTreeSet<IpNet>) -> Observed<()> {
    let request = cx.aws.write.eks.update_cluster_config();
    let request = request.resources_vpc_config(endpoint(cidrs).build());
    let key = format!("endpoint {}", digest(&cidrs.iter().join(","), 8));
    let what = format!("who can reach the API to {}", cidrs.iter().join(", "));
    update(cx, cluster, &key, &what, request).await
}

async fn update(
    cx: &StepContext,
    cluster: &Cluster,
    key: &str,
    what: &str,
    request: UpdateClusterConfigFluentBuilder,
) -> Observed<()> {
    let running = eks_update::is_running(cx, key, Subject::Cluster).await?;
    if running || cluster.status != Some(ClusterStatus::Active) {
        return Seen::waiting_with(format!("EKS to change {what}"), &cluster.issues());
    }
    let request = request.name(&cx.cluster.name);
    Seen::needs(eks_update::start(
        ChangeKey::update(key),
        format!("changing {what}"),
        |token| async { Ok(request.client_request_token(token).send().await?.update) },
    ))
}
