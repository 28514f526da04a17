"""Network namespaces that only this process holds, so that they end when it does."""

import asyncio
import ctypes
import os
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from .. import streams

T = TypeVar("T")
_CLONE_NEWNET = 0x40000000


class Netns:
    """A namespace belongs to a thread. Its sockets, threads and children are born into it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "netns")
        self.path = self.inside(_unshare)
        self.ip("link set lo up")

    def inside(self, work: Callable[[], T]) -> T:
        return self._thread.submit(work).result()

    def ip(self, arguments: str) -> None:
        self.inside(lambda: subprocess.run(["ip", *arguments.split()], check=True))

    def listen(self, address: str, port: int) -> socket.socket:
        return self.inside(lambda: socket.create_server((address, port), backlog=128))

    async def connect(self, address: str, port: int, source: str = "") -> streams.Stream:
        try:
            made = self.inside(socket.socket)
        except RuntimeError:
            raise ConnectionRefusedError("its namespace is gone") from None
        with ExitStack() as unless_connected:
            unless_connected.enter_context(made)
            made.setblocking(False)
            made.bind((source, 0))
            await streams.loop().sock_connect(made, (address, port))
            unless_connected.pop_all()
        return await asyncio.open_connection(sock=made)

    def close(self) -> None:
        self._thread.shutdown()


def _unshare() -> str:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    return f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"
