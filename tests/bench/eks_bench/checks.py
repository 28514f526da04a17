"""How many clusters one replica keeps checked.

The sandbox cannot run thousands of control planes, so each instance in the database is a copy of
one, and all are checked against that one cluster. All are overdue, and the broker has its default
pacing, so it goes as fast as its own limits let it.
"""

import time

from .broker import Broker, broker
from .copies import copy_instance
from .processes import cpu_seconds
from .report import Figure
from .sandbox import sandbox, without_pacing
from .setup import Setup

SIZE = 5000
_WARM_UP, _SECONDS = 30, 180
# One check in so many looks for drift.
_CYCLE = 12
_HOUR_MS = 3_600_000


def measure(setup: Setup) -> list[Figure]:
    with sandbox(setup, speed=100) as aws:
        with broker(setup, aws.env) as it:
            it.wait(it.provision("managed-nodes")[1])
        _multiply(it)
        aws.control("POST", "settings", {"route53_rate": 10})
        with broker(setup, without_pacing(aws.env) | {"DB_PATH": str(it.database)}) as replica:
            setup.pause(_WARM_UP)
            began, cpu, earlier = time.time(), cpu_seconds(replica.pid), len(aws.calls())
            setup.pause(_SECONDS)
            [(checked, whole)] = it.sql(
                "SELECT COUNT(*), SUM(health ->> '$.value.earlier_drift_at' IS NULL) "
                "FROM clusters WHERE checked_at > ?",
                began * 1000,
            )
            cpu = cpu_seconds(replica.pid) - cpu
        route53 = [call for call in aws.calls()[earlier:] if call["service"] == "route53"]
    hourly = checked * 3600 // _SECONDS
    throttled = sum(call["outcome"] == "Throttling" for call in route53)
    return [
        Figure("Checks an hour", str(hourly), f"at least {SIZE}", hourly >= SIZE),
        Figure("Of those, with a look for drift", f"{whole / checked:.1%}"),
        Figure("Route 53 calls a second", f"{len(route53) / _SECONDS:.1f}, {throttled} throttled"),
        Figure("Share of one core", f"{cpu / _SECONDS:.1%}"),
    ]


def _multiply(it: Broker) -> None:
    [(name, subdomain)] = it.sql("SELECT name, subdomain FROM clusters")
    it.sql("DROP INDEX clusters_living_name")
    copy_instance(it.sql, 2, SIZE)
    it.sql(
        "INSERT OR IGNORE INTO attempts SELECT c.id, a.step, a.change_hash, a.attempt "
        "FROM clusters c, attempts a"
    )
    # The cluster's record names the original. A copy would repair that, unless it has just tried.
    it.sql(
        "INSERT INTO operations (id, cluster_id, kind, task, state, description, requested_at, "
        "finished_at, not_before) SELECT 'repair-' || id, id, 'repair', '', 'succeeded', '', now, "
        "now, now FROM clusters, clock"
    )
    it.sql(
        "UPDATE clusters SET name = ?, subdomain = ?, check_again_at = NULL, "
        f"check_begun_at = (SELECT now FROM clock) - 2 * {_HOUR_MS} + rowid, "
        "health = json_set(health, '$.value.earlier_drift_at', "
        f"strftime('%Y-%m-%dT%H:%M:%SZ', 'now', -(rowid % {_CYCLE} + 1) || ' hours'))",
        name,
        subdomain,
    )
