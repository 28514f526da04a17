"""When it syncs and what it logs, after controller/controller.go."""

import json
import math

from .. import rbac
from ..client import Object
from ..scheduling import Placed
from ..site import Site, timestamp
from . import flags, plan, source
from .provider import Provider, SoftError

_INGRESSES = "/apis/networking.k8s.io/v1/ingresses"
_EVENT_DELAY = 5
_CACHE_TIMEOUT = 60
_LEAST_IDLE = 3.0
"""Real seconds. At a high speed, an idle cluster would otherwise never rest."""


class ExternalDns:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._processes: dict[str, _Process] = {}

    def sync(self, running: list[Placed]) -> float | None:
        """Gives the seconds until it next has something to do."""
        pods = {
            each.pod["metadata"]["uid"]: each
            for each in running
            # The pod of EKS's add-on of that name has no arguments here, and does nothing.
            if each.has("app.kubernetes.io/name", "external-dns") and _args(each)
        }
        self._processes = {
            uid: self._processes.get(uid) or _Process(self._site, placed)
            for uid, placed in pods.items()
        }
        due = min((each.step() for each in self._processes.values()), default=math.inf)
        return max(due - self._site.world.clock.now(), 0.001) if due < math.inf else None


class _Process:
    def __init__(self, site: Site, placed: Placed) -> None:
        self._site = site
        self._pod = placed.pod
        self._clock = site.world.clock
        self._ingresses: list[Object] | None = None
        self._last_run = self._next_run = 0.0
        self._errors = 0
        self._provider = None
        try:
            self._flags = flags.parse(_args(placed))
            self._provider = Provider(site.world, placed.role_arn, self._flags, self._log)
        except flags.Fatal as error:
            self._log("fatal", str(error))
        except flags.Unsupported as what:
            self._log("fatal", site.world.unsupported(f"external-dns with {what}").message)

    def step(self) -> float:
        """Gives the time at which the next sync is due."""
        if not self._provider:
            return math.inf
        now, scale = self._clock.now(), self._clock.scale
        if self._watch() and self._flags.events:
            soon = min(now + scale(_EVENT_DELAY), self._next_run)
            self._next_run = max(self._last_run + scale(self._flags.event_interval), soon)
        if now < self._next_run:
            return self._next_run
        if self._ingresses is None:
            self._log("fatal", "failed to sync *v1.Ingress after 1m0s: context deadline exceeded")
            self._next_run = now + scale(_CACHE_TIMEOUT)
            return self._next_run
        try:
            self._run_once(self._provider, self._ingresses)
        except SoftError as error:
            self._errors += 1
            count = f"(consecutive soft errors: {self._errors})"
            self._log("error", f"Failed to do run once: soft error\n{error} {count}")
        else:
            if self._errors:
                after = f"after {self._errors} consecutive soft errors"
                self._log("info", f"Reconciliation succeeded {after}")
            self._errors = 0
        self._last_run = now
        self._next_run = now + max(scale(self._flags.interval), 0 if self._errors else _LEAST_IDLE)
        return self._next_run

    def _watch(self) -> bool:
        """Whether it has seen a change. Without its rights, it keeps what it last saw."""
        site, namespace = self._site, self._flags.namespace
        listed = site.mirror.items(_INGRESSES)
        listed = [each for each in listed if namespace in ("", each["metadata"]["namespace"])]
        about = {"group": "networking.k8s.io", "resource": "ingresses", "namespace": namespace}
        if listed == self._ingresses or not rbac.allows(site, self._pod, ("list", "watch"), about):
            return False
        self._ingresses = listed
        return True

    def _run_once(self, provider: Provider, ingresses: list[Object]) -> None:
        zones = provider.zones()
        listed = [record for zone_id in zones for record in provider.records(zone_id)]
        desired = [each for it in ingresses for each in source.endpoints(it, self._flags)]
        shown = " ".join(f"{name}. .{name}." for name in zones.values())
        self._log("info", f"Applying provider record filter for domains: [{shown}]")
        for domains in (self._flags.domains, list(zones.values())):
            desired = [each for each in desired if flags.within(each.name, domains)]
        if groups := plan.changes(listed, desired, self._flags):
            provider.apply(zones, groups)
        else:
            self._log("info", "All records are already up to date")

    def _log(self, level: str, message: str, fields: str = "") -> None:
        line = f'time="{timestamp()}" level={level} msg={json.dumps(message)}{fields}'
        self._site.logs.write(self._pod, line)


def _args(placed: Placed) -> list[str]:
    return placed.pod["spec"]["containers"][0].get("args") or []
