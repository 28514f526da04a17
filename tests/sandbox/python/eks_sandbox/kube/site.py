"""What the stand-ins for one cluster's nodes and controllers work with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from ..eks.account import Account
from ..eks.model import Cluster
from ..world import World
from .client import Client, KubeError
from .mirror import Mirror
from .pod_logs import PodLogs


@dataclass(frozen=True)
class Site:
    """Hold the world's lock to touch `cluster`, and never while using `client` or `mirror`."""

    world: World
    cluster: Cluster
    account: Account
    client: Client
    mirror: Mirror
    logs: PodLogs


@contextmanager
def unless_gone() -> Iterator[None]:
    """For a write to an object that may have been deleted or replaced since it was seen."""
    try:
        yield
    except KubeError as error:
        replaced = any(word in error.message for word in ("metadata.uid", "NamespaceTerminating"))
        if error.status not in (404, 409) and not replaced:
            raise


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
