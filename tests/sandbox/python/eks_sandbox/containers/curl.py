"""`eks-sandbox curl`."""

import os
import sys
from pathlib import Path

from ..control_client import NoSandbox, get

_SCRIPT = """
for file in resolv.conf nsswitch.conf; do
    mount --no-mtab --bind "$0/$file" "/etc/$file" || exit
done
# A cache of the host's would answer before the resolver is asked.
[ ! -d /run/nscd ] || mount --no-mtab --types tmpfs none /run/nscd
CURL_CA_BUNDLE="$0/ca.crt" exec curl "$@"
"""


def curl(folder: Path, arguments: list[str]) -> int:
    """Becomes curl, unless there is no sandbox with containers."""
    try:
        internet = get(folder, "internet")
    except NoSandbox as error:
        return _refuse(str(error))
    if not internet:
        return _refuse("nothing listens in this sandbox. Start it with `up --containers`.")
    if os.geteuid() != 0:
        return _refuse("entering the sandbox's network needs root. Run this as root.")
    enter = ["nsenter", f"--net={internet['netns']}", "unshare", "--mount"]
    env = {name: text for name, text in os.environ.items() if not name.lower().endswith("_proxy")}
    os.execvpe("nsenter", [*enter, "sh", "-c", _SCRIPT, internet["folder"], *arguments], env)


def _refuse(reason: str) -> int:
    print(f"eks-sandbox: {reason}", file=sys.stderr)
    return 2
