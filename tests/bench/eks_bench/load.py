"""The catalog, `last_operation` and the pages under load, with many instances stored."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from .broker import HEADERS, Broker, broker
from .copies import PREFIX, copy_instance
from .http import download
from .postgres import postgres, psql
from .processes import watching
from .report import Figure, below
from .sandbox import sandbox
from .setup import Failure, Setup

DATABASES = ("SQLite", "PostgreSQL")
_FEW, _MANY = 1_000, 10_000
_CONNECTIONS = 64
_PAGES = ("/metrics", "/admin", "/admin?search=team")
_READERS = 8
_ROUNDS, _SECONDS = 5, 2
_LEAST_SHARE = {"Catalog": 0.5, "last_operation": 0.2}


@dataclass(frozen=True)
class Rate:
    per_second: float
    p99_ms: float


def measure(setup: Setup, database: str) -> list[Figure]:
    with ExitStack() as stack:
        url = stack.enter_context(postgres(setup)) if database == "PostgreSQL" else None
        # The sandbox ends once there is one real instance, so that it takes no CPU meanwhile.
        with sandbox(setup, speed=100) as aws:
            it = stack.enter_context(
                broker(setup, aws.env | ({"DATABASE_URL": url} if url else {}))
            )
            it.poll(it.provision("fargate")[0])
        execute = partial(_with_statistics, url) if url else it.sql
        copy_instance(execute, 1, _FEW)
        few = _rates(it, _FEW)
        copy_instance(execute, _FEW + 1, _MANY)
        many = _rates(it, _MANY)
        pages = _pages(it)

    live, figures = many["/live"].per_second, []
    for route, least in _LEAST_SHARE.items():
        rate, earlier = many[route], few[route]
        share = rate.per_second / live
        changes = (rate.per_second / earlier.per_second - 1, rate.p99_ms / earlier.p99_ms - 1)
        figures += [
            below(f"{route}, p99", rate.p99_ms, "ms", 10),
            Figure(
                f"{route} / live",
                f"{rate.per_second:.0f} / {live:.0f} a second = {share:.2f}",
                f"at least {least:g}",
                share >= least,
            ),
            Figure(
                f"{route}, from {_FEW:,} to {_MANY:,}",
                "rate {:+.0%}, p99 {:+.0%}".format(*changes),
                "no more than 20% worse",
                changes[0] >= -0.2 and changes[1] <= 0.2,
            ),
        ]
    return figures + pages


def _pages(it: Broker) -> list[Figure]:
    """Each by itself, and then with several at once beside the platform's polls."""

    def seconds(path: str) -> float:
        start = time.perf_counter()
        download(it.url + path, HEADERS)
        return time.perf_counter() - start

    figures = []
    for path in _PAGES:
        slowness = median(seconds(path) for _ in range(_ROUNDS))
        figures.append(below(f"{path}, median", slowness * 1000, "ms", 100))
    polled = threading.Event()

    def keep_asking(path: str) -> None:
        while not polled.is_set():
            seconds(path)

    with ThreadPoolExecutor(_READERS) as threads, watching(it.pid) as peaks:
        readers = [threads.submit(keep_asking, path) for path in islice(cycle(_PAGES), _READERS)]
        try:
            p99 = median(_wrk([it.url, "--", PREFIX, str(_MANY)]).p99_ms for _ in range(_ROUNDS))
        finally:
            polled.set()
        for reader in readers:
            reader.result()
    return [
        *figures,
        below(f"last_operation beside {_READERS} readers, p99", p99, "ms", 10),
        below("Memory meanwhile", peaks.alone, "MB", 100),
    ]


def _with_statistics(url: str, statement: str) -> None:
    """PostgreSQL would soon gather them by itself, in the middle of a measurement."""
    psql(url, statement)
    psql(url, "VACUUM ANALYZE")


def _rates(it: Broker, instances: int) -> dict[str, Rate]:
    """The routes take turns, so that a slow spell of the machine hits them alike."""
    routes = {
        "/live": [f"{it.url}/live"],
        "Catalog": [f"{it.url}/v2/catalog"],
        "last_operation": [it.url, "--", PREFIX, str(instances)],
    }
    rounds = [{name: _wrk(words) for name, words in routes.items()} for _ in range(_ROUNDS)]
    return {
        name: Rate(
            median(each[name].per_second for each in rounds),
            median(each[name].p99_ms for each in rounds),
        )
        for name in routes
    }


def _wrk(words: list[str]) -> Rate:
    command = ["wrk", "--threads=1", f"--connections={_CONNECTIONS}", f"--duration={_SECONDS}s"]
    command += [f"--header={name}: {value}" for name, value in HEADERS.items()]
    command += [f"--script={Path(__file__).with_name('requests.lua')}", *words]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rate, p99, failed = map(float, output.splitlines()[-1].split())
    if failed:
        raise Failure(f"{failed:.0f} requests failed: {output}")
    return Rate(rate, p99)
