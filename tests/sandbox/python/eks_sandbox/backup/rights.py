"""What AWS Backup does as a job's role. Each function says why it cannot, or gives None.

The actions are those that AWSBackupServiceRolePolicyForBackup and ...ForRestores have for EBS and
EFS. Which of them a job really uses is not documented, so all that could apply are required.
"""

from collections.abc import Iterable

from ..authorization import identity, key_use, keys
from ..authorization.judge import first_denial
from ..authorization.language import Decision, decide, parse
from ..authorization.target import Check, Target
from ..call import Shape
from ..ec2.snapshots import snapshot_arn
from ..tags import Tags
from ..world import World
from .model import Point, Source, Vault

_EFS = "elasticfilesystem"


def why_not_assumed(world: World, role_arn: str) -> str | None:
    role = identity.entity(world, "role", role_arn.rpartition("/")[2])
    if role and role.arn == role_arn:
        trust = parse(role.assume_role_policy_document)
        statements = trust.naming("sts:AssumeRole", "Service", "backup.amazonaws.com")
        # What aws:SourceArn would be is not documented, so it is absent.
        if decide(statements, "*", {"aws:sourceaccount": world.account}) is Decision.ALLOWED:
            return None
    return f"The provided role {role_arn} cannot be assumed by AWS Backup."


def _why_not(world: World, region: str, role: str, checks: Iterable[Check]) -> str | None:
    return why_not_assumed(world, role) or first_denial(world, region, role, checks)


def _why_unusable(world: World, region: str, key: str | None) -> str | None:
    if key and not key_use.usable(world, region, key):
        return f"The KMS key {key} is missing or not enabled."
    return None


def why_no_search(world: World, region: str, selection: Shape) -> str | None:
    by_tags = selection["ListOfTags"] or any(selection["Conditions"].values())
    searches = by_tags or "*" in "".join(selection["Resources"])
    checks = [Check("tag:GetResources")] if searches else []
    return _why_not(world, region, selection["IamRoleArn"], checks)


def why_no_backup(world: World, role: str, vault: Vault, source: Source, tags: Tags) -> str | None:
    """`tags` are those of the new recovery point."""
    region, asked = vault.region, keys.of_new_tags(tags)
    held = keys.of_held_tags("backup", vault.tags)
    in_vault = Target("backupVault", vault.arn, held, vault.policy, can_deny=True)
    checks = [Check("backup:DescribeBackupVault", in_vault)]
    if source.type == "EBS":
        key = source.shape["KmsKeyId"]
        known = keys.of_held_tags("ec2", source.tags) | {"ec2:Encrypted": bool(key)}
        snapshot = Target("snapshot", snapshot_arn(world, region, "*"), asked)
        checks += [Check(f"ec2:Describe{each}") for each in ("Volumes", "Snapshots", "Tags")]
        checks += [
            Check("ec2:CreateSnapshot", Target("volume", source.arn, known)),
            Check("ec2:CreateSnapshot", snapshot, {"ec2:ParentVolume": source.arn}),
            Check("ec2:CreateTags", snapshot, {"ec2:CreateAction": "CreateSnapshot"}),
        ]
        if key:
            checks.append(Check("kms:DescribeKey", key_use.kms_key(world, region, key)))
    else:
        key = vault.shape["EncryptionKeyArn"]
        checks += [Check(f"{_EFS}:{each}", _system(source)) for each in ("Backup", "DescribeTags")]
        if tags:
            point = Target("recoveryPoint", world.arn("backup", region, "recovery-point:*"))
            checks.append(Check("backup:TagResource", point, asked))
    return _why_not(world, region, role, checks) or _why_unusable(world, region, key)


def why_no_deletion(world: World, point: Point) -> str | None:
    """The policies have no action for deleting an EFS backup."""
    snapshot = Target("snapshot", point.arn, keys.of_held_tags("ec2", point.tags))
    checks = [Check("ec2:DeleteSnapshot", snapshot)] if point.snapshot else []
    return _why_not(world, point.vault.region, point.shape["IamRoleArn"], checks)


def why_no_new_system(world: World, region: str, role: str, key: str | None) -> str | None:
    """It is made without tags."""
    new = Target("file-system", world.arn(_EFS, region, "file-system/*"))
    checks = [Check(f"{_EFS}:CreateFileSystem", new, {f"{_EFS}:Encrypted": bool(key)})]
    if key:
        checks += key_use.through(world, region, _EFS, key)
    return _why_unusable(world, region, key) or _why_not(world, region, role, checks)


def why_no_restore(world: World, role: str, point: Point, into: Source, tags: Tags) -> str | None:
    """`tags` are those that it adds."""
    checks = [Check(f"{_EFS}:{each}", _system(into)) for each in ("DescribeFileSystems", "Restore")]
    if tags:
        checks.append(Check(f"{_EFS}:TagResource", _system(into), keys.of_new_tags(tags)))
    region, key = point.vault.region, point.shape["EncryptionKeyArn"]
    return _why_not(world, region, role, checks) or _why_unusable(world, region, key)


def why_no_cleanup(world: World, region: str, role: str, made: Source) -> str | None:
    return _why_not(world, region, role, [Check(f"{_EFS}:DeleteFileSystem", _system(made))])


def _system(source: Source) -> Target:
    return Target("file-system", source.arn, keys.of_held_tags(_EFS, source.tags))
