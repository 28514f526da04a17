"""What a pod may do in Kubernetes. The stand-ins act as the administrator, so they ask first."""

from collections.abc import Iterable

from .client import Object
from .site import Site

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def allows(site: Site, pod: Object, verbs: Iterable[str], resource: dict[str, str]) -> bool:
    """`resource` is the rest of a review's `resourceAttributes`."""
    namespace, every = pod["metadata"]["namespace"], "system:serviceaccounts"
    account = {
        "user": f"system:serviceaccount:{namespace}:{pod['spec']['serviceAccountName']}",
        "groups": [every, f"{every}:{namespace}", "system:authenticated"],
    }
    reviews = ({"spec": account | {"resourceAttributes": resource | {"verb": it}}} for it in verbs)
    return all(site.client.create(_REVIEWS, review)["status"]["allowed"] for review in reviews)
