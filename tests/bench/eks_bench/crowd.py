"""Many provisions at once, with the broker's default pacing and Route 53's real limit."""

from itertools import cycle, islice

from .broker import PLANS, broker
from .processes import watching
from .report import Figure, below, ratio
from .sandbox import sandbox, without_pacing
from .setup import Failure, Setup

SIZE = 20
# Shorter delays only crowd the work further.
_SPEED = 10
_QUOTAS = ("vpcs", "internet_gateways", "elastic_ips", "nat_gateways_per_zone")


def measure(setup: Setup, peer_memory: float | None) -> list[Figure]:
    with sandbox(setup, _SPEED) as aws:
        quotas = {f"ec2.{name}": SIZE + 5 for name in _QUOTAS}
        aws.control("POST", "settings", {"quotas": quotas, "route53_rate": 10})
        with broker(setup, without_pacing(aws.env)) as it, watching(it.pid) as peaks:
            operations = [it.provision(plan)[1] for plan in islice(cycle(PLANS), SIZE)]
            failures = []
            for operation in operations:
                try:
                    it.wait(operation)
                except Failure as failure:
                    failures.append(str(failure))
        calls = [call for call in aws.calls() if call["service"] == "route53"]
    throttled = sum(call["outcome"] == "Throttling" for call in calls)
    figures = [
        Figure("Failed", " ".join([str(len(failures)), *failures[:1]]), "none", not failures),
        Figure("Route 53 calls throttled", f"{throttled} of {len(calls)}", "none", not throttled),
        Figure("Most runs of helm at once", str(peaks.most_helms)),
        below("Memory, broker alone", peaks.alone, "MB", 80, f"{peaks.anonymous:.1f} MB anonymous"),
    ]
    each = peaks.with_children / SIZE
    if peer_memory is None:
        return [*figures, Figure("Memory with helm, for each", f"{each:.1f} MB")]
    return [*figures, ratio("Memory with helm, for each / peer", each, peer_memory, "MB", 0.01)]
