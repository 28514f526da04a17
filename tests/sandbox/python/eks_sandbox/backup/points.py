"""Recovery points, and the tags of all that AWS Backup has."""

from functools import partial

from .. import files
from ..call import AwsError, Call, Shape
from ..ec2 import Ec2
from ..tags import Tags
from . import rights
from .model import Point
from .store import Store, checked_tags, invalid, not_found


class Points(Store):
    def _point(self, call: Call) -> Point:
        vault, arn = self.vault(call), call.params["RecoveryPointArn"]
        if arn not in self.points or self.points[arn].vault is not vault:
            raise not_found(f"Recovery point {arn}")
        return self.points[arn]

    def describe_recovery_point(self, call: Call) -> Shape:
        return self._point(call).shape | {"StorageClass": "WARM"}

    def list_recovery_points_by_backup_vault(self, call: Call) -> Shape:
        shapes = (point.shape for point in self.held_by(self.vault(call)))
        return self.listed(call, "RecoveryPoints", shapes, "RecoveryPointArn")

    def delete_recovery_point(self, call: Call) -> Shape:
        point = self._point(call)
        in_use = any(job.point is point and job.unfinished for job in self.restores.values())
        if in_use or point.shape["Status"] in ("CREATING", "DELETING"):
            message = "AWS Backup is already performing an action on this recovery point."
            raise AwsError("InvalidResourceStateException", message)
        point.shape.update(Status="DELETING", StatusMessage=None)
        self.world.after("backup.point.delete", (5, 60), partial(self.end_deletion, point))
        return {}

    def end_deletion(self, point: Point) -> None:
        if point.arn not in self.points or point.shape["Status"] != "DELETING":
            return
        if problem := rights.why_no_deletion(self.world, point):
            point.shape.update(Status="EXPIRED", StatusMessage=problem)
        else:
            self.discard(point)

    def discard(self, point: Point) -> None:
        del self.points[point.arn]
        if point.snapshot:
            self.world.service(Ec2).drop_snapshot(point.vault.region, point.id)
        else:
            files.remove(self.world, point.id)

    def _tags(self, call: Call) -> Tags:
        """The API's reference rules out other services' ARNs, and so EBS's recovery points."""
        arn = call.params["ResourceArn"]
        if not arn.startswith(self.world.arn("backup", call.region, "")):
            raise invalid(f"Unsupported resource type: {arn}")
        if ":backup-vault:" in arn:
            return self.vault(call, arn.rpartition(":")[2]).tags
        found = self.plans.get(arn) or self.points.get(arn)
        if not found or not self.world.visible(call, arn):
            raise not_found(arn)
        return found.tags

    def tag_resource(self, call: Call) -> Shape:
        tags = self._tags(call)
        tags.update(checked_tags(call.params["Tags"], tags))
        return {}

    def untag_resource(self, call: Call) -> Shape:
        tags = self._tags(call)
        for key in call.params["TagKeyList"]:
            tags.pop(key, None)
        return {}

    def list_tags(self, call: Call) -> Shape:
        tags = self._tags(call)
        page, token = self.world.page(
            call,
            tags,
            str,
            token=call.params.get("NextToken"),
            limit=call.params.get("MaxResults"),
            bad_token="InvalidParameterValueException",
        )
        return {"Tags": {key: tags[key] for key in page}, "NextToken": token}
