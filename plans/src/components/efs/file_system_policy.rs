//! Who may mount the file system. With no policy, any client that reaches it has all of it, as root.

use std::collections::BTreeSet;

use super::efs_driver;
use super::file_system::{self, FileSystem};
use crate::aws::iam_policy::Policy;
use crate::aws::{Identity, Principal, RoleArn, allow, deny};
use crate::components::kube::Kube;
use crate::scope::{Change, Observed, Optional, Result, Seen, StepContext};

pub(crate) const USE: [&str; 2] =
    ["elasticfilesystem:ClientMount", "elasticfilesystem:ClientWrite"];
const AS_ROOT: &str = "elasticfilesystem:ClientRootAccess";
const ACCESS_POINT: &str = "elasticfilesystem:AccessPointArn";
const KEY: &str = "put-file-system-policy";
/// A policy has room for 20,000 characters.
const MOST_NAMED: usize = 150;

/// Fargate is not documented to mount as a role. So there a volume is guarded by the random id of
/// its access point, which only its claim shows.
pub(crate) async fn for_fargate(
    cx: StepContext,
    (id, system): (Identity, FileSystem),
) -> Observed<()> {
    let any = BTreeSet::from(["*".to_owned()]);
    let wanted = policy(&id, &cx.aws.region, &system, &[], &any);
    if wanted.matches(&current(&cx, &system).await?) {
        Ok(Seen::InSync(()))
    } else {
        Seen::needs(put(&cx, &system, &wanted))
    }
}

/// The driver signs in as its own role or as the node's, depending on the add-on's version. A
/// volume from before the policy is mounted with no identity, and its pods are left running.
pub(crate) async fn for_nodes(
    cx: StepContext,
    (id, system, kube, (driver, node)): (Identity, FileSystem, Kube, (RoleArn, RoleArn)),
) -> Observed<()> {
    let roles = [driver, node];
    let live = current(&cx, &system).await?;
    let admitting = |points: &_| policy(&id, &cx.aws.region, &system, &roles, points);
    let mut anonymous = efs_driver::anonymous_access_points(&kube, &system).await?;
    if anonymous.len() > MOST_NAMED {
        anonymous = BTreeSet::from(["*".to_owned()]);
    }
    let wanted = admitting(&anonymous);
    if wanted.matches(&live) {
        return Ok(Seen::InSync(()));
    }
    // An access point that went with its claim admits nobody, so its name is no drift.
    let existing = file_system::access_points(&cx, &system.id).await?;
    let is_gone = |name: &&str| existing.iter().all(|it| it.access_point_id() != Some(name));
    let named = live.split(['/', '"']).filter(|word| is_access_point_id(word));
    anonymous.extend(named.filter(is_gone).map(str::to_owned));
    if admitting(&anonymous).matches(&live) {
        Ok(Seen::InSync(()))
    } else {
        Seen::needs(put(&cx, &system, &wanted))
    }
}

fn is_access_point_id(word: &str) -> bool {
    word.strip_prefix("fsap-").is_some_and(|id| id.bytes().all(|it| it.is_ascii_hexdigit()))
}

pub(crate) fn was_put(cx: &StepContext) -> bool {
    cx.history().iter().any(|attempt| attempt.change == KEY)
}

/// Empty if there is none.
async fn current(cx: &StepContext, system: &FileSystem) -> Result<String> {
    let request = cx.aws.read.efs.describe_file_system_policy();
    let found = request.file_system_id(&system.id).send().await.optional()?;
    Ok(found.and_then(|found| found.policy).unwrap_or_default())
}

fn put(cx: &StepContext, system: &FileSystem, policy: &Policy) -> Change {
    let put = cx.aws.write.efs.put_file_system_policy();
    let put = put.file_system_id(&system.id).policy(policy.to_string());
    // The policy denies only what clients do, so it can lock nobody out of changing it.
    let put = put.bypass_policy_lockout_safety_check(true);
    Change::update(KEY, "setting who may mount the file system", put.send())
}

/// `roles` may use every access point, and any client the `anonymous` ones.
fn policy(
    id: &Identity,
    region: &str,
    system: &FileSystem,
    roles: &[RoleArn],
    anonymous: &BTreeSet<String>,
) -> Policy {
    let arn = |resource: String| id.arn("elasticfilesystem", region, &resource);
    let point = |id: &str| arn(format!("access-point/{id}"));
    let anyone = || Principal::Aws("*".to_owned());
    let mount = |who| {
        let by_mount_target = "elasticfilesystem:AccessedViaMountTarget";
        allow(USE).to(who).when("Bool", by_mount_target, ["true"])
    };
    let by_role = roles.iter().map(|role| mount(Principal::Aws(role.0.clone())));
    let points = anonymous.iter().map(|id| point(id));
    let by_point =
        (!anonymous.is_empty()).then(|| mount(anyone()).when("StringLike", ACCESS_POINT, points));
    // Denials, since a role's own policy could otherwise allow these.
    let refuse = || deny(USE).to(anyone());
    let refusals = [
        refuse().when("Bool", "aws:SecureTransport", ["false"]),
        refuse().when("StringNotLike", ACCESS_POINT, [point("*")]),
        deny([AS_ROOT]).to(anyone()),
    ];
    let resource = arn(format!("file-system/{}", system.id));
    let all = by_role.chain(by_point).chain(refusals);
    Policy::new(all.map(|statement| statement.on([&resource])))
}
