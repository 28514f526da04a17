"""`eks-sandbox leftovers`."""

import sys
from pathlib import Path

from .control_client import NoSandbox, get


def leftovers(folder: Path) -> int:
    """0 if nothing is left, 1 if something is or there was a violation, 2 if it cannot tell."""
    try:
        resources, violations = get(folder, "leftovers"), get(folder, "violations")
        kept = get(folder, "kept")
    except NoSandbox as error:
        print(f"eks-sandbox: {error}", file=sys.stderr)
        return 2
    for each in kept:
        line = "kept on purpose until {until}: {service} {kind} {region} {id}".format(**each)
        print(line + _where(each))
    for each in resources:
        print(
            "left: {service} {kind} {region} {id} {detail}".format(**each).rstrip() + _where(each)
        )
    for text in violations:
        print(f"violation: {text}")
    if resources or violations:
        return 1
    print("Nothing is left.")
    return 0


def _where(resource: dict[str, str]) -> str:
    return (
        " in account {account_name} ({account})".format(**resource) if "account" in resource else ""
    )
