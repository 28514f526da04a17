"""Which resources a plan backs up."""

import re
import uuid

from ..authorization.language import like
from ..call import AwsError, Call, Shape
from . import rights
from .model import Source
from .plans import Plans
from .store import check_name, invalid, not_found

_TAG = "aws:ResourceTag/"
_OPERATORS = ("StringEquals", "StringNotEquals", "StringLike", "StringNotLike")
# The API's reference allows a wildcard only at the end. The guide has them for region and account.
_PATTERN = re.compile(r"\*|arn:[\w-]+:[\w-]+:(\*|([\w-]*|\*):(\d*|\*):[^*]*\*?)")


class Selections(Plans):
    def create_backup_selection(self, call: Call) -> Shape:
        plan, request = self.plan(call), call.params.get("CreatorRequestId")
        check_name("CreatorRequestId", request)
        given = call.params["BackupSelection"]
        # AWS gives back every list, even those that it was not given.
        selection = {"Resources": [], "ListOfTags": [], "NotResources": []} | given
        selection["Conditions"] = {name: [] for name in _OPERATORS} | given.get("Conditions", {})
        for other in plan.selections.values():
            if request and other["CreatorRequestId"] == request:
                return _receipt(other)
            if other["BackupSelection"] == selection:
                message = "Backup selection with the same selection document already exists"
                raise AwsError("AlreadyExistsException", message)
        self._check(call, selection)
        id = str(uuid.uuid4())
        plan.selections[id] = {
            "BackupSelection": selection,
            "SelectionId": id,
            "BackupPlanId": plan.shape["BackupPlanId"],
            "CreationDate": self.world.clock.now(),
            "CreatorRequestId": request,
        }
        self.world.created(id)
        return _receipt(plan.selections[id])

    def _check(self, call: Call, selection: Shape) -> None:
        if not selection["Resources"] and not selection["ListOfTags"]:
            raise invalid(
                "Invalid backup selection. Either 'ListOfTags' or 'Resources' section must be "
                "non-empty."
            )
        for patterns in (selection["Resources"], selection["NotResources"]):
            for each in patterns:
                if not _PATTERN.fullmatch(each):
                    raise invalid(f"Invalid ARN: {each}")
            if len(patterns) > (30 if "*" in "".join(patterns) else 500):
                raise invalid("A selection may have 500 ARNs, or 30 with wildcards.")
        conditions = [each for listed in selection["Conditions"].values() for each in listed]
        for each in conditions:
            if not each.get("ConditionKey", "").startswith(_TAG) or "ConditionValue" not in each:
                raise invalid(f"A condition needs a value, and a key that starts with {_TAG}")
        # terraform-provider-aws, issues 9297 and 10511.
        role = selection["IamRoleArn"]
        if not self.world.visible(call, role) or rights.why_not_assumed(self.world, role):
            raise invalid(f"IAM Role {role} cannot be assumed by AWS Backup")
        if rights.why_no_search(self.world, call.region, selection):
            raise invalid(f"IAM Role {role} is not authorized to call tag:GetResources")

    def get_backup_selection(self, call: Call) -> Shape:
        selections, id = self.plan(call).selections, call.params["SelectionId"]
        if id not in selections or not self.world.visible(call, id):
            raise not_found(f"Backup selection {id}")
        return selections[id]

    def list_backup_selections(self, call: Call) -> Shape:
        rows = (
            _receipt(each)
            | {"CreatorRequestId": each["CreatorRequestId"]}
            | {name: each["BackupSelection"][name] for name in ("SelectionName", "IamRoleArn")}
            for each in self.plan(call).selections.values()
        )
        return self.listed(call, "BackupSelectionsList", rows, "SelectionId")

    def delete_backup_selection(self, call: Call) -> Shape:
        del self.plan(call).selections[self.get_backup_selection(call)["SelectionId"]]
        return {}


def _receipt(stored: Shape) -> Shape:
    return {name: stored[name] for name in ("SelectionId", "BackupPlanId", "CreationDate")}


def selects(selection: Shape, source: Source) -> bool:
    """`ListOfTags` adds to `Resources`. Only `Conditions` and `NotResources` take away."""
    tags = source.tags

    def holds(operator: str, condition: Shape) -> bool:
        value = tags.get(condition["ConditionKey"].removeprefix(_TAG))
        wanted = condition["ConditionValue"]
        matches = value is not None and (
            like(wanted, value) if "Like" in operator else value == wanted
        )
        return matches != ("Not" in operator)

    named = any(like(each, source.arn) for each in selection["Resources"])
    tagged = any(holds("StringEquals", each) for each in selection["ListOfTags"])
    return (
        (named or tagged)
        and not any(like(each, source.arn) for each in selection["NotResources"])
        and all(holds(name, each) for name in _OPERATORS for each in selection["Conditions"][name])
    )
