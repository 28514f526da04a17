"""What a deleted cluster's backups keep on purpose, and the calls that would harm a backup."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime

from ..call import Call, Origin
from ..s3.lifecycle import expiries
from ..s3.service import S3
from ..service import Resource
from ..world import World
from .model import Point
from .store import Store

CLUSTER_TAG = "eks-broker:cluster"


def kept(store: Store) -> Iterator[tuple[Resource, date]]:
    world = store.world
    ends: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    by_cluster: defaultdict[str, list[float]] = defaultdict(list)
    for point in store.points.values():
        cluster = point.tags.get(CLUSTER_TAG) or point.vault.tags.get(CLUSTER_TAG, "")
        if point.unexpired and point.delete_at and _is_gone(world, point.vault.region, cluster):
            by_cluster[cluster].append(point.delete_at)
            for needed in _needs(world, point):
                ends[needed].append(point.delete_at)
    for bucket in world.service(S3).buckets.values():
        cluster = bucket.tags.get(CLUSTER_TAG, "")
        if _is_gone(world, bucket.region, cluster):
            ends["s3", bucket.region, bucket.name] = [
                *expiries(bucket).values(),
                *by_cluster[cluster],
            ]
    for name in sorted({service for service, _, _ in ends}):
        for each in world.services[name].inventory():
            if found := ends.get((each.service, each.region, each.id)):
                yield each, datetime.fromtimestamp(max(found), UTC).date()


def _is_gone(world: World, region: str, cluster: str) -> bool:
    return bool(cluster) and cluster not in world.call("eks", "ListClusters", region)["clusters"]


def _needs(world: World, point: Point) -> Iterator[tuple[str, str, str]]:
    """The service, region and id of each, as the inventory has them."""
    region = point.vault.region
    yield "backup", region, point.arn
    yield "backup", region, point.vault.shape["BackupVaultName"]
    yield "iam", "global", point.shape["IamRoleArn"]
    if point.snapshot:
        yield "ec2", region, point.id
    if key := point.shape["EncryptionKeyArn"]:
        yield "kms", region, key.rpartition("/")[2]
        for alias in world.call("kms", "ListAliases", region, KeyId=key)["Aliases"]:
            yield "kms", region, alias["AliasName"]


def watch(store: Store, call: Call) -> None:
    if call.origin is Origin.CLIENT and (harm := next(_harms(store, call), None)):
        store.world.violation(f"{call.operation} on {harm}")


def _harms(store: Store, call: Call) -> Iterator[str]:
    params = call.params
    if call.operation in ("DisableKey", "ScheduleKeyDeletion"):
        id = params["KeyId"].rpartition("/")[2]
        for point in store.points.values():
            if point.unexpired and (point.shape["EncryptionKeyArn"] or "").endswith(f"/{id}"):
                yield f"the KMS key {id}, which encrypts the backup {point.arn}"
    elif call.operation == "DeleteRole":
        name = params["RoleName"]
        for point in store.points.values():
            is_its = point.shape["IamRoleArn"].lower().endswith(f"/{name.lower()}")
            if is_its and point.shape["Status"] != "EXPIRED":
                yield f"{name}, without which the backup {point.arn} cannot be deleted"
    elif call.operation in ("DeleteVolume", "DeleteFileSystem"):
        id = (params.get("VolumeId") or params["FileSystemId"]).rpartition("/")[2]
        for job_id, job in store.backups.items():
            if job.unfinished and job.shape["ResourceArn"].endswith(f"/{id}"):
                yield f"{id}, whose backup job {job_id} is unfinished"
