"""Which pods the real kubelet can run, and how each looks to it."""

from pathlib import Path

from ..kube.client import Object
from . import images
from .node_config import NODE

LABEL = "sandbox.eks-broker/real"
_VOLUMES = [
    "configMap",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "name",
    "persistentVolumeClaim",
    "projected",
    "secret",
]


def why_simulated(pod: Object) -> str | None:
    spec = pod["spec"]
    for container in _containers(spec):
        if not images.stand_in(container["image"]):
            return f"the image {container['image']} is not at hand"
        security = container.get("securityContext", {})
        added = set(security.get("capabilities", {}).get("add", ())) - {"NET_BIND_SERVICE"}
        if security.get("privileged") or added:
            return "its privileges could reach beyond the sandbox"
    if any(spec.get(field) for field in ("hostNetwork", "hostPID", "hostIPC")):
        return "it shares a namespace with its node"
    for volume in spec.get("volumes", ()):
        for kind in volume.keys() - _VOLUMES:
            return f"its volume {volume['name']} is of the kind {kind}"
    return None


def for_kubelet(pod: Object, directories: dict[str, Path]) -> Object:
    """Changes `pod`. `directories` stands for its claims, by the names of their volumes."""
    spec = pod["spec"]
    spec["nodeName"] = NODE
    # The simulated node has met these.
    for field in ("nodeSelector", "affinity"):
        spec.pop(field, None)
    for volume in spec.get("volumes", ()):
        if directory := directories.get(volume["name"]):
            volume.pop("persistentVolumeClaim", None)
            volume.pop("ephemeral", None)
            volume["hostPath"] = {"path": str(directory), "type": "Directory"}
    for container in _containers(spec):
        container["image"] = images.stand_in(container["image"]) or container["image"]
        container["imagePullPolicy"] = "Never"
        # No cgroup keeps a container from the host's devices, so it may not name one.
        security = container.setdefault("securityContext", {})
        dropped = security.get("capabilities", {}).get("drop", [])
        added = {"NET_BIND_SERVICE"} & set(security.get("capabilities", {}).get("add", ()))
        security |= {"capabilities": {"drop": [*dropped, "MKNOD"], "add": [*added]}}
        security["privileged"] = False
    return pod


def _containers(spec: Object) -> list[Object]:
    kinds = ("initContainers", "containers", "ephemeralContainers")
    return [container for kind in kinds for container in spec.get(kind, ())]
