"""Where a pod may go. Of a node's room, only pods and GPUs are counted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ..containers.netns import Netns
from ..eks.model import Peer
from .client import Object
from .nodes import ZONE, Node
from .resources import requested
from .selectors import labels_of, required, selects, tolerates, wants_node

_GPU = "nvidia.com/gpu"
# Those that a container has anyway. Fargate lets it add no other.
_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP "
    "SETGID SETPCAP SETUID SYS_CHROOT"
)


@dataclass(frozen=True)
class Placed:
    """A pod that has a node."""

    pod: Object
    node: Node
    address: str
    role_arn: str | None
    """Whose AWS rights it has: its service account's role, or its node's if it can reach that."""
    netns: Netns | None = None
    """Its cluster's network, if its containers really run."""

    @property
    def peer(self) -> Peer:
        return Peer(self.node.host.groups, (self.address,))

    def has(self, label: str, value: str) -> bool:
        return labels_of(self.pod).get(label) == value


def owner_kind(pod: Object) -> str | None:
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())), None)


def candidates(pod: Object, nodes: list[Node], placed: list[Placed]) -> list[Node]:
    """The nodes of node groups that can take the pod, best spread first."""
    spec, owners = pod["spec"], pod["metadata"].get("ownerReferences")
    siblings = [
        each.node for each in placed if each.pod["metadata"].get("ownerReferences") == owners
    ]

    def crowding(node: Node) -> tuple[int, int]:
        in_zone = sum(other.labels[ZONE] == node.labels[ZONE] for other in siblings)
        return in_zone, sum(other.name == node.name for other in siblings)

    usable = (
        node
        for node in nodes
        if not node.fargate
        and (not node.problem or owner_kind(pod) == "DaemonSet")
        and wants_node(spec, node.name, node.labels)
        and tolerates(spec, node.taints)
        and not _repelled(pod, node, placed)
    )
    return sorted(usable, key=crowding)


def with_room(pod: Object, nodes: list[Node], placed: list[Placed], total: int) -> list[Node] | str:
    """Those of `nodes` that the pod fits on, or the scheduler's words. None is preempted."""
    lacks = [_lacks(pod, node, placed) for node in nodes]
    if roomy := [node for node, lack in zip(nodes, lacks, strict=True) if not lack]:
        return roomy
    counts = Counter(reason for lack in lacks for reason in lack)
    reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return (
        f"0/{total} nodes are available: {reasons}. preemption: 0/{total} nodes are available: "
        f"{len(nodes)} No preemption victims found for incoming pod."
    )


def _lacks(pod: Object, node: Node, placed: list[Placed]) -> list[str]:
    there = [each.pod for each in placed if each.node.name == node.name]
    lacks = ["Too many pods"] if len(there) >= node.capacity["pods"] else []
    gpus = requested(pod, _GPU)
    if gpus and gpus + sum(requested(each, _GPU) for each in there) > node.capacity.get(_GPU, 0):
        lacks.append(f"Insufficient {_GPU}")
    return lacks


def _repelled(pod: Object, node: Node, placed: list[Placed]) -> bool:
    return any(
        other.pod["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and other.node.labels.get(term["topologyKey"]) == node.labels.get(term["topologyKey"], "")
        and selects(term["labelSelector"], labels_of(other.pod))
        for term in required(pod["spec"], "podAntiAffinity") or ()
        if "labelSelector" in term
        for other in placed
    )


def unsupported_on_fargate(pod: Object) -> Iterator[str]:
    spec = pod["spec"]
    if owner_kind(pod) == "DaemonSet":
        yield "DaemonSet not supported"
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field):
            yield f"fields not supported: H{field[1:]}"
    for volume in spec.get("volumes", ()):
        if "hostPath" in volume:
            yield f"volumes not supported: {volume['name']} is of an unsupported volume Type"
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        security = container.get("securityContext", {})
        if any(port.get("hostPort") or port.get("hostIP") for port in container.get("ports", ())):
            yield "port contains HostIP or HostPort"
        if security.get("privileged"):
            yield "invalid SecurityContext fields: Privileged"
        if security.get("allowPrivilegeEscalation"):
            yield "invalid SecurityContext fields: AllowPrivilegeEscalation"
        for capability in security.get("capabilities", {}).get("add", ()):
            if capability not in _CAPABILITIES.split():
                yield f"invalid SecurityContext fields: Capabilities added: {capability}"
        if _GPU in container.get("resources", {}).get("limits", {}):
            yield "resources not supported: nvidia.com/gpu"
