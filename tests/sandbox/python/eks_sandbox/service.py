"""What a part of the sandbox implements."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, ClassVar

from botocore import xform_name

from .call import Call, Shape

if TYPE_CHECKING:
    from .world import World

Operation = Callable[[Call], Shape]

Route = Callable[[Shape], object]
"""Takes the JSON body merged over the query string, and returns anything that JSON can hold.

To refuse, it raises `BadRequest`.
"""


class BadRequest(Exception):
    """A mistake in a request to the control API."""


@dataclass(frozen=True)
class Resource:
    """Something that exists. The same thing must give the same service, kind, region and id."""

    service: str
    kind: str
    region: str
    """`global` for IAM and Route 53."""
    id: str
    detail: str = ""


class Service:
    """One AWS service, in every region of one account.

    An operation is a method with boto3's name for it, which takes a `Call` and returns a `Shape`
    or raises `AwsError`: `def create_vpc(self, call: Call) -> Shape`. Any other fails loudly.

    Operations, `tick`, `inventory`, `env` and routes run with `World.lock` held, so they need no
    lock of their own and must not block. Slow work (starting a program, talking to one) belongs on
    a thread of the service, which takes `world.lock` whenever it touches shared state.
    """

    name: ClassVar[str]
    """botocore's name for the service. A part that has no AWS API takes any other name."""

    quotas: ClassVar[dict[str, int]] = {}
    """AWS's defaults, by names such as `eks.clusters`. Read them with `World.quota`."""

    shared: ClassVar[bool] = False
    """It is outside AWS, so one object serves all accounts. Its `world` is the broker's own."""

    def __init__(self, world: World) -> None:
        """Other services may not exist yet: leave calls to them for `start`."""
        self.world = world

    def operation(self, name: str) -> Operation | None:
        method: Operation | None = getattr(self, xform_name(name), None)
        return method

    def start(self) -> None:
        """Builds the starting state. Runs in the registry's order, with the lock held."""

    def stop(self) -> None:
        """Ends threads and programs. Runs in the opposite order, without the lock."""

    def tick(self) -> None:
        """Runs ten times a second, so it must be cheap when there is nothing to do."""

    def env(self) -> dict[str, str]:
        """Settings for `DIR/env`, asked for after `start`."""
        return {}

    def inventory(self) -> Iterable[Resource]:
        """All that exists, in every region, except what AWS itself keeps for a while.

        Leftovers are whatever is listed that was not listed just after `start`.
        """
        return ()

    def kept(self) -> Iterable[tuple[Resource, date]]:
        """The part of the inventory that was left on purpose, with the day on which each ends."""
        return ()

    def age(self, seconds: float) -> None:
        """Moves back the dates that bear on backups, as if that long had passed."""

    def routes(self) -> dict[str, Route]:
        """Control routes: the key `POST dns/break` serves `POST /_sandbox/dns/break`."""
        return {}

    def slow_routes(self) -> dict[str, Route]:
        """Like `routes`, but run without the lock, so these may block."""
        return {}


def check_fields(
    body: Shape, types: dict[str, type | tuple[type, ...]], required: Iterable[str] = ()
) -> Shape:
    """A control request without its nulls, once its fields are known and of the right types."""
    present = {name: value for name, value in body.items() if value is not None}
    for name in body:
        if name not in types:
            raise BadRequest(f"{name} is not a field here; the fields are {', '.join(types)}")
        if name in present and not isinstance(present[name], types[name]):
            raise BadRequest(f"{name} has the wrong type: {present[name]!r}")
    for name in required:
        if name not in present:
            raise BadRequest(f"{name} is required")
    return present
