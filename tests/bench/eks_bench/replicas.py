"""Whether replicas on one database keep to one rate at Route 53 between them."""

from contextlib import ExitStack

from .broker import broker
from .postgres import postgres
from .report import Figure
from .sandbox import sandbox
from .setup import Setup

COUNT = 2
# So low that each replica alone would use all of it.
_RATE = 2
# The broker may begin with a burst.
_FIRST_SECONDS = 10
_MOST = 1.05


def measure(setup: Setup) -> list[Figure]:
    with postgres(setup) as url, sandbox(setup, speed=100) as aws, ExitStack() as stack:
        env = aws.env | {"DATABASE_URL": url, "EKS_BROKER_ROUTE53_RATE": str(_RATE)}
        replicas = [stack.enter_context(broker(setup, env)) for _ in range(COUNT)]
        instances = [it.provision("fargate")[0] for it in replicas]
        for instance in instances:
            replicas[0].poll(instance)
        times = [call["time"] for call in aws.brokers_calls() if call["service"] == "route53"]
    times = [time for time in times if time > times[0] + _FIRST_SECONDS]
    rate = (len(times) - 1) / (times[-1] - times[0])
    result = f"{rate:.2f}, with the setting at {_RATE}"
    return [Figure("Calls a second", result, f"at most {_MOST:g} times", rate <= _RATE * _MOST)]
