"""Stands in for the Load Balancer Controller: registers pods as TargetGroupBindings ask."""

import zlib
from collections.abc import Iterator

from ..authorization.implicit import ELB_READS
from ..eks import rights
from ..eks.model import Target
from .client import KubeError, Object
from .pod_status import holds, pod_path
from .scheduling import Placed
from .selectors import labels_of
from .site import Site, timestamp, unless_gone

_BINDINGS = "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings"
_READS = (
    "ec2:DescribeSecurityGroups",
    "ec2:DescribeVpcs",
    "elasticloadbalancing:DescribeTargetGroups",
    "elasticloadbalancing:DescribeTargetHealth",
)


def sync(site: Site, running: list[Placed]) -> bool:
    """False if the bindings' definition is not there yet, since no watch will announce it."""
    name = ("app.kubernetes.io/name", "aws-load-balancer-controller")
    controller = next((pod for pod in running if pod.has(*name)), None)
    role_arn = controller.role_arn if controller else None
    watched = _watched_namespace(controller.pod) if controller else ""
    bindings = _bindings(site) if role_arn else []
    targets = {}
    for binding in bindings or ():
        arn = binding.get("spec", {}).get("targetGroupARN", "")
        is_seen = watched in ("", binding["metadata"]["namespace"])
        if not (role_arn and is_seen and _is_usable(site, arn, binding)):
            continue
        if refusal := _why_denied(site, role_arn, arn):
            _warn(site, binding, refusal)
        else:
            members = list(_targets(site, binding, running))
            targets[arn] = [target for _, target in members]
            _open_gates(site, binding, arn, [placed for placed, _ in members if placed.netns])
    with site.world.lock:
        site.cluster.targets = targets
    return bindings is not None


def _watched_namespace(pod: Object) -> str:
    """Empty if it watches them all."""
    flags = (flag.partition("=") for flag in pod["spec"]["containers"][0].get("args", ()))
    return next((value for name, _, value in flags if name == "--watch-namespace"), "")


def _bindings(site: Site) -> list[Object] | None:
    try:
        return site.mirror.items(_BINDINGS)
    except KubeError as error:
        if error.status != 404:
            raise
        return None


def _is_usable(site: Site, group_arn: str, binding: Object) -> bool:
    account = site.account
    with site.world.lock:
        family = "ipv6" if site.cluster.ipv6 else "ipv4"
        return any(
            (group["TargetGroupArn"], group["TargetType"], group.get("VpcId"))
            == (group_arn, "ip", site.cluster.vpc["vpcId"])
            and group["IpAddressType"] == family == binding["spec"].get("ipAddressType", family)
            for group in account.all("elbv2", "DescribeTargetGroups", "TargetGroups")
        )


def _why_denied(site: Site, role_arn: str, group_arn: str) -> str | None:
    with site.world.lock:
        # The guide lists these for RegisterTargets. Whether all are read for IP targets is unknown.
        implied = ELB_READS["RegisterTargets"] if site.world.settings.worst_case else []
        register = ["elasticloadbalancing:RegisterTargets"]
        return (
            rights.denied(site.account, role_arn, _READS)
            or rights.denied(site.account, role_arn, register, group_arn)
            or rights.denied(site.account, role_arn, implied)
        )


def _warn(site: Site, binding: Object, refusal: str) -> None:
    """The event of the controller's targetgroupbinding_controller.go, once for each refusal."""
    about = {key: binding["metadata"][key] for key in ("namespace", "name", "uid")}
    name = f"{about['name']}.{zlib.crc32((about['uid'] + refusal).encode()):x}"
    events = f"/api/v1/namespaces/{about['namespace']}/events"
    if site.client.find(f"{events}/{name}"):
        return
    event = {
        "metadata": {"name": name},
        "involvedObject": about
        | {"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding"},
        "type": "Warning",
        "reason": "FailedReconcile",
        "message": f"Failed reconcile due to AccessDenied: {refusal}",
        "source": {"component": "targetGroupBinding"},
        "count": 1,
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), timestamp()),
    }
    with unless_gone():
        site.client.create(events, event)


def _open_gates(site: Site, binding: Object, group_arn: str, pods: list[Placed]) -> None:
    """A pod's readiness gate for this binding opens once the pod is a healthy target."""
    gate = f"target-health.elbv2.k8s.aws/{binding['metadata']['name']}"
    for placed in pods:
        pod = placed.pod
        if {"conditionType": gate} not in pod["spec"].get("readinessGates", ()) or holds(pod, gate):
            continue
        with site.world.lock:
            found = site.account.all(
                "elbv2",
                "DescribeTargetHealth",
                "TargetHealthDescriptions",
                TargetGroupArn=group_arn,
            )
        states = {each["Target"]["Id"]: each["TargetHealth"]["State"] for each in found}
        if states.get(placed.address) == "healthy":
            opened = {"type": gate, "status": "True", "lastTransitionTime": timestamp()}
            with unless_gone():
                site.client.merge(f"{pod_path(pod)}/status", {"status": {"conditions": [opened]}})


def _targets(site: Site, binding: Object, running: list[Placed]) -> Iterator[tuple[Placed, Target]]:
    namespace, reference = binding["metadata"]["namespace"], binding["spec"].get("serviceRef", {})
    service = site.mirror.named("/api/v1/services", reference.get("name", ""), namespace)
    if not service or not service["spec"].get("selector"):
        return
    for port in service["spec"].get("ports", ()):
        if reference.get("port") not in (port["port"], port.get("name", "")):
            continue
        for placed in running:
            selected = service["spec"]["selector"].items() <= labels_of(placed.pod).items()
            number = _container_port(placed.pod, port["targetPort"])
            if selected and number and placed.pod["metadata"]["namespace"] == namespace:
                host = placed.node.host
                yield (
                    placed,
                    Target(placed.address, number, host.subnet.zone, host.groups, placed.netns),
                )


def _container_port(pod: Object, wanted: int | str) -> int | None:
    if isinstance(wanted, int):
        return wanted
    ports = (port for each in pod["spec"]["containers"] for port in each.get("ports", ()))
    return next((port["containerPort"] for port in ports if port.get("name") == wanted), None)
