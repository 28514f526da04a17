"""The records that Ingresses ask for, after source/ingress.go."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..client import Object
from .flags import Flags, duration

_LONGEST_TTL = 2**31 - 1


@dataclass(frozen=True)
class Endpoint:
    """A record set. Names have no final dot."""

    name: str
    type: str
    targets: tuple[str, ...]
    ttl: int = 0
    """0 leaves it to the provider."""
    alias: bool = False
    resource: str = ""
    owner: str | None = None


def endpoints(ingress: Object, flags: Flags) -> Iterator[Endpoint]:
    metadata, spec = ingress["metadata"], ingress["spec"]
    every = metadata.get("annotations", {})
    notes = {
        key.removeprefix(flags.annotation_prefix): value
        for key, value in every.items()
        if key.startswith(flags.annotation_prefix)
    }
    its_class = spec.get("ingressClassName") or every.get("kubernetes.io/ingress.class")
    if (
        (flags.classes and its_class not in flags.classes)
        or notes.get("controller", "dns-controller") != "dns-controller"
        # Routing policies are not simulated.
        or "set-identifier" in notes
    ):
        return

    defined = [rule.get("host") for rule in spec.get("rules", ())]
    defined += [host for tls in spec.get("tls", ()) for host in tls.get("hosts", ())]
    annotated = _listed(notes.get("hostname", ""))
    choices = {None: defined + annotated, "defined-hosts-only": defined}
    choices["annotation-only"] = annotated
    chosen = notes.get("ingress-hostname-source")
    hosts = choices.get(chosen and chosen.lower(), [])

    addresses = ingress["status"].get("loadBalancer", {}).get("ingress", ())
    published = [each[key] for each in addresses for key in ("ip", "hostname") if each.get(key)]
    by_type = defaultdict(list)
    for target in _listed(notes.get("target", "")) or published:
        by_type[_type_for(target)].append(target)

    resource, ttl = f"ingress/{metadata['namespace']}/{metadata['name']}", _ttl(notes)
    for host in filter(None, hosts):
        for kind, targets in by_type.items():
            alias = kind == "CNAME" and notes.get("alias") == "true"
            for made in ("A", "AAAA") if alias else (kind,):
                values = tuple(sorted(set(targets)))
                yield Endpoint(host.lower(), made, values, 0 if alias else ttl, alias, resource)


def _listed(text: str) -> list[str]:
    return [each.removesuffix(".") for each in text.replace(" ", "").split(",") if each]


def _type_for(target: str) -> str:
    try:
        return "A" if ipaddress.ip_address(target).version == 4 else "AAAA"
    except ValueError:
        return "CNAME"


def _ttl(notes: dict[str, str]) -> int:
    text = notes.get("ttl", "")
    seconds = int(text) if text.isdecimal() else int(duration(text) or 0)
    return seconds if seconds <= _LONGEST_TTL else 0
