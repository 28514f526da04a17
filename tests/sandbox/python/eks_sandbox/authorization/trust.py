"""Whether a role's trust policy admits the caller of AssumeRole, from any account."""

from ..call import AwsError, Call, Shape
from ..world import World
from . import identity
from .language import Decision, UnknownOperator, decide, lowered, parse

_ACTION = "sts:AssumeRole"


def trusting_role(world: World, call: Call) -> tuple[World, Shape]:
    """The role, after its account. `world` is the caller's.

    A missing role, a stranger and a failed condition are all refused in the same words.
    """
    arn, caller = call.params["RoleArn"], call.caller
    owner = world.cloud.owner(arn) or world
    found = identity.entity(owner, "role", arn.rpartition("/")[2])
    if found and found.arn == arn and owner.visible(call, arn):
        role: Shape = owner.call("iam", "GetRole", RoleName=found.name)["Role"]
        names = (caller.arn, caller.iam_arn, world.admin.arn, world.account)
        statements = parse(role["AssumeRolePolicyDocument"]).naming(_ACTION, "AWS", *names)
        try:
            if decide(statements, arn, _context(world, call)) is Decision.ALLOWED:
                return owner, role
        except UnknownOperator as unknown:
            raise world.unsupported(f"the condition operator {unknown}") from None
    message = f"User: {caller.arn} is not authorized to perform: {_ACTION} on resource: {arn}"
    raise AwsError("AccessDenied", message, 403)


def _context(world: World, call: Call) -> Shape:
    own = identity.identity(world, call.caller.iam_arn)
    keys = {
        "aws:PrincipalAccount": world.account,
        "aws:PrincipalArn": call.caller.iam_arn,
        "aws:RequestedRegion": call.region,
        "aws:SecureTransport": True,
        "aws:userid": call.caller.user_id,
        "sts:ExternalId": call.params.get("ExternalId"),
        "sts:RoleSessionName": call.params["RoleSessionName"],
    }
    return {**(own.keys if own else {}), **lowered(keys)}
