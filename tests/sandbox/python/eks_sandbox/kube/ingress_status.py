"""Stands in for one part of Traefik's ingress-nginx provider: it gives Ingresses their address."""

import ipaddress
from urllib.parse import quote

from . import rbac
from .client import Object
from .scheduling import Placed
from .site import Site, unless_gone

_API = "/apis/networking.k8s.io/v1"
_PROVIDER = "--providers.kubernetesingressnginx."


def traefik(running: list[Placed]) -> Placed | None:
    """The newest pod, since during a rollout its flags are the ones that last."""
    pods = (each for each in running if each.has("app.kubernetes.io/name", "traefik"))
    return max(pods, key=lambda each: each.pod["metadata"]["creationTimestamp"], default=None)


def sync(site: Site, placed: Placed) -> None:
    args = (arg.partition("=") for arg in placed.pod["spec"]["containers"][0].get("args", ()))
    flags = {name.lower().removeprefix(_PROVIDER): value for name, _, value in args}
    addresses = [_address(it) for it in flags.get("publishstatusaddress", "").split(",") if it]
    status = {"loadBalancer": {"ingress": addresses}}
    for ingress in site.mirror.items(f"{_API}/ingresses") if addresses else ():
        namespace, name = ingress["metadata"]["namespace"], ingress["metadata"]["name"]
        about = {"group": "networking.k8s.io", "resource": "ingresses", "namespace": namespace}
        if (
            ingress["status"] != status
            and _is_of_its_class(site, ingress, flags)
            and _is_watched(site, namespace, flags)
            and rbac.allows(site, placed.pod, ["list", "watch"], about)
            and rbac.allows(site, placed.pod, ["update"], about | {"subresource": "status"})
        ):
            with unless_gone():
                path = f"{_API}/namespaces/{namespace}/ingresses/{name}/status"
                site.client.patch(path, {"status": status})


def _address(text: str) -> dict[str, str]:
    try:
        return {"ip": str(ipaddress.ip_address(text))}
    except ValueError:
        return {"hostname": text}


def _is_of_its_class(site: Site, ingress: Object, flags: dict[str, str]) -> bool:
    controller = flags.get("controllerclass", "k8s.io/ingress-nginx")
    classes = site.mirror.items(f"{_API}/ingressclasses")
    served = [it["metadata"]["name"] for it in classes if it["spec"]["controller"] == controller]
    if served and "ingressClassName" in ingress["spec"]:
        return ingress["spec"]["ingressClassName"] in served
    annotated = ingress["metadata"].get("annotations", {}).get("kubernetes.io/ingress.class")
    if annotated is not None:
        return bool(annotated == flags.get("ingressclass", "nginx"))
    return flags.get("watchingresswithoutclass") == "true"


def _is_watched(site: Site, namespace: str, flags: dict[str, str]) -> bool:
    selector = quote(flags.get("watchnamespaceselector", ""))
    selected = site.client.get(f"/api/v1/namespaces?labelSelector={selector}")["items"]
    is_selected = any(each["metadata"]["name"] == namespace for each in selected)
    return is_selected and flags.get("watchnamespace", "") in ("", namespace)
