"""What to change, after plan/plan.go, and whose each record is, after registry/txt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from .flags import Flags
from .source import Endpoint

_MANAGED = ("A", "AAAA", "CNAME")
_TYPE = "%{record_type}"

Change = tuple[str, Endpoint]
"""An action of Route 53's, and its record."""


def changes(listed: list[Endpoint], desired: list[Endpoint], flags: Flags) -> list[list[Change]]:
    """In groups, each of one name's records and their TXT records."""
    texts = {each.name: each for each in listed if each.type == "TXT" and _labels(each)}
    rows: dict[str, tuple[list[Endpoint], list[Endpoint]]] = defaultdict(lambda: ([], []))
    for each in listed:
        if each.type in _MANAGED:
            text = texts.get(_txt_name(each, flags)) if flags.owner else None
            labels = _labels(text) if text else {}
            owned = replace(each, owner=labels.get("owner"), resource=labels.get("resource", ""))
            rows[each.name][0].append(owned)
    for each in desired:
        rows[each.name][1].append(each)

    groups = []
    for _, (current, candidates) in sorted(rows.items()):
        group = []
        for action, record in _of_one_name(current, candidates, flags):
            group.append((action, record))
            text = _txt(record, flags)
            if flags.owner and not (action == "CREATE" and text.name in texts):
                group.append((action, text))
        groups.append(group)
    return [group for group in groups if group]


def _of_one_name(
    current: list[Endpoint], candidates: list[Endpoint], flags: Flags
) -> Iterator[Change]:
    if any(each.type != "CNAME" for each in candidates):
        candidates = [each for each in candidates if each.type != "CNAME"]
    for kind in _MANAGED:
        old = next((each for each in current if each.type == kind), None)
        # The resource that has the name keeps it. Otherwise the lowest target wins.
        ranked = [each for each in candidates if each.type == kind]
        ranked.sort(key=lambda each: (not old or each.resource != old.resource, each.targets))
        new = ranked[0] if ranked else None
        if not old:
            if new and all(each.owner == flags.owner for each in current):
                yield "CREATE", new
        elif old.owner != flags.owner:
            continue
        elif not new:
            if flags.policy == "sync":
                yield "DELETE", old
        elif flags.policy != "create-only" and (
            (new.targets, new.alias) != (old.targets, old.alias) or new.ttl not in (0, old.ttl)
        ):
            yield "UPSERT", new


def _txt(record: Endpoint, flags: Flags) -> Endpoint:
    labels = f"external-dns/owner={flags.owner},external-dns/resource={record.resource}"
    return Endpoint(_txt_name(record, flags), "TXT", (f'"heritage=external-dns,{labels}"',))


def _txt_name(record: Endpoint, flags: Flags) -> str:
    name, kind = record.name, record.type.lower()
    if flags.wildcard and name.startswith("*."):
        name = flags.wildcard + name[1:]
    if _TYPE in flags.txt_prefix:
        return flags.txt_prefix.replace(_TYPE, kind) + name
    return f"{flags.txt_prefix}{kind}-{name}"


def _labels(text: Endpoint) -> dict[str, str]:
    """Empty unless external-dns wrote it."""
    tokens = (token.partition("=") for token in text.targets[0].strip('"').split(","))
    labels = {key.removeprefix("external-dns/"): value for key, _, value in tokens}
    return labels if labels.get("heritage") == "external-dns" else {}
