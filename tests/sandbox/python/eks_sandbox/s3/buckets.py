"""Buckets, with their tags and policies."""

import re

from .. import policy
from ..call import AwsError, Call, Shape
from ..tags import as_pairs, by_key, first_invalid
from .store import Bucket, Store

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_RESERVED = re.compile(
    r"^(xn--|sthree-|amzn-s3-demo-)|(-s3alias|--ol-s3|\.mrap|--x-s3|--table-s3)$"
    r"|\.\.|^\d+(\.\d+){3}$"
)


class Buckets(Store):
    def create_bucket(self, call: Call) -> Shape:
        params, name = call.params, call.params["Bucket"]
        settings = params.get("CreateBucketConfiguration", {})
        known = "Bucket BucketNamespace CreateBucketConfiguration ObjectOwnership"
        # That ACL grants nothing to others, so a bucket with ACLs off takes it.
        known += " ACL" if params.get("ACL") == "private" else ""
        self.world.only("s3:CreateBucket", params, known)
        self.world.only("s3:CreateBucket", settings, "LocationConstraint Tags")
        regional = params.get("BucketNamespace") == "account-regional"
        self._check_name(call, regional)
        _check_location(call.region, settings.get("LocationConstraint"))
        tags = _tags(settings.get("Tags", []))
        if self.is_anothers(name):
            raise AwsError("BucketAlreadyExists", "The requested bucket name is not available.")
        if same := self.buckets.get(name):
            # There a repeat succeeds, and sets no tags. That is presumed of global names only.
            if regional or (same.region, call.region) != ("us-east-1", "us-east-1"):
                message = "Your previous request to create the named bucket succeeded."
                raise AwsError("BucketAlreadyOwnedByYou", message)
        elif len(self.buckets) >= self.world.quota("s3.buckets"):
            message = "You have attempted to create more buckets than allowed"
            raise AwsError("TooManyBuckets", message)
        else:
            now = self.world.clock.now()
            self.buckets[name] = Bucket(name, self.arn(name), call.region, now, tags)
            self.world.created(self.arn(name))
        return {"Location": f"/{name}", "BucketArn": self.arn(name)}

    def _check_name(self, call: Call, regional: bool) -> None:
        name, suffix = call.params["Bucket"], f"-{self.world.account}-{call.region}-an"
        if not _NAME.fullmatch(name) or _RESERVED.search(name):
            raise AwsError("InvalidBucketName", "The specified bucket is not valid.")
        if regional and not name.endswith(suffix):
            message = f"A name in the account-regional namespace must end with {suffix}."
            raise AwsError("InvalidNamespaceHeader", message)
        if not regional and name.endswith("-an"):
            message = "A name that ends with -an needs x-amz-bucket-namespace: account-regional."
            raise AwsError("MissingNamespaceHeader", message)

    def head_bucket(self, call: Call) -> Shape:
        bucket = self.bucket(call)
        return {"BucketArn": bucket.arn, "BucketRegion": bucket.region}

    def delete_bucket(self, call: Call) -> Shape:
        bucket = self.bucket(call)
        if bucket.objects:
            raise AwsError("BucketNotEmpty", "The bucket you tried to delete is not empty", 409)
        del self.buckets[bucket.name]
        return {}

    def list_buckets(self, call: Call) -> Shape:
        params = call.params
        if params.get("BucketRegion", call.region) != call.region:
            message = "The bucket-region must be the region of the endpoint."
            raise AwsError("InvalidArgument", message)
        found = [
            each
            for each in self.buckets.values()
            if each.name.startswith(params.get("Prefix", ""))
            and params.get("BucketRegion") in (None, each.region)
            and self.world.visible(call, each.arn)
        ]
        # A request with no parameter gets neither pages nor regions.
        token = None
        if params:
            found, token = self.world.page(
                call,
                found,
                lambda each: each.name,
                token=params.get("ContinuationToken"),
                limit=params.get("MaxBuckets"),
                default=10_000,
                bad_token="InvalidArgument",
            )
        listed = [
            {"Name": each.name, "CreationDate": each.created, "BucketArn": each.arn}
            | ({"BucketRegion": each.region} if params else {})
            for each in found
        ]
        return {"Buckets": listed, "ContinuationToken": token, "Prefix": params.get("Prefix")}

    def get_bucket_tagging(self, call: Call) -> Shape:
        if not (tags := self.bucket(call).tags):
            raise AwsError("NoSuchTagSet", "The TagSet does not exist", 404)
        return {"TagSet": as_pairs(tags)}

    def put_bucket_tagging(self, call: Call) -> Shape:
        self.bucket(call).tags = _tags(call.params["Tagging"]["TagSet"])
        return {}

    def get_bucket_policy(self, call: Call) -> Shape:
        if not (document := self.bucket(call).policy):
            raise AwsError("NoSuchBucketPolicy", "The bucket policy does not exist", 404)
        return {"Policy": document}

    def put_bucket_policy(self, call: Call) -> Shape:
        bucket, document = self.bucket(call), call.params["Policy"]
        try:
            for statement in policy.check(self.world, call, document):
                _check_statement(bucket, statement)
        except policy.Malformed as error:
            raise AwsError("MalformedPolicy", str(error)) from None
        if policy.size(document) > 20 * 1024:
            raise AwsError("MalformedPolicy", "Normalized policy document exceeds 20480 bytes")
        bucket.policy = document
        return {}

    def delete_bucket_policy(self, call: Call) -> Shape:
        self.bucket(call).policy = None
        return {}


def _check_location(region: str, constraint: str | None) -> None:
    if constraint == "us-east-1":
        message = "The specified location-constraint is not valid"
        raise AwsError("InvalidLocationConstraint", message)
    if (constraint or "us-east-1") != region:
        raise AwsError(
            "IllegalLocationConstraintException",
            f"The {constraint or 'unspecified'} location constraint is incompatible for the "
            "region specific endpoint this request was sent to.",
        )


def _check_statement(bucket: Bucket, statement: Shape) -> None:
    resources = policy.as_list(statement.get("Resource", statement.get("NotResource")))
    if not resources or any(str(each).partition("/")[0] != bucket.arn for each in resources):
        raise policy.Malformed("Policy has invalid resource")
    if not all(a == "*" or a.startswith("s3:") for a in policy.as_list(statement.get("Action"))):
        raise policy.Malformed("Policy has invalid action")
    if policy.is_public(statement):
        message = "Public policies are blocked by the BlockPublicPolicy setting."
        raise AwsError("AccessDenied", message)


def _tags(given: list[Shape]) -> dict[str, str]:
    tags = by_key(given)
    if len(tags) < len(given):
        raise AwsError("InvalidTag", "Cannot provide multiple Tags with the same key")
    if len(tags) > 50:
        raise AwsError("BadRequest", "Bucket tag count cannot be greater than 50")
    if key := first_invalid(tags):
        raise AwsError("InvalidTag", f"The tag {key} is not valid")
    return tags
