"""Lets days pass. Dates stay real, so the past moves away instead."""

from ..call import Shape
from ..clock import DAY
from ..s3.service import S3
from ..service import BadRequest, check_fields
from . import rights
from .model import Plan
from .plans import schedule
from .restores import Restores
from .selections import Selections, selects

_DATES = {
    *("CreationDate", "CompletionDate", "StartBy", "DeleteAt", "LastExecutionDate"),
    *("LastRestoreTime", "RecoveryPointCreationDate"),
}
_SCHEDULED_JOB_TAKES = 120


class Days(Restores, Selections):
    def pass_days(self, body: Shape) -> None:
        body = check_fields(body, {"days": int, "schedule": bool}, required=["days"])
        if not 1 <= body["days"] <= 3660:
            raise BadRequest("days must be between 1 and 3660")
        self._finish_all()
        for _ in range(body["days"]):
            for service in self.world.services.values():
                service.age(DAY)
            for plan in self.plans.values() if body.get("schedule", True) else ():
                for rule in plan.shape["BackupPlan"]["Rules"]:
                    self._run_rule(plan, rule)
            self._expire()

    def _finish_all(self) -> None:
        """Nothing that is under way would last a day."""
        now = self.world.clock.now()
        for backup in self.backups.values():
            self.begin_backup(backup, now)
            self.end_backup(backup, now)
        for restore in self.restores.values():
            self.begin_restore(restore)
            self.end_restore(restore)
        for point in list(self.points.values()):
            self.end_deletion(point)

    def age(self, seconds: float) -> None:
        tables = (self.vaults, self.plans, self.points, self.backups, self.restores)
        shapes = [each.shape for table in tables for each in table.values()]
        shapes += [each for plan in self.plans.values() for each in plan.selections.values()]
        shapes += [point.shape["CalculatedLifecycle"] for point in self.points.values()]
        for shape in shapes:
            for member in shape.keys() & _DATES:
                shape[member] -= seconds

    def _run_rule(self, plan: Plan, rule: Shape) -> None:
        """Once, even if it was due several times in the day."""
        now = self.world.clock.now()
        if (due := schedule(rule).last_due(now)) is None:
            return
        creator = {
            "BackupPlanId": plan.shape["BackupPlanId"],
            "BackupPlanArn": plan.arn,
            "BackupPlanName": plan.given["BackupPlanName"],
            "BackupPlanVersion": plan.shape["VersionId"],
            "BackupRuleId": rule["RuleId"],
            "BackupRuleName": rule["RuleName"],
            "BackupRuleCron": rule["ScheduleExpression"],
            "BackupRuleTimezone": rule["ScheduleExpressionTimezone"],
        }
        vault_arn = self.vault_arn(plan.region, rule["TargetBackupVaultName"])
        selections = [each["BackupSelection"] for each in plan.selections.values()]
        for source in self.sources(plan.region).values():
            if not (chosen := next((each for each in selections if selects(each, source)), None)):
                continue
            job = self.new_job(plan.region, chosen["IamRoleArn"], vault_arn, source, rule, due)
            job.shape["CreatedBy"], plan.shape["LastExecutionDate"] = creator, due
            # On AWS, a role that cannot search is reported to leave no job at all.
            if problem := rights.why_no_search(self.world, plan.region, chosen):
                self.fail_backup(job, problem, due)
            self.begin_backup(job, due)
            self.end_backup(job, min(due + _SCHEDULED_JOB_TAKES, now))

    def _expire(self) -> None:
        now = self.world.clock.now()
        for point in list(self.points.values()):
            if point.unexpired and point.delete_at and point.delete_at <= now:
                point.shape["Status"] = "DELETING"
                self.end_deletion(point)
        self.world.service(S3).expire()
