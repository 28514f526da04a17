"""The operations on hosted zones, their records and their tags."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from dns.name import Name

from ..call import AwsError, Call, Shape
from . import batch, names
from .account import POINTER_TYPES, Account, bare_id
from .hosted_zone import HostedZone

T = TypeVar("T")

ZONES_PER_PAGE = 100
RECORDS_PER_PAGE = 300
MAX_TAGS = 50


class Zones:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._world = account.world

    def create_hosted_zone(self, call: Call) -> Shape:
        account, params = self._account, call.params
        config = params.get("HostedZoneConfig", {})
        if config.get("PrivateZone") or params.keys() - {
            "Name",
            "CallerReference",
            "HostedZoneConfig",
        }:
            raise self._world.unsupported("private zones, delegation sets or guardrails")
        name = _name(params["Name"], "InvalidDomainName")
        if len(name) < 3 or name.is_wild():
            raise AwsError("InvalidDomainName", f"{params['Name']} is not a valid hosted zone name")
        if params["CallerReference"] in account.caller_references:
            raise AwsError(
                "HostedZoneAlreadyExists",
                "A hosted zone has already been created with the specified caller reference.",
            )
        if len(account.zones) >= (limit := self._world.quota("route53.zones")):
            raise AwsError(
                "TooManyHostedZones",
                f"Limits Exceeded: MAX_HOSTED_ZONES_BY_OWNER - Cannot create more than {limit} "
                "hosted zones.",
            )
        zone = account.add_zone(name, params["CallerReference"], config)
        change = account.submit(zone, partial(account.tree.add, zone.served))
        # A new zone takes its first write at once.
        zone.busy_until = 0
        return {
            **change,
            "HostedZone": zone.shape(),
            "DelegationSet": zone.delegation_set(),
            "Location": f"{self._world.cloud.endpoint}/2013-04-01/hostedzone/{zone.id}",
        }

    def get_hosted_zone(self, call: Call) -> Shape:
        zone = self._account.zone(call, "Id")
        return {"HostedZone": zone.shape(), "DelegationSet": zone.delegation_set()}

    def delete_hosted_zone(self, call: Call) -> Shape:
        account = self._account
        zone = account.idle_zone(call, "Id")
        # The apex's NS and SOA cannot be removed, so any third set is one too many.
        if len(zone.records) > 2 or zone.ksks:
            held = "DNSSEC Key Signing Keys" if zone.ksks else "non-required resource record sets"
            raise AwsError(
                "HostedZoneNotEmpty",
                f"The specified hosted zone contains {held} and so cannot be deleted.",
            )
        account.report_if_pointed_at(zone, "deleted", POINTER_TYPES)
        del account.zones[zone.id]
        return account.submit(zone, partial(account.tree.remove, zone.served))

    def list_hosted_zones(self, call: Call) -> Shape:
        marker = call.params.get("Marker", "")
        private = "HostedZoneType" in call.params
        zones = [
            z for _, z in sorted(self._account.zones.items()) if z.id >= marker and not private
        ]
        page, following, paging = self._page(call, zones, ZONES_PER_PAGE)
        return {
            **paging,
            "HostedZones": [zone.shape() for zone in page],
            "Marker": marker or None,
            "NextMarker": following and following.id,
        }

    def list_hosted_zones_by_name(self, call: Call) -> Shape:
        name, zone_id = call.params.get("DNSName"), call.params.get("HostedZoneId")
        if zone_id and not name:
            raise AwsError("InvalidInput", "HostedZoneId can be given only along with DNSName.")
        start = (names.order(_name(name, "InvalidDomainName")) if name else b"", zone_id or "")

        def order(zone: HostedZone) -> tuple[bytes, str]:
            return names.order(zone.name), zone.id

        zones = sorted((z for z in self._account.zones.values() if order(z) >= start), key=order)
        page, following, paging = self._page(call, zones, ZONES_PER_PAGE)
        return {
            **paging,
            "HostedZones": [zone.shape() for zone in page],
            "DNSName": name,
            "HostedZoneId": zone_id,
            "NextDNSName": following and following.shown,
            "NextHostedZoneId": following and following.id,
        }

    def get_hosted_zone_count(self, _: Call) -> Shape:
        return {"HostedZoneCount": len(self._account.zones)}

    def get_account_limit(self, call: Call) -> Shape:
        kind = call.params["Type"]
        if kind != "MAX_HOSTED_ZONES_BY_OWNER":
            raise self._world.unsupported(f"the Route 53 limit {kind}")
        limit = {"Type": kind, "Value": self._world.quota("route53.zones")}
        return {"Limit": limit, "Count": len(self._account.zones)}

    def change_resource_record_sets(self, call: Call) -> Shape:
        zone, request = self._account.idle_zone(call, "HostedZoneId"), call.params["ChangeBatch"]
        after = batch.outcome(self._world, zone, request["Changes"])
        return self._account.replace_records(zone, after, request.get("Comment"))

    def list_resource_record_sets(self, call: Call) -> Shape:
        zone = self._account.zone(call, "HostedZoneId")
        name, rdtype, identifier = (
            call.params.get(f"StartRecord{part}", "") for part in ("Name", "Type", "Identifier")
        )
        if (rdtype and not name) or (identifier and not rdtype):
            raise AwsError("InvalidInput", "The input is not valid.")
        start = (names.order(_name(name, "InvalidInput")) if name else b"", rdtype, identifier)
        records = sorted(
            (r for r in zone.records.values() if r.order >= start), key=lambda r: r.order
        )
        page, following, paging = self._page(call, records, RECORDS_PER_PAGE)
        result = {**paging, "ResourceRecordSets": [record.shape() for record in page]}
        if following:
            result["NextRecordName"] = names.show(following.name)
            result["NextRecordType"] = following.type.name
            result["NextRecordIdentifier"] = following.identifier or None
        return result

    def get_change(self, call: Call) -> Shape:
        change_id = bare_id(call, "Id")
        if change_id not in self._account.changes:
            raise AwsError("NoSuchChange", f"Could not find resource with ID: {change_id}")
        return {"ChangeInfo": self._account.changes[change_id].shape()}

    def change_tags_for_resource(self, call: Call) -> Shape:
        zone = self._tagged_zone(call)
        added = {t.get("Key", ""): t.get("Value", "") for t in call.params.get("AddTags", ())}
        removed = call.params.get("RemoveTagKeys", ())
        if not added and not removed:
            raise AwsError("InvalidInput", "Give at least one tag to add or to remove.")
        if any(not key or key.startswith("aws:") for key in added):
            raise AwsError("InvalidInput", "A tag key cannot be empty or start with aws:.")
        tags = {key: value for key, value in zone.tags.items() if key not in removed} | added
        if len(tags) > MAX_TAGS:
            raise AwsError("InvalidInput", f"A resource can have {MAX_TAGS} tags at most.")
        zone.tags = tags
        return {}

    def list_tags_for_resource(self, call: Call) -> Shape:
        zone = self._tagged_zone(call)
        tags = [{"Key": key, "Value": value} for key, value in zone.tags.items()]
        return {
            "ResourceTagSet": {"ResourceType": "hostedzone", "ResourceId": zone.id, "Tags": tags}
        }

    def list_tags_for_resources(self, call: Call) -> Shape:
        each = (
            replace(call, params={**call.params, "ResourceId": zone_id})
            for zone_id in call.params["ResourceIds"]
        )
        return {"ResourceTagSets": [self.list_tags_for_resource(c)["ResourceTagSet"] for c in each]}

    def _tagged_zone(self, call: Call) -> HostedZone:
        if call.params["ResourceType"] != "hostedzone":
            raise AwsError("NoSuchHealthCheck", "No health check exists with the specified ID.")
        return self._account.zone(call, "ResourceId")

    def _page(
        self, call: Call, items: Sequence[T], most: int
    ) -> tuple[Sequence[T], T | None, Shape]:
        """A page, the item that the next one starts at, and the members that say so."""
        asked = call.params.get("MaxItems")
        if asked is not None and not (str(asked).isdecimal() and int(asked) > 0):
            raise AwsError("InvalidInput", "MaxItems must be a positive integer.")
        limit = min(int(asked), most) if asked else None
        size = self._world.page_size(call, limit, most) or len(items)
        following = items[size] if len(items) > size else None
        return (
            items[:size],
            following,
            {"IsTruncated": bool(following), "MaxItems": str(limit or most)},
        )


def _name(text: str, code: str) -> Name:
    try:
        return names.parse(text)
    except names.BadName as problem:
        raise AwsError(code, f"FATAL problem: {problem} encountered with '{text}'") from None
