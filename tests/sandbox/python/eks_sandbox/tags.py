"""Tags, as the services with AWS's usual rules have them."""

import re
from collections.abc import Iterable

from .call import Shape

Tags = dict[str, str]


def first_invalid(tags: Tags) -> str | None:
    """The key of a tag that a client may not set."""
    for key, value in tags.items():
        fits = 0 < len(key) <= 128 and len(value) <= 256
        if not fits or key.lower().startswith("aws:") or re.search(r"[^\w .:/=+@-]", key + value):
            return repr(key)
    return None


def by_key(pairs: Iterable[Shape]) -> Tags:
    return {tag["Key"]: tag["Value"] for tag in pairs}


def as_pairs(tags: Tags) -> list[Shape]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
