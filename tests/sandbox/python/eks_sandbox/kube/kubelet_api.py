"""Port 10250 of every node, which the API server calls for logs, exec and port-forward.

Nodes and pods have addresses in the VPC, which must never be dialled. So the API server is told to
reach them through a proxy, and this is that proxy.
"""

import asyncio
import json
import secrets
import ssl
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from .. import streams
from ..containers.machine import Machine
from ..containers.node_config import KUBELET_PORT
from .pod_logs import NOTICE, PodLogs

# The API server passes a refused stream's reason on only in this form.
_SIMULATED = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": NOTICE}


def new_socket_name() -> str:
    """An abstract one, since a path of the sandbox's may be too long for a socket."""
    return f"@eks-sandbox-{secrets.token_hex(8)}"


class KubeletApi:
    def __init__(self, socket_name: str, folder: Path, logs: PodLogs) -> None:
        self._logs = logs
        self.machine: Machine | None = None
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
        self._tls.load_cert_chain(folder / "server.pem")
        self._tls.verify_mode = ssl.CERT_REQUIRED
        address = socket_name.replace("@", "\0")
        self._server = streams.run(asyncio.start_unix_server(self._serve, address))

    def close(self) -> None:
        streams.loop().call_soon_threadsafe(self._server.close)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            if not _target(await reader.readuntil(b"\r\n\r\n")).endswith(f":{KUBELET_PORT}"):
                writer.write(_reply("502 The sandbox does not proxy to pods"))
                return
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(self._tls)
            head = await reader.readuntil(b"\r\n\r\n")
            url = urlsplit(_target(head))
            match url.path.split("/")[1:]:
                case [_, namespace, name, *_] if self.machine and self.machine.runs(
                    namespace, name
                ):
                    await streams.splice((reader, writer), await _ask(self.machine, head))
                case ["containerLogs", namespace, name, _]:
                    log = self._logs.read(namespace, name, dict(parse_qsl(url.query)))
                    writer.write(_reply("200 OK", log))
                case _:
                    writer.write(_reply("400 Bad Request", json.dumps(_SIMULATED).encode()))


async def _ask(machine: Machine, head: bytes) -> streams.Stream:
    reader, writer = await machine.netns.connect("127.0.0.1", KUBELET_PORT)
    await writer.start_tls(streams.ANY_CERTIFICATE)
    # The next request to this node may be about a simulated pod.
    is_upgrade = b"\r\nupgrade:" in head.lower()
    writer.write(head if is_upgrade else head[:-2] + b"Connection: close\r\n\r\n")
    return reader, writer


def _target(head: bytes) -> str:
    return head.split()[1].decode()


def _reply(status: str, body: bytes = b"") -> bytes:
    headers = f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body
