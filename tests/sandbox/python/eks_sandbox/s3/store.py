"""Buckets and their objects."""

from dataclasses import dataclass, field

from ..call import AwsError, Call, Shape
from ..service import Service
from ..world import World


@dataclass
class Stored:
    """An object."""

    body: bytes
    modified: float
    headers: Shape
    """What GetObject gives back besides."""


@dataclass
class Bucket:
    name: str
    arn: str
    region: str
    created: float
    tags: dict[str, str]
    policy: str | None = None
    rules: list[Shape] = field(default_factory=list)
    """Those of its lifecycle."""
    transition_minimum: str | None = None
    """It comes with the rules, and has no effect, since none has a transition."""
    objects: dict[str, Stored] = field(default_factory=dict)


class Store(Service):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.buckets: dict[str, Bucket] = {}

    def arn(self, name: str) -> str:
        return f"arn:{self.world.partition}:s3:::{name}"

    def is_anothers(self, name: str) -> bool:
        """All accounts draw on the same names."""
        others = (each for each in self.world.cloud.worlds if each is not self.world)
        return any(name in each.service(Store).buckets for each in others)

    def bucket(self, call: Call) -> Bucket:
        found = self.buckets.get(call.params["Bucket"])
        if self.is_anothers(call.params["Bucket"]):
            raise AwsError("AccessDenied", "Access Denied", 403)
        if not found or not self.world.visible(call, found.arn):
            raise AwsError("NoSuchBucket", "The specified bucket does not exist")
        if found.region != call.region:
            message = f"The bucket must be addressed using the endpoint of {found.region}."
            raise AwsError("PermanentRedirect", message, 301)
        if call.params.get("ExpectedBucketOwner", self.world.account) != self.world.account:
            raise AwsError("AccessDenied", "Access Denied")
        return found


def malformed_xml() -> AwsError:
    message = "The XML you provided was not well-formed or did not validate against our schema"
    return AwsError("MalformedXML", message)
