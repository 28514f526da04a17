"""Whether this machine can run containers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

COVERED = ("/run", "/var/lib", "/var/log")
"""A kubelet and containerd write here, so each machine covers them with its own."""
UNSHARE = ("unshare", "--pid", "--mount", "--uts", "--ipc", "--mount-proc", "--kill-child")

_SYSTEMS = ("unshare", "nsenter", "mount", "curl")
_PROGRAMS = (
    "kubelet kube-proxy coredns traefik busybox containerd containerd-shim-runc-v2 ctr runc "
    "cni-loopback cni-ptp ip nft"
)
_OVERLAY = (
    "mount -t tmpfs none /run && cd /run && mkdir l u w && "
    "mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none l"
)
_TRIALS = {
    "namespaces": "true",
    "overlayfs": _OVERLAY,
    "veth": "ip link add name one type veth peer name other",
    "nftables": "nft 'add table t; add chain t c; add rule t c dnat to numgen random mod 1 "
    "map {0: 192.0.2.1}'",
}


def why_not(folder: Path | None = None) -> str | None:
    """In one line, with the cure. `folder` is the sandbox's."""
    reason = _obstacle(folder)
    return reason and f"cannot run containers: {reason}"


def _obstacle(folder: Path | None) -> str | None:
    if sys.platform != "linux":
        return "this is not Linux. Use a Linux machine, virtual or not."
    if os.geteuid() != 0:
        return "their namespaces and users need root. Run this as root."
    if missing := [name for name in _SYSTEMS if not shutil.which(name)]:
        return f"{', '.join(missing)} not found. Install util-linux, mount and curl."
    found = {name: shutil.which(name) for name in _PROGRAMS.split()}
    if missing := [name for name, path in found.items() if not path]:
        return (
            f"{', '.join(missing)} not found. On Debian, run `ci/tools --containers`, and put the "
            "last line of its output in front of PATH."
        )
    for path in filter(None, (folder, __file__, sys.executable, *found.values())):
        for covered in COVERED:
            if Path(path).resolve().is_relative_to(covered):
                return f"their node hides {covered}, and needs {path}. Move that elsewhere."
    for feature, script in _TRIALS.items():
        trial = [*UNSHARE, "--net", "sh", "-c", script]
        done = subprocess.run(trial, capture_output=True, text=True, check=False)
        if done.returncode:
            said = done.stderr.partition("\n")[0]
            return (
                f"{feature} cannot be used ({said}). Use a virtual machine or a privileged "
                "container, on a kernel with namespaces, overlayfs, veth and nftables."
            )
    return None
