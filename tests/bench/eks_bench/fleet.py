"""Whether one cluster's calls to AWS grow with the number of others."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from . import neighbours
from .broker import broker
from .cold import IN_USE_SECONDS
from .report import Figure
from .sandbox import sandbox
from .setup import Setup

NEIGHBOURS = 500
_PLAN = "managed-nodes"
# The fastest at which the broker's polling still keeps step with AWS's delays.
_SPEED = 20
_MOST = 1.1
_NAMED = 3


def measure(setup: Setup) -> list[Figure]:
    with ThreadPoolExecutor() as threads:
        alone, beside = threads.map(lambda count: _life(setup, count), (0, NEIGHBOURS))
    figures = []
    for phase, few in alone.items():
        many = beside[phase]
        share = many.total() / few.total()
        grown = ", ".join(f"{name} +{n}" for name, n in (many - few).most_common(_NAMED))
        result = f"{many.total()} / {few.total()} = {share:.3f} ({grown or 'none grew'})"
        figures.append(Figure(f"{phase} / alone", result, f"at most {_MOST}", share <= _MOST))
    return figures


def _life(setup: Setup, others: int) -> dict[str, Counter[str]]:
    with sandbox(setup, _SPEED) as aws:
        neighbours.add(aws, others)
        with broker(setup, aws.env) as it:
            phases: dict[str, Counter[str]] = {}

            def count(phase: str, operation: str) -> None:
                it.wait(operation)
                # The stand-ins in the cluster call AWS too, and a start reads prices.
                own = [call for call in aws.brokers_calls() if call["service"] != "pricing"]
                earlier = sum(each.total() for each in phases.values())
                phases[phase] = Counter(call["operation"] for call in own[earlier:])

            instance, operation = it.provision(_PLAN)
            count("Create", operation)
            setup.pause(IN_USE_SECONDS / _SPEED)
            count("Empty update", it.request("PATCH", instance, _PLAN)["operation"])
            count("Delete", it.request("DELETE", instance, _PLAN)["operation"])
            return phases
