"""The command line."""

import argparse
import os
import platform
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import checks, cold, crowd, fleet, history, idle, load, replicas, warm
from .broker import PLANS
from .report import show
from .setup import Setup

DELAY_FACTORS = (0.5, 2)
PARTS = {
    "cold": "a life of each plan, by the broker and by the peer; about 30 minutes at speed 1",
    "delays": "those lives with half and twice AWS's delays, beside `cold`; about 55 minutes",
    "warm": "claims from a warm pool, beside `cold`; about 12 minutes at speed 1",
    "crowd": "20 provisions at once; needs 16 GB, and `cold` for its ratio to the peer",
    "fleet": f"the calls of one life, alone and beside {fleet.NEIGHBOURS} other clusters",
    "idle": "the calls of a day's checks",
    "checks": f"how fast one replica checks {checks.SIZE} clusters",
    "replicas": f"Route 53's rate, shared by {replicas.COUNT} replicas",
    "history": "what an operation leaves in the database",
    "load": "the catalog, last_operation and the pages on both databases",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="ci/bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="parts:\n" + "\n".join(f"  {name:8} {what}" for name, what in PARTS.items()),
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument("--charts", type=Path, help="a folder of the real charts, for memory")
    parser.add_argument("--seed", type=int, default=0, help="decides AWS's delays")
    parser.add_argument("--speed", type=float, default=1, help="above 1, only to try it out")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}; the parts are {', '.join(PARTS)}")
    if args.charts and not args.charts.is_dir():
        parser.error(f"--charts takes a folder, and {args.charts} is none")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    print(
        f"{os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}. Seed {args.seed}, speed "
        f"{args.speed:g}, {'real' if args.charts else 'stand-in'} charts. AWS is simulated.",
        flush=True,
    )
    with tempfile.TemporaryDirectory(prefix="eks-bench-") as folder:
        setup = Setup(Path(folder), args.seed, args.speed, args.charts and args.charts.resolve())
        try:
            run(setup, set(args.parts or PARTS))
        except KeyboardInterrupt:
            sys.exit(130)


def run(setup: Setup, parts: set[str]) -> None:
    peer_memory = None
    # These mostly wait, so they share the time. Each has a sandbox of its own.
    with ThreadPoolExecutor(len(PLANS) * (2 + len(DELAY_FACTORS)) + 1) as threads:
        try:
            claims = threads.submit(warm.measure, setup) if "warm" in parts else None
            lives = [
                (threads.submit(cold.ours, setup, plan), threads.submit(cold.peers, setup, plan))
                for plan in (PLANS if "cold" in parts else ())
            ]
            paced = {
                (plan, factor): threads.submit(cold.ours, setup, plan, factor)
                for factor in (DELAY_FACTORS if "delays" in parts else ())
                for plan in PLANS
            }
            for plan, (ours, peers) in zip(PLANS, lives, strict=False):
                show(f"A life of {plan}", cold.compare(ours.result(), peers.result()))
            peer_memory = min((peers.result().memory for _, peers in lives), default=None)
            if claims:
                show("Warm pool", claims.result())
            for (plan, factor), life in paced.items():
                title = f"A life of {plan}, with {factor:g} times the delays"
                show(title, cold.against_floors(life.result(), 1.05))
        finally:
            setup.stopping.set()
    setup.stopping.clear()
    if "crowd" in parts:
        show(f"{crowd.SIZE} provisions at once", crowd.measure(setup, peer_memory))
    if "fleet" in parts:
        show(f"Calls beside {fleet.NEIGHBOURS} other clusters", fleet.measure(setup))
    if "idle" in parts:
        show("Calls for an idle instance each hour", idle.measure(setup))
    if "checks" in parts:
        show(f"Checking {checks.SIZE} clusters", checks.measure(setup))
    if "replicas" in parts:
        show(f"Route 53 under {replicas.COUNT} replicas", replicas.measure(setup))
    if "history" in parts:
        show("History", history.measure(setup))
    for database in load.DATABASES if "load" in parts else ():
        show(f"Requests on {database}", load.measure(setup, database))


main()
