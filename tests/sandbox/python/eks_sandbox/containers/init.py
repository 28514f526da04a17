"""The first process of a machine's namespaces. When it ends, the kernel ends all the others."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from . import images, node_config
from .node_config import ADDRESS, HOME, NODE, SOCKET
from .support import COVERED

# The kubelet would set these for the whole kernel, unless they seem to be so already.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def main(folder: Path, storage: Path, cluster_dns: str) -> None:
    if os.getpid() != 1:
        sys.exit("This changes mounts, so it runs only in namespaces of its own.")
    socket.sethostname(NODE)
    _confine(folder, storage)
    node_config.write(folder, cluster_dns)
    programs = [_start(folder, "containerd", f"--config={HOME}/containerd.toml")]
    while not Path(SOCKET).exists() and programs[0].poll() is None:
        time.sleep(0.1)
    for name in images.AT_HAND:
        load = ["ctr", "--namespace=k8s.io", "images", "import", "-"]
        subprocess.run(load, input=images.archive(name), check=True)
    node = (f"--kubeconfig={HOME}/kubeconfig", f"--node-ip={ADDRESS}")
    programs.append(_start(folder, "kubelet", f"--config={HOME}/kubelet.json", *node))
    programs.append(_start(folder, "kube-proxy", f"--config={HOME}/kube-proxy.json"))
    names = {program.pid: str(program.args) for program in programs}
    # It also inherits each container's shim.
    while (ended := os.wait()[0]) not in names:
        pass
    sys.exit(f"{names[ended]} has ended")


def _confine(*folders: Path) -> None:
    """Leaves nothing of the host's writable but `folders`: no file, cgroup or shared sysctl."""
    mounts = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    for writable in (*map(str, folders), "/proc/sys", "/proc/sys/net"):
        _mount("--rbind", writable, writable)
    for escaped in {*mounts, "/proc/sys"} - {"/proc", *map(str, folders)}:
        path = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped)
        # With `bind`, only this namespace's view changes. A mount that another hides needs none.
        if os.path.ismount(path) or path == "/proc/sys":
            _mount("--options=remount,bind,ro", path)
    for path in COVERED:
        _mount("--types=tmpfs", "--options=mode=755", "none", path)
    for name, value in _SYSCTLS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        _mount("--bind", stand_in, f"/proc/sys/{name}")


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _start(folder: Path, *command: str) -> subprocess.Popen[bytes]:
    with (folder / f"{command[0]}.log").open("ab") as log:
        return subprocess.Popen(command, stdout=log, stderr=log)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
