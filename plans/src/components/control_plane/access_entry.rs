//! Access entries that make a principal cluster admin, the broker's own among them.

use aws_sdk_eks::types::{AccessEntry, AccessScope, AccessScopeType};
use eks_broker_engine::ChangeKey;

use super::cluster::ControlPlane;
use crate::aws::Identity;
use crate::aws::tagging::EKS;
use crate::scope::tags::NAME;
use crate::scope::{
    Aws, Change, Observed, Optional, Present, Result, Seen, StepContext, Tagged, aws_resource,
    list_all,
};

/// EKS ties an entry to the principal's hidden id, so it stops working, silently, when the role
/// is made again under the same name. This tag records the id.
pub(crate) const PRINCIPAL_ID: &str = "eks-broker:principal-id";
const BROKER: &str = "broker";

#[derive(Clone, Debug)]
pub(crate) struct Admin {
    pub arn: String,
    /// IAM's hidden id or, where that cannot be read, a digest of the ARN.
    pub id: String,
    /// For users.
    pub title: String,
    pub purpose: &'static str,
}

aws_resource!(
    aws_sdk_eks::types::AccessEntry,
    "access entry",
    EKS,
    access_entry_arn,
    principal_arn
);

pub(crate) async fn ensure(cx: StepContext, id: Identity) -> Observed<()> {
    let broker = Admin {
        arn: principal_arn(&cx.aws, &id).await?,
        id: id.principal_id.clone(),
        title: "the broker".to_owned(),
        purpose: BROKER,
    };
    let entry = find(&cx, &broker.arn).await?;
    let change = next_change(&cx, &id, &broker, entry).await?;
    Seen::after(Vec::from_iter(change), ())
}

pub(crate) async fn find(cx: &StepContext, principal: &str) -> Result<Option<AccessEntry>> {
    let request = cx.aws.read.eks.describe_access_entry().cluster_name(&cx.cluster.name);
    let found = request.principal_arn(principal).send().await.optional()?;
    Ok(found.and_then(|found| found.access_entry))
}

pub(crate) async fn next_change(
    cx: &StepContext,
    id: &Identity,
    admin: &Admin,
    entry: Option<AccessEntry>,
) -> Result<Option<Change>> {
    let write = &cx.aws.write.eks;
    let cluster = &cx.cluster.name;
    let principal = &admin.arn;
    let empowering = format!("making {} cluster admin", admin.title);
    let tags = cx.tags(admin.purpose).with(PRINCIPAL_ID, &admin.id);
    let create = write.create_access_entry().cluster_name(cluster);
    let create = create.principal_arn(principal).set_tags(tags.map());
    let create = Change::with_token(
        ChangeKey::create(&admin.id),
        format!("admitting {}", admin.title),
        |token| create.client_request_token(token).send(),
    );
    let create = create.followed_by(&empowering);
    let Some(entry) = entry else {
        return Ok(Some(create));
    };
    cx.keep_named(principal);
    if entry.tags().tag(PRINCIPAL_ID).is_some_and(|was| was != admin.id) {
        let delete = deletion(cx, "stale access entry", principal);
        return Ok(Some(delete.leading_to([create])));
    }
    cx.check_labels(EKS, entry.access_entry_arn(), entry.tags());
    if is_admin(cx, id, principal).await? {
        return Ok(None);
    }
    let everywhere = AccessScope::builder().r#type(AccessScopeType::Cluster);
    let associate = write
        .associate_access_policy()
        .cluster_name(cluster)
        .principal_arn(principal)
        .policy_arn(admin_policy(id))
        .access_scope(everywhere.build());
    let key = format!("associate {}", admin.id);
    Ok(Some(Change::update(key, empowering, associate.send())))
}

fn admin_policy(Identity { partition, .. }: &Identity) -> String {
    format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy")
}

pub(crate) async fn is_admin(cx: &StepContext, id: &Identity, principal: &str) -> Result<bool> {
    let request = cx.aws.read.eks.list_associated_access_policies().cluster_name(&cx.cluster.name);
    let policies = list_all!(request.principal_arn(principal)).await?;
    let admin = admin_policy(id);
    Ok(policies.iter().any(|policy| {
        let scope = policy.access_scope().and_then(|scope| scope.r#type());
        policy.policy_arn() == Some(&admin) && scope == Some(&AccessScopeType::Cluster)
    }))
}

pub(crate) async fn principals(cx: &StepContext) -> Result<Vec<String>> {
    Ok(list_all!(cx.aws.read.eks.list_access_entries().cluster_name(&cx.cluster.name)).await?)
}

/// Takes the cluster from principals that the broker no longer runs as. That destroys nothing, so
/// a repair does it too: a replica that still runs as one lets itself in again when it needs to.
pub(crate) async fn revoke_former_brokers(cx: StepContext, _: ControlPlane) -> Observed<()> {
    let name = cx.name(BROKER);
    let mut changes = Vec::new();
    for principal in principals(&cx).await? {
        let is_a_brokers =
            |it: AccessEntry| cx.owns(it.tags()) && it.tags().tag(NAME) == Some(&name);
        if cx.keeps(&principal) || !find(&cx, &principal).await?.is_some_and(is_a_brokers) {
            continue;
        }
        let delete = cx.aws.write.eks.delete_access_entry().cluster_name(&cx.cluster.name);
        changes.push(Change::update(
            format!("revoke {principal}"),
            format!("revoking the access of {principal}, which the broker no longer runs as"),
            delete.principal_arn(&principal).send(),
        ));
    }
    Seen::after(changes, ())
}

/// Takes the cluster from principals that the plan no longer names.
pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    let broker = cx.name(BROKER);
    let mut changes = Vec::new();
    for principal in principals(&cx).await? {
        let entry = find(&cx, &principal).await?;
        let is_the_brokers = |entry: &AccessEntry| {
            entry.tags().tag(PRINCIPAL_ID).is_some() && entry.tags().tag(NAME) != Some(&broker)
        };
        if entry.filter(is_the_brokers).is_some_and(|entry| cx.discards(&principal, entry.tags())) {
            changes.push(deletion(&cx, "access entry", &principal));
        }
    }
    Seen::after(changes, ())
}

/// An entry needs the role's own ARN, with the path that STS leaves out.
pub(crate) async fn principal_arn(aws: &Aws, id: &Identity) -> Result<String> {
    let Some((_, session)) = id.caller_arn.split_once(":assumed-role/") else {
        return Ok(id.caller_arn.clone());
    };
    let name = session.split('/').next().unwrap_or_default();
    Ok(aws.read.iam.get_role().role_name(name).send().await?.role.present("the broker's role")?.arn)
}

pub(crate) fn deletion(cx: &StepContext, kind: &str, principal: &str) -> Change {
    let delete = cx.aws.write.eks.delete_access_entry().cluster_name(&cx.cluster.name);
    Change::delete(kind, principal, delete.principal_arn(principal).send())
}
