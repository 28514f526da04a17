"""Key-signing keys, and switching a zone's signing on and off."""

import math
import re
from collections import defaultdict

from dns.rdata import Rdata
from dns.rdatatype import RdataType

from ..call import AwsError, Call, Origin, Shape
from ..dns.signing import KSK_FLAGS, Key
from ..dns.tree import Break
from ..dns.zone import DNSKEY_TTL
from .account import Account
from .hosted_zone import HostedZone, Ksk, KskStatus
from .key_policy import NOT_GRANTED, KeyPolicy, for_signing

MAX_KSKS = 2


class Dnssec:
    def __init__(self, account: Account) -> None:
        self.lookup_failures = {"disable": 0, "enable": 0}
        self._account = account
        self._world = account.world
        # Stands in for the KMS key's own material: the same key always gives the same DNSKEY.
        self._material: dict[str, Key] = defaultdict(lambda: Key(KSK_FLAGS))

    def sign_from_the_start(self, zone: HostedZone) -> None:
        arn = self._world.call(
            "kms",
            "CreateKey",
            self._world.global_region,
            KeySpec="ECC_NIST_P256",
            KeyUsage="SIGN_VERIFY",
            Description=f"Signs {zone.shown}",
            Policy=for_signing(self._world),
        )["KeyMetadata"]["Arn"]
        self._serve(zone, [self._add_ksk(zone, "parent", arn, KskStatus.ACTIVE)])
        zone.signing = True

    def get_dnssec(self, call: Call) -> Shape:
        zone = self._account.zone(call, "HostedZoneId")
        if not zone.signing and zone.served.ksks:
            status = "DELETING"
        elif not zone.signing or self._account.tree.breaks.get(zone.name) is Break.UNSIGNED:
            status = "NOT_SIGNING"
        elif any(ksk.status is KskStatus.ACTION_NEEDED for ksk in zone.ksks.values()):
            status = "ACTION_NEEDED"
        else:
            status = "SIGNING"
        return {
            "Status": {"ServeSignature": status},
            "KeySigningKeys": [ksk.shape(zone.name) for ksk in zone.ksks.values()],
        }

    def create_key_signing_key(self, call: Call) -> Shape:
        zone = self._settled_zone(call)
        name, arn, status = (
            call.params[key] for key in ("Name", "KeyManagementServiceArn", "Status")
        )
        if not re.fullmatch(r"[A-Za-z0-9_]{3,128}", name):
            raise AwsError(
                "InvalidKeySigningKeyName",
                f"The name '{name}' may hold only letters, numbers and underscores.",
            )
        if status not in ("ACTIVE", "INACTIVE"):
            raise AwsError("InvalidKeySigningKeyStatus", "The status must be ACTIVE or INACTIVE.")
        if name in zone.ksks or any(ksk.kms_arn == arn for ksk in zone.ksks.values()):
            raise AwsError(
                "KeySigningKeyAlreadyExists",
                "A Key Signing Key with this name or this KMS key already exists in the zone.",
            )
        if len(zone.ksks) >= MAX_KSKS:
            raise AwsError(
                "TooManyKeySigningKeys", f"A hosted zone can have {MAX_KSKS} Key Signing Keys."
            )
        self._check_kms_key(call, zone, arn)
        ksk = self._add_ksk(zone, name, arn, KskStatus(status))
        return {
            **self._submit(zone),
            "KeySigningKey": ksk.shape(zone.name),
            "Location": f"{self._world.cloud.endpoint}/2013-04-01/keysigningkey/{zone.id}/{name}",
        }

    def activate_key_signing_key(self, call: Call) -> Shape:
        zone, ksk = self._ksk(call)
        if ksk.status is KskStatus.ACTIVE:
            raise _wrong_status(ksk, "activated", "already ACTIVE")
        self._check_kms_key(call, zone, ksk.kms_arn)
        ksk.status, ksk.modified = KskStatus.ACTIVE, self._world.clock.now()
        return self._submit(zone)

    def deactivate_key_signing_key(self, call: Call) -> Shape:
        zone, ksk = self._ksk(call)
        if ksk.status is KskStatus.INACTIVE:
            raise _wrong_status(ksk, "deactivated", "already INACTIVE")
        if zone.signing:
            pointers = self._account.pointers(zone, RdataType.DS)
            # Route 53 cannot know what resolvers hold, so only the parent's own DS is presumed
            # to protect a key. Its servers show the old one until the change is in sync.
            served = list(self._account.tree.lookup(zone.name, RdataType.DS) or ())
            held = [pointer.rdatas for pointer in pointers if pointer.until == math.inf]
            _check_not_named(zone, [ksk], [served, *held])
            if _in_service(zone) == [ksk]:
                raise AwsError(
                    "KeySigningKeyInUse",
                    f"The Key Signing Key '{ksk.name}' cannot be deactivated because it is the "
                    "only active one and DNSSEC is enabled.",
                )
            for pointer in pointers:
                named = [k for k in _in_service(zone) if k.key.ds(zone.name) in pointer.rdatas]
                if named == [ksk]:
                    self._world.violation(
                        f"the KSK {ksk.name} of {zone.shown} was deactivated "
                        "in the TTL of a DS that names only it"
                    )
        ksk.status, ksk.modified = KskStatus.INACTIVE, self._world.clock.now()
        return self._submit(zone)

    def delete_key_signing_key(self, call: Call) -> Shape:
        zone, ksk = self._ksk(call)
        if ksk.status is not KskStatus.INACTIVE:
            raise _wrong_status(ksk, "deleted", "not INACTIVE")
        self._check_kms_key(call, zone, ksk.kms_arn)
        del zone.ksks[ksk.name]
        return self._submit(zone)

    def enable_hosted_zone_dnssec(self, call: Call) -> Shape:
        zone = self._settled_zone(call)
        active = [ksk for ksk in zone.ksks.values() if ksk.status is KskStatus.ACTIVE]
        if not active:
            raise AwsError(
                "KeySigningKeyWithActiveStatusNotFound",
                f"No Key Signing Key with ACTIVE status was found for hosted zone {zone.id}.",
            )
        for ksk in active:
            self._check_kms_key(call, zone, ksk.kms_arn)
        held = [p for p in self._account.pointers(zone, RdataType.NS) if p.until == math.inf]
        # Route 53 is reported to refuse a zone that nothing delegates to.
        is_lost = not held and self._account.world.settings.worst_case
        if self._lookup_fails(call, "enable") or is_lost:
            raise AwsError(
                "HostedZonePartiallyDelegated",
                "Due to DNS lookup failure, we cannot determine if hosted zone with ID "
                f"'{zone.id}' has NS records partially connected with its parent zone. "
                "Please retry later.",
            )
        if any(pointer.servers != zone.served.name_servers for pointer in held):
            raise AwsError(
                "HostedZonePartiallyDelegated",
                "The name servers of the hosted zone do not match those in its parent zone.",
            )
        zone.signing = True
        return self._submit(zone)

    def disable_hosted_zone_dnssec(self, call: Call) -> Shape:
        zone = self._settled_zone(call)
        if not zone.signing:
            raise AwsError("DNSSECNotFound", f"DNSSEC is not enabled for hosted zone {zone.id}.")
        if self._lookup_fails(call, "disable"):
            raise AwsError(
                "KeySigningKeyInParentDSRecord",
                "Due to DNS lookup failure, we cannot determine if deactivating the Key Signing "
                "Key will break the authentication chain. Please try again later.",
            )
        pointers = self._account.pointers(zone, RdataType.DS)
        _check_not_named(zone, _in_service(zone), [pointer.rdatas for pointer in pointers])
        for ksk in _in_service(zone):
            self._check_kms_key(call, zone, ksk.kms_arn)
        self._account.report_if_pointed_at(zone, "unsigned", [RdataType.DS])
        zone.signing = False
        return self._submit(zone)

    def _review_keys(self, zone: HostedZone) -> None:
        """ACTION_NEEDED stays until the KSK is activated again, even if its key is restored."""
        for ksk in zone.ksks.values():
            if (
                ksk.status is KskStatus.ACTIVE
                and self._describe(ksk.kms_arn).get("KeyState") != "Enabled"
            ):
                ksk.status = KskStatus.ACTION_NEEDED

    def saw_kms(self, call: Call) -> None:
        key_id = call.params["KeyId"].rpartition("/")[2]
        for zone in self._account.zones.values():
            if any(ksk.kms_arn.endswith(f"/{key_id}") for ksk in zone.ksks.values()):
                self._review_keys(zone)
                if call.operation == "ScheduleKeyDeletion" and call.origin is Origin.CLIENT:
                    self._world.violation(
                        f"the KMS key {key_id} was scheduled for deletion "
                        f"while a KSK of {zone.shown} used it"
                    )

    def _lookup_fails(self, call: Call, step: str) -> bool:
        fails = call.origin is Origin.CLIENT and self.lookup_failures[step] > 0
        if fails:
            self.lookup_failures[step] -= 1
        return fails

    def _add_ksk(self, zone: HostedZone, name: str, arn: str, status: KskStatus) -> Ksk:
        now = self._world.clock.now()
        zone.ksks[name] = Ksk(name, arn, self._material[arn], status, now, now)
        return zone.ksks[name]

    def _settled_zone(self, call: Call) -> HostedZone:
        zone = self._account.zone(call, "HostedZoneId")
        if call.origin is Origin.CLIENT and self._world.clock.now() < zone.dnssec_in_sync_at:
            raise AwsError(
                "ConcurrentModification",
                f"Another DNSSEC change to hosted zone {zone.id} is in progress.",
            )
        return zone

    def _ksk(self, call: Call) -> tuple[HostedZone, Ksk]:
        zone, name = self._settled_zone(call), call.params["Name"]
        if name not in zone.ksks:
            raise AwsError("NoSuchKeySigningKey", f"No Key Signing Key found with name '{name}'.")
        return zone, zone.ksks[name]

    def _submit(self, zone: HostedZone) -> Shape:
        ksks = _in_service(zone) if zone.signing else []
        result = self._account.submit(zone, lambda: self._serve(zone, ksks))
        zone.dnssec_in_sync_at = zone.in_sync_at
        return result

    def _serve(self, zone: HostedZone, ksks: list[Ksk]) -> None:
        clock = self._world.clock
        # As long as the resolver caches. A zone's first keys have no older set to outlast.
        wait = DNSKEY_TTL / max(clock.speed, 1) if zone.served.ksks else 0
        for ksk in zone.ksks.values():
            ksk.known_at = min(ksk.known_at, clock.now() + wait) if ksk in ksks else math.inf
        zone.served.ksks = [ksk.key for ksk in ksks]

    def _describe(self, arn: str) -> Shape:
        """Empty unless `arn` names a key in the one region where Route 53 looks."""
        region = self._world.global_region
        if not arn.startswith(self._world.arn("kms", region, "key/")):
            return {}
        try:
            metadata: Shape = self._world.call("kms", "DescribeKey", region, KeyId=arn)[
                "KeyMetadata"
            ]
        except AwsError:
            return {}
        return metadata

    def _check_kms_key(self, call: Call, zone: HostedZone, arn: str) -> None:
        def refusal(reason: str) -> AwsError:
            return AwsError(
                "InvalidKMSArn", f"The customer managed KMS key with the ARN '{arn}' {reason}"
            )

        region, key = self._world.global_region, self._describe(arn)
        if not key or not self._world.visible(call, arn):
            raise refusal(f"could not be found in {region}.")
        if (key["KeySpec"], key["KeyUsage"]) != ("ECC_NIST_P256", "SIGN_VERIFY"):
            raise refusal("must have the key spec ECC_NIST_P256 and the key usage SIGN_VERIFY.")
        if key["KeyState"] != "Enabled":
            raise refusal(f"is not enabled: its state is {key['KeyState']}.")
        stored = self._world.call("kms", "GetKeyPolicy", region, KeyId=arn, PolicyName="default")
        policy = KeyPolicy(self._world, stored["Policy"])
        if not (policy.allows_route53(zone.id) and policy.allows_caller(call.caller)):
            raise refusal(NOT_GRANTED)


def _in_service(zone: HostedZone) -> list[Ksk]:
    return [ksk for ksk in zone.ksks.values() if ksk.status is not KskStatus.INACTIVE]


def _check_not_named(zone: HostedZone, ksks: list[Ksk], ds_sets: list[list[Rdata]]) -> None:
    for ksk in ksks:
        if any(ksk.key.ds(zone.name) in each for each in ds_sets):
            raise AwsError(
                "KeySigningKeyInParentDSRecord",
                f"The Key Signing Key '{ksk.name}' is specified in a parent DS record. "
                "Please remove DS records in the parent zone first.",
            )


def _wrong_status(ksk: Ksk, verb: str, status: str) -> AwsError:
    return AwsError(
        "InvalidKeySigningKeyStatus",
        f"The Key Signing Key '{ksk.name}' cannot be {verb} because current status is {status}.",
    )
