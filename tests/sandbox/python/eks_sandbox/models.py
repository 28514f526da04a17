"""botocore's API models, and what they leave out about each service's errors."""

import gzip
import json
import secrets
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import botocore
from moto.core.model import ServiceModel

from .call import AwsError, Call

Model = Any
"""One of botocore's service, operation or shape models, which have no type annotations."""

DATA = Path(botocore.__file__).parent / "data"


@dataclass(frozen=True)
class Dialect:
    signing_name: str
    invalid: str
    """The code for a request that breaks the model."""
    throttled: tuple[str, int]
    failed: tuple[str, int]
    denied: tuple[str, int]


_THROTTLING = ("Throttling", 400)
_THROTTLING_JSON = ("ThrottlingException", 400)
_FAILURE = ("InternalFailure", 500)
_DENIED = ("AccessDenied", 403)
_DENIED_JSON = ("AccessDeniedException", 400)
_DENIED_REST = ("AccessDeniedException", 403)

DIALECTS = {
    "acm": Dialect("acm", "ValidationException", _THROTTLING_JSON, _FAILURE, _DENIED_JSON),
    "backup": Dialect(
        "backup",
        "InvalidParameterValueException",
        ("ThrottlingException", 429),
        ("ServiceUnavailableException", 500),
        _DENIED_REST,
    ),
    "ec2": Dialect(
        "ec2",
        "InvalidParameterValue",
        ("RequestLimitExceeded", 503),
        ("InternalError", 500),
        ("UnauthorizedOperation", 403),
    ),
    "efs": Dialect(
        "elasticfilesystem",
        "BadRequest",
        ("ThrottlingException", 429),
        ("InternalServerError", 500),
        _DENIED_REST,
    ),
    "eks": Dialect(
        "eks",
        "InvalidParameterException",
        ("TooManyRequestsException", 429),
        ("ServerException", 500),
        _DENIED_REST,
    ),
    "elbv2": Dialect("elasticloadbalancing", "ValidationError", _THROTTLING, _FAILURE, _DENIED),
    "guardduty": Dialect(
        "guardduty",
        "BadRequestException",
        ("TooManyRequestsException", 429),
        ("InternalServerErrorException", 500),
        _DENIED_REST,
    ),
    "iam": Dialect("iam", "ValidationError", _THROTTLING, ("ServiceFailure", 500), _DENIED),
    "kms": Dialect(
        "kms", "ValidationException", _THROTTLING_JSON, ("KMSInternalException", 500), _DENIED_JSON
    ),
    "logs": Dialect(
        "logs",
        "InvalidParameterException",
        _THROTTLING_JSON,
        ("ServiceUnavailableException", 503),
        _DENIED_JSON,
    ),
    "network-firewall": Dialect(
        "network-firewall",
        "ValidationException",
        _THROTTLING_JSON,
        ("InternalServerError", 500),
        _DENIED_JSON,
    ),
    "pricing": Dialect(
        "pricing",
        "InvalidParameterException",
        _THROTTLING_JSON,
        ("InternalErrorException", 500),
        _DENIED_JSON,
    ),
    "route53": Dialect("route53", "InvalidInput", _THROTTLING, _FAILURE, _DENIED),
    "route53resolver": Dialect(
        "route53resolver",
        "ValidationException",
        _THROTTLING_JSON,
        ("InternalServiceErrorException", 500),
        _DENIED_JSON,
    ),
    "s3": Dialect("s3", "InvalidArgument", ("SlowDown", 503), ("InternalError", 500), _DENIED),
    "service-quotas": Dialect(
        "servicequotas",
        "IllegalArgumentException",
        ("TooManyRequestsException", 400),
        ("ServiceException", 500),
        _DENIED_JSON,
    ),
    "sts": Dialect("sts", "ValidationError", _THROTTLING, _FAILURE, _DENIED),
}

BY_SIGNING_NAME = {dialect.signing_name: name for name, dialect in DIALECTS.items()}

# The operations whose IAM action has another name.
_ACTIONS = {
    "s3:DeleteBucketLifecycle": "s3:PutLifecycleConfiguration",
    "s3:GetBucketAccelerateConfiguration": "s3:GetAccelerateConfiguration",
    "s3:GetBucketCors": "s3:GetBucketCORS",
    "s3:GetBucketEncryption": "s3:GetEncryptionConfiguration",
    "s3:GetBucketLifecycleConfiguration": "s3:GetLifecycleConfiguration",
    "s3:GetBucketReplication": "s3:GetReplicationConfiguration",
    "s3:GetObjectLockConfiguration": "s3:GetBucketObjectLockConfiguration",
    "s3:HeadBucket": "s3:ListBucket",
    "s3:ListBuckets": "s3:ListAllMyBuckets",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:PutBucketLifecycleConfiguration": "s3:PutLifecycleConfiguration",
}


def action_of(call: Call) -> str:
    action = f"{DIALECTS[call.service].signing_name}:{call.operation}"
    return _ACTIONS.get(action, action)


@cache
def service_model(service: str) -> Model:
    # Read directly: botocore's loader first lists every service, and takes twice as long.
    newest = max((DATA / service).glob("*/service-2.json.gz"))
    description = json.loads(gzip.decompress(newest.read_bytes()))
    # Such a service speaks JSON too, and `gateway.cbor` translates.
    if description["metadata"]["protocol"] == "smithy-rpc-v2-cbor":
        description["metadata"]["protocol"] = "json"
    model = ServiceModel(description, service)
    # On an operation's first use, moto's cache briefly holds botocore's class in place of its own.
    # So that use comes before another thread can see the model.
    for name in model.operation_names:
        model.operation_model(name)
    return model


@cache
def regions(partition: str) -> frozenset[str]:
    partitions = json.loads((DATA / "partitions.json").read_text())["partitions"]
    names = next(each["regions"] for each in partitions if each["id"] == partition)
    return frozenset(name for name in names if not name.endswith("-global"))


def throttled(service: str) -> AwsError:
    code, status = DIALECTS[service].throttled
    return AwsError(
        code, "Request limit exceeded." if service == "ec2" else "Rate exceeded", status
    )


def failed(service: str) -> AwsError:
    code, status = DIALECTS[service].failed
    return AwsError(code, "An internal error has occurred.", status)


def denied(call: Call, resource: str = "*", policy: str = "identity-based") -> AwsError:
    action = action_of(call)
    return refused(call, action, resource, f"because no {policy} policy allows the {action} action")


def refused(call: Call, action: str, resource: str, reason: str) -> AwsError:
    where = "" if resource == "*" else f" on resource: {resource}"
    message = f"User: {call.caller.arn} is not authorized to perform: {action}{where} {reason}"
    if call.service == "ec2":
        message = f"You are not authorized to perform this operation. {message}. "
        message += encoded_failure()
    code, status = DIALECTS[call.service].denied
    return AwsError(code, message, status)


def encoded_failure() -> str:
    """It holds nothing, and the sandbox has no DecodeAuthorizationMessage."""
    return f"Encoded authorization failure message: {secrets.token_urlsafe(450)}"


def conform(shape: Model, value: Any) -> Any:
    """A copy of `value` without the members that `shape` lacks."""
    if shape.type_name == "structure":
        kept = (name for name in value if name in shape.members and value[name] is not None)
        return {name: conform(shape.members[name], value[name]) for name in kept}
    if shape.type_name == "list":
        return [conform(shape.member, item) for item in value]
    return value
