"""The account's hosted zones, and how their changes reach DNS."""

import math
import secrets
import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import dns.name
import dns.rrset
from dns.name import Name
from dns.rdatatype import RdataType

from ..call import AwsError, Call, Origin, Shape
from ..dns.tree import Tree
from ..dns.zone import Zone
from ..world import World
from . import aliases
from .hosted_zone import HostedZone, Pointer
from .records import RecordKey, RecordSet

IN_SYNC = (37.0, 39.0)
# How long a write keeps its zone from taking another. AWS gives no figure.
BUSY_SECONDS = 0.3
POINTER_TYPES = (RdataType.NS, RdataType.DS)


@dataclass
class Change:
    id: str
    submitted: float
    comment: str | None
    in_sync: bool = False

    def shape(self) -> Shape:
        return {
            "Id": f"/change/{self.id}",
            "Status": "INSYNC" if self.in_sync else "PENDING",
            "SubmittedAt": self.submitted,
            "Comment": self.comment,
        }


class Account:
    def __init__(self, world: World, tree: Tree, everyone: list["Account"]) -> None:
        """It joins `everyone`, whose zones it can see only as public DNS shows them."""
        everyone.append(self)
        self.everyone = everyone
        self.world = world
        self.tree = tree
        self.zones: dict[str, HostedZone] = {}
        self.changes: dict[str, Change] = {}
        self.caller_references: set[str] = set()

    def zone(self, call: Call, member: str) -> HostedZone:
        zone_id = bare_id(call, member)
        if zone_id not in self.zones:
            raise AwsError("NoSuchHostedZone", f"No hosted zone found with ID: {zone_id}")
        return self.zones[zone_id]

    def idle_zone(self, call: Call, member: str) -> HostedZone:
        zone = self.zone(call, member)
        if call.origin is Origin.CLIENT and self.world.clock.now() < zone.busy_until:
            raise AwsError(
                "PriorRequestNotComplete",
                "The request was rejected because Route 53 was still processing a prior request.",
            )
        return zone

    def parent_records(self) -> dict[RecordKey, RecordSet]:
        """Those of the oldest zone with the parent's name. A new account has none."""
        name = dns.name.from_text(self.world.options.zone)
        return next((zone.records for zone in self.zones.values() if zone.name == name), {})

    def add_zone(
        self, name: Name, caller_reference: str, config: Shape, *more: RecordSet
    ) -> HostedZone:
        """A zone with its NS and SOA, which the caller must still put into the tree."""
        self.caller_references.add(caller_reference)
        # A delegation finds its zone by these servers, so no two accounts may share one.
        number = sum(len(each.caller_references) for each in self.everyone)
        servers = [
            f"ns-{number + 512 * index}.awsdns-{number % 64:02}.{suffix}."
            for index, suffix in enumerate(("com", "net", "org", "co.uk"))
        ]
        served = Zone(name, frozenset(map(dns.name.from_text, servers)), black_lies=True)
        zone = HostedZone(_new_id("Z0"), caller_reference, config, served)
        soa = f"{servers[0]} awsdns-hostmaster.amazon.com. 1 7200 900 1209600 86400"
        for record in (
            RecordSet(name, RdataType.NS, 172800, frozenset(servers)),
            RecordSet(name, RdataType.SOA, 900, frozenset([soa])),
            *more,
        ):
            zone.records[record.key] = record
        self._serve(zone, zone.records, zone.records)
        self.zones[zone.id] = zone
        return zone

    def submit(
        self, zone: HostedZone, publish: Callable[[], object], comment: str | None = None
    ) -> Shape:
        """Has `publish` run when the change is in sync. A zone's changes keep their order."""
        clock = self.world.clock
        change = Change(_new_id("C0"), clock.now(), comment)
        self.changes[change.id] = change
        zone.busy_until = clock.now() + clock.scale(BUSY_SECONDS)
        zone.in_sync_at = max(zone.in_sync_at, clock.deadline("route53.change", IN_SYNC))

        def finish() -> None:
            publish()
            change.in_sync = True

        self.world.at(zone.in_sync_at, finish)
        return {"ChangeInfo": change.shape()}

    def replace_records(
        self, zone: HostedZone, after: dict[RecordKey, RecordSet], comment: str | None
    ) -> Shape:
        before = zone.records
        changed = [key for key in before.keys() | after.keys() if before.get(key) != after.get(key)]
        result = self.submit(zone, partial(self._serve, zone, after, changed), comment)
        zone.withdrawn += [
            zone.pointer(old, zone.in_sync_at + old.ttl)
            for key in changed
            if (old := before.get(key)) and old.type in POINTER_TYPES and old.name != zone.name
        ]
        zone.records = after
        for name, rdtype, _ in changed:
            if rdtype == RdataType.DS and (record := after.get((name, rdtype, ""))):
                self._check_ds(zone, record)
        return result

    def pointers(self, child: HostedZone, rdtype: RdataType) -> list[Pointer]:
        """The NS or DS sets for this zone's name that a parent holds or a resolver may cache."""
        found: list[Pointer] = []
        if held := self.tree.lowest_ancestor.get(child.name, rdtype):
            above = self.tree.lowest_ancestor.get(child.name, RdataType.NS) or ()
            servers = frozenset(record.target for record in above)
            found.append(Pointer(child.name, rdtype, list(held), servers, math.inf))
        for parent in self._public_zones():
            if parent.name == child.name:
                continue
            if record := parent.records.get((child.name, rdtype, "")):
                found.append(parent.pointer(record, math.inf))
            found += [p for p in parent.withdrawn if (p.name, p.type) == (child.name, rdtype)]
        return [pointer for pointer in found if pointer.until > self.world.clock.now()]

    def report_if_pointed_at(self, zone: HostedZone, what: str, types: Iterable[RdataType]) -> None:
        for rdtype in types:
            for pointer in self.pointers(zone, rdtype):
                if pointer.servers & zone.served.name_servers:
                    when = "while its parent held" if pointer.until == math.inf else "in the TTL of"
                    self.world.violation(
                        f"the zone {zone.shown} was {what} {when} its {rdtype.name}"
                    )

    def _public_zones(self) -> list[HostedZone]:
        return [zone for account in self.everyone for zone in account.zones.values()]

    def _check_ds(self, parent: HostedZone, ds: RecordSet) -> None:
        """When it is submitted, since some of Route 53's servers may show it at once."""
        servers, now = parent.delegation(ds.name), self.world.clock.now()
        had_one = any((old.name, old.type) == (ds.name, ds.type) for old in parent.withdrawn)
        for child in self._public_zones():
            if child.name != ds.name or not child.served.name_servers & servers:
                continue
            named = [ksk for ksk in child.ksks.values() if ksk.key.ds(ds.name) in ds.rdatas()]
            if not (child.signing and child.served.ksks):
                self.world.violation(f"a DS for {child.shown} was published before the zone signed")
            elif had_one and named and all(now < ksk.known_at for ksk in named):
                self.world.violation(
                    f"the DS for {child.shown} was changed to name only keys "
                    "that had been served for less than the DNSKEY TTL"
                )

    def _serve(
        self, zone: HostedZone, records: dict[RecordKey, RecordSet], changed: Iterable[RecordKey]
    ) -> None:
        for name, rdtype, _ in changed:
            # Of several sets under a routing policy, one always answers.
            record = records.get((name, rdtype, "")) or next(
                (each for each in records.values() if each.key[:2] == (name, rdtype)), None
            )
            if record is None:
                zone.served.remove(name, rdtype)
            elif alias := record.alias:
                source = partial(aliases.answer, self.world, zone.id, zone.served, record, alias)
                zone.served.put_source(name, rdtype, source)
            else:
                zone.served.put(dns.rrset.from_rdata_list(name, record.ttl, record.rdatas()))


def bare_id(call: Call, member: str) -> str:
    """Ids are handed out with a prefix such as `/hostedzone/`, but AWS takes them only without."""
    given: str = call.params[member]
    return given if call.origin is Origin.CLIENT else given.rpartition("/")[2]


def _new_id(prefix: str) -> str:
    return prefix + "".join(
        secrets.choice(string.ascii_uppercase + string.digits) for _ in range(19)
    )
