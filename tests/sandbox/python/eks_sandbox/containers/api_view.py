"""The Kubernetes API as the real kubelet and kube-proxy see it.

A cluster has many nodes, all simulated, and one kubelet runs the real pods of them all. So it is
shown those pods as its own, and a Node that the cluster never learns of.
"""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPResponse, HTTPSConnection
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from ..kube.client import Object, Unreachable
from .node_config import ADDRESS, NODE
from .pod_view import LABEL

_ROOM = {"cpu": "1000", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "1000"}
_NODE: Object = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": NODE, "uid": NODE, "labels": {"kubernetes.io/os": "linux"}},
    "status": {
        "addresses": [{"type": "InternalIP", "address": ADDRESS}],
        "allocatable": _ROOM,
        "conditions": [{"type": "Ready", "status": "True"}],
    },
}
_NODES = {"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": [_NODE]}
_OF_THE_NODE = ("/apis/coordination.k8s.io/", "/apis/storage.k8s.io/v1/csinodes")


class ApiView:
    def __init__(
        self,
        listener: socket.socket,
        connect: Callable[[], HTTPSConnection],
        show: Callable[[Object], Object | None],
    ) -> None:
        """`connect` reaches the API server, and `show` gives a pod as the kubelet is to see it."""
        self.connect = connect
        self.show = show
        self._listener = listener
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve, args=self._listener.accept(), daemon=True
                ).start()

    def _serve(self, caller: socket.socket, address: object) -> None:
        with caller, suppress(*Unreachable):
            _Handler(caller, address, self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    """In HTTP/1.0 a reply ends with its connection, so a watch needs no chunks."""

    server: ApiView  # type: ignore[assignment]

    def serve(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path == "/api/v1/nodes" and "watch" in query:
            self._reply(200)
            self.rfile.read()
        elif url.path.startswith("/api/v1/nodes"):
            self._reply(200, json.dumps(_NODES if url.path.endswith("nodes") else _NODE).encode())
        elif url.path.startswith(_OF_THE_NODE) or _is_about_the_node(url.path, body):
            self._reply(200 if body else 404, body)
        elif url.path == "/api/v1/pods":
            del query["fieldSelector"]
            self._forward(f"{url.path}?{urlencode(query | {'labelSelector': LABEL})}", body, True)
        else:
            self._forward(self.path, body, False)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _forward(self, path: str, body: bytes, lists_pods: bool) -> None:
        headers = {"Accept": "application/json", "Content-Type": self.headers["Content-Type"] or ""}
        with closing(self.server.connect()) as connection:
            connection.request(self.command, path, body or None, headers)
            response: HTTPResponse = connection.getresponse()
            self._reply(response.status)
            for line in response:
                self.wfile.write(self._shown(line) if lists_pods else line)

    def _shown(self, line: bytes) -> bytes:
        """A list of pods, or an event of a watch."""
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        document = json.loads(line)
        if document.get("type") in ("ADDED", "MODIFIED", "DELETED"):
            document["object"] = self.server.show(document["object"])
            if not document["object"]:
                return b""
        elif "items" in document:
            document["items"] = list(filter(None, map(self.server.show, document["items"])))
        return f"{json.dumps(document)}\n".encode()

    def _reply(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _is_about_the_node(path: str, body: bytes) -> bool:
    return "/events" in path and (f"/events/{NODE}." in path or b'"kind":"Node"' in body)
