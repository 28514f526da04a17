"""The path of a signed request: check it, log it, apply a fault, run it, write the reply."""

import copy
import re
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from .. import sigv4
from ..authorization.service import Authorization, Denied
from ..call import AwsError, Call, Principal, Shape
from ..models import BY_SIGNING_NAME, Model, regions, service_model
from ..world import Cloud, World
from . import cbor, digests
from .faults import Action, Faults, Rule
from .parse import Request, UnknownOperation, parse
from .reply import Reply, error_reply, result_reply
from .validate import validate

# `sigv4` speaks as the query protocol does. The others have their own codes.
_JSON_AUTH_CODES = {
    "InvalidClientTokenId": "UnrecognizedClientException",
    "ExpiredToken": "ExpiredTokenException",
    "SignatureDoesNotMatch": "InvalidSignatureException",
}
_ANONYMOUS = Principal("anonymous", "anonymous", "", "")


@dataclass
class Entry:
    """A line of the call log."""

    sequence: int
    time: float
    account: str
    service: str
    operation: str
    region: str
    caller: str
    params: Shape
    changing: bool
    cluster: str | None
    step: str | None
    outcome: str | None = None
    """`ok`, or the error's code; None until the call has run."""
    fault: Action | None = None
    denied: str | None = None
    """What IAM refused, as `ACTION on RESOURCE`."""


@dataclass
class Hold:
    entry: Entry
    released: threading.Event = field(default_factory=threading.Event)
    drop: bool = False


class Gateway:
    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.home = cloud.home
        self.faults = Faults(cloud.home.options.seed)
        self.log: list[Entry] = []
        self.held: dict[int, Hold] = {}

    def handle(self, request: Request) -> Reply | None:
        """None means that the connection is to be closed with no reply."""
        reply = self._handle(request)
        if not reply or not cbor.is_used(request):
            return reply
        if reply.status != 200:
            return cbor.from_json(reply, None)
        service = BY_SIGNING_NAME[sigv4.claim(request.query, request.headers).service]
        operation = service_model(service).operation_model(cbor.operation_name(request))
        return cbor.from_json(reply, operation.output_shape)

    def _handle(self, request: Request) -> Reply | None:
        service = "sts"
        try:
            region, caller = self.home.region, _ANONYMOUS
            if not _is_unsigned_web_identity(request):
                signing_name = sigv4.claim(request.query, request.headers).service
                if signing_name not in BY_SIGNING_NAME:
                    raise self.home.unsupported(f"the service {signing_name}")
                service = BY_SIGNING_NAME[signing_name]
                signed = self._authenticate(service, request)
                region, caller = signed.region, signed.credentials.principal
            if cbor.is_used(request):
                request = cbor.as_json(request)
            operation, params = parse(service, request)
            if service == "s3":
                digests.check(self.home, operation, request)
        except UnknownOperation as unknown:
            return error_reply(service, self.home.unsupported(f"{service}:{unknown}"))
        except AwsError as error:
            return error_reply(service, error)

        agent = dict(re.findall(r"(\S+?)/(\S+)", request.headers.get("user-agent", "")))
        call = Call(
            service,
            operation.name,
            region,
            params,
            caller,
            cluster=agent.get("cluster"),
            step=agent.get("step"),
        )
        world = addressed(self.cloud, call)
        entry, rule = self._record(world, call)
        if entry.fault is Action.HOLD_BEFORE and self._hold(entry).drop:
            entry.outcome = "dropped"
            return None
        if rule and rule.action is Action.DELAY:
            time.sleep(rule.seconds)
        reply = self._run(world, operation, call, entry, rule.error(call) if rule else None)
        if entry.fault is Action.HOLD_AFTER and self._hold(entry).drop:
            return None
        return None if entry.fault is Action.DROP else reply

    def _authenticate(self, service: str, request: Request) -> sigv4.Signed:
        try:
            signed = sigv4.verify(
                self.home,
                request.method,
                request.path,
                request.query,
                request.headers,
                request.body,
            )
            if signed.region not in regions(self.home.partition):
                message = f"The security token is not valid in the region {signed.region}."
                raise AwsError("InvalidClientTokenId", message, 403)
        except AwsError as error:
            protocol = service_model(service).protocol
            if protocol == "ec2" and error.code == "ExpiredToken":
                raise AwsError("RequestExpired", "Request has expired.", 400) from None
            if service == "s3" and error.code == "ExpiredToken":
                raise AwsError("ExpiredToken", "The provided token has expired.", 400) from None
            if protocol == "ec2":
                raise AwsError("AuthFailure", error.message, 401) from None
            if service == "s3" and error.code == "InvalidClientTokenId":
                raise AwsError("InvalidAccessKeyId", error.message, 403) from None
            if protocol.endswith("json"):
                code = _JSON_AUTH_CODES.get(error.code, error.code)
                raise AwsError(code, error.message, 400 if protocol == "json" else 403) from None
            raise
        return signed

    def _record(self, world: World, call: Call) -> tuple[Entry, Rule | None]:
        with world.lock:
            rule = self.faults.pick(call, world.name)
            entry = Entry(
                sequence=len(self.log) + 1,
                time=world.clock.now(),
                account=world.account,
                service=call.service,
                operation=call.operation,
                region=call.region,
                caller=call.caller.arn,
                params=_logged(call),
                changing=call.changing,
                cluster=call.cluster,
                step=call.step,
                fault=rule.action if rule else None,
            )
            self.log.append(entry)
        return entry, rule

    def _run(
        self, world: World, operation: Model, call: Call, entry: Entry, fault: AwsError | None
    ) -> Reply:
        # The reply is written under the lock, since a result may share the service's state.
        with world.lock:
            world.run_timers()
            try:
                try:
                    if fault:
                        raise fault
                    validate(operation, call.params)
                    world.service(Authorization).authorize(call)
                    reply = result_reply(operation, world.dispatch(call))
                    entry.outcome = "ok"
                except AwsError as error:
                    reply = error_reply(call.service, error)
                    entry.outcome = error.code
                    entry.denied = error.question if isinstance(error, Denied) else None
            except Exception as error:
                world.bug(error)
                entry.outcome = "SandboxBug"
                reply = error_reply(call.service, AwsError("SandboxBug", repr(error)))
        return reply

    def _hold(self, entry: Entry) -> Hold:
        hold = Hold(entry)
        with self.cloud.lock:
            self.held[entry.sequence] = hold
        hold.released.wait()
        return hold


def addressed(cloud: Cloud, call: Call) -> World:
    """The account that a call runs in: its caller's, unless a token is all that vouches for it."""
    by_token = call.operation == "AssumeRoleWithWebIdentity"
    return (
        cloud.owner(str(call.params.get("RoleArn")) if by_token else call.caller.arn) or cloud.home
    )


def _is_unsigned_web_identity(request: Request) -> bool:
    if "authorization" in request.headers:
        return False
    fields = parse_qsl(f"{request.query}&{request.body.decode(errors='replace')}")
    return [value for name, value in fields if name == "Action"] == ["AssumeRoleWithWebIdentity"]


def _logged(call: Call) -> Shape:
    params = copy.deepcopy(call.params)
    if call.operation == "PutObject":
        params["Body"] = {"size": len(params.get("Body", b""))}
    return params
