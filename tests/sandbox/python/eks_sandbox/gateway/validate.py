"""Holds parameters to the API model: required members, types, sizes, patterns and enums."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

from ..call import AwsError, Shape
from ..models import DIALECTS, Model

TYPES: dict[str, type | tuple[type, ...]] = {
    "structure": dict,
    "map": dict,
    "list": (list, tuple),
    "string": str,
    "blob": bytes,
    "boolean": bool,
    "integer": int,
    "long": int,
    "float": (int, float),
    "double": (int, float),
    "timestamp": (datetime, int, float),
}
ASCII = "".join(map(chr, range(128)))
MISSING = "not be null"
LOOKED_UP = ("InstanceType", "BucketLocationConstraint")
"""Enums whose service has an error of its own for a value that it lacks."""


def validate(operation: Model, params: Shape) -> None:
    if operation.input_shape is None:
        return
    service = operation.service_model.service_name
    for path, value, rule in _breaches(operation.input_shape, params, ""):
        if service == "ec2" and rule == MISSING:
            raise AwsError("MissingParameter", f"The request must contain the parameter {path}")
        shown = "null" if value is None else f"'{str(value)[:200]}'"
        raise AwsError(
            DIALECTS[service].invalid,
            f"1 validation error detected: Value {shown} at '{path}' failed to satisfy "
            f"constraint: Member must {rule}",
            400,
        )


def has_type(shape: Model, value: object) -> bool:
    return isinstance(value, TYPES[shape.type_name])


def _breaches(shape: Model, value: Any, path: str) -> Iterator[tuple[str, Any, str]]:
    kind, rules = shape.type_name, shape.metadata
    if rules.get("document"):
        return
    if not has_type(shape, value):
        yield path, value, f"be of type {kind}"
        return
    if kind == "structure":
        prefix = f"{path}." if path else ""
        for name in shape.required_members:
            if value.get(name) is None:
                yield prefix + name, None, MISSING
        for name, member in value.items():
            if name in shape.members:
                yield from _breaches(shape.members[name], member, prefix + name)
            else:
                yield prefix + name, member, f"be one of {', '.join(shape.members)}"
        return

    sized = kind in ("string", "blob", "list", "map")
    size, noun = (len(value), "length") if sized else (value, "value")
    if "min" in rules and size < rules["min"]:
        yield path, value, f"have {noun} greater than or equal to {rules['min']}"
    if "max" in rules and size > rules["max"]:
        yield path, value, f"have {noun} less than or equal to {rules['max']}"
    if kind == "list":
        for index, item in enumerate(value, 1):
            yield from _breaches(shape.member, item, f"{path}.{index}.member")
    elif kind == "map":
        for key, item in value.items():
            yield from _breaches(shape.key, key, path)
            yield from _breaches(shape.value, item, f"{path}.{key}")
    elif kind == "string":
        if "enum" in rules and value not in rules["enum"] and shape.name not in LOOKED_UP:
            yield path, value, f"satisfy enum value set: [{', '.join(rules['enum'][:30])}]"
        if "pattern" in rules and not matches(rules["pattern"], value):
            yield path, value, f"satisfy regular expression pattern: {rules['pattern']}"


def matches(pattern: str, value: str) -> bool:
    """Matches as Java does for AWS: all of the value, unless the pattern has its own anchors."""
    alphabet = "" if value.isascii() else "".join(sorted(set(value) - set(ASCII)))
    compiled = _compile(pattern, alphabet)
    anchored = pattern.startswith("^") != pattern.endswith("$")
    return bool(compiled.search(value) if anchored else compiled.fullmatch(value))


@lru_cache(maxsize=512)
def _compile(pattern: str, alphabet: str) -> re.Pattern[str]:
    r"""Python has no `\p{L}`, so each is spelt out as those characters at hand that it covers."""

    def spell(category: re.Match[str]) -> str:
        covered = (c for c in ASCII + alphabet if unicodedata.category(c).startswith(category[1]))
        return re.escape("".join(covered))

    def spell_class(found: re.Match[str]) -> str:
        spelt = re.sub(r"\\p\{(\w+)\}", spell, found[0])
        return f"[{spelt}]" if found[0].startswith(r"\p") else spelt

    spelt = re.sub(r"\\p\{\w+\}|\\.|\[(?:\\.|[^\]\\])*\]", spell_class, pattern)
    return re.compile(spelt, re.ASCII | re.DOTALL)
