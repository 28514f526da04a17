"""One event loop for all that carries TLS, which two threads cannot share a connection of."""

import asyncio
import ssl
import threading
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
ANY_CERTIFICATE.check_hostname = False
ANY_CERTIFICATE.verify_mode = ssl.CERT_NONE


@cache
def loop() -> asyncio.AbstractEventLoop:
    made = asyncio.new_event_loop()
    threading.Thread(target=made.run_forever, name="streams", daemon=True).start()
    return made


def run(work: Coroutine[object, object, T]) -> T:
    """From any other thread."""
    return asyncio.run_coroutine_threadsafe(work, loop()).result()


async def splice(one: Stream, other: Stream) -> None:
    """Carries bytes both ways until both ends are done, and closes them."""
    try:
        await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1]))
    finally:
        one[1].close()
        other[1].close()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
            return
    sink.close()
