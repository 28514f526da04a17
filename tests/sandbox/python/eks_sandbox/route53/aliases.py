"""Alias records, which may point into their own zone or at a load balancer."""

import re
from collections.abc import Iterator

import dns.rrset
from dns.name import Name
from dns.rdatatype import RdataType
from dns.rrset import RRset

from ..call import Shape
from ..dns.zone import Zone
from ..elbv2.balancers import public_address
from ..world import World
from . import names
from .records import Alias, RecordKey, RecordSet

LOAD_BALANCER_TTL = 60
# Loopback, so that a client which follows an alias never leaves the machine.
_ADDRESSES = {RdataType.A: "127.0.0.1", RdataType.AAAA: "::1"}
_LOAD_BALANCER = re.compile(
    r"(?:dualstack\.)?([\w-]+\.(?:elb\.)?([a-z]+(?:-[a-z]+)+-\d)\.(?:elb\.)?amazonaws\.com)\."
)


def problems(
    world: World, zone_id: str, records: dict[RecordKey, RecordSet], record: RecordSet
) -> Iterator[str]:
    alias = record.alias
    if alias is None:
        return
    tried = (
        f"Tried to create an alias that targets {names.show(alias.target)}, "
        f"type {record.type.name} in zone {alias.zone_id}, but"
    )
    if record.type in (RdataType.NS, RdataType.SOA, RdataType.DS):
        yield f"{record.subject} cannot be an alias"
    elif alias.zone_id == zone_id:
        if not any(key[:2] == (alias.target, record.type) for key in records):
            yield f"{tried} that target was not found"
    elif (balancer := _load_balancer(world, alias.target)) is None or record.type not in _ADDRESSES:
        yield f"{tried} that target was not found"
    elif balancer["CanonicalHostedZoneId"] != alias.zone_id:
        yield f"{tried} the alias target name does not lie within the target zone"


def answer(world: World, zone_id: str, zone: Zone, record: RecordSet, alias: Alias) -> RRset | None:
    if alias.zone_id == zone_id:
        found = zone.get(alias.target, record.type)
        return dns.rrset.from_rdata_list(record.name, found.ttl, list(found)) if found else None
    balancer = _load_balancer(world, alias.target)
    if balancer is None:
        return None
    if record.type == RdataType.AAAA and balancer.get("IpAddressType", "ipv4") == "ipv4":
        return None
    address = _ADDRESSES[record.type]
    if world.options.containers and record.type == RdataType.A:
        address = public_address(balancer["LoadBalancerArn"])
    return dns.rrset.from_text(record.name, LOAD_BALANCER_TTL, "IN", record.type, address)


def _load_balancer(world: World, target: Name) -> Shape | None:
    match = _LOAD_BALANCER.fullmatch(names.show(target))
    if match is None:
        return None
    # An alias may name any account's.
    lists = (each.call("elbv2", "DescribeLoadBalancers", match[2]) for each in world.cloud.worlds)
    balancers = (each for listed in lists for each in listed["LoadBalancers"])
    return next((each for each in balancers if each["DNSName"].lower() == match[1]), None)
