"""Lifecycle rules that expire objects by their prefix and age."""

import uuid

from ..call import AwsError, Call, Shape
from ..clock import DAY
from .store import Bucket, Store, malformed_xml

# With no versions and no multipart uploads, only the first has an effect.
_ACTIONS = "Expiration NoncurrentVersionExpiration AbortIncompleteMultipartUpload"
_MINIMUM = "TransitionDefaultMinimumObjectSize"


class Lifecycle(Store):
    def put_bucket_lifecycle_configuration(self, call: Call) -> Shape:
        bucket = self.bucket(call)
        rules = call.params.get("LifecycleConfiguration", {}).get("Rules", [])
        if not 0 < len(rules) <= 1000:
            raise malformed_xml()
        rules = [{"ID": uuid.uuid4().hex} | self._checked(rule) for rule in rules]
        if len({rule["ID"] for rule in rules}) < len(rules):
            raise AwsError("InvalidArgument", "Rule ID must be unique.")
        bucket.rules = rules
        bucket.transition_minimum = call.params.get(_MINIMUM, "all_storage_classes_128K")
        return {_MINIMUM: bucket.transition_minimum}

    def _checked(self, rule: Shape) -> Shape:
        what, expiration = "a bucket's lifecycle rule", rule.get("Expiration", {})
        self.world.only(what, rule, f"ID Status Prefix Filter {_ACTIONS}")
        self.world.only(what, rule.get("Filter", {}), "Prefix")
        self.world.only(what, expiration, "Days ExpiredObjectDeleteMarker")
        if ("Filter" in rule) == ("Prefix" in rule) or len(expiration) > 1:
            raise malformed_xml()
        if not any(map(rule.get, _ACTIONS.split())):
            raise AwsError("InvalidRequest", "At least one action needs to be specified in a rule")
        if expiration.get("Days", 1) < 1:
            message = "'Days' for Expiration action must be a positive integer"
            raise AwsError("InvalidArgument", message)
        if len(rule.get("ID", "")) > 255:
            raise AwsError("InvalidArgument", "ID length should not exceed allowed limit of 255")
        return rule

    def get_bucket_lifecycle_configuration(self, call: Call) -> Shape:
        bucket = self.bucket(call)
        if not bucket.rules:
            message = "The lifecycle configuration does not exist"
            raise AwsError("NoSuchLifecycleConfiguration", message, 404)
        return {"Rules": bucket.rules, _MINIMUM: bucket.transition_minimum}

    def delete_bucket_lifecycle(self, call: Call) -> Shape:
        self.bucket(call).rules = []
        return {}

    def expire(self) -> None:
        for bucket in self.buckets.values():
            for key, end in expiries(bucket).items():
                if end <= self.world.clock.now():
                    del bucket.objects[key]


def expiries(bucket: Bucket) -> dict[str, float]:
    """When each object that a rule covers ends. S3 rounds that up to the next midnight, UTC."""
    ends: dict[str, float] = {}
    for rule in bucket.rules:
        days = rule.get("Expiration", {}).get("Days")
        prefix = rule.get("Filter", rule).get("Prefix", "")
        for key, stored in bucket.objects.items():
            if days and rule["Status"] == "Enabled" and key.startswith(prefix):
                end = (stored.modified // DAY + days + 1) * DAY
                ends[key] = min(end, ends.get(key, end))
    return ends
