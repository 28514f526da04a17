"""Gives the broker's role, or another one, the policies that `eks-broker iam-policy` prints."""

import json
import os
import re
import shutil
import subprocess
from functools import partial

from ..call import Shape
from ..options import DEPLOYMENT
from ..service import BadRequest, check_fields
from ..sts import Sts
from ..world import World
from . import identity

PROGRAM_VARIABLE = "EKS_SANDBOX_BROKER"
_BOUNDARIES = ("boundary", "workload-boundary")


class NoPolicies(Exception):
    """Says why the broker's policies cannot be had."""


def find_broker() -> str:
    given = os.environ.get(PROGRAM_VARIABLE)
    if found := shutil.which(given or "eks-broker"):
        return found
    what = f"{PROGRAM_VARIABLE} names no program: {given}" if given else "eks-broker not found"
    raise NoPolicies(
        f"{what}. The broker's role gets the policies that `eks-broker iam-policy` prints. "
        f"Put eks-broker on PATH, set {PROGRAM_VARIABLE} to it, or use --empty."
    )


def printed_by(broker: str, account: str | None, settings: dict[str, str]) -> Shape:
    """It sees our own EKS_BROKER_PAK and the like, but nothing that could lead it off loopback."""
    dropped = re.compile(r"AWS_.*|.*_PROXY|EKS_BROKER_WORKLOAD_BOUNDARY", re.IGNORECASE)
    env = {name: value for name, value in os.environ.items() if not dropped.fullmatch(name)}
    command = [broker, "iam-policy", *(("--account", account) if account else ())]
    shown = " ".join(command)
    try:
        done = subprocess.run(
            command, env=env | settings, capture_output=True, text=True, timeout=120
        )
        if done.returncode != 0:
            raise NoPolicies(f"`{shown}` failed: {done.stderr.strip()}")
        documents: Shape = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise NoPolicies(f"`{shown}` gave no policies: {error}") from None
    return documents


def install(world: World, body: Shape) -> Shape:
    fields: Shape = {"documents": dict, "boundary": str, "workload_boundary": str, "principal": str}
    body = check_fields(body, fields, required=["documents"])
    documents, name = body["documents"], body.get("principal")
    prefix = f"{DEPLOYMENT}-{name}" if name else DEPLOYMENT
    name = name or world.service(Sts).broker_role.rpartition("/")[2]
    kind = next((k for k in ("role", "user") if identity.entity(world, k, name)), None)
    if not kind:
        raise BadRequest(f"no role or user is named {name}")
    if "boundary" in body:
        if "boundary" not in documents:
            raise BadRequest("documents has no boundary")
        body.setdefault("workload_boundary", f"{body['boundary']}-workloads")

    for each in _BOUNDARIES:
        if each in documents and (arn := body.get(each.replace("-", "_"))):
            _put(world, arn, documents[each])
    arns = [
        _put(world, world.arn("iam", "", f"policy/{prefix}-{each}"), document)
        for each, document in documents.items()
        if each not in _BOUNDARIES
    ]
    iam, who = partial(world.call, "iam"), {f"{kind.title()}Name": name}
    for each in iam(f"ListAttached{kind.title()}Policies", **who)["AttachedPolicies"]:
        iam(f"Detach{kind.title()}Policy", PolicyArn=each["PolicyArn"], **who)
    for arn in arns:
        iam(f"Attach{kind.title()}Policy", PolicyArn=arn, **who)
    return {"attached": arns}


def _put(world: World, arn: str, document: object) -> str:
    iam, text = partial(world.call, "iam"), json.dumps(document)
    found = re.fullmatch(rf"{world.arn('iam', '', 'policy')}(/(?:.*/)?)([\w+=,.@-]+)", arn)
    if not found:
        raise BadRequest(f"{arn} is not the ARN of a policy in the account")
    if arn not in identity.backend(world).managed_policies:
        iam("CreatePolicy", Path=found[1], PolicyName=found[2], PolicyDocument=text)
        return arn
    for version in iam("ListPolicyVersions", PolicyArn=arn)["Versions"]:
        if not version["IsDefaultVersion"]:
            iam("DeletePolicyVersion", PolicyArn=arn, VersionId=version["VersionId"])
    iam("CreatePolicyVersion", PolicyArn=arn, PolicyDocument=text, SetAsDefault=True)
    return arn
