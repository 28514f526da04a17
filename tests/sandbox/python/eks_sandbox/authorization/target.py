"""One question for IAM, and the resource that it is about."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..call import AwsError, Shape


@dataclass(frozen=True)
class Target:
    type: str
    """As the reference names it."""
    arn: str
    keys: Shape = field(default_factory=dict)
    policy: str | None = None
    """Its own policy, which can allow what no identity policy does."""
    can_deny: bool = False
    """Whether a Deny in that policy counts."""
    must_admit: bool = False
    """Whether that policy has to allow the caller or its account, as a key's does."""
    unchecked: bool = False
    """It does not exist, and its service says so without asking IAM."""


ANY = Target("", "*")


@dataclass(frozen=True)
class Check:
    action: str
    target: Target = ANY
    keys: Shape = field(default_factory=dict)
    refusal: Callable[[], AwsError] | None = None
    """For a service that has words of its own for this denial."""
    deferred: bool = False
    """The service asks only after it has accepted the call."""
