"""What the CoreDNS add-on has beyond a name, so that its pods can really run."""

from collections.abc import Iterator

from .client import Object

_NAMED = {"name": "coredns", "namespace": "kube-system"}
_ROLE = "system:coredns"
_RBAC = "rbac.authorization.k8s.io"
_COREFILE = """\
.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
}
"""


def configure(pod: Object) -> None:
    """Changes the spec of its pod."""
    pod["dnsPolicy"] = "Default"
    pod["volumes"] = [{"name": "config-volume", "configMap": {"name": "coredns"}}]
    pod["containers"][0] |= {
        "args": ["-conf", "/etc/coredns/Corefile"],
        "volumeMounts": [{"name": "config-volume", "mountPath": "/etc/coredns", "readOnly": True}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}},
    }


def objects(address: str) -> Iterator[Object]:
    """`address` is that of its Service."""
    ports = [
        {"name": "dns", "port": 53, "protocol": "UDP"},
        {"name": "dns-tcp", "port": 53, "protocol": "TCP"},
    ]
    yield {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _NAMED | {"name": "kube-dns"},
        "spec": {"selector": {"k8s-app": "kube-dns"}, "ports": ports, "clusterIP": address},
    }
    yield {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": _NAMED,
        "data": {"Corefile": _COREFILE},
    }
    watched = {
        "": ["endpoints", "namespaces", "pods", "services"],
        "discovery.k8s.io": ["endpointslices"],
    }
    yield {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": _ROLE},
        "rules": [
            {"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]}
            for group, resources in watched.items()
        ],
    }
    yield {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": _ROLE},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _ROLE},
        "subjects": [{"kind": "ServiceAccount", **_NAMED}],
    }
