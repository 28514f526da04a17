"""The real pods in target groups: their health checks, and which of them get connections.

Pods start and stop in real time, so these durations are not divided by the sandbox's speed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from .. import streams
from .netns import Netns

# A load balancer goes on using a target for a while after it is deregistered. This is a guess.
_DEREGISTRATION_LAG = 10

Key = tuple[str, str]
"""A target group's ARN, and a target's address."""


@dataclass(frozen=True)
class Backend:
    """A target, with its group's settings."""

    netns: Netns
    source: str
    """The load balancer's own address in the VPC."""
    address: str
    port: int
    is_open: bool
    """Whether security groups let the load balancer through."""
    proxy_protocol: bool
    tls: bool
    interval: int
    timeout: int
    thresholds: tuple[int, int]
    """How many checks in a row make it unhealthy, and how many healthy."""

    async def connect(self) -> streams.Stream:
        if not self.is_open:
            raise ConnectionRefusedError("security groups keep the load balancer out")
        return await self.netns.connect(self.address, self.port, self.source)


@dataclass
class _Registration:
    backend: Backend
    listed_at: float
    checks: asyncio.Task[None] = field(init=False)
    healthy: bool | None = None


class Targets:
    """Lives on the event loop."""

    def __init__(self, check: Callable[[Backend], Awaitable[bool]]) -> None:
        self._check = check
        self._all: dict[Key, _Registration] = {}

    def update(self, registered: dict[Key, Backend]) -> dict[Key, bool]:
        """Gives the health of those that have been checked often enough."""
        now = time.monotonic()
        for key, backend in registered.items():
            if key not in self._all:
                self._all[key] = _Registration(backend, now)
                self._all[key].checks = asyncio.create_task(self._keep_checking(self._all[key]))
            self._all[key].backend, self._all[key].listed_at = backend, now
        for key, each in list(self._all.items()):
            if now > each.listed_at + _DEREGISTRATION_LAG:
                self._all.pop(key).checks.cancel()
        return {key: each.healthy for key, each in self._all.items() if each.healthy is not None}

    def in_use(self, group_arn: str) -> list[Backend]:
        """When all its targets are unhealthy, a load balancer uses them all."""
        members = [each for (arn, _), each in self._all.items() if arn == group_arn]
        healthy = [each.backend for each in members if each.healthy]
        return healthy or [each.backend for each in members if each.healthy is False]

    async def _keep_checking(self, registration: _Registration) -> None:
        last, streak = None, 0
        while True:
            passed = await self._check(registration.backend)
            last, streak = passed, streak + 1 if passed == last else 1
            if streak >= registration.backend.thresholds[passed]:
                registration.healthy = passed
            await asyncio.sleep(registration.backend.interval)
