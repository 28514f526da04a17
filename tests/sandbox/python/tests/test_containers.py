"""`up --containers`. The end-to-end tests send requests through it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from clusters import Cluster, pod
from conftest import COMMAND, PACKAGE_ROOT, wait_for

from eks_sandbox.containers.support import why_not

needs_containers = pytest.mark.skipif(bool(why_not()), reason=why_not() or "")
SYSCTLS = ("vm/overcommit_memory", "kernel/panic", "kernel/hostname", "net/ipv4/ip_forward")


def command(*words, **options):
    return subprocess.run(
        [*COMMAND, *words], cwd=PACKAGE_ROOT, capture_output=True, text=True, **options
    )


def host():
    """What a container runtime usually changes."""
    folders = ("/run/containerd", "/run/netns", "/var/lib/kubelet", "/var/log/pods", "/etc/cni")
    return {
        "mounts": Path("/proc/self/mounts").read_text(),
        "interfaces": sorted(os.listdir("/sys/class/net")),
        "folders": [folder for folder in folders if Path(folder).exists()],
        "cgroups": list(Path("/sys/fs/cgroup").glob("**/k8s.io")),
        "sysctls": [Path("/proc/sys", name).read_text() for name in SYSCTLS],
    }


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in listing.read_text().split():
                found += [child, *descendants(child)]
    return found


def program(pid):
    """None if it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/exe").readlink().name
    return None


def test_a_machine_that_cannot_run_containers_is_told_why_in_one_line(tmp_path):
    done = command("up", "--containers", "--dir", tmp_path / "new", env={"PATH": str(tmp_path)})
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "cannot run containers" in line
    assert "Install util-linux" in line or "Run this as root" in line
    assert not (tmp_path / "new").exists()


def test_curl_says_that_it_needs_containers(sandbox):
    done = command("curl", "--dir", sandbox.dir, "--help", "https://example.invalid")
    assert (done.returncode, done.stdout) == (2, "")
    assert "up --containers" in done.stderr


def test_curl_names_a_misplaced_or_wrong_folder(tmp_path):
    assert "must come first" in command("curl", "--silent", "--dir", tmp_path).stderr
    (tmp_path / "env").write_text("# Of something else\n")
    assert "env is not a sandbox's" in command("curl", "--dir", tmp_path).stderr


@needs_containers
def test_containers_run_what_is_at_hand_and_leave_nothing_after_a_kill(new_sandbox):
    before = host()
    sandbox = new_sandbox("--containers")
    cluster = Cluster(sandbox)
    cluster.eks.create_fargate_profile(**cluster.profile_request("all"))
    wait_for(lambda: cluster.profile("all")["status"] == "ACTIVE")
    busybox = {"image": "busybox", "command": ["sh", "-c", "echo started; exec sleep inf"]}
    powerful = busybox | {"securityContext": {"capabilities": {"add": ["MKNOD"]}}}
    cluster.apply(pod("real", container=busybox), pod("absent"), pod("strong", container=powerful))

    cluster.kubectl("wait", "pod", "--all", "--for=condition=Ready", "--timeout=110s")
    assert [each["name"] for each in cluster.pods("") if each["real"]] == ["real"]
    assert cluster.kubectl("logs", "real") == "started\n"
    address = cluster.kubectl("get", "pod/real", "-o=jsonpath={.status.podIP}")
    assert f"inet {address}/24" in cluster.kubectl("exec", "real", "--", "ip", "address")
    assert address.replace(".", "-") in cluster.pods("real")[0]["node"]
    for name, reason in (("absent", "the image app is not at hand"), ("strong", "privileges")):
        assert reason in cluster.kubectl(
            "get", f"pod/{name}", "-o=jsonpath={.metadata.annotations}"
        )
        assert reason in cluster.kubectl("logs", name)
    with pytest.raises(AssertionError, match="this pod is simulated"):
        cluster.kubectl("exec", "absent", "--", "true")
    assert host() == before

    family = descendants(sandbox.process.pid)
    assert {"kubelet", "containerd", "kube-proxy", "busybox"} <= set(map(program, family))
    assert sandbox.control("GET", "violations") == []
    sandbox.process.kill()
    wait_for(lambda: not any(map(program, family)))
    assert host() == before
