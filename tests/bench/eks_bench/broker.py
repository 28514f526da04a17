"""A broker, and a platform's requests to it."""

import base64
import json
import os
import re
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from .http import send
from .processes import Env, running
from .setup import Failure, Setup, located

SERVICE = "7b36b383-b1a0-4c00-bb77-84032bcdc2ca"
PLANS = {
    "fargate": "90ba9633-49f2-421d-aa13-a6b468c5a761",
    "managed-nodes": "573b857c-2390-459c-b514-678a408c41aa",
}
_USER, _PASSWORD = "bench", "only-for-the-benchmark"
HEADERS = {
    "Authorization": f"Basic {base64.b64encode(f'{_USER}:{_PASSWORD}'.encode()).decode()}",
    "X-Broker-API-Version": "2.17",
}


@dataclass(frozen=True)
class Ended:
    """An operation that succeeded. Times are seconds since the epoch."""

    requested_at: float
    finished_at: float
    aws_finished_at: float
    """When the last AWS resource that it made was ready."""

    @property
    def seconds(self) -> float:
        return self.finished_at - self.requested_at


@dataclass(frozen=True)
class Broker:
    setup: Setup
    pid: int
    url: str
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "broker.db"

    def request(self, method: str, resource: str, plan: str, **body: object) -> Any:
        ids = {"service_id": SERVICE, "plan_id": PLANS[plan]}
        query = "&".join(f"{k}={v}" for k, v in (ids | {"accepts_incomplete": "true"}).items())
        url = f"{self.url}/v2/service_instances/{resource}?{query}"
        return send(method, url, ids | body if method in ("PUT", "PATCH") else None, HEADERS)

    def provision(self, plan: str, **parameters: object) -> tuple[str, str]:
        """The new instance's id, and its operation's."""
        instance, home = str(uuid.uuid4()), {"organization_guid": "org", "space_guid": "space"}
        reply = self.request("PUT", instance, plan, parameters=parameters, **home)
        return instance, reply["operation"]

    def poll(self, instance: str) -> None:
        """As a platform does, until the latest operation has succeeded."""
        url = f"{self.url}/v2/service_instances/{instance}/last_operation"
        while (last := send("GET", url, headers=HEADERS))["state"] == "in progress":
            self.setup.pause(0.25)
        if last["state"] != "succeeded":
            raise Failure(last["description"])

    def sql(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self.database)) as database, database:
            return database.execute(statement, values).fetchall()

    def wait(self, operation: str) -> Ended:
        """Reads SQLite, since polling this often would cost the broker more than any platform."""
        select = (
            "SELECT state, description, requested_at, finished_at, progress FROM operations "
            "WHERE id = ? AND state <> 'running'"
        )
        row = self.setup.wait_for(lambda: next(iter(self.sql(select, operation)), None))
        state, description, requested_at, finished_at, progress = row
        if state != "succeeded":
            raise Failure(description)
        steps = json.loads(progress)["value"]["steps"] if progress else []
        ends = [_seconds(step["finished_at"]) for step in steps if _makes_aws_resources(step)]
        return Ended(requested_at / 1000, finished_at / 1000, max(ends, default=0))


def _makes_aws_resources(step: dict[str, str]) -> bool:
    """The others wait for the work in Kubernetes, and find nothing to do in a new cluster."""
    others = ("labels", "remove-", "list-", "last-logs")
    return step["stage"] == "aws" and not step["name"].startswith(others)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


@contextmanager
def broker(setup: Setup, env: Env) -> Iterator[Broker]:
    folder = setup.new_folder("broker")
    # Copies, since processes of one file would each be charged only a share of it.
    for program in ("eks-broker", "helm"):
        shutil.copy(located(program), folder)
    env = {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "SECURITY_USER_NAME": _USER,
        "SECURITY_USER_PASSWORD": _PASSWORD,
        "PORT": "0",
        **({} if "DATABASE_URL" in env else {"DB_PATH": str(folder / "broker.db")}),
        **env,
    }
    log = folder / "broker.log"
    with running([folder / "eks-broker", "serve"], env, log) as process:

        def announced() -> re.Match[str] | None:
            if process.poll() is not None:
                raise Failure(f"the broker did not start: {log.read_text()}")
            return re.search(r'listening on (http://[^"\s]+)"', log.read_text())

        yield Broker(setup, process.pid, setup.wait_for(announced)[1], folder)
