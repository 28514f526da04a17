"""DNS over UDP and TCP on one loopback port."""

import socketserver
import threading
from collections.abc import Callable
from typing import Protocol

HOST = "127.0.0.1"
IDLE_SECONDS = 30
BIND_ATTEMPTS = 20


class Reply(Protocol):
    def __call__(self, wire: bytes, *, tcp: bool) -> bytes | None: ...


class _Tcp(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class Server:
    """Listens from the moment that it is made."""

    def __init__(self, reply: Reply, takes_tcp: Callable[[], bool], at: tuple[str, int]) -> None:
        class Datagram(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                wire, socket = self.request
                if answer := reply(wire, tcp=False):
                    socket.sendto(answer, self.client_address)

        class Stream(socketserver.StreamRequestHandler):
            timeout = IDLE_SECONDS

            def handle(self) -> None:
                try:
                    while size := int.from_bytes(self.rfile.read(2), "big"):
                        if not takes_tcp():
                            return
                        if answer := reply(self.rfile.read(size), tcp=True):
                            self.wfile.write(len(answer).to_bytes(2, "big") + answer)
                except (TimeoutError, ConnectionError):
                    return

        self._servers = _bind_both(Datagram, Stream, at)
        self.port: int = self._servers[0].socket.getsockname()[1]
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        for server in self._servers:
            server.shutdown()
            server.server_close()


_Handler = Callable[..., socketserver.BaseRequestHandler]


def _bind_both(
    datagram: _Handler, stream: _Handler, at: tuple[str, int]
) -> list[socketserver.TCPServer]:
    for _ in range(BIND_ATTEMPTS):
        tcp = _Tcp(at, stream)
        try:
            return [tcp, socketserver.UDPServer(tcp.socket.getsockname(), datagram)]
        except OSError:
            # The port that was free for TCP is taken for UDP.
            tcp.server_close()
    raise OSError(f"found no port on {HOST} that is free for both UDP and TCP")
