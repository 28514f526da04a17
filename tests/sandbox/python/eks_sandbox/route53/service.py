"""Route 53 as a service: its starting state, its rate limit and what counts as left over."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

import dns.name
import dns.rrset
from botocore import xform_name
from dns.rdatatype import RdataType

from ..call import Call, Origin, Shape
from ..clock import DAY
from ..dns.service import Dns
from ..dns.tree import delegate
from ..service import BadRequest, Operation, Resource, Route, Service, check_fields
from . import names
from .account import Account
from .dnssec import Dnssec
from .hosted_zone import HostedZone
from .limits import Limits
from .records import RecordKey, RecordSet
from .zones import Zones

PARENT_NEGATIVE_TTL = 60
MAX_AGE_DAYS = 3650


class Route53(Service):
    name = "route53"
    quotas: ClassVar[dict[str, int]] = {"route53.zones": 500, "route53.records": 10_000}

    def start(self) -> None:
        tree = self.world.service(Dns).tree
        home = self.world.cloud.home.service(Route53)
        everyone = [] if home is self else home._account.everyone
        self._account: Account = Account(self.world, tree, everyone)
        self._zones = Zones(self._account)
        self._dnssec = Dnssec(self._account)
        self._limits = Limits(self.world)
        name = dns.name.from_text(self.world.options.zone)
        self.world.observers.append(self._saw)
        self._first_records: dict[RecordKey, RecordSet] = {}
        if self.world.options.empty or home is not self:
            return
        # Someone else's record, which no cluster may take or remove.
        www = RecordSet(dns.name.from_text("www", name), RdataType.A, 300, frozenset(["127.0.0.1"]))
        self._parent = self._account.add_zone(name, "parent-zone", {}, www)
        _lower_soa(self._parent)
        self._dnssec.sign_from_the_start(self._parent)
        tree.add(self._parent.served)
        delegate(tree.lowest_ancestor, self._parent.served)
        self._first_records = dict(self._parent.records)

    def operation(self, name: str) -> Operation | None:
        for part in (self._zones, self._dnssec):
            if method := getattr(part, xform_name(name), None):
                return partial(self._limited, method)
        return None

    def _saw(self, call: Call) -> None:
        if call.service == "kms" and call.operation in ("DisableKey", "ScheduleKeyDeletion"):
            self._dnssec.saw_kms(call)

    def routes(self) -> dict[str, Route]:
        return {
            "POST route53/lookup-failures": self._fail_lookups,
            "POST route53/age-keys": self._age_keys,
        }

    def inventory(self) -> Iterator[Resource]:
        resource = partial(Resource, self.name)
        for zone in self._account.zones.values():
            yield resource("hosted-zone", "global", zone.id, zone.shown)
        first, now = self._first_records, self._account.parent_records()
        for key, record in (first | now).items():
            if first.get(key) != now.get(key):
                state = "missing" if key not in now else "changed" if key in first else "added"
                shown = f"{names.show(record.name)} {record.type.name} {record.identifier}".strip()
                values = " ".join(sorted(record.values))
                yield resource(f"{state}-parent-record", "global", shown, values)

    def _limited(self, method: Operation, call: Call) -> Shape:
        if call.origin is Origin.CLIENT:
            self._limits.admit(call.operation)
        return method(call)

    def _age_keys(self, body: Shape) -> None:
        """Only the dates that GetDNSSEC shows: resolvers hold what they held."""
        body = check_fields(body, {"zone": str, "days": (int, float)}, ["zone", "days"])
        if not 0 <= body["days"] <= MAX_AGE_DAYS:
            raise BadRequest(f"days must be from 0 to {MAX_AGE_DAYS}")
        shown = f"{body['zone'].lower().removesuffix('.')}."
        zones = [zone for zone in self._account.zones.values() if zone.shown == shown]
        if not (ksks := [ksk for zone in zones for ksk in zone.ksks.values()]):
            raise BadRequest(f"no hosted zone named {shown} has a key-signing key")
        for ksk in ksks:
            ksk.created -= body["days"] * DAY
            ksk.modified -= body["days"] * DAY

    def _fail_lookups(self, body: Shape) -> Shape:
        check_fields(body, {"count": int, "step": str}, ["count"])
        step = body.get("step") or "disable"
        if step not in self._dnssec.lookup_failures:
            raise BadRequest("step must be enable or disable")
        self._dnssec.lookup_failures[step] = body["count"]
        return {}


def _lower_soa(zone: HostedZone) -> None:
    """Both the TTL and the minimum, as the guide says to do before a zone is signed."""
    soa, ttl = zone.records[zone.name, RdataType.SOA, ""], PARENT_NEGATIVE_TTL
    values = frozenset(f"{value.rpartition(' ')[0]} {ttl}" for value in soa.values)
    soa = zone.records[soa.key] = replace(soa, ttl=ttl, values=values)
    zone.served.put(dns.rrset.from_rdata_list(zone.name, ttl, soa.rdatas()))
