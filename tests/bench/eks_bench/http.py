"""HTTP, to loopback."""

import json
import urllib.request
from collections.abc import Mapping
from typing import Any

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def send(
    method: str, url: str, body: object = None, headers: Mapping[str, str] | None = None
) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    with _DIRECT.open(urllib.request.Request(url, data, headers, method=method)) as reply:
        return json.load(reply)


def download(url: str, headers: Mapping[str, str]) -> None:
    with _DIRECT.open(urllib.request.Request(url, headers=dict(headers))) as reply:
        reply.read()
