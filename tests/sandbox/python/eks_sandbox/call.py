"""One AWS call, who made it, and how it can fail."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

Shape = dict[str, Any]
"""Parameters or a result, exactly as boto3 takes or gives them.

Blobs are `bytes`. Timestamps arrive as `datetime` and may be returned as that or as epoch seconds.
A member whose value is `None` is left out of the reply; one that the API model lacks is an error.
"""


@dataclass(frozen=True)
class Principal:
    """An identity that holds keys."""

    arn: str
    """What STS calls it. For a role this is the session's ARN, which has no path."""
    iam_arn: str
    """The role or user behind it, with its path."""
    unique_id: str
    """IAM's hidden id of that role or user, which changes if it is made again."""
    user_id: str
    """`UserId` in GetCallerIdentity."""


@dataclass(frozen=True)
class Credentials:
    access_key_id: str
    secret_access_key: str
    session_token: str | None
    principal: Principal
    expires: float = math.inf
    """In seconds since the epoch."""


class Origin(Enum):
    CLIENT = "client"
    """A signed request: logged, and subject to faults, lag and the page size setting."""
    ADMIN = "admin"
    """The control API: meets every refusal, but none of the above."""
    INTERNAL = "internal"
    """Another service, through `World.call`. It may also do what only AWS itself can."""


@dataclass(frozen=True)
class Call:
    """A request that has already been checked against the API model."""

    service: str
    """botocore's name for it, such as `ec2`, `elbv2` or `route53`."""
    operation: str
    """As in the API reference, such as `CreateVpc`."""
    region: str
    params: Shape
    caller: Principal
    origin: Origin = Origin.CLIENT
    cluster: str | None = None
    step: str | None = None
    """`cluster` and `step` are what the caller's `User-Agent` says that the call is for."""

    @property
    def internal(self) -> bool:
        return self.origin is Origin.INTERNAL

    @property
    def changing(self) -> bool:
        reads = ("Describe", "Filter", "Get", "Head", "List", "Simulate")
        return not self.operation.startswith(reads)


class AwsError(Exception):
    """A refusal, which the gateway writes in the service's own error format.

    `status` defaults to that of the modelled error with this code, or else 400. `fields` are the
    other members of the modelled error, such as `{"clusterName": ...}`.
    """

    def __init__(
        self, code: str, message: str, status: int | None = None, fields: Shape | None = None
    ) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status
        self.fields = fields or {}
