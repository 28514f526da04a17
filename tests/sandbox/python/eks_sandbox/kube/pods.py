"""Stands in for the schedulers, and for the kubelets of the pods that are simulated."""

import random
import re
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network

from ..containers import pod_view
from ..containers.machine import Machine
from ..eks import rights
from ..eks.model import FargateProfile, PodReport
from ..reach import hosts, needs
from . import ebs_tags, fargate, scheduling
from .admission import PROFILE_LABEL, Admission, admit, matching_profile
from .client import Object
from .nodes import Node, Nodes
from .pod_status import Stage, Verdict, failed_scheduling, holds, pod_path, reported, status
from .scheduling import Placed
from .selectors import labels_of, tolerates
from .site import Site, unless_gone
from .volumes import Volumes
from .workloads import SECRETS_DRIVER, SECRETS_PROVIDER

# Seconds from having a node to running. Both are guesses.
_START_ON_NODE = (2, 10)
_START_ON_FARGATE = (30, 60)
_AMD64_ONLY = "pravega/zookeeper"
# Besides CoreDNS, these cannot start without the API, which they reach through its Service.
_API_CLIENTS = ("aws-load-balancer-controller", "external-dns", "metrics-server", "traefik")
_SIMULATED = "sandbox.eks-broker/simulated"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


@dataclass
class _Life:
    admission: Admission
    placed: Placed | None = None
    machine: str | None = None
    """The name of its node, on Fargate."""
    starts: float = 0
    written: Verdict | None = None
    has_images: bool = False
    deleted: bool = False

    @property
    def is_real(self) -> bool:
        return bool(self.placed and self.placed.netns)


class Pods:
    def __init__(self, site: Site, nodes: Nodes, volumes: Volumes, machine: Machine | None) -> None:
        self._machine = machine
        self._site = site
        self._nodes = nodes
        self._volumes = volumes
        self._arrivals: dict[str, tuple[Object, FargateProfile | None]] = {}
        self._lives: dict[str, _Life] = {}

    @property
    def running(self) -> list[Placed]:
        ready = Verdict(Stage.READY)
        lives = self._lives.values()
        return [each.placed for each in lives if each.placed and each.written == ready]

    @property
    def answering(self) -> list[Placed]:
        """Those that are Ready, and those that only a readiness gate keeps from it."""
        return self.running + [
            life.placed
            for life in self._lives.values()
            if life.placed
            and life.written == Verdict(Stage.UNREADY)
            and holds(life.placed.pod, "ContainersReady")
            and "deletionTimestamp" not in life.placed.pod["metadata"]
        ]

    def sync(self) -> float | None:
        """Gives the seconds until the next pod is due to start."""
        site, now = self._site, self._site.world.clock.now()
        listed = site.mirror.items("/api/v1/pods", self._arrived)
        pods = {pod["metadata"]["uid"]: pod for pod in listed}
        for uid in self._lives.keys() - pods.keys():
            self._forget(uid)
        for uid, pod in pods.items():
            if uid not in self._lives:
                self._lives[uid] = _Life(admit(site.client, *self._arrivals[uid]))
            with unless_gone():
                self._step(pod, self._lives[uid])
        with site.world.lock:
            site.cluster.pods = [_report(pod, self._lives[uid]) for uid, pod in pods.items()]
        starts = [life.starts for life in self._lives.values() if life.starts > now]
        return max(min(starts) - site.world.clock.now(), 0.001) if starts else None

    def _arrived(self, pod: Object) -> None:
        """Runs on the watch's thread, as close to the pod's creation as can be."""
        with self._site.world.lock:
            arrival = (pod, matching_profile(self._site.cluster, pod))
            self._arrivals.setdefault(pod["metadata"]["uid"], arrival)

    def _forget(self, uid: str) -> None:
        life = self._lives[uid]
        if life.admission.profile:
            # A pod that was deleted before it could be bound has a node too.
            if life.machine:
                self._nodes.remove(life.machine)
            fargate.release(self._site, uid, life.admission.profile)
        if self._machine:
            self._machine.forget(uid)
        del self._lives[uid], self._arrivals[uid]

    def _step(self, pod: Object, life: _Life) -> None:
        # A real pod is deleted by its kubelet, once it has stopped.
        is_over = "deletionTimestamp" in pod["metadata"] and not life.is_real
        node = None if is_over else self._node(pod, life)
        if node is None:
            life.written = None
            if not life.deleted:
                self._site.client.delete(pod_path(pod), pod["metadata"]["uid"])
                life.deleted = True
        elif life.placed and life.is_real:
            life.placed, life.written = replace(life.placed, pod=pod), reported(pod)
        elif isinstance(node, str):
            self._write(pod, life, Verdict(Stage.UNSCHEDULABLE, node))
        elif life.written != Verdict(Stage.COMPLETED):
            placed = life.placed = self._place(pod, life, node)
            verdict = self._verdict(placed, life)
            can_start = verdict.stage in (Stage.READY, Stage.COMPLETED)
            if self._machine and can_start and not self._why_simulated(pod):
                self._hand_over(self._machine, placed, life)
            else:
                self._write(pod, life, verdict)

    def _why_simulated(self, pod: Object) -> str | None:
        return pod_view.why_simulated(pod) if self._machine else "its cluster has IPv6"

    def _hand_over(self, machine: Machine, placed: Placed, life: _Life) -> None:
        pod, uid = placed.pod, placed.pod["metadata"]["uid"]
        self._write(pod, life, Verdict(Stage.CREATING))
        machine.expect(placed, self._volumes.directories(placed))
        metadata = {"uid": uid, "labels": {pod_view.LABEL: uid}}
        self._site.client.patch(f"{pod_path(pod)}/status", {"metadata": metadata})
        life.placed = replace(placed, netns=machine.netns)

    def _node(self, pod: Object, life: _Life) -> Node | str | None:
        """Its node, or why it has none, or None if it has lost the one that it had."""
        profile = life.admission.profile
        if life.placed and not profile:
            return self._nodes.all.get(life.placed.node.name)
        if not profile:
            return self._choose_node(pod)
        if not life.placed:
            refusals = [
                *scheduling.unsupported_on_fargate(pod),
                *self._volumes.not_for_fargate(pod),
            ]
            if refusals:
                return f"Pod not supported on Fargate: {', '.join(refusals)}"
        node = fargate.machine(self._site, pod, life.admission, profile)
        if isinstance(node, Node):
            self._nodes.put(node)
            life.machine = node.name
        return node

    def _choose_node(self, pod: Object) -> Node | str:
        if named := pod["spec"].get("nodeName"):
            return self._nodes.all.get(named, f"node {named} not found")
        placed = [life.placed for life in self._lives.values() if life.placed and not life.deleted]
        nodes = scheduling.candidates(pod, list(self._nodes.all.values()), placed)
        if nodes and not tolerates(pod["spec"], [_CORDON]):
            cordoned = self._nodes.cordoned()
            nodes = [node for node in nodes if node.name not in cordoned]
        if not nodes:
            return (
                f"0/{len(self._nodes.all)} nodes are available: no Ready node suits the pod, "
                "and no Fargate profile took it when it was created"
            )
        lives = (each for each in self._lives.values() if each.written != Verdict(Stage.COMPLETED))
        active = [life.placed for life in lives if life.placed and not life.deleted]
        roomy = scheduling.with_room(pod, nodes, active, len(self._nodes.all))
        if isinstance(roomy, str):
            return roomy
        return self._volumes.choose_node(pod, roomy, self.running)

    def _place(self, pod: Object, life: _Life, node: Node) -> Placed:
        on_host = pod["spec"].get("hostNetwork") or node.fargate
        from_node = node.role_arn if on_host or node.pods_reach_metadata else None
        role_arn = life.admission.role_arn or from_node
        if life.placed:
            return Placed(pod, node, life.placed.address, role_arn)
        if not pod["spec"].get("nodeName"):
            metadata = {key: pod["metadata"][key] for key in ("name", "uid")}
            binding = {"metadata": metadata, "target": {"kind": "Node", "name": node.name}}
            self._site.client.create(f"{pod_path(pod)}/binding", binding)
        with self._site.world.lock:
            span = _START_ON_FARGATE if node.fargate else _START_ON_NODE
            clock = self._site.world.clock
            life.starts = clock.deadline("eks.pod.start", span, pod["metadata"]["name"])
        address = node.host.cluster_address if on_host else self._address(node)
        return Placed(pod, node, address, role_arn)

    def _address(self, node: Node) -> str:
        if node.host.ipv6_address:
            return str(IPv6Network(node.host.subnet.range(ipv6=True))[random.getrandbits(64)])
        taken = {life.placed.address for life in self._lives.values() if life.placed}
        taken |= {other.host.address for other in self._nodes.all.values()}
        subnet = IPv4Network(node.host.subnet.cidr)
        # AWS keeps the first four addresses and the last.
        size = subnet.num_addresses - 5
        picks = (str(subnet[4 + n]) for n in random.sample(range(size), min(size, len(taken) + 1)))
        return next((pick for pick in picks if pick not in taken), node.host.address)

    def _verdict(self, placed: Placed, life: _Life) -> Verdict:
        if self._site.world.clock.now() < life.starts:
            return Verdict(Stage.CREATING)
        if problem := placed.node.problem or self._volumes.why_not_mounted(placed, self.running):
            started = life.written and life.written.stage in (Stage.READY, Stage.CRASHING)
            return Verdict(Stage.CRASHING if started else Stage.CREATING, problem)
        if problem := self._why_no_secrets(placed):
            return Verdict(Stage.CREATING, problem)
        if problem := None if life.has_images else self._why_no_images(placed):
            return Verdict(Stage.NO_IMAGE, problem)
        life.has_images = True
        if problem := self._why_crashing(placed, life.admission):
            return Verdict(Stage.CRASHING, problem)
        is_job = scheduling.owner_kind(placed.pod) == "Job"
        is_meant_to_end = is_job or placed.pod["spec"].get("restartPolicy") == "OnFailure"
        return Verdict(Stage.COMPLETED if is_meant_to_end else Stage.READY)

    def _why_no_images(self, placed: Placed) -> str | None:
        """No node has an image in its cache."""
        site, spec = self._site, placed.pod["spec"]
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            names = hosts.of_image(container["image"], site.cluster.region)
            if problem := needs.why_unreached(site.account, placed.node.host.subnet, names):
                return f'Back-off pulling image "{container["image"]}": {problem}'
        return None

    def _why_no_secrets(self, placed: Placed) -> str | None:
        volumes = placed.pod["spec"].get("volumes", ())
        if all(volume.get("csi", {}).get("driver") != SECRETS_DRIVER for volume in volumes):
            return None
        beside = (each for each in self.running if each.node.name == placed.node.name)
        if not any(each.has(*SECRETS_PROVIDER.split("=")) for each in beside):
            return 'error connecting to provider "aws": none runs on the pod\'s node'
        return None if placed.role_arn else "an IAM role must be associated with service account"

    def _why_crashing(self, placed: Placed, admission: Admission) -> str | None:
        site, pod, is_dns = self._site, placed.pod, placed.has("k8s-app", "kube-dns")
        if placed.node.labels["kubernetes.io/arch"] != "amd64" and any(
            _AMD64_ONLY in container["image"] for container in pod["spec"]["containers"]
        ):
            return "exec format error: the image is built for amd64 only"
        if admission.groups and not is_dns:
            servers = [each.peer for each in self.running if each.has("k8s-app", "kube-dns")]
            if problem := fargate.why_no_dns(site, placed.peer, servers):
                return problem
        called = hosts.of_controller(pod, site.cluster.region, has_role=bool(admission.role_arn))
        if called and (
            problem := needs.why_unreached(site.account, placed.node.host.subnet, called)
        ):
            return problem
        if placed.node.host.ipv6_address and _is_probed_on_ipv4_only(site, placed):
            return "Liveness probe failed: it listens on 0.0.0.0, and its address is IPv6"
        with site.world.lock:
            # Fargate runs a kube-proxy of its own. Whether that has its rights without the add-on
            # is unknown: eksctl and terraform-aws-eks both install it there.
            needs_addon = not placed.node.fargate or site.world.settings.worst_case
            uses_api = is_dns or labels_of(pod).get("app.kubernetes.io/name") in _API_CLIENTS
            if uses_api and needs_addon and "kube-proxy" not in site.cluster.installations:
                return "the kubernetes Service cannot be reached: kube-proxy is not installed"
            is_ebs = placed.has("app", "ebs-csi-controller")
            if is_ebs and (problem := ebs_tags.why_no_start(site.cluster)):
                return problem
            if is_ebs and not placed.role_arn:
                return "no AWS credentials: it has no role, and cannot reach instance metadata"
            if not admission.role_arn:
                return None
            namespace, name = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
            return rights.why_not_assumed(
                site.account, admission.role_arn, site.cluster.issuer, namespace, name
            )

    def _write(self, pod: Object, life: _Life, verdict: Verdict) -> None:
        if life.written == verdict:
            return
        metadata = {"uid": pod["metadata"]["uid"]}
        if (profile := life.admission.profile) and PROFILE_LABEL not in labels_of(pod):
            metadata["labels"] = {PROFILE_LABEL: profile.shape["fargateProfileName"][:63]}
        if self._site.world.options.containers and (reason := self._why_simulated(pod)):
            metadata["annotations"] = {_SIMULATED: reason}
            if not life.written:
                self._site.logs.write(pod, f"eks-sandbox: that is because {reason}.")
        change = {"metadata": metadata, "status": status(verdict, life.placed)}
        self._site.client.patch(f"{pod_path(pod)}/status", change)
        life.written = verdict
        if verdict.stage is Stage.UNSCHEDULABLE:
            event = failed_scheduling(pod, verdict, on_fargate=profile is not None)
            namespace = pod["metadata"]["namespace"]
            self._site.client.create(f"/api/v1/namespaces/{namespace}/events", event)


def _is_probed_on_ipv4_only(site: Site, placed: Placed) -> bool:
    """Fluent Bit binds exactly the address that it is given, and its chart gives 0.0.0.0."""
    name = "aws-for-fluent-bit"
    if not placed.has("app.kubernetes.io/name", name):
        return False
    config = site.mirror.named("/api/v1/configmaps", name, placed.pod["metadata"]["namespace"])
    return bool(config and re.search(r"HTTP_Listen +0\.0\.0\.0", config["data"]["fluent-bit.conf"]))


def _report(pod: Object, life: _Life) -> PodReport:
    admission, placed = life.admission, life.placed
    return PodReport(
        namespace=pod["metadata"]["namespace"],
        name=pod["metadata"]["name"],
        ready=life.written == Verdict(Stage.READY),
        real=life.is_real,
        reason=life.written.reason if life.written else None,
        node=placed.node.name if placed else None,
        fargate_profile=admission.profile.shape["fargateProfileName"]
        if admission.profile
        else None,
        security_groups=placed.node.host.groups if placed else admission.groups,
        role_arn=admission.role_arn,
        reaches_node_role=bool(
            placed
            and not placed.node.fargate
            and (pod["spec"].get("hostNetwork") or placed.node.pods_reach_metadata)
        ),
        log_output=admission.log_output,
    )
