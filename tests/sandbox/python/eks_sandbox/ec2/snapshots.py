"""EBS snapshots. Only AWS Backup makes and deletes them."""

from .. import files
from ..call import AwsError, Call, Shape
from ..tags import Tags, as_pairs
from ..world import World, new_id
from .kinds import SNAPSHOT
from .store import Store


def snapshot_arn(world: World, region: str, id: str) -> str:
    """It names no account."""
    return f"arn:{world.partition}:ec2:{region}::snapshot/{id}"


class Snapshots(Store):
    def begin_snapshot(self, region: str, volume: Shape, tags: Tags, now: float) -> Shape:
        id = new_id(SNAPSHOT.prefix)
        self.tables[region, SNAPSHOT][id] = {
            "SnapshotId": id,
            "VolumeId": volume["VolumeId"],
            "VolumeSize": volume["Size"],
            "Encrypted": volume["Encrypted"],
            "KmsKeyId": volume["KmsKeyId"],
            "OwnerId": self.world.account,
            "Description": "This snapshot is created by the AWS Backup service.",
            "StorageTier": "standard",
            "State": "pending",
            "Progress": "0%",
            "StartTime": now,
            "Tags": as_pairs(tags),
        }
        files.copy(files.folder(self.world, volume["VolumeId"]), files.folder(self.world, id))
        return self.tables[region, SNAPSHOT][id]

    def drop_snapshot(self, region: str, id: str) -> None:
        del self.tables[region, SNAPSHOT][id]
        files.remove(self.world, id)

    def describe_snapshots(self, call: Call) -> Shape:
        """AWS would list every public snapshot too, unless it is given an owner."""
        found = self.describe(call, SNAPSHOT, "Snapshots")
        for member in ("OwnerIds", "RestorableByUserIds"):
            if {"self", self.world.account}.isdisjoint(call.params.get(member) or ["self"]):
                return {"Snapshots": []}
        return found

    def delete_snapshot(self, call: Call) -> Shape:
        self.get(call, SNAPSHOT)
        raise AwsError(
            "InvalidParameterValue",
            "This snapshot is managed by the AWS Backup service and cannot be deleted via EC2 "
            "APIs. If you wish to delete this snapshot, please do so via the Backup console.",
        )
