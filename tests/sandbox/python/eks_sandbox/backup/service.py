"""AWS Backup as a service of the sandbox."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial

from ..call import Shape
from ..service import BadRequest, Resource, Route, check_fields
from . import keeping
from .days import Days
from .vaults import Vaults


class Backup(Days, Vaults):
    name = "backup"
    quotas = {"backup.vaults": 300, "backup.plans": 300}

    def start(self) -> None:
        self.world.observers.append(partial(keeping.watch, self))

    def routes(self) -> dict[str, Route]:
        return {
            "POST backup/days": self.pass_days,
            "POST backup/failures": self._stage_failure,
            "DELETE backup/failures": lambda _: self.failures.clear(),
        }

    def _stage_failure(self, body: Shape) -> None:
        fields: Shape = {"job": str, "resource_type": str, "message": str}
        body = check_fields(body, fields, required=["job", "message"])
        if body["job"] not in ("backup", "restore"):
            raise BadRequest("job must be backup or restore")
        if body.get("resource_type") not in (None, "EBS", "EFS"):
            raise BadRequest("resource_type must be EBS or EFS")
        if not body["message"]:
            raise BadRequest("message must not be empty")
        self.failures.append(body)

    def inventory(self) -> Iterator[Resource]:
        for vault in self.vaults.values():
            yield Resource("backup", "vault", vault.region, vault.shape["BackupVaultName"])
        for plan in self.plans.values():
            name = plan.given["BackupPlanName"]
            yield Resource("backup", "plan", plan.region, plan.shape["BackupPlanId"], name)
            for id, each in plan.selections.items():
                name = each["BackupSelection"]["SelectionName"]
                yield Resource("backup", "selection", plan.region, id, name)
        for arn, point in self.points.items():
            detail = f"{point.shape['Status']}, of {point.shape['ResourceArn']}"
            yield Resource("backup", "recovery-point", point.vault.region, arn, detail)

    def kept(self) -> Iterable[tuple[Resource, date]]:
        return keeping.kept(self)
