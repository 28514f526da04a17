"""Claims: which nodes they allow, and the volumes that a CSI controller makes for them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from .. import files
from . import ebs, efs
from .client import Object
from .csi import Driver, NotProvisioned, Order
from .nodes import ZONE, Node
from .scheduling import Placed
from .selectors import selects_node
from .site import Site, unless_gone

_CLAIMS = "/api/v1/persistentvolumeclaims"
_VOLUMES = "/api/v1/persistentvolumes"
_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_CLAIMING = {"persistentVolumeClaim", "ephemeral"}
_DRIVERS = {ebs.NAME: ebs.DRIVER, efs.NAME: efs.DRIVER}


class Volumes:
    def __init__(self, site: Site, folder: Path) -> None:
        """`folder` is for the files of volumes that are neither EBS nor EFS."""
        self._site = site
        self._folder = folder
        self._made: dict[str, Object] = {}
        """The spec of each volume that was made, by the uid of its claim."""
        self._written: set[str] = set()
        self._attached: set[tuple[str, str]] = set()
        """Each pod's uid with a handle of EBS. A volume stays attached whatever changes later."""

    def sync(self, running: list[Placed]) -> None:
        """Serves claims that wait for no pod, and deletes the volumes of deleted claims."""
        mirror = self._site.mirror
        working = {name for name, driver in _DRIVERS.items() if _controller(driver, running)}
        if not working:
            return
        nodes = list({pod.node.name: pod.node for pod in running if not pod.node.fargate}.values())
        for claim in mirror.items(_CLAIMS):
            storage_class = self._class(claim)
            if storage_class and storage_class["volumeBindingMode"] == "Immediate":
                self._provision(claim, nodes, running)
        for volume in mirror.items(_VOLUMES):
            maker = volume["metadata"].get("annotations", {}).get(_PROVISIONED_BY)
            doomed = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            if maker in working and doomed and volume["status"].get("phase") == "Released":
                with self._site.world.lock:
                    _DRIVERS[maker].delete(self._site, volume["spec"]["csi"]["volumeHandle"])
                self._site.client.delete(f"{_VOLUMES}/{volume['metadata']['name']}")

    def choose_node(self, pod: Object, nodes: list[Node], running: list[Placed]) -> Node | str:
        """The first of `nodes` that all the pod's volumes reach, or why there is none."""
        waiting = []
        for name, claim, volume in self._used_by(pod):
            if not claim:
                return f'persistentvolumeclaim "{name}" not found'
            if volume:
                affinity = volume["spec"].get("nodeAffinity", {}).get("required")
                nodes = [node for node in nodes if selects_node(affinity, node.name, node.labels)]
            else:
                waiting.append(claim)
        if not nodes:
            return "no node matches the node affinity of the pod's volumes"
        if waiting:
            name = waiting[0]["metadata"]["name"]
            return f'claim "{name}" is not bound: {self._provision(waiting[0], nodes, running)}'
        return nodes[0]

    def not_for_fargate(self, pod: Object) -> Iterator[str]:
        """Fargate's own scheduler is reported not to try again once a claim is bound; this does."""
        for name, _, volume in self._used_by(pod):
            if not volume:
                yield f"volumes not supported: PVC {name} not bound"
            elif _driver(volume) != efs.NAME:
                yield f"volumes not supported: PVC {name} is not an EFS volume"

    def why_not_mounted(self, placed: Placed, running: list[Placed]) -> str | None:
        for _, _, volume in self._used_by(placed.pod):
            name = _driver(volume or {})
            if volume and name in _DRIVERS:
                with self._site.world.lock:
                    if problem := self._mount_problem(name, volume, placed, running):
                        return problem
        return None

    def directories(self, placed: Placed) -> dict[str, Path]:
        """One for each of its claims, by the name of the pod's volume."""
        spec, found = placed.pod["spec"], {}
        names = [each["name"] for each in spec.get("volumes", ()) if each.keys() & _CLAIMING]
        for name, (_, _, volume) in zip(names, self._used_by(placed.pod), strict=True):
            if volume and (path := self._directory(volume, placed)):
                found[name] = path
        return found

    def _directory(self, volume: Object, placed: Placed) -> Path | None:
        world, spec = self._site.world, volume["spec"]
        if _driver(volume) == efs.NAME:
            with world.lock:
                return efs.directory(self._site, spec, placed)
        handle = spec.get("csi", {}).get("volumeHandle") or volume["metadata"]["name"]
        path = self._folder / hashlib.sha256(handle.encode()).hexdigest()[:16]
        if _driver(volume) == ebs.NAME:
            path = files.folder(world, handle)
        path.mkdir(0o755, parents=True, exist_ok=True)
        if (group := placed.pod["spec"].get("securityContext", {}).get("fsGroup")) is not None:
            os.chown(path, 0, group)
            path.chmod(0o2775)
        return path

    def _mount_problem(
        self, name: str, volume: Object, placed: Placed, running: list[Placed]
    ) -> str | None:
        """Fargate has the EFS driver built in."""
        if not placed.node.fargate and _DRIVERS[name].addon not in self._site.cluster.installations:
            return f"driver name {name} not found in the list of registered CSI drivers"
        if name == efs.NAME:
            return efs.why_not_mounted(self._site, volume["spec"], placed)
        uid, handle = placed.pod["metadata"]["uid"], volume["spec"]["csi"]["volumeHandle"]
        if (uid, handle) in self._attached:
            return None
        controller = _controller(ebs.DRIVER, running)
        if not controller or not controller.role_arn:
            return f"attach failed: no {ebs.DRIVER.controller} pod is Ready and has AWS credentials"
        if problem := ebs.why_not_attached(self._site, handle, placed.node, controller.role_arn):
            return f"attach failed: {problem}"
        self._attached.add((uid, handle))
        return None

    def _used_by(self, pod: Object) -> Iterator[tuple[str, Object | None, Object | None]]:
        """The name of each of its claims, the claim, and the volume that is bound to it."""
        mirror, metadata = self._site.mirror, pod["metadata"]
        for entry in pod["spec"].get("volumes", ()):
            if "persistentVolumeClaim" in entry:
                name = entry["persistentVolumeClaim"]["claimName"]
            elif "ephemeral" in entry:
                name = f"{metadata['name']}-{entry['name']}"
            else:
                continue
            claim, volume = mirror.named(_CLAIMS, name, metadata["namespace"]), None
            if claim and claim["status"].get("phase") == "Bound":
                volume = mirror.named(_VOLUMES, claim["spec"]["volumeName"])
            yield name, claim, volume

    def _class(self, claim: Object) -> Object | None:
        return self._site.mirror.named(_CLASSES, claim["spec"].get("storageClassName", ""))

    def _provision(self, claim: Object, nodes: list[Node], running: list[Placed]) -> str:
        """Makes its volume if it can, and says what the claim waits for."""
        uid, storage_class = claim["metadata"]["uid"], self._class(claim)
        if uid in self._written or claim["spec"].get("volumeName"):
            return "waiting for its volume"
        if not storage_class or storage_class["provisioner"] not in _DRIVERS:
            return "no volume matches it, and no provisioner serves its class"
        driver = _DRIVERS[storage_class["provisioner"]]
        controller = _controller(driver, running)
        if not controller or not controller.role_arn:
            return f"no {driver.controller} pod is Ready and has AWS credentials"
        zone = next((node.labels[ZONE] for node in nodes if _allows(storage_class, node)), None)
        if not zone:
            return "no node is in the allowed topologies of its class"
        name = f"pvc-{uid}"
        order = Order(name, claim, storage_class.get("parameters", {}), zone, controller.role_arn)
        try:
            with self._site.world.lock:
                self._made[uid] = self._made.get(uid) or driver.create(self._site, order)
        except NotProvisioned as error:
            return str(error)
        spec = {
            **self._made[uid],
            "accessModes": claim["spec"]["accessModes"],
            "volumeMode": claim["spec"]["volumeMode"],
            "storageClassName": storage_class["metadata"]["name"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "mountOptions": storage_class.get("mountOptions", []),
            "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
        }
        metadata = {"name": name, "annotations": {_PROVISIONED_BY: storage_class["provisioner"]}}
        with unless_gone():
            self._site.client.create(_VOLUMES, {"metadata": metadata, "spec": spec})
        self._written.add(uid)
        return "waiting for its volume"


def _controller(driver: Driver, running: list[Placed]) -> Placed | None:
    return next((pod for pod in running if pod.has("app", driver.controller)), None)


def _driver(volume: Object) -> str:
    return str(volume.get("spec", {}).get("csi", {}).get("driver"))


def _allows(storage_class: Object, node: Node) -> bool:
    terms = storage_class.get("allowedTopologies")
    return not terms or any(
        all(
            node.labels.get(each["key"]) in each["values"] for each in term["matchLabelExpressions"]
        )
        for term in terms
    )
