"""What a network load balancer does with a connection."""

import asyncio
import random
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from .. import streams
from .targets import Backend, Targets

Endpoint = tuple[str, int]

_PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n"
_NO_LINGER = struct.pack("ii", 1, 0)


@dataclass(frozen=True)
class Admitted:
    """A connection that a listener takes."""

    client: Endpoint
    tls: ssl.SSLContext | None
    group_arn: str


class Balancers:
    def __init__(
        self, admit: Callable[[Endpoint, Endpoint], Admitted | None], targets: Targets
    ) -> None:
        """`admit` takes the client and the listener, and may block."""
        self._admit = admit
        self._targets = targets

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Or the client's first bytes would be read before TLS is there to take them.
        writer.transport.pause_reading()  # type: ignore[attr-defined]
        client, listener = (writer.get_extra_info(end) for end in ("peername", "sockname"))
        with closing(writer), suppress(OSError):
            admitted = await asyncio.to_thread(self._admit, client, listener)
            backends = self._targets.in_use(admitted.group_arn) if admitted else []
            if not admitted or not backends:
                # A security group drops packets. A reset tells the same, and sooner.
                raw = writer.get_extra_info("socket")
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
                return
            if admitted.tls:
                await writer.start_tls(admitted.tls)
            else:
                writer.transport.resume_reading()  # type: ignore[attr-defined]
            backend = random.choice(backends)
            await streams.splice((reader, writer), await _open(backend, admitted.client, listener))


async def check(backend: Backend) -> bool:
    """A TCP health check."""
    try:
        async with asyncio.timeout(backend.timeout):
            _, writer = await backend.connect()
    except OSError:
        return False
    if backend.proxy_protocol:
        # LOCAL: the connection is the load balancer's own.
        writer.write(_PROXY_V2 + b"\x20\0\0\0")
    writer.close()
    return True


async def _open(backend: Backend, client: Endpoint, listener: Endpoint) -> streams.Stream:
    reader, writer = await backend.connect()
    if backend.proxy_protocol:
        addresses = socket.inet_aton(client[0]) + socket.inet_aton(listener[0])
        ends = addresses + struct.pack("!HH", client[1], listener[1])
        # PROXY, over TCP and IPv4.
        writer.write(_PROXY_V2 + b"\x21\x11" + struct.pack("!H", len(ends)) + ends)
    if backend.tls:
        # A load balancer does not check its targets' certificates, and sends them no name.
        await writer.start_tls(streams.ANY_CERTIFICATE)
    return reader, writer
