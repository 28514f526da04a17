//! The EKS cluster itself.

use std::collections::BTreeSet;

use aws_sdk_eks::types::{
    AuthenticationMode, Cluster, ClusterStatus, CreateAccessConfigRequest, IpFamily,
    KubernetesNetworkConfigRequest,
};
use eks_broker_catalog::{ClusterSpec, Compute};
use eks_broker_engine::ChangeKey;
use ipnet::IpNet;

use super::{cluster_config, record_stamp, secrets_key};
use crate::aws::eks_cluster::find_ours;
use crate::aws::iam_role::trust_service;
use crate::aws::tagging::EKS;
use crate::aws::{Identity, Issues, KeyArn, RoleArn, RoleSpec};
use crate::components::network::{Subnets, subnet};
use crate::scope::{Change, ClusterScope, Observed, Present, Result, Seen, StepContext, StepError};

#[derive(Clone, Debug)]
pub(crate) struct ControlPlane {
    pub version: String,
    pub endpoint: String,
    /// PEM in base64, as EKS gives it.
    pub certificate_authority: String,
    pub oidc_issuer: String,
    /// EKS makes it, and puts nodes and Fargate pods in it.
    pub security_group: String,
    pub service_cidr: IpNet,
}

impl TryFrom<Cluster> for ControlPlane {
    type Error = StepError;

    fn try_from(cluster: Cluster) -> Result<Self> {
        let authority = cluster.certificate_authority.and_then(|ca| ca.data);
        let issuer = cluster.identity.and_then(|identity| identity.oidc?.issuer);
        let group = cluster.resources_vpc_config.and_then(|vpc| vpc.cluster_security_group_id);
        let services = cluster
            .kubernetes_network_config
            .and_then(|net| net.service_ipv6_cidr.or(net.service_ipv4_cidr)?.parse().ok());
        Ok(Self {
            version: cluster.version.present("the cluster's version")?,
            endpoint: cluster.endpoint.present("the cluster's endpoint")?,
            certificate_authority: authority.present("the cluster's CA")?,
            oidc_issuer: issuer.present("the cluster's OIDC issuer")?,
            security_group: group.present("the cluster's security group")?,
            service_cidr: services.present("the cluster's range for Services")?,
        })
    }
}

pub(crate) fn role(id: &Identity, spec: &ClusterSpec) -> RoleSpec {
    let mut managed = vec![id.managed_policy("AmazonEKSClusterPolicy")];
    if spec.compute == Compute::Fargate {
        // For pods that have security groups of their own.
        managed.push(id.managed_policy("AmazonEKSVPCResourceController"));
    }
    RoleSpec {
        purpose: "cluster",
        trust: trust_service("eks.amazonaws.com"),
        managed,
        inline: Vec::new(),
    }
}

async fn adopt(cx: &StepContext) -> Result<Option<Cluster>> {
    let found = find_ours(cx).await?;
    if found.is_none() {
        cx.refuse_if_existed("the cluster", |_| true)?;
    }
    Ok(found)
}

/// For a look at a cluster that was built.
pub(crate) async fn active(cx: StepContext, (): ()) -> Observed<ControlPlane> {
    let cluster = find_ours(&cx).await?;
    match cluster.filter(|cluster| cluster.status == Some(ClusterStatus::Active)) {
        Some(cluster) => Ok(Seen::InSync(cluster.try_into()?)),
        None => Seen::waiting("the control plane"),
    }
}

/// Only notes whether its labels are out of date.
pub(crate) async fn check_labels(cx: StepContext, (): ()) -> Observed<()> {
    if let Some(cluster) = adopt(&cx).await? {
        cx.check_labels(EKS, cluster.arn(), cluster.tags());
    }
    Ok(Seen::InSync(()))
}

/// Gives the cluster, if there is one already.
pub(crate) async fn check_name(cx: StepContext, (): ()) -> Observed<Option<Cluster>> {
    let found = adopt(&cx).await?;
    if let Some(cluster) = found.as_ref().filter(|_| cx.revision().is_some()) {
        record_stamp::check_known(&cx, cluster)?;
    }
    Ok(Seen::InSync(found))
}

pub(crate) fn check_unprotected(scope: &ClusterScope, cluster: &Cluster) -> Result<()> {
    if cluster.deletion_protection != Some(true) {
        return Ok(());
    }
    let name = &scope.cluster.name;
    let region = &scope.aws.region;
    Err(StepError::needs_operator(format!(
        "someone turned on EKS's deletion protection for {name}. If the cluster and all its data \
         are to go, run `aws eks update-cluster-config --name {name} --no-deletion-protection \
         --region {region}`."
    )))
}

/// What EKS acts with: its role, and the key that a new cluster is to have.
type Rights = (RoleArn, Option<KeyArn>);

pub(crate) async fn ensure(
    cx: StepContext,
    ((role, key), subnets, version, cidrs): (Rights, Subnets, String, BTreeSet<IpNet>),
) -> Observed<ControlPlane> {
    let Some(cluster) = adopt(&cx).await? else {
        let access = CreateAccessConfigRequest::builder()
            .authentication_mode(AuthenticationMode::Api)
            // The broker makes its own entry, the same way that it fixes it.
            .bootstrap_cluster_creator_admin_permissions(false);
        let endpoint = cluster_config::endpoint(&cluster_config::allowed(&cx, &cidrs));
        let config = KubernetesNetworkConfigRequest::builder();
        let services = if subnets.is_ipv6() {
            Some(config.ip_family(IpFamily::Ipv6).build())
        } else {
            subnets.services.map(|range| config.service_ipv4_cidr(range.to_string()).build())
        };
        let create = cx
            .aws
            .write
            .eks
            .create_cluster()
            .name(&cx.cluster.name)
            .version(version)
            .role_arn(role.0)
            .resources_vpc_config(endpoint.set_subnet_ids(subnet::ids(&subnets.private)).build())
            .set_kubernetes_network_config(services)
            .access_config(access.build())
            .set_encryption_config(key.map(secrets_key::config))
            .logging(cluster_config::all_logs())
            // CoreDNS pods made before the Fargate profile would never be scheduled.
            .bootstrap_self_managed_addons(false)
            .set_tags(cx.tags("cluster").map());
        let create =
            Change::with_token(ChangeKey::create(""), "creating the control plane", |token| {
                create.client_request_token(token).send()
            });
        return Seen::needs(create.holding_up_for_seconds(400));
    };
    match cluster.status() {
        Some(ClusterStatus::Active | ClusterStatus::Updating) => {
            cx.keep(&cluster)?;
            let control_plane = ControlPlane::try_from(cluster)?;
            cx.keep_named(&control_plane.security_group);
            Ok(Seen::InSync(control_plane))
        }
        Some(ClusterStatus::Failed) => Err(StepError::fatal(format!(
            "EKS failed to create the control plane. {} Delete the service and create it again.",
            cluster.issues()
        ))),
        _ => Seen::waiting_with("the control plane", &cluster.issues()),
    }
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    if !cx.is_teardown() {
        return Ok(Seen::InSync(()));
    }
    let Some(cluster) = find_ours(&cx).await? else {
        return Ok(Seen::InSync(()));
    };
    let name = &cx.cluster.name;
    match cluster.status() {
        Some(ClusterStatus::Deleting) => {
            Seen::waiting_with("the control plane to go", &cluster.issues())
        }
        Some(ClusterStatus::Creating | ClusterStatus::Pending) => {
            Seen::waiting("the control plane, which EKS can delete only once it is created")
        }
        _ => {
            check_unprotected(&cx, &cluster)?;
            let delete = cx.aws.write.eks.delete_cluster().name(name);
            Seen::needs(
                Change::delete("control plane", name, delete.send()).holding_up_for_seconds(180),
            )
        }
    }
}
