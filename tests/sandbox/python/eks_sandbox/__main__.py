"""The `eks-sandbox` command."""

import argparse
import math
import re
import sys
from pathlib import Path

from .containers import support
from .containers.curl import curl
from .leftovers import leftovers
from .options import CURE, FurtherAccount, Options

LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def folder(text: str) -> Path:
    path = Path(text).absolute()
    if not re.fullmatch(r"[\w/.+@:,-]+", str(path)):
        raise argparse.ArgumentTypeError(
            f"{path} would need quoting in DIR/env; choose a path without spaces or symbols"
        )
    return path


def existing_folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return folder(text)


def speed(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def zone(text: str) -> str:
    name = text.lower().removesuffix(".")
    if len(name) > 253 or not re.fullmatch(rf"{LABEL}(\.{LABEL})+", name):
        raise argparse.ArgumentTypeError(f"{text} is not a domain name with two labels or more")
    return name


def regions(text: str) -> tuple[str, ...]:
    names = tuple(text.split(","))
    if not all(names) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError("give one region or more, each once, with commas between")
    return names


def account(text: str) -> FurtherAccount:
    name, equals, listed = text.partition("=")
    if not equals or not re.fullmatch(rf"(?=[a-z]){LABEL}", name):
        raise argparse.ArgumentTypeError(
            f"{text} is not NAME=REGION[,REGION...], with a name in lower case such as team-a"
        )
    return FurtherAccount(name, regions(listed))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("eks-sandbox", description="A small, strict AWS on loopback.")
    commands = parser.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", help="run until signalled; writes DIR/env when ready")
    listing = commands.add_parser(
        "leftovers", help="list what exists beyond the starting state, and violations"
    )
    fetch = commands.add_parser(
        "curl",
        help="run curl through the DNS, load balancers and authority of a sandbox with containers",
        usage="eks-sandbox curl --dir DIR ARGS...",
        description="ARGS go to curl. Its --interface ADDRESS gives the client's address.",
    )
    commands.add_parser("check-containers", help="say why, if this machine cannot run containers")
    for command in (up, listing, fetch):
        command.add_argument("--dir", type=folder, required=True, help="the sandbox's folder")
    for flag, kind, meaning in (
        ("speed", speed, "how many times faster than AWS things happen"),
        ("seed", int, "decides the durations and the random faults"),
        ("zone", zone, "the signed parent zone"),
    ):
        default = getattr(Options, flag)
        up.add_argument(f"--{flag}", type=kind, default=default, help=f"{meaning} ({default})")
    up.add_argument(
        "--region",
        dest="regions",
        type=regions,
        default=Options.regions,
        metavar="REGION[,REGION...]",
        help=f"the first is the default; GovCloud's give that partition ({Options.regions[0]})",
    )
    up.add_argument(
        "--account",
        dest="accounts",
        type=account,
        action="append",
        default=[],
        metavar="NAME=REGION[,REGION...]",
        help="a further account, beside the broker's own; repeatable",
    )
    up.add_argument("--charts", type=existing_folder, help="real charts, in place of stand-ins")
    up.add_argument(
        "--empty", action="store_true", help="a new account: no parent zone, key or policies"
    )
    up.add_argument("--containers", action="store_true", help="run real pods; needs root")
    words = sys.argv[1:]
    if words[:1] != ["curl"]:
        return parser.parse_args(words)
    if words[1:] and words[1].partition("=")[0] not in ("--dir", "--help", "-h"):
        fetch.error("--dir DIR must come first, since all that follows it goes to curl")
    ours = 2 if words[1:] and words[1].startswith("--dir=") else 3
    return parser.parse_args(words[:ours], argparse.Namespace(arguments=words[ours:]))


def main() -> int:
    given = vars(arguments())
    command = given.pop("command")
    if command == "leftovers":
        return leftovers(given["dir"])
    if command == "curl":
        return curl(given["dir"], given["arguments"])
    if command == "check-containers" or given["containers"]:
        if reason := support.why_not(given.get("dir")):
            print(f"eks-sandbox: {reason}", file=sys.stderr)
            return 2
        if command != "up":
            return 0
    # Imported late, since only `up` needs packages beyond Python's own.
    try:
        from .up import up
    except ImportError as error:
        print(f"eks-sandbox: {sys.executable} lacks a package: {error}. {CURE}", file=sys.stderr)
        return 2
    return up(Options(**given))


if __name__ == "__main__":
    sys.exit(main())
