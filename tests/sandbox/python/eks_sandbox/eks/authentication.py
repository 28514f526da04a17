"""Bearer tokens that hold a presigned STS request, checked as aws-iam-authenticator does.

The signature is checked here: the host that a token names is never contacted.
"""

import base64
import re
from urllib.parse import SplitResult, parse_qsl, urlsplit

from .. import sigv4
from ..call import AwsError, Principal
from ..kube.client import Object
from ..world import World
from .authorization import entry_of
from .model import Cluster

_PREFIX = "k8s-aws-v1."
_CLUSTER_HEADER = "x-k8s-aws-id"
_PARAMETERS = {"action", "version"} | {
    f"x-amz-{name}"
    for name in (
        "algorithm",
        "credential",
        "date",
        "expires",
        "security-token",
        "signature",
        "signedheaders",
    )
}


class _Rejected(Exception):
    pass


def review_token(world: World, cluster: Cluster, spec: Object) -> Object:
    try:
        caller = _caller(world, cluster, spec["token"])
    except (_Rejected, AwsError, ValueError) as error:
        return {"authenticated": False, "error": str(error)}
    entry = entry_of(cluster, caller.unique_id)
    if not entry:
        return {"authenticated": False, "error": f"{caller.iam_arn} has no access entry"}
    session = caller.arn.rsplit("/", 1)[-1]
    username = entry.shape["username"].replace("{{SessionNameRaw}}", session)
    account = caller.arn.split(":")[4]
    user = {
        "username": username.replace("{{SessionName}}", session.replace("@", "-")),
        "uid": f"aws-iam-authenticator:{account}:{caller.unique_id}",
        "groups": entry.shape["kubernetesGroups"],
        "extra": {"arn": [caller.arn], "principalId": [caller.unique_id]},
    }
    return {"authenticated": True, "user": user}


def _caller(world: World, cluster: Cluster, token: str) -> Principal:
    url = _url(token)
    pairs = [(name.lower(), value) for name, value in parse_qsl(url.query, keep_blank_values=True)]
    query = dict(pairs)
    if len(query) < len(pairs) or query.keys() - _PARAMETERS:
        raise _Rejected("the token has a repeated or unknown query parameter")
    if (query.get("action"), query.get("version")) != ("GetCallerIdentity", "2011-06-15"):
        raise _Rejected("the token is not a GetCallerIdentity request")
    if _CLUSTER_HEADER not in query.get("x-amz-signedheaders", "").split(";"):
        raise _Rejected(f"the token does not sign the {_CLUSTER_HEADER} header")
    if not 0 <= int(query.get("x-amz-expires", "")) <= 900:
        raise _Rejected("X-Amz-Expires must be from 0 to 900")
    region = _region(world, url)
    headers = {"host": url.netloc, _CLUSTER_HEADER: cluster.name}
    signed = sigv4.verify(world, "GET", url.path, url.query, headers, b"")
    if signed.service != "sts" or region not in (None, signed.region):
        raise _Rejected("the token is not signed for the STS endpoint that it names")
    return signed.credentials.principal


def _url(token: str) -> SplitResult:
    encoded = token.removeprefix(_PREFIX)
    if len(token) > 4096 or encoded == token or not re.fullmatch(r"[\w-]+", encoded, re.ASCII):
        raise _Rejected(f"the token is not {_PREFIX} and unpadded base64url, in 4,096 bytes")
    url = urlsplit(base64.urlsafe_b64decode(f"{encoded}==").decode())
    if url.path != "/":
        raise _Rejected("the token's path is not /")
    return url


def _region(world: World, url: SplitResult) -> str | None:
    """The region that the token's host serves. The sandbox's own endpoint serves all."""
    if f"{url.scheme}://{url.netloc}" == world.cloud.endpoint:
        return None
    host = re.fullmatch(
        r"sts(?:-fips)?(?:\.([a-z]{2}(?:-[a-z]+)+-\d))?\.amazonaws\.com", url.netloc
    )
    if url.scheme == "https" and host:
        region = host[1] or "us-east-1"
        if region.startswith("us-gov-") == (world.partition == "aws-us-gov"):
            return region
    raise _Rejected(f"{url.scheme}://{url.netloc} is not an STS endpoint of this partition")
