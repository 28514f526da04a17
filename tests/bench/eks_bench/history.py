"""What an operation leaves in the database, before and after its steps expire."""

from .broker import Broker, broker
from .report import Figure
from .sandbox import sandbox
from .setup import Setup

_PLAN = "managed-nodes"
_MONTH_MS = 31 * 24 * 3_600_000
_SIZES = (
    "SELECT kind, LENGTH(task) + LENGTH(description) + LENGTH(progress) FROM operations "
    "WHERE kind IN ('provision', 'update')"
)


def measure(setup: Setup) -> list[Figure]:
    with sandbox(setup, speed=100) as aws:
        with broker(setup, aws.env) as it:
            instance, operation = it.provision(_PLAN)
            it.wait(operation)
            it.wait(it.request("PATCH", instance, _PLAN)["operation"])
        fresh = dict(it.sql(_SIZES))
        it.sql("UPDATE operations SET finished_at = finished_at - ?", _MONTH_MS)
        with broker(setup, aws.env | {"DB_PATH": str(it.database)}):
            setup.wait_for(lambda: _have_expired(it) or None)
    return [
        Figure(f"One {kind}", f"{fresh[kind] / 1000:.1f} KB, and after 30 days {old / 1000:.1f} KB")
        for kind, old in it.sql(_SIZES)
    ]


def _have_expired(it: Broker) -> bool:
    return not it.sql("SELECT id FROM operations WHERE steps_expired = 0 AND state <> 'running'")
