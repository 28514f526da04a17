"""Reads resource policies: a role's trust policy, and those of keys, buckets and the like."""

import json
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from .call import Call, Shape
from .world import World

STATEMENT_FIELDS = {"Sid", "Effect", "Condition"} | {
    negation + name for negation in ("", "Not") for name in ("Principal", "Action", "Resource")
}


class Malformed(Exception):
    """Each service has its own error code for this."""


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def statements(document: str) -> list[Shape]:
    try:
        parsed = json.loads(document)
    except (ValueError, RecursionError):
        raise Malformed("This policy contains invalid Json") from None
    found = as_list(parsed.get("Statement")) if isinstance(parsed, dict) else []
    if not found or not all(isinstance(each, dict) for each in found):
        raise Malformed("Syntax errors in policy.")
    if parsed.get("Version", "2008-10-17") not in ("2008-10-17", "2012-10-17"):
        raise Malformed("The policy must contain a valid version string")
    for each in found:
        if unknown := each.keys() - STATEMENT_FIELDS:
            raise Malformed(f"Unknown field {min(unknown)}")
        if each.get("Effect") not in ("Allow", "Deny"):
            raise Malformed(f"Invalid effect: {each.get('Effect')}")
        actions = as_list(each.get("Action", each.get("NotAction")))
        if not actions or not all(isinstance(action, str) for action in actions):
            raise Malformed("Missing required field Action")
        if not isinstance(each.get("Principal"), dict) and each.get("Principal") != "*":
            raise Malformed("Missing required field Principal")
    return found


def principals(statement: Shape) -> list[tuple[str, str]]:
    if statement["Principal"] == "*":
        return [("AWS", "*")]
    return [
        (k, str(name)) for k, names in statement["Principal"].items() for name in as_list(names)
    ]


def is_public(statement: Shape) -> bool:
    """Any condition is taken to narrow it."""
    for_all = ("AWS", "*") in principals(statement)
    return statement["Effect"] == "Allow" and for_all and not statement.get("Condition")


def check(world: World, call: Call, document: str) -> list[Shape]:
    """Also refuses a principal that does not exist, or that the read lag still hides."""
    found = statements(document)
    for kind, name in (principal for each in found for principal in principals(each)):
        if not _exists(world, call, kind, name):
            raise Malformed(f'Invalid principal in policy: "{kind}":"{name}"')
    return found


def _exists(world: World, call: Call, kind: str, name: str) -> bool:
    if kind == "Service":
        return bool(re.fullmatch(r"[a-z0-9.-]+\.amazonaws\.com", name))
    if name.startswith("arn:") and not name.startswith(f"arn:{world.partition}:"):
        return False
    if kind == "Federated":
        return not name.startswith("arn:") or bool(re.search(r"::\d{12}:\w+-provider/.", name))
    if kind != "AWS":
        return False
    owner = world.cloud.owner(name)
    if owner and name.startswith(owner.arn("iam", "", "role/")):
        roles = owner.call("iam", "ListRoles")["Roles"]
        return owner.visible(call, name) and any(role["Arn"] == name for role in roles)
    return bool(re.fullmatch(r"\*|\d{12}|arn:[\w-]+:(iam|sts)::\d{12}:[^*]+", name))


def allows(document: str, names: Collection[str], action: str) -> bool:
    """Whether a statement lets one of `names` do `action`. Conditions are not evaluated."""
    return any(
        each["Effect"] == "Allow"
        and any(name == "*" or name in names for _, name in principals(each))
        and any(fnmatchcase(action.lower(), a.lower()) for a in as_list(each.get("Action")))
        for each in statements(document)
    )


def size(document: str) -> int:
    """IAM does not count white space."""
    return len("".join(document.split()))
