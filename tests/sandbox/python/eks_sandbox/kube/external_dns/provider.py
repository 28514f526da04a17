"""Route 53, as the pod's role may use it, after provider/aws/aws.go."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ...authorization.service import Authorization
from ...call import AwsError, Call, Origin, Principal, Shape
from ...gateway.validate import validate
from ...models import service_model
from ...world import World
from .flags import Flags, within
from .plan import Change
from .source import Endpoint

_DEFAULT_TTL = 300

Log = Callable[[str, str, str], None]
"""Takes a level, a message, and the fields that follow it."""


class SoftError(Exception):
    """It is logged, and the next sync tries again."""


class Provider:
    def __init__(self, world: World, role_arn: str | None, flags: Flags, log: Log) -> None:
        self._world = world
        self._role_arn = role_arn
        self._flags = flags
        self._log = log
        self._zones: dict[str, str] = {}
        self._zones_until = 0.0

    def zones(self) -> dict[str, str]:
        """The name of each zone that passes the filters, by its id with the prefix."""
        clock, flags = self._world.clock, self._flags
        if clock.now() < self._zones_until:
            return self._zones
        try:
            listed = list(self._pages("ListHostedZones", "HostedZones", {"Marker": "NextMarker"}))
        except SoftError as error:
            message = f"records retrieval failed: soft error\nfailed to list hosted zones: {error}"
            raise SoftError(message) from None
        names = {zone["Id"]: zone["Name"].removesuffix(".") for zone in listed}
        self._zones = {
            zone_id: name
            for zone_id, name in names.items()
            if zone_id.endswith(tuple(flags.zone_ids) or "") and within(name, flags.domains)
            # The sandbox has no private zone.
            if flags.zone_type != "private"
        }
        self._zones_until = clock.now() + clock.scale(flags.zones_cache)
        return self._zones

    def records(self, zone_id: str) -> list[Endpoint]:
        cursor = {f"StartRecord{it}": f"NextRecord{it}" for it in ("Name", "Type", "Identifier")}
        zone = {"HostedZoneId": _bare(zone_id)}
        try:
            sets = list(self._pages("ListResourceRecordSets", "ResourceRecordSets", cursor, **zone))
        except SoftError as error:
            raise SoftError(
                f"failed to list resource records sets for zone {zone_id} "
                f'using aws profile "default": {error}'
            ) from None
        return [_endpoint(each) for each in sets if "SetIdentifier" not in each]

    def apply(self, zones: dict[str, str], groups: list[list[Change]]) -> None:
        by_zone = defaultdict(list)
        for group in groups:
            parts = defaultdict(list)
            for action, record in group:
                holders = (it for it in zones if f".{record.name}".endswith(f".{zones[it]}"))
                if zone_id := max(holders, key=lambda it: len(zones[it]), default=None):
                    parts[zone_id].append((action, record))
            for zone_id, part in parts.items():
                by_zone[zone_id].append(part)
        if not by_zone:
            nothing = "there are no changes for the matching hosted zones"
            self._log("info", f"All records are already up to date, {nothing}", "")
        failed = [it for it, parts in by_zone.items() if not self._submit(it, zones[it], parts)]
        if failed:
            names = " ".join(failed)
            raise SoftError(f"failed to submit all changes for the following zones: [{names}]")

    def _submit(self, zone_id: str, name: str, groups: list[list[Change]]) -> bool:
        def log(level: str, message: str) -> None:
            self._log(level, message, f" profile=default zoneID={zone_id} zoneName={name}.")

        def send(changes: list[Change]) -> int:
            batch = {"Changes": [_change(_bare(zone_id), *each) for each in changes]}
            self._call("ChangeResourceRecordSets", HostedZoneId=_bare(zone_id), ChangeBatch=batch)
            return len(changes)

        everything, done = [change for group in groups for change in group], 0
        for action, record in everything:
            log("info", f"Desired change: {action} {record.name} {record.type}")
        if self._flags.dry_run:
            return True
        try:
            done = send(everything)
        except SoftError as error:
            log("error", f"Failure in zone {name}. when submitting change batch: {error}")
            for group in groups if len(groups) > 1 else ():
                try:
                    done += send(group)
                except SoftError as again:
                    later = "it will be retried in a separate change batch in the next iteration"
                    log("error", f"Failed submitting change (error: {again}), {later}")
        if done:
            log("info", f"{done} record(s) were successfully updated")
        return done == len(everything)

    def _pages(
        self, operation: str, member: str, cursor: dict[str, str], **params: Any
    ) -> Iterator[Shape]:
        start: Shape = {}
        while True:
            page = self._call(operation, **params, **start)
            yield from page[member]
            if not page["IsTruncated"]:
                return
            start = {name: page[source] for name, source in cursor.items() if page.get(source)}

    def _call(self, operation: str, **params: Any) -> Shape:
        """It bypasses the gateway, whose log and faults are about the broker's calls."""
        world, failed = self._world, f"operation error Route 53: {operation}"
        if not self._role_arn:
            raise SoftError(f"{failed}, get identity: get credentials: no EC2 IMDS role found")
        name = self._role_arn.rpartition("/")[2]
        session = world.arn("sts", "", f"assumed-role/{name}/external-dns")
        caller = Principal(session, self._role_arn, name, name)
        call = Call("route53", operation, world.global_region, params, caller, Origin.ADMIN)
        try:
            with world.lock:
                validate(service_model("route53").operation_model(operation), params)
                world.service(Authorization).authorize(call)
                return world.dispatch(call)
        except AwsError as error:
            reply = f"StatusCode: {error.status or 400}, RequestID: {uuid.uuid4()}"
            # The Go SDK says so of a code that is not in the API's model.
            modelled = error.code in service_model("route53").shape_names
            kind = "" if modelled else "api error "
            raise SoftError(f"{failed}, https response error {reply}, {kind}{error}") from None


def _bare(zone_id: str) -> str:
    return zone_id.removeprefix("/hostedzone/")


def _endpoint(record: Shape) -> Endpoint:
    alias = record.get("AliasTarget")
    values = [alias["DNSName"]] if alias else [it["Value"] for it in record["ResourceRecords"]]
    targets = tuple(sorted(value.removesuffix(".") for value in values))
    name = record["Name"].replace("\\052", "*").removesuffix(".")
    return Endpoint(name, record["Type"], targets, record.get("TTL", 0), bool(alias))


def _change(zone_id: str, action: str, record: Endpoint) -> Shape:
    shape: Shape = {"Name": record.name, "Type": record.type}
    if record.alias:
        target = {"HostedZoneId": zone_id, "DNSName": record.targets[0]}
        shape["AliasTarget"] = target | {"EvaluateTargetHealth": True}
    else:
        shape["TTL"] = record.ttl or _DEFAULT_TTL
        shape["ResourceRecords"] = [{"Value": target} for target in record.targets]
    return {"Action": action, "ResourceRecordSet": shape}
