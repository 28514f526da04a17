//! The EFS file system, with its mount targets and access points.

use aws_sdk_efs::types::{
    AccessPointDescription, CreationInfo, FileSystemDescription, LifeCycleState as State,
    MountTargetDescription, PosixUser, RootDirectory, ThroughputMode,
};
use eks_broker_engine::ChangeKey;

use crate::components::network::security_rules::{Peer, Rule, Rules, Scope};
use crate::components::network::{GroupId, Subnets};
use crate::scope::tags::tag_type;
use crate::scope::{
    Change, Id, Observed, Optional, Result, Seen, StepContext, TagSyntax, Tagger, aws_resource,
    list_all, step_names,
};

pub(crate) const NFS_PORT: u16 = 2049;
pub(super) const MOUNT_TARGETS: &str = "mount-targets";
/// Through an access point every pod is this user, whichever it runs as.
const OWNER: i64 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct FileSystem {
    pub id: Id<FileSystemDescription>,
}

tag_type!(aws_sdk_efs::types::Tag, key, value, std::convert::identity);
aws_resource!(AccessPointDescription, "access point", TAGGER, access_point_id);

aws_resource!(FileSystemDescription, "file system", TAGGER, file_system_id);

pub(crate) fn rules(group: GroupId, clients: impl Iterator<Item = Peer>) -> Rules {
    Rules {
        group: group.into(),
        scope: Scope::Whole,
        inbound: clients.map(|peer| Rule::tcp(NFS_PORT, peer)).collect(),
        outbound: Vec::new(),
    }
}

/// A creation token is unique among living file systems, so it serves as the name.
pub(crate) async fn find(cx: &StepContext) -> Result<Option<FileSystemDescription>> {
    let request = cx.aws.read.efs.describe_file_systems().creation_token(cx.name("efs"));
    // The token of a deleted file system can give an error, not an empty list.
    let found = request.send().await.optional()?;
    let mut found = found.and_then(|f| f.file_systems).into_iter().flatten();
    Ok(found.find(|system| system.life_cycle_state != State::Deleted))
}

/// Whether AWS Backup was asked to make it, and it has not been taken into use since. Until then
/// it has no tags, or those of the file system that was backed up.
pub(crate) fn is_being_restored(cx: &StepContext) -> bool {
    let history = cx.history();
    let acted = |step: &str| history.iter().any(|attempt| attempt.step == step);
    acted(step_names::RESTORE_FILE_SYSTEM) && !acted(MOUNT_TARGETS)
}

pub(crate) async fn exists(cx: &StepContext) -> Result<bool> {
    Ok(find(cx).await?.is_some_and(|system| cx.owns(system.tags())))
}

async fn mount_targets(cx: &StepContext, id: &str) -> Result<Vec<MountTargetDescription>> {
    let mut targets =
        list_all!(cx.aws.read.efs.describe_mount_targets().file_system_id(id)).await?;
    targets.retain(|target| target.life_cycle_state != State::Deleted);
    Ok(targets)
}

pub(crate) async fn ensure(cx: StepContext, (): ()) -> Observed<FileSystem> {
    let Some(system) = find(&cx).await? else {
        cx.refuse_if_existed("the file system", |old| old.efs)?;
        let create = cx
            .aws
            .write
            .efs
            .create_file_system()
            .creation_token(cx.name("efs"))
            .encrypted(true)
            .throughput_mode(ThroughputMode::Elastic)
            .set_tags(cx.tags("efs").list()?);
        let create = |_| async { Ok(Some(create.send().await?.file_system_id)) };
        return Seen::needs(Change::tracked(
            ChangeKey::create(""),
            "creating the file system",
            create,
        ));
    };
    let id = cx.adopt(&system)?;
    if system.life_cycle_state != State::Available {
        return Seen::waiting("the file system");
    }
    Ok(Seen::InSync(FileSystem { id }))
}

pub(crate) async fn ensure_mount_targets(
    cx: StepContext,
    (system, subnets, group): (FileSystem, Subnets, GroupId),
) -> Observed<()> {
    let targets = mount_targets(&cx, &system.id).await?;
    let bare = subnets.private.iter().filter(|s| !targets.iter().any(|t| t.subnet_id == *s.id));
    let changes: Vec<_> = bare
        .map(|subnet| {
            let create = cx.aws.write.efs.create_mount_target().file_system_id(&system.id);
            let create = create.subnet_id(&subnet.id).security_groups(&group).send();
            let activity = format!("mounting the file system in {}", subnet.zone);
            Change::create(&*subnet.id, activity, create)
        })
        .collect();
    if changes.is_empty() && targets.iter().any(|t| t.life_cycle_state != State::Available) {
        return Seen::waiting("the file system's mount targets");
    }
    Seen::after(changes, ())
}

pub(crate) async fn access_points(
    cx: &StepContext,
    id: &str,
) -> Result<Vec<AccessPointDescription>> {
    let mut points = list_all!(cx.aws.read.efs.describe_access_points().file_system_id(id)).await?;
    points.retain(|point| point.life_cycle_state != Some(State::Deleted));
    Ok(points)
}

/// `purpose` is in its token, so a repeat can never make a second. Its directory is named by the
/// attempt, since one that an earlier access point had may still hold files.
pub(crate) fn access_point_creation(cx: &StepContext, id: &str, purpose: &str) -> Result<Change> {
    let token = format!("{id}-{purpose}");
    let create = cx
        .aws
        .write
        .efs
        .create_access_point()
        .file_system_id(id)
        .client_token(&token)
        .posix_user(PosixUser::builder().uid(OWNER).gid(OWNER).build()?)
        .set_tags(cx.tags(purpose).list()?);
    let made = CreationInfo::builder().owner_uid(OWNER).owner_gid(OWNER);
    let root = RootDirectory::builder().creation_info(made.permissions("0770").build()?);
    let stem = format!("/{purpose}");
    Ok(Change::with_token(
        ChangeKey::create(&token),
        format!("creating the access point of {purpose}"),
        move |nonce| {
            let root = root.path(format!("{stem}-{nonce}"));
            create.root_directory(root.build()).send()
        },
    ))
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    if cx.is_provision() {
        return Ok(Seen::InSync(()));
    }
    let unwanted =
        |system: &FileSystemDescription| cx.discards(&system.file_system_id, system.tags());
    let Some(system) = find(&cx).await?.filter(unwanted) else {
        return Ok(Seen::InSync(()));
    };
    let efs = &cx.aws.write.efs;
    let id = &system.file_system_id;
    if system.life_cycle_state == State::Deleting {
        return Seen::waiting("the file system to go");
    }
    let targets = mount_targets(&cx, id).await?;
    // EFS's guide wants these gone too, though its API names only mount targets.
    let points = access_points(&cx, id).await?;

    let standing = points.iter().filter(|point| point.life_cycle_state != Some(State::Deleting));
    let point_removals = standing.filter_map(|p| p.access_point_id()).map(|id| {
        let delete = efs.delete_access_point().access_point_id(id);
        Change::delete("access point", id, delete.send())
    });
    let delete = efs.delete_file_system().file_system_id(id);
    let removal = Change::delete("file system", id, delete.send());
    if !targets.is_empty() {
        let standing = targets.iter().filter(|target| target.life_cycle_state != State::Deleting);
        let changes = standing.map(|target| {
            let delete = efs.delete_mount_target().mount_target_id(&target.mount_target_id);
            Change::delete("mount target", &target.mount_target_id, delete.send())
        });
        let changes = before(changes.collect(), point_removals.chain([removal]));
        return Seen::gone_after(changes, Some("the file system's mount targets"));
    }
    if !points.is_empty() {
        let changes = before(point_removals.collect(), [removal]);
        return Seen::gone_after(changes, Some("the file system's access points"));
    }
    Seen::needs(removal)
}

fn before(mut changes: Vec<Change>, later: impl IntoIterator<Item = Change>) -> Vec<Change> {
    let last = changes.pop().map(|last| last.leading_to(later));
    changes.into_iter().chain(last).collect()
}

pub(crate) const TAGGER: Tagger =
    Tagger::new("efs tag-resource --resource-id", TagSyntax::List, |cx, id, tags| {
        let call = cx.aws.write.efs.tag_resource().resource_id(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    });
