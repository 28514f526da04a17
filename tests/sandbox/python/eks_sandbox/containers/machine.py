"""The one real node of a cluster: containerd, a kubelet and kube-proxy, in their own namespaces."""

import json
import sys
from contextlib import ExitStack
from ipaddress import ip_network
from pathlib import Path

from .. import files
from ..dns.service import Dns
from ..kube.client import Object
from ..kube.relay import Relay
from ..kube.scheduling import Placed
from ..kube.site import Site
from ..programs import Program
from . import pod_view
from .api_view import ApiView
from .netns import Netns
from .node_config import ADDRESS, API_PORT
from .support import UNSHARE

# How pods find the API server, which does not publish its own address here.
_API_ENDPOINT: Object = {
    "apiVersion": "discovery.k8s.io/v1",
    "kind": "EndpointSlice",
    "metadata": {
        "name": "kubernetes",
        "namespace": "default",
        "labels": {"kubernetes.io/service-name": "kubernetes"},
    },
    "addressType": "IPv4",
    "endpoints": [{"addresses": [ADDRESS], "conditions": {"ready": True}}],
    "ports": [{"name": "https", "port": 443, "protocol": "TCP"}],
}


class Machine:
    def __init__(self, site: Site, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._directories: dict[str, dict[str, Path]] = {}
        self._names: dict[str, tuple[str, str]] = {}
        (folder / "addresses").mkdir()
        site.client.apply(_API_ENDPOINT)

        netns = self.netns = Netns()
        cleanup.callback(netns.close)
        netns.ip(f"address add {ADDRESS}/32 dev lo")
        cleanup.callback(Relay(lambda: site.client.port, netns.listen(ADDRESS, 443)).close)
        view = ApiView(netns.listen("127.0.0.1", API_PORT), site.client.connect, self._show)
        cleanup.callback(view.close)
        cleanup.callback(netns.inside(lambda: site.world.service(Dns).serve(ADDRESS, 53)).close)

        cluster_dns = str(ip_network(site.cluster.service_cidr)[10])
        storage = files.root(site.world)
        storage.mkdir(exist_ok=True)
        init = [*UNSHARE, sys.executable, "-Bm", f"{__package__}.init"]
        init += [str(folder), str(storage), cluster_dns]
        env = {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": "/run"}
        env["XDG_RUNTIME_DIR"] = "/run"
        self._init = netns.inside(lambda: Program(init, folder / "machine.log", env))
        cleanup.callback(self._init.stop)

    def check(self) -> None:
        if not self._init.running:
            raise RuntimeError(f"a cluster's real node has ended: see the logs in {self._folder}")

    def expect(self, placed: Placed, directories: dict[str, Path]) -> None:
        """The kubelet starts the pod once that has `pod_view.LABEL`."""
        metadata, subnet = placed.pod["metadata"], ip_network(placed.node.host.subnet.cidr)
        lease = {
            "cniVersion": "1.0.0",
            "ips": [{"address": f"{placed.address}/{subnet.prefixlen}", "gateway": str(subnet[1])}],
            "routes": [{"dst": "0.0.0.0/0"}],
        }
        (self._folder / "addresses" / metadata["uid"]).write_text(json.dumps(lease))
        self._directories[metadata["uid"]] = directories
        self._names[metadata["uid"]] = metadata["namespace"], metadata["name"]

    def forget(self, uid: str) -> None:
        self._names.pop(uid, None)

    def runs(self, namespace: str, name: str) -> bool:
        return (namespace, name) in list(self._names.values())

    def _show(self, pod: Object) -> Object | None:
        # A copy of a real pod's manifest has the label too.
        directories = self._directories.get(pod["metadata"]["uid"])
        return None if directories is None else pod_view.for_kubelet(pod, directories)
