"""The settings of containerd, the kubelet and kube-proxy, none of which may touch a cgroup."""

import json
import shlex
import shutil
from pathlib import Path

from . import images

NODE = "sandbox"
ADDRESS = "192.0.2.1"
"""The machine's own, in its network namespace. No VPC has it, since it is for documentation."""
API_PORT = 8080
KUBELET_PORT = 10250
HOME = Path("/run/node")
SOCKET = "/run/containerd/containerd.sock"

_CONTAINERD = f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.monitor.v1.cgroups"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.local_name("pause")}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{HOME}/bin", conf_dir = "{HOME}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "{HOME}/bin/runc" }}
"""

# An IPAM plugin. It gives a pod the address in the VPC that the sandbox chose for it.
_ADDRESSES = """\
[ "$CNI_COMMAND" = ADD ] || exit 0
uid=${CNI_ARGS#*K8S_POD_UID=}
exec cat "$folder/addresses/${uid%%;*}"
"""


def write(folder: Path, cluster_dns: str) -> None:
    """Under `HOME`. `folder` is the cluster's."""
    network = {"type": "ptp", "ipam": {"type": "addresses"}}
    documents = {
        "cni/vpc.conflist": {"cniVersion": "1.0.0", "name": "vpc", "plugins": [network]},
        "kubeconfig": _kubeconfig(),
        "kubelet.json": _kubelet(folder, cluster_dns),
        "kube-proxy.json": _kube_proxy(),
    }
    scripts = {
        # Rootless, runc does without the cgroups that it cannot write.
        "runc": f'exec {_path("runc")} --rootless=true "$@"\n',
        "loopback": f"exec {_path('cni-loopback')}\n",
        "ptp": f"exec {_path('cni-ptp')}\n",
        "addresses": f"folder={shlex.quote(str(folder))}\n{_ADDRESSES}",
    }
    files = {
        "containerd.toml": _CONTAINERD,
        "resolv.conf": f"nameserver {ADDRESS}\n",
        **{name: json.dumps(document) for name, document in documents.items()},
        **{f"bin/{name}": f"#!/bin/sh\n{script}" for name, script in scripts.items()},
    }
    for name, text in files.items():
        (HOME / name).parent.mkdir(parents=True, exist_ok=True)
        (HOME / name).write_text(text)
        (HOME / name).chmod(0o755)


def _path(program: str) -> str:
    return shlex.quote(shutil.which(program) or program)


def _kubeconfig() -> object:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NODE, "cluster": {"server": f"http://127.0.0.1:{API_PORT}"}}],
        "contexts": [{"name": NODE, "context": {"cluster": NODE}}],
        "current-context": NODE,
    }


def _kubelet(folder: Path, cluster_dns: str) -> object:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "contentType": "application/json",
        "registerNode": False,
        "clusterDomain": "cluster.local",
        "clusterDNS": [cluster_dns],
        "resolvConf": str(HOME / "resolv.conf"),
        # Only the sandbox can reach this address.
        "address": "127.0.0.1",
        "port": KUBELET_PORT,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "tlsCertFile": str(folder / "server.pem"),
        "tlsPrivateKeyFile": str(folder / "server.pem"),
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": str(HOME / "volume-plugins"),
        # It cannot measure a pod, and could not fetch an image again.
        "evictionHard": {},
        "localStorageCapacityIsolation": False,
        "imageGCHighThresholdPercent": 100,
    }


def _kube_proxy() -> object:
    untouched = {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "hostnameOverride": NODE,
        "clientConnection": {
            "kubeconfig": str(HOME / "kubeconfig"),
            "contentType": "application/json",
        },
        "conntrack": untouched,
        "oomScoreAdj": 0,
    }
