"""The output of simulated pods."""

import threading
from collections import deque
from datetime import UTC, datetime, timedelta

from .client import Object

_KEPT = 1000
NOTICE = "eks-sandbox: this pod is simulated, and no container runs."


class PodLogs:
    """Any thread may use it. A pod has one log, whichever container is asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._logs: dict[tuple[str, str], deque[tuple[datetime, str]]] = {}

    def write(self, pod: Object, line: str) -> None:
        with self._lock:
            key = pod["metadata"]["namespace"], pod["metadata"]["name"]
            self._log(key).append((datetime.now(UTC), line))

    def read(self, namespace: str, name: str, options: dict[str, str]) -> bytes:
        """`options` is the query of a request for a log."""
        with self._lock:
            entries = list(self._log((namespace, name)))
        if "sinceSeconds" in options:
            since = datetime.now(UTC) - timedelta(seconds=int(options["sinceSeconds"]))
            entries = [entry for entry in entries if entry[0] >= since]
        if "tailLines" in options:
            entries = entries[max(len(entries) - int(options["tailLines"]), 0) :]
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if options.get("timestamps") == "true" else ""
        text = "".join(f"{time.strftime(stamp)}{line}\n" for time, line in entries).encode()
        return text[: int(options.get("limitBytes", len(text)))]

    def _log(self, key: tuple[str, str]) -> deque[tuple[datetime, str]]:
        return self._logs.setdefault(key, deque([(datetime.now(UTC), NOTICE)], _KEPT))
