"""The resources of an EC2 call. EC2 asks IAM about each one that the reference lists."""

from collections.abc import Iterator

from ..call import Call, Shape
from ..ec2 import Ec2
from ..ec2.kinds import ADDRESS, KINDS, LAUNCH_TEMPLATE, ROUTE_TABLE, SNAPSHOT
from ..ec2.snapshots import snapshot_arn
from ..policy import as_list
from ..world import World
from . import keys, reference
from .target import Target

_BY_PREFIX = {kind.prefix: kind for kind in KINDS}


def existing(world: World, region: str, id: str) -> Target:
    """EC2 is presumed to say that a resource is missing before it asks IAM about it."""
    kind = _BY_PREFIX[id.partition("-")[0]]
    arn = world.arn("ec2", region, f"{kind.name}/{id}")
    if kind is SNAPSHOT:
        arn = snapshot_arn(world, region, id)
    shape = world.service(Ec2).tables[region, kind].get(id)
    if shape is None:
        return Target(kind.name, arn, unchecked=True)
    known: Shape = {
        f"ec2:{kind.name.replace('-', '')}ID": id,
        "ec2:AvailabilityZone": shape.get("AvailabilityZone"),
        "ec2:VpceServiceName": shape.get("ServiceName"),
        "ec2:Encrypted": shape.get("Encrypted"),
        "ec2:Owner": shape.get("OwnerId"),
    }
    if kind is SNAPSHOT:
        known["ec2:ParentVolume"] = world.arn("ec2", region, f"volume/{shape['VolumeId']}")
    for parent in ("Vpc", "Subnet"):
        if parent_id := shape.get(f"{parent}Id"):
            known[f"ec2:{parent}"] = world.arn("ec2", region, f"{parent.lower()}/{parent_id}")
    return Target(kind.name, arn, known | keys.of_held_tags("ec2", shape[kind.tags]))


def new(world: World, region: str, kind: str, request: Shape) -> Target:
    """It has the tags that the request's specifications give to its type."""
    specified = (t for t in request.get("TagSpecifications") or () if t.get("ResourceType") == kind)
    tags = [tag for each in specified for tag in each.get("Tags", ())]
    return Target(kind, world.arn("ec2", region, f"{kind}/*"), keys.of_new_tags(tags))


def named(world: World, call: Call) -> Iterator[Target]:
    ids = [
        id
        for name, value in call.params.items()
        if name.endswith(("Id", "Ids")) or name in ("Resources", "Groups")
        for id in as_list(value)
    ]
    for id in (*ids, *_named_indirectly(world, call)):
        if isinstance(id, str) and id.partition("-")[0] in _BY_PREFIX:
            yield existing(world, call.region, id)


def _named_indirectly(world: World, call: Call) -> Iterator[str]:
    """A bare prefix stands for one that cannot be found."""
    ec2, params = world.service(Ec2), call.params
    if call.operation != "CreateLaunchTemplate" and (name := params.get("LaunchTemplateName")):
        found = ec2.every(call, LAUNCH_TEMPLATE, LaunchTemplateName=name)
        yield found[0]["LaunchTemplateId"] if found else f"{LAUNCH_TEMPLATE.prefix}-"
    association = params.get("AssociationId", "")
    if association.startswith("rtbassoc-"):
        table, link = ec2.association(call, "RouteTableAssociationId", association) or ({}, {})
        yield params.get("RouteTableId") or table.get("RouteTableId") or f"{ROUTE_TABLE.prefix}-"
        yield link.get("SubnetId") or ""
    elif association:
        for address in ec2.every(call, ADDRESS, AssociationId=association):
            yield from (address["AllocationId"], address.get("NetworkInterfaceId", ""))


def made(world: World, call: Call) -> Iterator[Target]:
    """The reference gives request tags to the types that an action makes."""
    for kind, row in reference.resource_types(f"ec2:{call.operation}").items():
        if "aws:TagKeys" in row["conditionKeys"] and not call.operation.endswith("Tags"):
            target = new(world, call.region, kind, call.params)
            if row["required"] or target.keys:
                yield target
