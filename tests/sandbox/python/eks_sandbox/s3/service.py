"""S3 as a service of the sandbox."""

from collections.abc import Iterator

from ..service import Resource
from .buckets import Buckets
from .defaults import Defaults
from .lifecycle import Lifecycle
from .objects import Objects


class S3(Buckets, Defaults, Lifecycle, Objects):
    name = "s3"
    quotas = {"s3.buckets": 10_000}

    def age(self, seconds: float) -> None:
        for bucket in self.buckets.values():
            bucket.created -= seconds
            for stored in bucket.objects.values():
                stored.modified -= seconds

    def inventory(self) -> Iterator[Resource]:
        for each in self.buckets.values():
            yield Resource("s3", "bucket", each.region, each.name)
