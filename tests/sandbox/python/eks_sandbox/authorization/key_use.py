"""KMS keys as IAM sees them, and what a service asks of one in its caller's name."""

from collections.abc import Iterator
from dataclasses import replace

from ..call import AwsError, Call, Origin, Shape
from ..kms import Kms
from ..world import World
from . import keys
from .target import Check, Target

# For each service, the key of its encryption context and the actions that its guide lists.
_USES = {
    "backup": ("aws:backup:backup-vault", "GenerateDataKey RetireGrant"),
    "ec2": ("aws:ebs:id", "GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo"),
    "elasticfilesystem": ("aws:elasticfilesystem:filesystem:id", "GenerateDataKeyWithoutPlaintext"),
}


def kms_key(world: World, region: str, given: str) -> Target:
    """KMS says that a key is missing before it asks IAM, since the key's policy comes first."""
    kms = world.service(Kms)
    try:
        key = kms.key(
            Call("kms", "DescribeKey", region, {"KeyId": given}, world.admin, Origin.INTERNAL)
        )
    except AwsError:
        return Target("key", given, unchecked=True)
    more = {
        "kms:KeySpec": key.key_spec,
        "kms:KeyUsage": key.key_usage,
        "kms:ResourceAliases": list(key.aliases),
        "kms:RequestAlias": given[given.index("alias/") :] if "alias/" in given else None,
    }
    held = keys.of_held_tags("kms", kms.tags(region, key))
    return Target("key", key.arn, held | more, key.policy)


def usable(world: World, region: str, given: str) -> Shape | None:
    """The key's metadata, if it can encrypt storage now."""
    try:
        key: Shape = world.call("kms", "DescribeKey", region, KeyId=given)["KeyMetadata"]
    except AwsError:
        return None
    return key if (key["KeyState"], key["KeySpec"]) == ("Enabled", "SYMMETRIC_DEFAULT") else None


def through(world: World, region: str, service: str, given: str) -> Iterator[Check]:
    key = replace(kms_key(world, region, given), must_admit=True)
    # A vault's creator is reported to need its own rights even on the key that AWS manages.
    if service == "backup" and "alias/aws/backup" in key.keys.get("kms:ResourceAliases", ()):
        key = replace(key, policy=None, must_admit=False)
    context_key, actions = _USES[service]
    known = {
        "kms:ViaService": f"{service}.{region}.amazonaws.com",
        "kms:GrantIsForAWSResource": True,
        "kms:EncryptionContextKeys": [context_key],
    }
    for action in f"DescribeKey CreateGrant Decrypt {actions}".split():
        yield Check(f"kms:{action}", key, known)
