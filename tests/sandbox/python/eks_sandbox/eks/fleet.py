"""The clusters of every region, and what all of EKS's operations share."""

import copy
import uuid
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from ..call import Call, Shape
from ..kube.runtime import Runtime
from ..world import World
from . import rights
from .account import Account
from .errors import invalid, invalid_request, not_found
from .model import Cluster, Image, Subnet, Update

_TOKEN_LIFE = 24 * 3600


class Fleet:
    def __init__(self, world: World) -> None:
        self.world = world
        self.clusters: dict[tuple[str, str], Cluster] = {}
        self.runtimes: dict[tuple[str, str], Runtime] = {}
        self.retired: list[Runtime] = []
        self.image_number = 1
        self.standard_ends: dict[str, datetime] = {}
        """Dates that a test has moved, by version."""
        self.checked_targets: dict[tuple[str, str], bool] = {}
        """Whether real pods pass their health checks, by target group and address."""
        self._tokens: dict[tuple[str, str, str], tuple[float, Shape, Shape]] = {}

    def account(self, region: str) -> Account:
        return Account(self.world, region)

    def newest_image(self, version: str) -> Image:
        return Image(version, self.image_number)

    def runtime(self, cluster: Cluster) -> Runtime:
        return self.runtimes[cluster.region, cluster.name]

    def cluster(self, call: Call) -> Cluster:
        name = call.params.get("clusterName") or call.params["name"]
        cluster = self.clusters.get((call.region, name))
        if not cluster or not self.world.visible(call, cluster.shape["arn"]):
            raise not_found(f"No cluster found for name: {name}.")
        return cluster

    def active_cluster(self, call: Call, or_updating: bool = True) -> Cluster:
        cluster = self.cluster(call)
        if cluster.shape["status"] not in ("ACTIVE", "UPDATING" if or_updating else "ACTIVE"):
            raise invalid_request(f"Cluster '{cluster.name}' is not in ACTIVE status")
        return cluster

    def changed(self, cluster: Cluster) -> None:
        """Has the cluster's own thread look again."""
        if runtime := self.runtimes.get((cluster.region, cluster.name)):
            runtime.refresh()

    def once(self, call: Call, act: Callable[[Call], Shape]) -> Shape:
        """A repeat with the same client token gives the first call's resource, as it is now."""
        token = call.params.get("clientRequestToken")
        if not token:
            return act(call)
        # The API model leaves this limit out; see ansible-collections/community.aws#844.
        if not 33 <= len(token) <= 126:
            raise invalid(
                "The client request token parameter must be between 33 and 126 characters."
            )
        key, clock = (call.region, call.operation, token), self.world.clock
        if key not in self._tokens or self._tokens[key][0] < clock.now():
            expiry = clock.now() + clock.scale(_TOKEN_LIFE)
            self._tokens[key] = (expiry, copy.deepcopy(call.params), act(call))
        _, params, reply = self._tokens[key]
        if params != call.params:
            raise invalid("The client request token was already used with different parameters.")
        return reply

    def page(self, call: Call, member: str, items: Iterable[Any], key: str | None = None) -> Shape:
        """A list reply, of names or of shapes that `key` tells apart."""
        found, token = self.world.page(
            call,
            items,
            lambda item: str(item[key] if key else item),
            token=call.params.get("nextToken"),
            limit=call.params.get("maxResults"),
        )
        return {member: found, "nextToken": token}

    def arn(self, cluster: Cluster, kind: str, name: str) -> str:
        resource = f"{kind}/{cluster.name}/{name}/{uuid.uuid4()}"
        return self.world.arn("eks", cluster.region, resource)

    def role(self, call: Call, arn: str) -> Shape | None:
        """The role, unless it is missing or too new for EKS to see."""
        found = rights.role(self.account(call.region), arn)
        return found if self.world.visible(call, arn) else None

    def subnets(self, call: Call, ids: Iterable[str], vpc_id: str | None = None) -> list[Subnet]:
        account, subnets = self.account(call.region), []
        for subnet_id in dict.fromkeys(ids):
            subnet = account.subnet(subnet_id)
            if not subnet or not self.world.visible(call, subnet_id):
                raise invalid(f"The subnet ID '{subnet_id}' does not exist")
            vpc_id = vpc_id or subnet.vpc_id
            if subnet.vpc_id != vpc_id:
                raise invalid(f"Subnets specified must belong to the VPC: {vpc_id}")
            subnets.append(subnet)
        return subnets

    def refuse_unknown(self, call: Call, params: Shape, known: str) -> None:
        """Fails loudly on a parameter that would otherwise be ignored."""
        for name in params.keys() - known.split():
            raise self.world.unsupported(f"{name} in eks:{call.operation}")

    def begin_update(self, cluster: Cluster, kind: str, params: dict[str, object]) -> Update:
        shape: Shape = {
            "id": str(uuid.uuid4()),
            "status": "InProgress",
            "type": kind,
            "params": [{"type": name, "value": str(value)} for name, value in params.items()],
            "createdAt": self.world.clock.now(),
            "errors": [],
        }
        update = cluster.updates[shape["id"]] = Update(shape)
        return update


class Part:
    """Some of EKS's operations, as methods with boto3's names for them."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.world = fleet.world
