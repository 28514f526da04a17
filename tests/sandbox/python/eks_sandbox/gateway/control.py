"""The control API, under `/_sandbox/`: which account a request is for, and the routes of all."""

import json
from functools import partial
from urllib.parse import parse_qsl

from ..call import AwsError, Shape
from ..models import regions
from ..service import BadRequest, Route, check_fields
from .account_control import AccountControl
from .aws import Entry, Gateway
from .parse import Request
from .reply import Reply, plain_json

PREFIX = "/_sandbox/"
# The other routes act on all regions alike.
_REGIONAL = (
    "POST call",
    "POST faults",
    "GET eks/",
    "POST eks/",
    "POST ec2/abandon-interface",
    "POST ec2/share-image",
)


class Control:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.cloud = gateway.cloud
        self.accounts = {world.name: AccountControl(world) for world in self.cloud.worlds}
        self._routes = {name: self._routes_for(name) for name in self.accounts}

    def _routes_for(self, name: str | None) -> dict[str, Route]:
        """With a name, what covers all accounts is narrowed to that one."""
        gateway, cloud, account = self.gateway, self.cloud, self.accounts[name]
        covered = [account] if name else list(self.accounts.values())

        def log(since: int = 0) -> list[Entry]:
            entries = gateway.log[since:]
            return [e for e in entries if e.account == account.world.account] if name else entries

        locked: dict[str, Route] = {
            "GET calls": lambda body: log(_since(body)),
            "GET calls/changing": lambda _: [entry for entry in log() if entry.changing],
            "GET calls/count": lambda _: len(log()),
            "GET draws": lambda _: cloud.clock.history,
            "GET leftovers": lambda _: [item for each in covered for item in each.leftovers()],
            "GET kept": lambda _: [item for each in covered for item in each.kept()],
            "GET violations": lambda _: cloud.violations,
            "DELETE violations": lambda _: cloud.violations.clear(),
            "POST faults": lambda body: gateway.faults.add(body | {"account": name}),
            "GET faults": lambda _: gateway.faults.rules,
            "DELETE faults": gateway.faults.remove,
            "GET held": lambda _: [hold.entry for hold in gateway.held.values()],
            "POST release": self.release,
            **account.routes,
        }
        return account.slow_routes | {key: partial(self._locked, r) for key, r in locked.items()}

    def handle(self, request: Request) -> Reply:
        name, known = f"{request.method} {request.path.removeprefix(PREFIX)}", self._routes[None]
        if name not in known:
            return _reply(404, {"error": f"no route {name}; there are {', '.join(known)}"})
        try:
            body = dict(parse_qsl(request.query)) | _object(request.body)
            account, region = body.pop("account", None), body.pop("region", None)
            self._check_place(account, region)
            if region and name.startswith(_REGIONAL):
                body["region"] = region
            answer = self._routes[account][name](body)
        except (BadRequest, AwsError) as error:
            return _reply(400, {"error": str(error)})
        except Exception as error:
            self.cloud.home.bug(error)
            return _reply(500, {"error": repr(error)})
        return _reply(200, {} if answer is None else answer)

    def _check_place(self, account: object, region: object) -> None:
        if account not in list(self.accounts):
            names = ", ".join(self.cloud.further) or "none"
            raise BadRequest(f"account must be a name that --account gave; those are: {names}")
        partition = self.cloud.home.partition
        if region not in (None, *regions(partition)):
            raise BadRequest(f"{region} is no region of the partition {partition}")

    def _locked(self, route: Route, body: Shape) -> object:
        with self.cloud.lock:
            self.cloud.home.run_timers()
            # Written out while the lock is held, since an answer may share a service's state.
            answer = route(body)
            return None if answer is None else _Json(plain_json(answer))

    def release(self, body: Shape) -> Shape:
        body = check_fields(body, {"sequence": int, "drop": bool})
        held = self.gateway.held
        chosen = [sequence for sequence in held if body.get("sequence") in (None, sequence)]
        for sequence in chosen:
            hold = held.pop(sequence)
            hold.drop = body.get("drop", False)
            hold.released.set()
        return {"released": chosen}


def _since(body: Shape) -> int:
    since = str(check_fields(body, {"since": (int, str)}).get("since", 0))
    if not since.isdecimal():
        raise BadRequest("since must be a sequence number")
    return int(since)


class _Json(str):
    """An answer that is already written out."""


def _reply(status: int, value: object) -> Reply:
    text = value if isinstance(value, _Json) else plain_json(value)
    return Reply(status, {"Content-Type": "application/json"}, text)


def _object(body: bytes) -> Shape:
    try:
        value = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"the body is not JSON: {error}") from None
    if not isinstance(value, dict | None):
        raise BadRequest("the body must be a JSON object")
    return value or {}
