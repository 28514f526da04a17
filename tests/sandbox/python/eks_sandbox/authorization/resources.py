"""The resources that a call names or makes, as IAM sees them.

One that does not exist has no tags, and `*` for any id that the call does not give. The latter is
presumed, as is that a new resource has no tags yet.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..call import AwsError, Call, Shape
from ..elbv2 import Elbv2
from ..iam import linked_role
from ..logs import Logs
from ..models import DIALECTS
from ..policy import as_list
from ..world import World
from . import backup_resources, ec2_resources, firewall_resources, identity, keys, s3_resources
from .key_use import kms_key
from .target import ANY, Target

# For each kind of thing in a cluster: its type, the parameter that names it and its API name.
_EKS_PARTS = (
    ("nodegroup", "nodegroupName", "Nodegroup"),
    ("fargateprofile", "fargateProfileName", "FargateProfile"),
    ("addon", "addonName", "Addon"),
    ("access-entry", "principalArn", "AccessEntry"),
)
_IAM_NAMES = {
    "RoleName": "role",
    "UserName": "user",
    "InstanceProfileName": "instance-profile",
    "PolicyName": "policy",
}


def named(world: World, call: Call) -> list[Target]:
    return list(_NAMED[call.service](world, call))


def made(world: World, call: Call) -> list[Target]:
    if call.service == "ec2":
        return list(ec2_resources.made(world, call))
    if call.service == "backup":
        return list(backup_resources.made(world, call))
    if call.service == "s3":
        return list(s3_resources.made(world, call))
    if call.service in ("network-firewall", "route53resolver"):
        return list(firewall_resources.made(world, call))
    if call.operation == "CreateKey":
        return [ANY]
    if not (resource := _new_resource(call)):
        return []
    region = "" if call.service == "iam" else call.region
    return [_target(world.arn(DIALECTS[call.service].signing_name, region, resource))]


def _new_resource(call: Call) -> str | None:
    params, noun = call.params, call.operation.removeprefix("Create")
    match call.service, noun:
        case "acm", "RequestCertificate":
            return "certificate/*"
        case "efs", "FileSystem":
            return "file-system/*"
        case "efs", "AccessPoint":
            return "access-point/*"
        case "eks", "Cluster":
            return f"cluster/{params['name']}"
        case "eks", "AssociateIdentityProviderConfig":
            return _eks_provider(
                params["clusterName"], params["oidc"]["identityProviderConfigName"]
            )
        case "eks", _:
            parts = (_eks_part(kind, params, name) for kind, name, api in _EKS_PARTS if api == noun)
            return next(parts, None)
        case "elbv2", "LoadBalancer":
            return f"loadbalancer/{params.get('Type', 'application')[:3]}/{params['Name']}/*"
        case "elbv2", "TargetGroup":
            return f"targetgroup/{params['Name']}/*"
        case "elbv2", "Listener":
            return f"listener/{params['LoadBalancerArn'].partition('/')[2]}/*"
        case "guardduty", "Detector":
            return "detector/*"
        case "iam", "OpenIDConnectProvider":
            return f"oidc-provider/{params['Url'].removeprefix('https://')}"
        case "iam", "ServiceLinkedRole":
            return "role{}{}".format(*linked_role(params["AWSServiceName"]))
        case "iam", _ if f"{noun}Name" in _IAM_NAMES:
            return f"{_IAM_NAMES[f'{noun}Name']}{params.get('Path', '/')}{params[f'{noun}Name']}"
        case "logs", "LogGroup":
            return f"log-group:{params['logGroupName']}"
    return None


def read(world: World, region: str, service: str, operation: str, **params: Any) -> Shape:
    """Empty if it is refused: the call itself will say why, if it is allowed."""
    try:
        return world.call(service, operation, region, **params)
    except AwsError:
        return {}


def _target(arn: str, tags: Any = None, more: Shape | None = None) -> Target:
    _, _, prefix, _, _, resource = (arn.split(":", 5) + [""] * 5)[:6]
    kind = resource.replace(":", "/").partition("/")[0]
    return Target(kind, arn, keys.of_held_tags(prefix, tags) | (more or {}))


def _acm(world: World, call: Call) -> Iterator[Target]:
    if arn := call.params.get("CertificateArn"):
        listed = read(world, call.region, "acm", "ListTagsForCertificate", CertificateArn=arn)
        yield _target(arn, listed.get("Tags"))


def mount_target(world: World, call: Call) -> Shape:
    id = call.params["MountTargetId"]
    found = read(world, call.region, "efs", "DescribeMountTargets", MountTargetId=id)
    return next(iter(found.get("MountTargets", ())), {})


def _efs(world: World, call: Call) -> Iterator[Target]:
    params = call.params
    if "MountTargetId" in params:
        params = mount_target(world, call)
    given = params.get("AccessPointId") or params.get("FileSystemId") or params.get("ResourceId")
    id = (given or "*").rpartition("/")[2]
    kind = "access-point" if id.startswith("fsap-") else "file-system"
    tags = read(world, call.region, "efs", "ListTagsForResource", ResourceId=id).get("Tags")
    yield _target(world.arn("elasticfilesystem", call.region, f"{kind}/{id}"), tags)


def _eks_part(kind: str, params: Shape, member: str) -> str:
    name = params[member]
    if kind == "access-entry":
        account = "".join(name.split(":")[4:5])
        name = f"{_target(name).type}/{account}/{name.rpartition('/')[2]}"
    return f"{kind}/{params.get('clusterName') or params['name']}/{name}/*"


def _eks_provider(cluster: str, name: str) -> str:
    return f"identityproviderconfig/{cluster}/oidc/{name}/*"


def _eks(world: World, call: Call) -> Iterator[Target]:
    params, region = call.params, call.region
    if arn := params.get("resourceArn"):
        tags = read(world, region, "eks", "ListTagsForResource", resourceArn=arn).get("tags")
        yield _target(arn, tags)
    if not (cluster := params.get("clusterName") or params.get("name")):
        return
    if config := params.get("identityProviderConfig"):
        named = {"clusterName": cluster, "identityProviderConfig": config}
        found = read(world, region, "eks", "DescribeIdentityProviderConfig", **named)
        oidc = found.get("identityProviderConfig", {}).get("oidc", {})
        missing = world.arn("eks", region, _eks_provider(cluster, config["name"]))
        yield _target(oidc.get("identityProviderConfigArn", missing), oidc.get("tags"))
        return
    for kind, member, api in _EKS_PARTS:
        if member in params and not call.operation.startswith("Create"):
            which = {"clusterName": cluster, member: params[member]}
            noun = api[0].lower() + api[1:]
            shape = read(world, region, "eks", f"Describe{api}", **which).get(noun, {})
            arn = shape.get(f"{noun}Arn", world.arn("eks", region, _eks_part(kind, params, member)))
            more = {f"eks:{k}": shape.get(k) for k in ("kubernetesGroups", "username")}
            more |= {"eks:accessEntryType": shape.get("type"), "eks:clusterName": cluster}
            yield _target(arn, shape.get("tags"), more)
            return
    arn = world.arn("eks", region, f"cluster/{cluster}")
    yield _target(
        arn, read(world, region, "eks", "ListTagsForResource", resourceArn=arn).get("tags")
    )


def _elbv2(world: World, call: Call) -> Iterator[Target]:
    items = world.service(Elbv2).items
    for member in ("LoadBalancerArn", "TargetGroupArn", "ListenerArn", "ResourceArns"):
        for arn in as_list(call.params.get(member)):
            yield _target(arn, items[arn].tags if arn in items else None)


def _guardduty(world: World, call: Call) -> Iterator[Target]:
    if id := call.params.get("DetectorId"):
        tags = read(world, call.region, "guardduty", "GetDetector", DetectorId=id).get("Tags")
        yield _target(world.arn("guardduty", call.region, f"detector/{id}"), tags)


def iam_entity(world: World, kind: str, name: str) -> Target:
    """IAM knows no path for one that does not exist, and checks the ARN without one."""
    found = identity.entity(world, kind, name)
    if not found:
        return _target(world.arn("iam", "", f"{kind}/{name}"))
    boundary = {"iam:PermissionsBoundary": identity.boundary_of(found)}
    return _target(found.arn, identity.tags_of(found), boundary)


def _iam(world: World, call: Call) -> Iterator[Target]:
    params, backend = call.params, identity.backend(world)
    for member, kind in _IAM_NAMES.items():
        is_new = call.operation == f"Create{member.removesuffix('Name')}"
        if member in params and kind != "policy" and not is_new:
            yield iam_entity(world, kind, params[member])
    for member, table in (
        ("PolicyArn", backend.managed_policies),
        ("OpenIDConnectProviderArn", backend.open_id_providers),
    ):
        if arn := params.get(member):
            yield _target(arn, identity.tags_of(table.get(arn)))
    if arn := params.get("PolicySourceArn"):
        yield _target(arn)


def _kms(world: World, call: Call) -> Iterator[Target]:
    params = call.params
    if alias := params.get("AliasName"):
        yield _target(world.arn("kms", call.region, alias))
    if alias and call.operation == "UpdateAlias":
        # The key that loses the alias is checked too.
        yield kms_key(world, call.region, alias)
    if given := params.get("KeyId") or params.get("TargetKeyId") or alias:
        yield kms_key(world, call.region, given)


def _logs(world: World, call: Call) -> Iterator[Target]:
    logs = world.service(Logs)
    if arn := call.params.get("resourceArn"):
        yield _target(arn, logs.tags(call.region, arn))
    if name := logs.group_name(call):
        arn = world.arn("logs", call.region, f"log-group:{name}")
        # As CloudWatch Logs writes it in its denials.
        stream = call.params.get("logStreamName", "")
        target = _target(f"{arn}:log-stream:{stream}", logs.tags(call.region, arn))
        yield replace(target, type="log-stream") if stream else target


def _route53(world: World, call: Call) -> Iterator[Target]:
    kind = "change" if call.operation == "GetChange" else "hostedzone"
    for member in ("Id", "HostedZoneId", "ResourceId", "ResourceIds"):
        for id in as_list(call.params.get(member)):
            yield _target(f"arn:{world.partition}:route53:::{kind}/{id.rpartition('/')[2]}")


def _service_quotas(world: World, call: Call) -> Iterator[Target]:
    name = f"{call.params.get('ServiceCode')}/{call.params.get('QuotaCode')}"
    yield Target("quota", world.arn("servicequotas", call.region, name))


def _sts(world: World, call: Call) -> Iterator[Target]:
    if arn := call.params.get("RoleArn"):
        owner = world.cloud.owner(arn)
        role = owner and identity.entity(owner, "role", arn.rpartition("/")[2])
        # Only within an account does a trust policy stand in for the caller's own.
        trust = role.assume_role_policy_document if role and owner is world else None
        yield replace(_target(arn, identity.tags_of(role)), policy=trust)


_NAMED: dict[str, Callable[[World, Call], Iterable[Target]]] = {
    "acm": _acm,
    "backup": backup_resources.named,
    "ec2": ec2_resources.named,
    "efs": _efs,
    "eks": _eks,
    "elbv2": _elbv2,
    "guardduty": _guardduty,
    "iam": _iam,
    "kms": _kms,
    "logs": _logs,
    "network-firewall": firewall_resources.named,
    "route53": _route53,
    "route53resolver": firewall_resources.named,
    "s3": s3_resources.named,
    "service-quotas": _service_quotas,
    "sts": _sts,
}
