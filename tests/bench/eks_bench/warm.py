"""Provisions that a warm pool serves."""

import json

from . import floor
from .broker import PLANS, SERVICE, broker
from .report import Figure, below, ratio
from .sandbox import sandbox
from .setup import Failure, Setup

_PLAN = "managed-nodes"
_NEVER = 2**44
_READY = (
    "SELECT COUNT(*) FROM warm_clusters w JOIN operations o ON o.id = w.operation_id "
    "WHERE o.state = 'succeeded'"
)


def measure(setup: Setup) -> list[Figure]:
    pak = setup.new_folder("pak")
    plan = {
        "name": _PLAN,
        "id": PLANS[_PLAN],
        "description": "Warm",
        "properties": {"warm_pool": 2},
    }
    service = {"version": 1, "name": "eks", "id": SERVICE, "description": "EKS", "plans": [plan]}
    manifest = {"packversion": 1, "name": "bench", "version": "1.0.0"}
    (pak / "service.yml").write_text(json.dumps(service))
    (pak / "manifest.yml").write_text(
        json.dumps(manifest | {"service_definitions": ["service.yml"]})
    )

    with sandbox(setup) as aws, broker(setup, aws.env | {"EKS_BROKER_PAK": str(pak)}) as it:
        # Nobody waits for a pool to fill.
        aws.control("POST", "settings", {"delay_factor": 0.1})

        def full() -> bool | None:
            if failed := it.sql("SELECT description FROM operations WHERE state = 'failed'"):
                raise Failure(failed[0][0])
            return it.sql(_READY) == [(2,)] or None

        setup.wait_for(full, every=1)
        # A pool that filled up again would add draws of its own.
        it.sql("UPDATE warm_pools SET not_before = ?", _NEVER)
        aws.control("POST", "settings", {"delay_factor": 1})
        as_it_is = it.wait(it.provision(_PLAN)[1])
        renamed = it.wait(it.provision(_PLAN, subdomain="team")[1])
        least = floor.new_subdomain(aws.draws(renamed.requested_at), setup.speed)
        [(retirement,)] = it.sql("SELECT id FROM operations WHERE kind = 'retire-zone'")
        retired = it.wait(retirement)
    return [
        below("Provision with no parameters", as_it_is.seconds, "s", 10),
        ratio("Provision with a subdomain / floor", renamed.seconds, least, "s", 1.05),
        Figure("Deleting the old zone afterwards", f"{retired.seconds:.0f} s"),
    ]
