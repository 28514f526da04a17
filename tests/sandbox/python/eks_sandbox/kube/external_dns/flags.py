"""The command line, with the defaults of pkg/apis/externaldns/types.go."""

import re
from collections import defaultdict
from dataclasses import dataclass

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+(?:\.\d+)?)(ms|s|m|h)"
_POLICIES = ("sync", "upsert-only", "create-only")


class Fatal(Exception):
    """external-dns itself would not start."""


class Unsupported(Exception):
    """It might, but the stand-in does not know what it would do."""


@dataclass(frozen=True)
class Flags:
    policy: str
    owner: str | None
    """None with `--registry=noop`, where every record counts as its own."""
    txt_prefix: str
    wildcard: str
    domains: list[str]
    zone_ids: list[str]
    zone_type: str
    annotation_prefix: str
    namespace: str
    classes: list[str]
    events: bool
    dry_run: bool
    interval: float
    event_interval: float
    zones_cache: float


def parse(args: list[str]) -> Flags:
    given: dict[str, list[str]] = defaultdict(list)
    for arg in args:
        name, has_value, value = arg.partition("=")
        given[name].append(value if has_value else "true")

    def each(name: str) -> list[str]:
        return given.pop(f"--{name}", [])

    def one(name: str, default: str = "") -> str:
        values = each(name)
        if len(values) > 1:
            raise Fatal(f"flag parsing error: flag '{name}' cannot be repeated")
        return values[0] if values else default

    def seconds(name: str, default: str) -> float:
        text = one(name, default)
        if (found := duration(text)) is None:
            raise Fatal(f'flag parsing error: time: invalid duration "{text}"')
        return found

    provider, sources, registry = one("provider"), each("source"), one("registry", "txt")
    if (provider, sources) != ("aws", ["ingress"]) or registry not in ("txt", "noop"):
        raise Unsupported(f"the provider {provider}, sources {sources} and registry {registry}")
    owner = one("txt-owner-id", "default")
    flags = Flags(
        policy=one("policy"),
        owner=owner if registry == "txt" else None,
        txt_prefix=one("txt-prefix").lower(),
        wildcard=one("txt-wildcard-replacement").lower(),
        domains=each("domain-filter"),
        zone_ids=each("zone-id-filter"),
        zone_type=one("aws-zone-type"),
        annotation_prefix=one("annotation-prefix", "external-dns.kubernetes.io/"),
        namespace=one("namespace"),
        classes=each("ingress-class"),
        events=one("events") == "true",
        dry_run=one("dry-run") == "true",
        interval=seconds("interval", "1m"),
        event_interval=seconds("min-event-sync-interval", "5s"),
        zones_cache=seconds("aws-zones-cache-duration", "0s"),
    )
    if given:
        raise Unsupported(", ".join(given))
    if flags.policy not in _POLICIES:
        choices = ", ".join(_POLICIES)
        raise Fatal(
            f"config validation failed: --policy must be set explicitly (one of: {choices})"
        )
    if flags.owner == "":
        raise Fatal("owner id cannot be empty")
    return flags


def duration(text: str) -> float | None:
    """The seconds of one of Go's durations, such as `1h30m`."""
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def within(name: str, domains: list[str]) -> bool:
    """A domain filter. With no domain, all names pass."""
    filters = [each.strip().rstrip(".").lower() for each in domains if each.strip()]
    return not filters or any(
        name.endswith(each) if each.startswith(".") else f".{name}".endswith(f".{each}")
        for each in filters
    )
