"""The control routes that act on one account."""

import base64
import binascii
import ipaddress
import math
from dataclasses import asdict
from datetime import date
from typing import Any

from .. import sigv4
from ..authorization import grants
from ..authorization.service import Authorization
from ..call import AwsError, Call, Origin, Principal, Shape
from ..eks.addon_catalog import ADDONS
from ..models import DIALECTS, Model, service_model
from ..service import BadRequest, Resource, Route, check_fields
from ..sts import Sts
from ..world import SHARED_SETTINGS, World
from .aws import addressed
from .validate import validate


class AccountControl:
    def __init__(self, world: World) -> None:
        """The starting state is whatever exists when this is made."""
        self.world = world
        self.starting_state = self._identities()
        self.routes: dict[str, Route] = {
            "POST call": self.call,
            "GET inventory": lambda _: self.inventory(),
            "GET settings": lambda _: self.settings({}),
            "POST settings": self.settings,
            "POST principals": self.principals,
            "POST iam/policies": self.policies,
            "POST starting-state": self.start_here,
        }
        self.slow_routes: dict[str, Route] = {}
        for service in world.services.values():
            self.routes |= service.routes()
            self.slow_routes |= service.slow_routes()

    def call(self, body: Shape) -> Shape:
        fields: dict[str, Any] = {"service": str, "operation": str, "region": str, "params": dict}
        body = check_fields(body, fields | {"credentials": dict}, required=["service", "operation"])
        service, name = body["service"], body["operation"]
        region = body.get("region", self.world.region)
        if service not in DIALECTS:
            raise BadRequest(f"service must be one of {', '.join(DIALECTS)}")
        if name not in service_model(service).operation_names:
            raise BadRequest(f"{name} is no operation of {service}")
        operation = service_model(service).operation_model(name)
        params = _with_blobs(operation.input_shape, body.get("params", {}))
        try:
            validate(operation, params)
            keys = body.get("credentials")
            caller = self.world.admin if keys is None else self._holder(keys)
            call = Call(service, name, region, params, caller, Origin.ADMIN)
            world = addressed(self.world.cloud, call)
            if keys is not None:
                world.service(Authorization).authorize(call)
            return world.dispatch(call)
        except AwsError as error:
            return {"error": {"code": error.code, "message": error.message}}

    def _holder(self, keys: Shape) -> Principal:
        """Takes STS's `Credentials` as they come."""
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        fields: dict[str, Any] = dict.fromkeys(names, str) | {"Expiration": object}
        id, secret, token = map(check_fields(keys, fields, required=names[:2]).get, names)
        found = sigv4.live_keys(self.world, str(id), token)
        if secret != found.secret_access_key:
            message = "The security token included in the request is invalid."
            raise AwsError("InvalidClientTokenId", message, 403)
        return found.principal

    def inventory(self) -> list[Resource]:
        return [each for service in self.world.services.values() for each in service.inventory()]

    def leftovers(self) -> list[Shape]:
        expected = {*self.starting_state, *(_identity(each) for each, _ in self._kept())}
        return [self._shown(each) for each in self.inventory() if _identity(each) not in expected]

    def _kept(self) -> list[tuple[Resource, date]]:
        """A key may be kept for both logs and backups. The later date counts."""
        found = (each for service in self.world.services.values() for each in service.kept())
        ends: dict[Resource, date] = {}
        for each, end in found:
            ends[each] = max(end, ends.get(each, end))
        return list(ends.items())

    def kept(self) -> list[Shape]:
        return [self._shown(each) | {"until": end.isoformat()} for each, end in self._kept()]

    def _shown(self, resource: Resource) -> Shape:
        where = {"account": self.world.account, "account_name": self.world.name}
        return asdict(resource) | (where if self.world.name else {})

    def settings(self, body: Shape) -> Shape:
        numbers = {
            "page_size": int,
            "read_lag": (int, float),
            "route53_rate": int,
            "session_seconds": int,
        }
        switches = dict.fromkeys(("worst_case", "fargate", "dns_tcp"), bool)
        delays = dict.fromkeys(("delay_factor", "delay_spread"), (int, float))
        others = {"caller_address": str, "missing_addons": list}
        fields: dict[str, Any] = {**numbers, **switches, **delays, **others, "quotas": dict}
        given = check_fields(body, fields)
        if not 0 < given.get("delay_factor", 1) < math.inf:
            raise BadRequest("delay_factor must be above 0")
        if not 1 <= given.get("delay_spread", 1) < math.inf:
            raise BadRequest("delay_spread must be at least 1")
        if any(name not in list(ADDONS) for name in given.get("missing_addons", ())):
            raise BadRequest(f"missing_addons must be among {', '.join(ADDONS)}")
        quotas = check_fields(given.pop("quotas", {}), dict.fromkeys(self.world.quotas, int))
        if min(*(given.get(name, 0) for name in numbers), *quotas.values()) < 0:
            raise BadRequest("no setting may be negative")
        try:
            ipaddress.IPv4Address(given.get("caller_address", 0))
        except ValueError as error:
            raise BadRequest(f"caller_address: {error}") from None
        for name in body.keys() & {"page_size", "session_seconds"}:
            given[name] = body[name] or None
        shared = {name: given[name] for name in SHARED_SETTINGS if name in given}
        self.world.quotas.update(quotas)
        for world in self.world.cloud.worlds if given or quotas else ():
            vars(world.settings).update(given if world is self.world else shared)
            world.revisions["settings"] += 1
        return vars(self.world.settings) | {"quotas": self.world.quotas}

    def principals(self, body: Shape) -> Shape:
        """A new role or user with keys. It becomes part of the starting state."""
        body = check_fields(body, {"name": str, "path": str, "kind": str}, required=["name"])
        kind, sts = body.get("kind", "role"), self.world.service(Sts)
        if kind not in ("role", "user"):
            raise BadRequest("kind must be role or user")
        before = self._identities()
        make = sts.new_role if kind == "role" else sts.new_user
        keys = make(body["name"], body.get("path", "/"))
        self.starting_state |= self._identities() - before
        return {
            "arn": keys.principal.arn,
            "iam_arn": keys.principal.iam_arn,
            "access_key_id": keys.access_key_id,
            "secret_access_key": keys.secret_access_key,
            "session_token": keys.session_token,
        }

    def policies(self, body: Shape) -> Shape:
        before = self._identities()
        try:
            return grants.install(self.world, body)
        finally:
            self.starting_state |= self._identities() - before

    def start_here(self, _: Shape) -> None:
        self.starting_state = self._identities()

    def _identities(self) -> set[tuple[str, ...]]:
        return {_identity(each) for each in self.inventory()}


def _identity(resource: Resource) -> tuple[str, ...]:
    return resource.service, resource.kind, resource.region, resource.id


def _with_blobs(shape: Model, params: Shape) -> Shape:
    """JSON holds a blob as base64. These services take blobs only at the top level."""
    for name, member in shape.members.items() if shape else ():
        if member.type_name == "blob" and isinstance(params.get(name), str):
            try:
                params[name] = base64.b64decode(params[name], validate=True)
            except binascii.Error:
                raise BadRequest(f"{name} must be base64") from None
    return params
