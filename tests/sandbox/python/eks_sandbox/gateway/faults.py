"""Rules that make chosen calls misbehave."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from .. import models
from ..call import AwsError, Call, Shape
from ..service import BadRequest, check_fields
from .reply import plain_json


class Action(StrEnum):
    THROTTLE = "throttle"
    SERVER_ERROR = "server_error"
    DENY = "deny"
    ERROR = "error"
    DELAY = "delay"
    HOLD_BEFORE = "hold_before"
    HOLD_AFTER = "hold_after"
    DROP = "drop"


FIELDS: dict[str, type | tuple[type, ...]] = {
    "action": str,
    "account": str,
    "region": str,
    "service": str,
    "operation": str,
    "changing": bool,
    "params_contain": str,
    "cluster": str,
    "spare": list,
    "skip": int,
    "count": int,
    "each": int,
    "probability": (int, float),
    "code": str,
    "message": str,
    "status": int,
    "seconds": (int, float),
}


@dataclass
class Rule:
    id: int
    action: Action
    account: str | None = None
    region: str | None = None
    service: str | None = None
    operation: str | None = None
    changing: bool | None = None
    params_contain: str | None = None
    cluster: str | None = None
    spare: list[str] = field(default_factory=list)
    skip: int = 0
    count: int | None = None
    each: int | None = None
    probability: float = 1
    code: str = ""
    message: str = "The request was refused."
    status: int | None = None
    seconds: float = 0
    matched: int = 0
    fired: int = 0

    def covers(self, call: Call, account: str | None) -> bool:
        return (
            self.account in (None, account)
            and self.region in (None, call.region)
            and self.service in (None, call.service)
            and self.operation in (None, call.operation)
            and self.changing in (None, call.changing)
            and self.cluster in (None, call.cluster)
            and call.step not in self.spare
            and f"{call.step} {call.operation}" not in self.spare
            and (not self.params_contain or self.params_contain in plain_json(call.params))
        )

    def error(self, call: Call) -> AwsError | None:
        match self.action:
            case Action.THROTTLE:
                return models.throttled(call.service)
            case Action.SERVER_ERROR:
                return models.failed(call.service)
            case Action.DENY:
                return models.denied(call)
            case Action.ERROR:
                return AwsError(self.code, self.message, self.status)
        return None


class Faults:
    def __init__(self, seed: int) -> None:
        self.rules: list[Rule] = []
        self._seed = seed
        self._ids = itertools.count(1)
        self._fired: Counter[tuple[object, ...]] = Counter()

    def add(self, body: Shape) -> Rule:
        """Refuses a rule that could never fire, since a test would then pass for no reason."""
        body = check_fields(body, FIELDS, required=["action"])
        if body["action"] not in list(Action):
            raise BadRequest(f"action must be one of {', '.join(Action)}")
        rule = Rule(next(self._ids), Action(body.pop("action")), **body)
        if rule.service not in (None, *models.DIALECTS):
            raise BadRequest(f"service must be one of {', '.join(models.DIALECTS)}")
        services = [rule.service] if rule.service else models.DIALECTS
        known = (rule.operation in models.service_model(s).operation_names for s in services)
        if rule.operation and not any(known):
            raise BadRequest(f"{rule.operation} is no operation of {', '.join(services)}")
        if rule.action is Action.ERROR and not rule.code:
            raise BadRequest("the action error needs a code")
        if rule.action is Action.DELAY and rule.seconds <= 0:
            raise BadRequest("the action delay needs seconds")
        if rule.each is not None and rule.each < 1:
            raise BadRequest("each must be at least 1")
        if not 0 < rule.probability <= 1:
            raise BadRequest("probability must be above 0 and at most 1")
        self.rules.append(rule)
        return rule

    def remove(self, body: Shape) -> None:
        """Removes the rule with the given id, or all of them."""
        wanted = check_fields(body, {"id": (int, str)}).get("id")
        self.rules = [r for r in self.rules if wanted is not None and str(r.id) != str(wanted)]

    def pick(self, call: Call, account: str | None) -> Rule | None:
        """The oldest rule that fires. Later rules do not count a call that an earlier one took."""
        for rule in self.rules:
            kind = (rule.id, call.cluster, call.step, call.service, call.operation)
            spent = rule.fired == rule.count or self._fired[kind] == rule.each
            if spent or not rule.covers(call, account):
                continue
            rule.matched += 1
            chance = random.Random(f"{self._seed}/{rule.id}/{rule.matched}").random()
            if rule.matched > rule.skip and chance < rule.probability:
                rule.fired += 1
                self._fired[kind] += 1
                return rule
        return None
