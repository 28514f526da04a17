"""The resources of an S3 call. A bucket's tags are no condition keys, since none has ABAC on."""

from collections.abc import Iterator

from ..call import Call
from ..s3.service import S3
from ..world import World
from .target import Check, Target


def _target(world: World, call: Call, key: str | None = None) -> Target:
    """S3 says that a bucket is missing before it asks IAM."""
    s3, name = world.service(S3), call.params["Bucket"]
    kind, arn = ("object", s3.arn(f"{name}/{key}")) if key else ("bucket", s3.arn(name))
    if name not in s3.buckets:
        return Target(kind, arn, unchecked=True)
    return Target(kind, arn, policy=s3.buckets[name].policy, can_deny=True)


def named(world: World, call: Call) -> Iterator[Target]:
    if "Bucket" in call.params and call.operation != "CreateBucket":
        yield _target(world, call, call.params.get("Key"))


def made(world: World, call: Call) -> Iterator[Target]:
    if call.operation == "CreateBucket":
        yield Target("bucket", world.service(S3).arn(call.params["Bucket"]))


def implicit(world: World, call: Call) -> Iterator[Check]:
    """Only a caller that may list the bucket learns that a key is missing."""
    bucket = world.service(S3).buckets.get(call.params.get("Bucket", ""))
    if call.operation == "GetObject" and bucket and call.params["Key"] not in bucket.objects:
        yield Check("s3:ListBucket", _target(world, call))
