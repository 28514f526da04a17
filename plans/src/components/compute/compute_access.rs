//! The access entry by which nodes or Fargate pods join the cluster.
//!
//! EKS makes it with the first node group or profile, and ties it to the role's hidden id. If the
//! role is deleted and made again, the entry looks right and admits nobody. Only then does the
//! broker replace it.

use eks_broker_engine::ChangeKey;

use crate::aws::tagging::EKS;
use crate::aws::{RoleArn, iam_role};
use crate::components::control_plane::access_entry::{self, PRINCIPAL_ID};
use crate::scope::{Change, Observed, Seen, StepContext, Tagged};

pub(crate) async fn for_nodes(cx: StepContext, role: RoleArn) -> Observed<()> {
    ensure(cx, role, "EC2_LINUX").await
}

pub(crate) async fn for_fargate(cx: StepContext, role: RoleArn) -> Observed<()> {
    ensure(cx, role, "FARGATE_LINUX").await
}

async fn ensure(cx: StepContext, RoleArn(arn): RoleArn, kind: &'static str) -> Observed<()> {
    cx.keep_named(&arn);
    let entry = access_entry::find(&cx, &arn).await?;
    if entry.is_none() && cx.latest("delete").is_none() {
        return Ok(Seen::InSync(()));
    }

    let name = arn.rsplit('/').next().unwrap_or_default();
    let Some(role) = iam_role::find(&cx.aws, name).await? else {
        return Seen::waiting(format!("role {name}, whose access entry is then replaced"));
    };
    let Some(entry) = entry else {
        let tags = cx.tags("compute").with(PRINCIPAL_ID, &role.role_id);
        let create = cx.aws.write.eks.create_access_entry().cluster_name(&cx.cluster.name);
        let create = create.principal_arn(&arn).r#type(kind).set_tags(tags.map());
        let key = ChangeKey::create(&role.role_id);
        return Seen::needs(Change::with_token(
            key,
            format!("admitting role {name} again"),
            |token| create.client_request_token(token).send(),
        ));
    };
    let is_stale = match entry.tags().tag(PRINCIPAL_ID) {
        Some(id) => id != role.role_id,
        None => entry.created_at.is_some_and(|at| at < role.create_date),
    };
    if !is_stale {
        if cx.owns(entry.tags()) {
            cx.check_labels(EKS, entry.access_entry_arn(), entry.tags());
        }
        return Ok(Seen::InSync(()));
    }
    Seen::needs(access_entry::deletion(&cx, "stale access entry", &arn))
}
