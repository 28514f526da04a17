"""What a cluster costs in calls while nothing happens to it."""

from collections import Counter

from .broker import PLANS, Broker, broker
from .report import Figure
from .sandbox import sandbox
from .setup import Setup

# A day's, at the default interval.
_CHECKS = 24
_SECONDS_APART = 2
_SPEED = 50
_CHECKED_AT = "SELECT checked_at FROM clusters"


def measure(setup: Setup) -> list[Figure]:
    return [figure for plan in PLANS for figure in _of_plan(setup, plan)]


def _of_plan(setup: Setup, plan: str) -> list[Figure]:
    often = {"EKS_BROKER_CHECK_INTERVAL": f"{_SECONDS_APART}s"}
    with sandbox(setup, _SPEED) as aws, broker(setup, aws.env | often) as it:
        it.wait(it.provision(plan)[1])

        _await_check(it)
        earlier = len(aws.brokers_calls())
        for _ in range(_CHECKS):
            _await_check(it)
        calls = aws.brokers_calls()[earlier:]
    services = Counter(call["service"] for call in calls)
    return [
        Figure(f"{plan}, {what}", f"{n / _CHECKS:.1f}", f"at most {most}", n / _CHECKS <= most)
        for what, n, most in (("in all", len(calls), 40), ("Route 53", services["route53"], 4))
    ]


def _await_check(it: Broker) -> None:
    last = it.sql(_CHECKED_AT)
    it.setup.wait_for(lambda: it.sql(_CHECKED_AT) != last or None, every=0.05)
