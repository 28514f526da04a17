"""An endpoint of a cluster: a TCP relay to its API server, which can be shut."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Relay:
    """While shut it keeps its port, and drops each connection at once."""

    def __init__(
        self, target: Callable[[], int | None], listener: socket.socket | None = None
    ) -> None:
        """`target` gives the API server's port, or None while the relay is shut."""
        self._target = target
        self._listener = listener or socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port: int = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._callers: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_if_shut(self) -> None:
        if self._callers and self._target() is None:
            with self._lock:
                for caller in self._callers:
                    _cut(caller)

    def close(self) -> None:
        self.cut_if_shut()
        _cut(self._listener)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        with caller:
            port = self._target()
            if port is None:
                return
            with self._lock:
                self._callers.add(caller)
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                replies = threading.Thread(target=_copy, args=(server, caller), daemon=True)
                replies.start()
                _copy(caller, server)
                replies.join()
            with self._lock:
                self._callers.remove(caller)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    _cut(source)
    _cut(sink)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
