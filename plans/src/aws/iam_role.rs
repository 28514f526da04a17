//! IAM roles. One step serves them all.

use aws_sdk_iam::types;
use eks_broker_engine::{ChangeKey, Handle, Inputs};

use super::iam_policy::{Policy, Principal, Statement, allow, decoded};
use super::{foreign_policies, identity};
use crate::scope::{
    Aws, Change, ClusterScope, Observed, Optional, Present, Result, Seen, Stage, StepContext,
    Steps, TagSyntax, Tagger, aws_resource, list_all,
};

const INLINE_POLICY: &str = "eks-broker";

pub(crate) struct RoleSpec {
    /// Ends the role's name.
    pub purpose: &'static str,
    pub trust: Statement,
    /// ARNs.
    pub managed: Vec<String>,
    pub inline: Vec<Statement>,
}

/// As [`RoleSpec`], for a role that a plan defines too.
pub(crate) struct Role {
    pub purpose: String,
    pub trust: Statement,
    pub boundary: Option<String>,
    pub managed: Vec<String>,
    pub inline: Option<Policy>,
}

#[derive(Clone, Debug)]
pub(crate) struct RoleArn(pub String);

aws_resource!(aws_sdk_iam::types::Role, "IAM role", TAGGER, role_name);

pub(crate) fn trust_service(service: &str) -> Statement {
    allow(["sts:AssumeRole"]).to(Principal::Service(service.to_owned()))
}

pub(crate) async fn ensure(cx: StepContext, spec: RoleSpec) -> Observed<RoleArn> {
    let role = Role {
        purpose: spec.purpose.to_owned(),
        trust: spec.trust,
        boundary: cx.settings.governance.permissions_boundary.clone(),
        managed: spec.managed,
        inline: (!spec.inline.is_empty()).then(|| Policy::new(spec.inline)),
    };
    keep(cx, role).await
}

pub(crate) async fn find(aws: &Aws, name: &str) -> Result<Option<types::Role>> {
    let found = aws.read.iam.get_role().role_name(name).send().await.optional()?;
    found.map(|found| found.role.present("the role")).transpose()
}

/// The most that IAM gives in a page.
const PAGE_SIZE: u16 = 1000;

/// Under every path, since the setting may have changed.
pub(crate) async fn names(aws: &Aws) -> Result<Vec<String>> {
    let roles = list_all!(aws.read.iam.list_roles().max_items(PAGE_SIZE.into())).await?.into_iter();
    Ok(roles.map(|role| role.role_name).collect())
}

pub(crate) async fn named_after_the_cluster(cx: &StepContext) -> Result<Vec<String>> {
    let prefix = cx.name("");
    let listed = cx
        .listings
        .roles
        .get(cx, PAGE_SIZE.into(), names(&cx.aws), |name| name.starts_with(&prefix));
    Ok(listed.await?.items)
}

/// Those that exist. Each is read by itself, since a listing leaves out the tags.
pub(crate) async fn find_each(aws: &Aws, names: &[String]) -> Result<Vec<types::Role>> {
    let mut roles = Vec::new();
    for name in names {
        roles.extend(find(aws, name).await?);
    }
    Ok(roles)
}

pub(crate) async fn keep(cx: StepContext, spec: Role) -> Observed<RoleArn> {
    let read = &cx.aws.read.iam;
    let write = &cx.aws.write.iam;
    let name = cx.name(&spec.purpose);
    let purpose = &spec.purpose;
    let trust = Policy::new([spec.trust]);
    let governance = &cx.settings.governance;
    let activity = format!("setting the {purpose} role's policies");
    let Some(role) = find(&cx.aws, &name).await? else {
        let create = write
            .create_role()
            .role_name(&name)
            .path(&governance.role_path)
            .set_permissions_boundary(spec.boundary)
            .assume_role_policy_document(trust.to_string())
            .set_tags(cx.tags(purpose).list()?);
        let create = Change::create("", format!("creating the {purpose} role"), create.send());
        let id = identity::verify_location(&cx).await?;
        let arn = RoleArn(id.arn("iam", "", &format!("role{}{name}", governance.role_path)));
        return Seen::needs_for(create.followed_by(activity), arn);
    };
    cx.adopt(&role)?;

    let mut changes = Vec::new();
    // First, since the broker may change only the roles that are within today's boundary.
    let bounded_by = role.permissions_boundary();
    if let Some(arn) = &spec.boundary
        && bounded_by.and_then(|b| b.permissions_boundary_arn()) != Some(arn)
    {
        let put = write.put_role_permissions_boundary().role_name(&name);
        let put = put.permissions_boundary(arn).send();
        changes.push(Change::update(format!("bound {arn}"), &activity, put));
    }
    if !says(&trust, role.assume_role_policy_document().unwrap_or_default()) {
        let update = write.update_assume_role_policy().role_name(&name);
        let update = update.policy_document(trust.to_string());
        changes.push(Change::update("trust", &activity, update.send()));
    }
    let attached = attached(&cx, &name).await?;
    // First, since a role holds only ten.
    for arn in attached.iter().filter(|arn| !spec.managed.contains(arn)) {
        if foreign_policies::managed_widens(&cx.aws, purpose, arn).await? {
            let detach = write.detach_role_policy().role_name(&name).policy_arn(arn);
            let activity = format!("taking {arn} from the {purpose} role");
            changes.push(Change::update(format!("detach {arn}"), activity, detach.send()));
        }
    }
    for arn in spec.managed.iter().filter(|arn| !attached.contains(arn)) {
        let attach = write.attach_role_policy().role_name(&name).policy_arn(arn);
        changes.push(Change::update(format!("attach {arn}"), &activity, attach.send()));
    }
    let mut own = None;
    for policy in inline(&cx, &name).await? {
        let request = read.get_role_policy().role_name(&name).policy_name(&policy);
        let Some(live) = request.send().await.optional()? else {
            continue;
        };
        if policy == INLINE_POLICY {
            own = Some(live.policy_document);
        } else if foreign_policies::inline_widens(purpose, &policy, &live.policy_document) {
            let delete = write.delete_role_policy().role_name(&name).policy_name(&policy);
            let activity = format!("taking the inline policy {policy} from the {purpose} role");
            changes.push(Change::update(format!("drop {policy}"), activity, delete.send()));
        }
    }
    match (spec.inline, own) {
        (Some(policy), Some(live)) if says(&policy, &live) => {}
        (Some(policy), _) => {
            let put = write.put_role_policy().role_name(&name);
            let put = put.policy_name(INLINE_POLICY).policy_document(policy.to_string());
            changes.push(Change::update("put-policy", &activity, put.send()));
        }
        (None, Some(_)) => {
            let drop = write.delete_role_policy().role_name(&name).policy_name(INLINE_POLICY);
            changes.push(Change::update("drop-policy", &activity, drop.send()));
        }
        (None, None) => {}
    }
    Seen::after(changes, RoleArn(role.arn))
}

pub(crate) fn says(policy: &Policy, encoded: &str) -> bool {
    policy.matches(&decoded(encoded))
}

async fn attached(cx: &StepContext, role: &str) -> Result<Vec<String>> {
    let policies = list_all!(cx.aws.read.iam.list_attached_role_policies().role_name(role)).await?;
    Ok(policies.into_iter().filter_map(|p| p.policy_arn).collect())
}

async fn inline(cx: &StepContext, role: &str) -> Result<Vec<String>> {
    Ok(list_all!(cx.aws.read.iam.list_role_policies().role_name(role)).await?)
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    let mut changes = Vec::new();
    let mut unwanted = named_after_the_cluster(&cx).await?;
    unwanted.retain(|name| !cx.keeps(name));
    for role in find_each(&cx.aws, &unwanted).await? {
        if cx.owns(role.tags()) {
            changes.extend(removal(&cx, &role.role_name).await?);
        }
    }
    Seen::after(changes, ())
}

/// IAM deletes only a role that nothing is attached to.
pub(crate) async fn removal(cx: &StepContext, name: &str) -> Result<Vec<Change>> {
    let read = &cx.aws.read.iam;
    let write = &cx.aws.write.iam;
    let activity = format!("emptying role {name}");
    let mut changes = Vec::new();
    for arn in attached(cx, name).await? {
        let detach = write.detach_role_policy().role_name(name).policy_arn(&arn);
        changes.push(Change::update(format!("detach {arn} from {name}"), &activity, detach.send()));
    }
    for policy in inline(cx, name).await? {
        let delete = write.delete_role_policy().role_name(name).policy_name(&policy);
        changes.push(Change::new(
            ChangeKey::delete(format!("{policy} of {name}")),
            &activity,
            delete.send(),
        ));
    }
    // EKS wraps a node role in an instance profile, and can leave it behind.
    for profile in list_all!(read.list_instance_profiles_for_role().role_name(name)).await? {
        let profile = profile.instance_profile_name;
        let leave = write.remove_role_from_instance_profile().role_name(name);
        let leave = leave.instance_profile_name(&profile).send();
        changes.push(Change::update(format!("take {name} from {profile}"), &activity, leave));
    }
    changes.push(Change::delete("role", name, write.delete_role().role_name(name).send()));
    Ok(changes)
}

const TAGGER: Tagger = Tagger::new("iam tag-role --role-name", TagSyntax::List, |cx, id, tags| {
    let call = cx.aws.write.iam.tag_role().role_name(id);
    Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
});

/// Adds the step that keeps a role as `role` describes it.
pub(crate) fn add<I: Inputs>(
    g: &mut Steps,
    name: &str,
    inputs: I,
    role: impl Fn(&ClusterScope, I::Value) -> RoleSpec + Send + Sync + 'static,
) -> Handle<RoleArn> {
    let step = move |cx: StepContext, inputs| {
        let spec = role(&cx, inputs);
        ensure(cx, spec)
    };
    g.step(Stage::Aws, name, inputs, step).handle()
}
