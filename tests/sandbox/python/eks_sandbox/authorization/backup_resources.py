"""The resources of a call to AWS Backup. A vault's policy covers its recovery points too."""

from collections.abc import Iterator

from ..backup.service import Backup
from ..call import Call
from ..world import World
from . import keys
from .target import Target


def named(world: World, call: Call) -> Iterator[Target]:
    params = call.params
    if arn := params.get("RecoveryPointArn"):
        yield _existing(world, arn)
    elif "BackupVaultName" in params:
        if call.operation != "CreateBackupVault":
            yield _existing(world, _arn(world, call, "vault", params["BackupVaultName"]))
    elif "BackupPlanId" in params:
        yield _existing(world, _arn(world, call, "plan", params["BackupPlanId"]))
    elif arn := params.get("ResourceArn"):
        yield _existing(world, arn)


def made(world: World, call: Call) -> Iterator[Target]:
    if call.operation == "CreateBackupVault":
        yield Target("backupVault", _arn(world, call, "vault", call.params["BackupVaultName"]))
    elif call.operation == "CreateBackupPlan":
        yield Target("backupPlan", _arn(world, call, "plan", "*"))


def _arn(world: World, call: Call, kind: str, name: str) -> str:
    return world.arn("backup", call.region, f"backup-{kind}:{name}")


def _existing(world: World, arn: str) -> Target:
    backup = world.service(Backup)
    if ":backup-plan:" in arn:
        plan = backup.plans.get(arn)
        return Target("backupPlan", arn, keys.of_held_tags("backup", plan and plan.tags))
    if ":backup-vault:" in arn:
        vault = backup.vaults.get(arn)
        kind, tags = "backupVault", vault.tags if vault else {}
    else:
        point = backup.points.get(arn)
        vault = point.vault if point else None
        kind, tags = "recoveryPoint", point.tags if point else {}
    document = vault.policy if vault else None
    return Target(kind, arn, keys.of_held_tags("backup", tags), document, can_deny=True)
