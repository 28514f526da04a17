"""A sandbox of one's own."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .http import send
from .processes import running
from .setup import Failure, Setup

Draws = dict[str, list[float]]
"""The seconds that each kind of thing took."""


@dataclass(frozen=True)
class Sandbox:
    env: dict[str, str]
    admin_env: dict[str, str]

    def control(self, method: str, route: str, body: object = None) -> Any:
        return send(method, f"{self.env['AWS_ENDPOINT_URL']}/_sandbox/{route}", body)

    def calls(self) -> list[dict[str, Any]]:
        return list(self.control("GET", "calls"))

    def brokers_calls(self) -> list[dict[str, Any]]:
        return [call for call in self.calls() if "/eks-broker-operator" in call["caller"]]

    def draws(self, since: float) -> Draws:
        found: Draws = defaultdict(list)
        for draw in self.control("GET", "draws"):
            if draw["time"] >= since:
                found[draw["name"]].append(draw["seconds"])
                if draw["subject"].startswith("external-dns-"):
                    found["external-dns.start"].append(draw["seconds"])
        return found

    def leftovers(self) -> list[str]:
        """Fails if harm was done, or if the sandbox lacked something."""
        if violations := self.control("GET", "violations"):
            raise Failure("; ".join(violations))
        return [f"{each['kind']} {each['id']}" for each in self.control("GET", "leftovers")]


def without_pacing(env: dict[str, str]) -> dict[str, str]:
    """The broker then has its defaults, however fast the sandbox is."""
    pacing = ("POLL_INTERVAL", "SETTLE_TIME", "DELEGATION_TTL", "ROUTE53_RATE")
    return {k: v for k, v in env.items() if k.removeprefix("EKS_BROKER_") not in pacing}


@contextmanager
def sandbox(setup: Setup, speed: float | None = None) -> Iterator[Sandbox]:
    folder = setup.new_folder("sandbox")
    command = [sys.executable, "-P", "-m", "eks_sandbox", "up", f"--dir={folder}"]
    command += [f"--speed={speed or setup.speed}", f"--seed={setup.seed}"]
    command += [f"--charts={setup.charts}"] if setup.charts else []
    log, settings = folder / "sandbox.log", folder / "env"
    with running(command, {"PYTHONPATH": os.environ["PYTHONPATH"]}, log) as process:

        def written() -> str | None:
            if process.poll() is not None:
                raise Failure(f"the sandbox did not start: {log.read_text()}")
            return settings.read_text() if settings.exists() else None

        env = _settings(setup.wait_for(written))
        yield Sandbox(env, _settings((folder / "admin.env").read_text()))


def _settings(text: str) -> dict[str, str]:
    lines = (line.partition("=") for line in text.splitlines())
    return {name: value for name, _, value in lines}
