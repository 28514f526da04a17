"""Backup plans."""

import base64
import uuid

from ..call import AwsError, Call, Shape
from . import cron
from .model import Plan
from .store import Store, check_name, check_windows, checked_tags, invalid, not_found

_RULE_DEFAULTS = {
    "ScheduleExpression": "cron(0 5 ? * * *)",
    "ScheduleExpressionTimezone": "Etc/UTC",
    "StartWindowMinutes": 480,
    "CompletionWindowMinutes": 10080,
}
_RULE_MEMBERS = "RuleName TargetBackupVaultName Lifecycle RecoveryPointTags"


def schedule(rule: Shape) -> cron.Schedule:
    return cron.parse(rule["ScheduleExpression"], rule["ScheduleExpressionTimezone"])


class Plans(Store):
    def plan(self, call: Call) -> Plan:
        id = call.params["BackupPlanId"]
        arn = self.world.arn("backup", call.region, f"backup-plan:{id}")
        if arn not in self.plans or not self.world.visible(call, arn):
            raise not_found(f"Backup plan {id}")
        return self.plans[arn]

    def _plans_in(self, region: str) -> list[Plan]:
        return [each for each in self.plans.values() if each.region == region]

    def create_backup_plan(self, call: Call) -> Shape:
        params, world, others = call.params, self.world, self._plans_in(call.region)
        request = params.get("CreatorRequestId")
        check_name("CreatorRequestId", request)
        for other in others:
            if request and other.shape["CreatorRequestId"] == request:
                return _receipt(other)
        version = self._version(call)
        # As reported, a name is not unique: only the very same plan is refused.
        if any(other.given == params["BackupPlan"] for other in others):
            message = "Backup plan with the same plan document already exists"
            raise AwsError("AlreadyExistsException", message)
        if len(others) >= world.quota("backup.plans"):
            raise AwsError("LimitExceededException", "The quota of backup plans is used up.")
        id, tags = str(uuid.uuid4()), checked_tags(params.get("BackupPlanTags", {}))
        arn = world.arn("backup", call.region, f"backup-plan:{id}")
        shape = version | {
            "BackupPlanId": id,
            "BackupPlanArn": arn,
            "CreatorRequestId": request,
            "CreationDate": world.clock.now(),
        }
        self.plans[arn] = Plan(call.region, arn, shape, params["BackupPlan"], tags)
        world.created(arn)
        return _receipt(self.plans[arn])

    def update_backup_plan(self, call: Call) -> Shape:
        """Recovery points keep the lifecycle that they were made with."""
        plan = self.plan(call)
        plan.shape |= self._version(call)
        plan.given = call.params["BackupPlan"]
        return _receipt(plan)

    def _version(self, call: Call) -> Shape:
        given = call.params["BackupPlan"]
        self.world.only("a backup plan", given, "BackupPlanName Rules")
        check_name("BackupPlanName", given["BackupPlanName"])
        rules = [self._rule(call, each) for each in given["Rules"]]
        if not rules or len({rule["RuleName"] for rule in rules}) < len(rules):
            raise invalid("A backup plan needs at least one rule, and each a name of its own.")
        version = base64.b64encode(str(uuid.uuid4()).encode()).decode()
        return {"BackupPlan": given | {"Rules": rules}, "VersionId": version}

    def _rule(self, call: Call, given: Shape) -> Shape:
        self.world.only("a backup rule", given, " ".join((_RULE_MEMBERS, *_RULE_DEFAULTS)))
        self.vault(call, given["TargetBackupVaultName"])
        self.check_lifecycle(given.get("Lifecycle", {}))
        check_windows(given.get("StartWindowMinutes"), given.get("CompletionWindowMinutes"))
        checked_tags(given.get("RecoveryPointTags", {}))
        rule = _RULE_DEFAULTS | given | {"RuleId": str(uuid.uuid4())}
        try:
            schedule(rule)
        except ValueError as error:
            raise invalid(f"The schedule of {rule['RuleName']} is not valid: {error}") from None
        except NotImplementedError:
            raise self.world.unsupported("L, W and # in a cron expression") from None
        return rule

    def get_backup_plan(self, call: Call) -> Shape:
        self.world.only("backup:GetBackupPlan", call.params, "BackupPlanId")
        return self.plan(call).shape

    def list_backup_plans(self, call: Call) -> Shape:
        self.world.only("backup:ListBackupPlans", call.params, "NextToken MaxResults")
        rows = (
            {name: value for name, value in each.shape.items() if name != "BackupPlan"}
            | {"BackupPlanName": each.given["BackupPlanName"]}
            for each in self._plans_in(call.region)
        )
        return self.listed(call, "BackupPlansList", rows, "BackupPlanArn")

    def delete_backup_plan(self, call: Call) -> Shape:
        plan = self.plan(call)
        if plan.selections:
            message = "Related backup plan selections must be deleted prior to backup plan deletion"
            raise AwsError("InvalidRequestException", message)
        del self.plans[plan.arn]
        receipt = _receipt(plan) | {"DeletionDate": self.world.clock.now()}
        del receipt["CreationDate"]
        return receipt


def _receipt(plan: Plan) -> Shape:
    members = ("BackupPlanId", "BackupPlanArn", "CreationDate", "VersionId")
    return {name: plan.shape[name] for name in members}
