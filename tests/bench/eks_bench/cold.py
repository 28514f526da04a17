"""One life of a plan with its defaults: the broker's, and the peer's of the same AWS resources."""

import statistics
import time
from dataclasses import dataclass

from . import floor
from .broker import Broker, broker
from .peer import Peer
from .processes import cpu_seconds, watching
from .report import Figure, below, ratio
from .sandbox import Sandbox, sandbox
from .setup import Failure, Setup

_BINDS = 20
_DEFAULT_TTL = 60
# A deletion first waits until a minute has passed since the last create. No real one is sooner.
IN_USE_SECONDS = 60


@dataclass(frozen=True)
class Life:
    up: float
    """Seconds until the AWS resources were ready."""
    down: float
    memory: float
    cpu_seconds: float
    calls: int
    left: list[str]


@dataclass(frozen=True)
class OurLife(Life):
    up_in_all: float
    up_floor: float
    down_floor: float
    memory_alone: float
    memory_anonymous: float
    bind_seconds: list[float]


def ours(setup: Setup, plan: str, delay_factor: float = 1) -> OurLife:
    with sandbox(setup) as aws, broker(setup, aws.env) as it:
        aws.control("POST", "settings", {"delay_factor": delay_factor})
        with watching(it.pid) as peaks:
            instance, operation = it.provision(plan)
            up = it.wait(operation)
        cpu = cpu_seconds(it.pid)
        up_floor = floor.provision(aws.draws(up.requested_at), setup.speed)
        calls_up = len(aws.calls())
        binds = [_bind(it, f"{instance}/service_bindings/{n}", plan) for n in range(_BINDS)]
        calls_of_binds = len(aws.calls()) - calls_up
        setup.pause(IN_USE_SECONDS / setup.speed)

        down = it.wait(it.request("DELETE", instance, plan)["operation"])
        down_floor = floor.deprovision(aws.draws(down.requested_at), _ttl(aws))
        if left := aws.leftovers():
            raise Failure(f"the broker left {left}")
        # The second sweep is part of a life. Its ten minutes' wait is not worth sitting out.
        [(sweep,)] = it.sql(
            "UPDATE operations SET not_before = 0 WHERE kind = 'sweep' RETURNING id"
        )
        it.wait(sweep)
        return OurLife(
            up=up.aws_finished_at - up.requested_at,
            down=down.seconds,
            memory=peaks.with_children,
            cpu_seconds=cpu,
            # A broker reads prices once a day, whatever it builds.
            calls=sum(call["service"] != "pricing" for call in aws.calls()) - calls_of_binds,
            left=left,
            up_in_all=up.seconds,
            up_floor=up_floor,
            down_floor=down_floor,
            memory_alone=peaks.alone,
            memory_anonymous=peaks.anonymous,
            bind_seconds=binds,
        )


def peers(setup: Setup, plan: str) -> Life:
    with sandbox(setup) as aws:
        variables = {"plan": plan, "zone": aws.env["AWS_ZONE"], "ttl": _ttl(aws)}
        peer = Peer(setup, aws.admin_env, dict(variables))
        up = peer.apply()
        setup.pause(IN_USE_SECONDS / setup.speed)
        down = peer.destroy()
        calls = len(aws.calls())
        return Life(up.seconds, down.seconds, up.memory, up.cpu_seconds, calls, aws.leftovers())


def against_floors(we: OurLife, most: float) -> list[Figure]:
    return [
        ratio("Provision / floor", we.up_in_all, we.up_floor, "s", most),
        ratio("Deprovision / floor", we.down, we.down_floor, "s", most),
    ]


def compare(we: OurLife, peer: Life) -> list[Figure]:
    slowest_bind = f"the slowest of {_BINDS}: {max(we.bind_seconds) * 1000:.0f} ms"
    anonymous = f"{we.memory_anonymous:.1f} MB anonymous"
    return [
        *against_floors(we, 1.03),
        ratio("Provision, AWS part / peer", we.up, peer.up, "s", 1),
        ratio("Deprovision / peer", we.down, peer.down, "s", 1),
        below("Memory, broker alone", we.memory_alone, "MB", 45, anonymous),
        ratio("Memory with helm / peer", we.memory, peer.memory, "MB", 0.2),
        ratio("CPU, broker alone / peer", we.cpu_seconds, peer.cpu_seconds, "s", 0.07),
        ratio("AWS calls / peer", we.calls, peer.calls, "calls", 1),
        below("Bind, median", statistics.median(we.bind_seconds) * 1000, "ms", 300, slowest_bind),
        Figure("Left by the peer", ", ".join(peer.left) or "nothing"),
    ]


def _bind(it: Broker, binding: str, plan: str) -> float:
    start = time.perf_counter()
    if "credentials" not in it.request("PUT", binding, plan):
        raise Failure("a bind gave no credentials at once")
    return time.perf_counter() - start


def _ttl(aws: Sandbox) -> int:
    return int(aws.env.get("EKS_BROKER_DELEGATION_TTL", f"{_DEFAULT_TTL}s").removesuffix("s"))
