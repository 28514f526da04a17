"""Answers one question for IAM, for a signed call or for a service that acts in a role's name."""

from collections.abc import Iterable
from contextlib import suppress

from .. import policy
from ..call import Principal, Shape
from ..world import World
from . import reference
from .identity import Identity, identity
from .language import Context, Decision, decide, lowered, parse
from .target import Check


def why_denied(
    world: World, region: str, who: Principal, own: Identity, check: Check
) -> str | None:
    """The end of an access-denied message. `own` has the principal's policies."""
    action, target = check.action, check.target
    context = _context(world, region, who, own, check)
    # Naming the account leaves it to IAM.
    granted = _by_resource(check, context, who.arn, who.iam_arn) is Decision.ALLOWED
    if target.can_deny or target.must_admit:
        names = (who.arn, who.iam_arn, world.admin.arn, world.account)
        decision = _by_resource(check, context, *names)
        if decision is Decision.EXPLICIT_DENY:
            return "with an explicit deny in a resource-based policy"
        if target.must_admit and decision is not Decision.ALLOWED:
            return f"because no resource-based policy allows the {action} action"
    verdict = own.judge(action, target.arn, context, granted)
    return None if verdict.decision is Decision.ALLOWED else verdict.reason(action)


def first_denial(world: World, region: str, arn: str, checks: Iterable[Check]) -> str | None:
    """Says what the role or user with this ARN may not do, if there is anything."""
    who, own = Principal(arn, arn, "", ""), identity(world, arn) or Identity([], None, {})
    for check in checks:
        if reason := why_denied(world, region, who, own, check):
            asked = f"{check.action} on resource: {check.target.arn}"
            return f"{arn} is not authorized to perform: {asked} {reason}"
    return None


def _context(world: World, region: str, who: Principal, own: Identity, check: Check) -> Context:
    offered: Shape = {
        "ec2:Region": region,
        "kms:CallerAccount": world.account,
        "s3:ResourceAccount": world.account,
    }
    known = lowered(offered) | lowered(check.target.keys) | lowered(check.keys)
    is_global = check.action.startswith(("iam:", "route53:"))
    return {
        **{k: v for k, v in known.items() if reference.carries(check.action, check.target.type, k)},
        **own.keys,
        "aws:requestedregion": world.global_region if is_global else region,
        "aws:resourceaccount": (world.cloud.owner(check.target.arn) or world).account,
        "aws:securetransport": True,
        "aws:userid": who.user_id,
    }


def _by_resource(check: Check, context: Context, *names: str) -> Decision:
    """What the resource's own policy says of these principals."""
    if document := check.target.policy:
        # The policy of a key that is about to be made may be anything.
        with suppress(policy.Malformed):
            policy.statements(document)
            named = parse(document).naming(check.action, "AWS", *names)
            return decide(named, check.target.arn, context)
    return Decision.IMPLICIT_DENY
