"""Just enough of a Kubernetes client."""

import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

Object = dict[str, Any]
"""A Kubernetes object, as in its JSON."""

Unreachable = (OSError, http.client.HTTPException)


class KubeError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Client:
    """The cluster's administrator. Only `watch` and `connect` are for other threads."""

    def __init__(self, port: int, folder: Path) -> None:
        self.port = port
        self._tls = ssl.create_default_context(cafile=folder / "ca.crt")
        self._tls.load_cert_chain(folder / "admin.pem")
        self._connection = self.connect(timeout=60)

    def get(self, path: str) -> Object:
        return self._request("GET", path)

    def find(self, path: str) -> Object | None:
        try:
            return self.get(path)
        except KubeError as error:
            if error.status != 404:
                raise
            return None

    def ok(self, path: str) -> bool:
        try:
            return self._send("GET", path)[0] == 200
        except Unreachable:
            return False

    def create(self, path: str, body: Object) -> Object:
        return self._request("POST", path, body)

    def patch(self, path: str, body: Object) -> Object:
        return self._request("PATCH", path, body, "application/merge-patch+json")

    def merge(self, path: str, body: Object) -> Object:
        """Unlike `patch`, it keeps the other items of a list."""
        return self._request("PATCH", path, body, "application/strategic-merge-patch+json")

    def apply(self, body: Object) -> Object:
        path = f"{path_of(body)}?fieldManager=eks&force=true"
        return self._request("PATCH", path, body, "application/apply-patch+yaml")

    def delete(self, path: str, uid: str | None = None) -> None:
        """Deletes at once. With `uid`, a namesake made since is left alone."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        try:
            self._request("DELETE", path, options)
        except KubeError as error:
            if error.status not in (404, 409):
                raise

    def watch(self, path: str, version: str) -> Iterator[Object]:
        with closing(self.connect()) as connection:
            connection.request("GET", f"{path}?watch=true&resourceVersion={version}")
            response = connection.getresponse()
            if response.status != 200:
                raise KubeError(response.status, response.read().decode())
            for line in response:
                if line.endswith(b"\n"):
                    yield json.loads(line)

    def close(self) -> None:
        self._connection.close()

    def connect(self, timeout: float | None = None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=self._tls, timeout=timeout
        )

    def _request(
        self, method: str, path: str, body: Object | None = None, media: str = "application/json"
    ) -> Object:
        status, reply = self._send(method, path, body, media)
        if status >= 300:
            raise KubeError(status, reply.decode())
        result: Object = json.loads(reply)
        return result

    def _send(
        self, method: str, path: str, body: Object | None = None, media: str = "application/json"
    ) -> tuple[int, bytes]:
        data = None if body is None else json.dumps(body).encode()
        try:
            self._connection.request(method, path, data, {"Content-Type": media})
            response = self._connection.getresponse()
            return response.status, response.read()
        except Unreachable:
            self._connection.close()
            raise


def path_of(body: Object) -> str:
    """Where an object with a regular plural lives."""
    version, kind, metadata = body["apiVersion"], body["kind"], body["metadata"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    if "namespace" in metadata:
        root += f"/namespaces/{metadata['namespace']}"
    return f"{root}/{kind.lower()}{'es' if kind.endswith('s') else 's'}/{metadata['name']}"
