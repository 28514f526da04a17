"""What the services of an account share, and what the accounts share."""

import base64
import heapq
import itertools
import secrets
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .call import AwsError, Call, Credentials, Origin, Principal, Shape
from .clock import Clock, Delays, Span
from .options import Options
from .service import Service

T = TypeVar("T")
S = TypeVar("S", bound=Service)

HOME_ACCOUNT = "123456789012"
FIRST_FURTHER_ACCOUNT = 210000000001
SHARED_SETTINGS = ("caller_address", "delay_factor", "delay_spread", "dns_tcp", "session_seconds")
"""Those that are the same in all accounts."""


@dataclass
class Settings(Delays):
    """What a test can change through `POST settings`."""

    page_size: int | None = None
    read_lag: float = 0
    """For how many seconds of AWS's time a client cannot see a new resource."""
    route53_rate: int = 0
    """Calls in a real second, or with 0 AWS's ten times the speed."""
    caller_address: str = "52.10.20.30"
    """The public address that callers seem to come from. It is never contacted."""
    worst_case: bool = True
    """Whether behaviour that rests on reports, or is unknown, is enforced."""
    fargate: bool = True
    """Whether EKS offers Fargate. In GovCloud it does not."""
    missing_addons: list[str] = field(default_factory=list)
    dns_tcp: bool = True
    session_seconds: int | None = None
    """The most real seconds that a new session from AssumeRole lasts."""


class Cloud:
    """The accounts, and what they share.

    There is one lock, `lock`. It is re-entrant, and guards the state of every service in every
    account. Hold it to touch that state, and never wait for anything while holding it.
    """

    def __init__(self, options: Options) -> None:
        self.clock = Clock(options.speed, options.seed, lambda: self.home.settings)
        self.lock = threading.RLock()
        self.violations: list[str] = []
        self.credentials: dict[str, Credentials] = {}
        """Every key that was issued, by its access key id."""
        self.timers: list[tuple[float, int, Callable[[], object]]] = []
        self.timer_order = itertools.count()
        self.endpoint = ""
        """The gateway's URL, known before any service starts."""
        self.home: World = World(self, options, HOME_ACCOUNT, None)
        """The broker's own account."""
        self.further: dict[str, World] = {}
        for number, each in enumerate(options.accounts, FIRST_FURTHER_ACCOUNT):
            own = replace(options, regions=each.regions, containers=False)
            self.further[each.name] = World(self, own, str(number), each.name)
        self.worlds = [self.home, *self.further.values()]

    def owner(self, arn: str) -> "World | None":
        """The account that an ARN names, if the sandbox has it."""
        return next((each for each in self.worlds if arn.split(":")[4:5] == [each.account]), None)


class World:
    """One account and its services."""

    def __init__(self, cloud: Cloud, options: Options, account: str, name: str | None) -> None:
        self.cloud = cloud
        self.options = options
        self.account = account
        self.name = name
        """As `--account` gave it. The broker's own account has none."""
        self.region = options.regions[0]
        self.partition = "aws-us-gov" if self.region.startswith("us-gov-") else "aws"
        self.global_region = "us-gov-west-1" if self.partition == "aws-us-gov" else "us-east-1"
        """Where IAM and Route 53 are signed for, and where DNSSEC keys must live."""
        self.clock: Clock = cloud.clock
        self.lock: threading.RLock = cloud.lock
        self.settings: Settings = Settings(fargate=self.partition == "aws")
        self.services: dict[str, Service] = {}
        self.quotas: dict[str, int] = {}
        self.revisions: Counter[str] = Counter()
        """For each service, a number that grows whenever its state may have changed."""
        self.observers: list[Callable[[Call], object]] = []
        """Each is told of every changing call that succeeded, with the lock held."""
        root = f"arn:{self.partition}:iam::{self.account}:root"
        self.admin = Principal(root, root, self.account, self.account)
        self._births: dict[str, float] = {}

    def add(self, service: Service) -> None:
        self.services[service.name] = service
        self.quotas.update(service.quotas)

    def service(self, kind: type[S]) -> S:
        """Another service's object, for what its AWS API cannot tell."""
        return next(each for each in self.services.values() if isinstance(each, kind))

    def arn(self, service: str, region: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{region}:{self.account}:{resource}"

    def call(self, service: str, operation: str, region: str | None = None, **params: Any) -> Shape:
        """Calls any service as AWS itself would: unlogged, with no faults, lag or paging.

        Raises `AwsError` if it is refused. Takes the lock, so any thread may use it. The result
        may share objects with the service's state: read it, do not change it.
        """
        region = region or self.region
        return self.dispatch(Call(service, operation, region, params, self.admin, Origin.INTERNAL))

    def dispatch(self, call: Call) -> Shape:
        with self.lock:
            service = self.services.get(call.service)
            method = service.operation(call.operation) if service else None
            if method is None:
                raise self.unsupported(f"{call.service}:{call.operation}")
            if not call.changing:
                return method(call)
            try:
                result = method(call)
            finally:
                self.revisions[call.service] += 1
            for observer in self.observers:
                observer(call)
            return result

    def unsupported(self, what: str) -> AwsError:
        """An error to raise for what AWS has and the sandbox lacks. It also fails the run."""
        message = f"the sandbox does not implement {what}"
        self.violation(message)
        return AwsError("SandboxNotImplemented", message, 400)

    def only(self, what: str, given: Shape, known: str) -> None:
        """Refuses the members of `given` that are set, but not among the words of `known`."""
        for name in sorted(given.keys() - known.split()):
            if given[name]:
                raise self.unsupported(f"{name} in {what}")

    def violation(self, text: str) -> None:
        """Records something that AWS allows but that does harm. `leftovers` then fails."""
        with self.lock:
            if text not in self.cloud.violations:
                self.cloud.violations.append(text)

    def quota(self, name: str) -> int:
        return self.quotas[name]

    def after(self, name: str, span: Span, action: Callable[[], object]) -> None:
        """Runs `action`, with the lock held, once the drawn duration has passed."""
        with self.lock:
            self.at(self.clock.deadline(name, span), action)

    def at(self, when: float, action: Callable[[], object]) -> None:
        with self.lock:
            heapq.heappush(self.cloud.timers, (when, next(self.cloud.timer_order), action))

    def run_timers(self) -> None:
        """Those of all accounts. Runs before each request too, so no duration is rounded up."""
        with self.lock:
            timers = self.cloud.timers
            while timers and timers[0][0] <= self.clock.now():
                self._guarded(heapq.heappop(timers)[2])

    def tick(self) -> None:
        with self.lock:
            self.run_timers()
            for service in self.services.values():
                self._guarded(service.tick)

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self.bug(error)

    def bug(self, error: Exception) -> None:
        """Reports a fault of the sandbox itself, so that no test passes by it."""
        text = f"bug in the sandbox: {error!r}"
        if text not in self.cloud.violations:
            traceback.print_exception(error)
        self.violation(text)

    def created(self, *keys: str) -> None:
        """Starts the read lag of a new resource. IAM's keys are ARNs, and EC2's are ids."""
        if self.settings.read_lag:
            self._births.update(dict.fromkeys(keys, self.clock.now()))

    def visible(self, call: Call, key: str) -> bool:
        """False while the read lag hides that resource from this call."""
        if call.origin is not Origin.CLIENT or key not in self._births:
            return True
        return self.clock.now() >= self._births[key] + self.clock.scale(self.settings.read_lag)

    def page_size(self, call: Call, limit: int | None, default: int | None) -> int | None:
        """The most items in a reply, given the caller's limit and AWS's default. None is all."""
        if call.origin is Origin.INTERNAL:
            return limit
        forced = self.settings.page_size if call.origin is Origin.CLIENT else None
        return min(filter(None, (limit or default, forced)), default=None)

    def page(
        self,
        call: Call,
        items: Iterable[T],
        key: Callable[[T], str],
        *,
        token: str | None,
        limit: int | None,
        default: int | None = 100,
        bad_token: str = "InvalidParameterException",
    ) -> tuple[list[T], str | None]:
        """One page of `items` in the order of their unique `key`, and the next page's token.

        The token holds the last key, so deleting between pages skips nothing.
        """
        ordered = sorted(items, key=key)
        if token:
            try:
                last = base64.b16decode(token).decode()
            except ValueError:
                raise AwsError(bad_token, "The pagination token is not valid.") from None
            ordered = [item for item in ordered if key(item) > last]
        size = self.page_size(call, limit, default)
        if size is None or len(ordered) <= size:
            return ordered, None
        return ordered[:size], base64.b16encode(key(ordered[size - 1]).encode()).decode()


def new_id(prefix: str) -> str:
    """An id in EC2's style, such as `nat-0123456789abcdef0`."""
    return f"{prefix}-0{secrets.token_hex(8)}"
