"""EFS: file systems, mount targets and access points."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from . import files, policy
from .call import AwsError, Call, Shape
from .clock import Span
from .service import Resource, Service
from .world import World, new_id

FILE_SYSTEM, MOUNT_TARGET, ACCESS_POINT = "FileSystem", "MountTarget", "AccessPoint"
PREFIXES = {FILE_SYSTEM: "fs", MOUNT_TARGET: "fsmt", ACCESS_POINT: "fsap"}
NOUNS = {FILE_SYSTEM: "file-system", MOUNT_TARGET: "mount-target", ACCESS_POINT: "access-point"}
CREATE: dict[str, Span] = {FILE_SYSTEM: (10, 14), MOUNT_TARGET: (80, 88), ACCESS_POINT: (1, 5)}
DELETE: dict[str, Span] = {FILE_SYSTEM: (5, 15), MOUNT_TARGET: (10, 60), ACCESS_POINT: (1, 5)}
EMPTY_SIZE = 6144
METERED_EVERY = 3600


@dataclass
class Item:
    kind: str
    region: str
    id: str
    shape: Shape
    """As its Describe call gives it."""
    extras: Shape = field(default_factory=dict)
    """What has calls of its own: the policies, and a mount target's groups."""


class Efs(Service):
    name = "efs"
    quotas = {"efs.file_systems": 1000}

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._items: dict[str, Item] = {}
        self._tokens_used: set[tuple[str, str]] = set()

    def _every(self, call: Call, kind: str, **members: object) -> list[Item]:
        return [
            item
            for item in self._items.values()
            if (item.kind, item.region) == (kind, call.region)
            and all(item.shape.get(name) == value for name, value in members.items())
        ]

    def _get(self, call: Call, kind: str, member: str = "") -> Item:
        id = call.params[member or f"{kind}Id"].rpartition("/")[2]
        item = self._items.get(id)
        here = item and (item.kind, item.region) == (kind, call.region)
        if not (item and here and self.world.visible(call, id)):
            raise AwsError(f"{kind}NotFound", f"{NOUNS[kind]} '{id}' does not exist.")
        return item

    def _available(self, call: Call) -> Item:
        system = self._get(call, FILE_SYSTEM)
        if (state := system.shape["LifeCycleState"]) != "available":
            message = f"File system '{system.id}' is {state}, and must be available."
            raise AwsError("IncorrectFileSystemLifeCycleState", message)
        return system

    def _add(self, call: Call, kind: str, shape: Shape) -> Item:
        id = new_id(PREFIXES[kind])
        shape |= {f"{kind}Id": id, "OwnerId": self.world.account, "LifeCycleState": "creating"}
        if kind != MOUNT_TARGET:
            arn = self.world.arn("elasticfilesystem", call.region, f"{NOUNS[kind]}/{id}")
            shape[f"{kind}Arn"] = arn
            _set_tags(shape, call.params.get("Tags", []))
        self._items[id] = Item(kind, call.region, id, shape)
        self.world.created(id)

        def finish() -> None:
            if shape["LifeCycleState"] == "creating":
                shape["LifeCycleState"] = "available"
                self.world.revisions["efs"] += 1

        self.world.after(f"efs.{kind}.create", CREATE[kind], finish)
        return self._items[id]

    def _delete(self, item: Item, then: Callable[[], object] = lambda: None) -> Shape:
        def finish() -> None:
            del self._items[item.id]
            files.remove(self.world, item.id)
            self.world.revisions["efs"] += 1
            then()

        if item.shape["LifeCycleState"] != "deleting":
            item.shape["LifeCycleState"] = "deleting"
            self.world.after(f"efs.{item.kind}.delete", DELETE[item.kind], finish)
        return {}

    def _describe(self, call: Call, kind: str, items: list[Item]) -> Shape:
        asked, given, limit = ("Marker", "NextMarker", "MaxItems")
        if kind == ACCESS_POINT:
            asked, given, limit = ("NextToken", "NextToken", "MaxResults")
        page, token = self.world.page(
            call,
            (item for item in items if self.world.visible(call, item.id)),
            lambda item: item.id,
            token=call.params.get(asked),
            limit=call.params.get(limit),
            bad_token="BadRequest",
        )
        return {f"{kind}s": [item.shape for item in page], given: token}

    def create_file_system(self, call: Call) -> Shape:
        params = call.params
        for same in self._every(call, FILE_SYSTEM, CreationToken=params["CreationToken"]):
            message = f"File system '{same.id}' already exists with that creation token"
            raise AwsError("FileSystemAlreadyExists", message, fields={"FileSystemId": same.id})
        if len(self._every(call, FILE_SYSTEM)) >= self.world.quota("efs.file_systems"):
            message = "The maximum number of file systems has been reached."
            raise AwsError("FileSystemLimitExceeded", message)
        shape = {
            "CreationToken": params["CreationToken"],
            "CreationTime": self.world.clock.now(),
            "Encrypted": params.get("Encrypted", False),
            "KmsKeyId": self._key(call),
            "PerformanceMode": params.get("PerformanceMode", "generalPurpose"),
            "ThroughputMode": params.get("ThroughputMode", "bursting"),
            "NumberOfMountTargets": 0,
            "SizeInBytes": {"Value": EMPTY_SIZE, "Timestamp": self.world.clock.now()},
        }
        item = self._add(call, FILE_SYSTEM, shape)
        self._tokens_used.add((call.region, params["CreationToken"]))
        if params.get("Backup"):
            item.extras["BackupPolicy"] = {"Status": "ENABLED"}
        return item.shape

    def _key(self, call: Call) -> str | None:
        if "KmsKeyId" not in call.params and not call.params.get("Encrypted"):
            return None
        if not call.params.get("Encrypted"):
            raise AwsError("BadRequest", "KmsKeyId needs Encrypted to be true.")
        try:
            given = call.params.get("KmsKeyId", "alias/aws/elasticfilesystem")
            found = self.world.call("kms", "DescribeKey", call.region, KeyId=given)
        except AwsError as error:
            raise AwsError("BadRequest", error.message) from None
        key = found["KeyMetadata"]
        usable = (key["KeyState"], key["KeySpec"]) == ("Enabled", "SYMMETRIC_DEFAULT")
        if not usable or not (key["KeyManager"] == "AWS" or self.world.visible(call, key["Arn"])):
            raise AwsError("BadRequest", f"The key {key['Arn']} cannot be used.")
        return str(key["Arn"])

    def update_file_system(self, call: Call) -> Shape:
        shape, mode = self._available(call).shape, call.params.get("ThroughputMode")
        if mode == "provisioned" or "ProvisionedThroughputInMibps" in call.params:
            raise self.world.unsupported("provisioned throughput")
        # That a change to the present mode is refused is only reported.
        if mode in (None, shape["ThroughputMode"]):
            message = "The file system won't be updated: it has the requested throughput mode."
            raise AwsError("BadRequest", message)
        if (mode, shape["PerformanceMode"]) == ("elastic", "maxIO"):
            raise AwsError("BadRequest", "Elastic throughput is not supported with maxIO.")
        shape.update(ThroughputMode=mode, LifeCycleState="updating")

        def finish() -> None:
            if shape["LifeCycleState"] == "updating":
                shape["LifeCycleState"] = "available"
                self.world.revisions["efs"] += 1

        self.world.after("efs.FileSystem.update", (5, 30), finish)
        return shape

    def _meter(self, system: Item) -> None:
        """The API's reference promises the true size only after hours without a change."""
        size, clock = system.shape["SizeInBytes"], self.world.clock
        is_fresh = clock.now() < size["Timestamp"] + clock.scale(METERED_EVERY)
        if not (is_fresh and self.world.settings.worst_case):
            # Each entry has 2 KiB of metadata, and its data in blocks of 4 KiB.
            entries = files.entries(files.folder(self.world, system.id))
            used = sum(2048 + 4096 * max(1, -(-each.st_size // 4096)) for _, each in entries)
            size.update(Value=EMPTY_SIZE + used, Timestamp=clock.now())

    def describe_file_systems(self, call: Call) -> Shape:
        for system in self._every(call, FILE_SYSTEM):
            self._meter(system)
        if "FileSystemId" in call.params:
            return self._describe(call, FILE_SYSTEM, [self._get(call, FILE_SYSTEM)])
        wanted = {name: value for name, value in call.params.items() if name == "CreationToken"}
        found = self._every(call, FILE_SYSTEM, **wanted)
        if not found and (call.region, wanted.get("CreationToken")) in self._tokens_used:
            raise AwsError("FileSystemNotFound", "The file system does not exist.")
        return self._describe(call, FILE_SYSTEM, found)

    def delete_file_system(self, call: Call) -> Shape:
        system = self._get(call, FILE_SYSTEM)
        if system.shape["NumberOfMountTargets"]:
            message = f"File system '{system.id}' has mount targets created in it."
            raise AwsError("FileSystemInUse", message)
        # The user guide's rule, which is stricter than the API reference's.
        if self._every(call, ACCESS_POINT, FileSystemId=system.id):
            raise AwsError("FileSystemInUse", f"File system '{system.id}' has access points.")
        return self._delete(system)

    def create_mount_target(self, call: Call) -> Shape:
        system, subnet_id = self._available(call), call.params["SubnetId"]
        subnet = self._from_ec2(call, "Subnet", "SubnetIds", [subnet_id])[0]
        for other in self._every(call, MOUNT_TARGET, FileSystemId=system.id):
            if other.shape["VpcId"] != subnet["VpcId"]:
                raise AwsError("MountTargetConflict", "the file system is mounted in another VPC")
            if other.shape["AvailabilityZoneId"] == subnet["AvailabilityZoneId"]:
                raise AwsError("MountTargetConflict", "mount target already exists in this AZ")
        if not subnet["AvailableIpAddressCount"]:
            raise AwsError("NoFreeAddressesInSubnet", f"{subnet_id} has no free address.")
        groups = self._groups(call, subnet["VpcId"])
        interface = self.world.call(
            "ec2",
            "CreateNetworkInterface",
            call.region,
            SubnetId=subnet_id,
            Description=f"EFS mount target for {system.id}",
            InterfaceType="efs",
            RequesterId="amazon-efs",
            **({"Groups": groups} if groups else {}),
        )["NetworkInterface"]
        shape = {
            "FileSystemId": system.id,
            "SubnetId": subnet_id,
            "VpcId": subnet["VpcId"],
            "AvailabilityZoneId": subnet["AvailabilityZoneId"],
            "AvailabilityZoneName": subnet["AvailabilityZone"],
            "IpAddress": interface["PrivateIpAddress"],
            "NetworkInterfaceId": interface["NetworkInterfaceId"],
        }
        item = self._add(call, MOUNT_TARGET, shape)
        item.extras["SecurityGroups"] = [group["GroupId"] for group in interface["Groups"]]
        system.shape["NumberOfMountTargets"] += 1
        return item.shape

    def _from_ec2(self, call: Call, kind: str, member: str, ids: list[str]) -> list[Shape]:
        try:
            found = self.world.call("ec2", f"Describe{kind}s", call.region, **{member: ids})
        except AwsError:
            found = {}
        if not found or not all(self.world.visible(call, id) for id in ids):
            raise AwsError(f"{kind}NotFound", f"One of {', '.join(ids)} does not exist.")
        return list(found[f"{kind}s"])

    def _groups(self, call: Call, vpc_id: str) -> list[str]:
        ids: list[str] = call.params.get("SecurityGroups", [])
        groups = self._from_ec2(call, "SecurityGroup", "GroupIds", ids) if ids else []
        if any(group["VpcId"] != vpc_id for group in groups):
            raise AwsError("SecurityGroupNotFound", f"A security group is not in {vpc_id}.")
        return ids

    def describe_mount_targets(self, call: Call) -> Shape:
        if "MountTargetId" in call.params:
            return self._describe(call, MOUNT_TARGET, [self._get(call, MOUNT_TARGET)])
        if "FileSystemId" not in call.params:
            raise AwsError("BadRequest", "A file system ID or a mount target ID is required.")
        id = self._get(call, FILE_SYSTEM).id
        return self._describe(call, MOUNT_TARGET, self._every(call, MOUNT_TARGET, FileSystemId=id))

    def _settled_target(self, call: Call) -> Item:
        item = self._get(call, MOUNT_TARGET)
        if item.shape["LifeCycleState"] == "deleting":
            raise AwsError("IncorrectMountTargetState", f"Mount target '{item.id}' is deleting.")
        return item

    def describe_mount_target_security_groups(self, call: Call) -> Shape:
        return self._settled_target(call).extras

    def modify_mount_target_security_groups(self, call: Call) -> Shape:
        item = self._settled_target(call)
        groups, id = self._groups(call, item.shape["VpcId"]), item.shape["NetworkInterfaceId"]
        operation = "ModifyNetworkInterfaceAttribute"
        self.world.call("ec2", operation, call.region, NetworkInterfaceId=id, Groups=groups)
        item.extras["SecurityGroups"] = groups
        return {}

    def delete_mount_target(self, call: Call) -> Shape:
        item = self._get(call, MOUNT_TARGET)

        def release() -> None:
            self._items[item.shape["FileSystemId"]].shape["NumberOfMountTargets"] -= 1
            id = item.shape["NetworkInterfaceId"]
            self.world.call("ec2", "DeleteNetworkInterface", item.region, NetworkInterfaceId=id)

        return self._delete(item, release)

    def create_access_point(self, call: Call) -> Shape:
        system = self._available(call)
        for same in self._every(call, ACCESS_POINT, ClientToken=call.params["ClientToken"]):
            message = f"Access point '{same.id}' already exists with that client token"
            raise AwsError("AccessPointAlreadyExists", message, fields={"AccessPointId": same.id})
        shape = {"RootDirectory": {"Path": "/"}} | call.params | {"FileSystemId": system.id}
        return self._add(call, ACCESS_POINT, shape | {"Tags": []}).shape

    def describe_access_points(self, call: Call) -> Shape:
        if "AccessPointId" in call.params:
            return self._describe(call, ACCESS_POINT, [self._get(call, ACCESS_POINT)])
        wanted = {}
        if "FileSystemId" in call.params:
            wanted["FileSystemId"] = self._get(call, FILE_SYSTEM).id
        return self._describe(call, ACCESS_POINT, self._every(call, ACCESS_POINT, **wanted))

    def delete_access_point(self, call: Call) -> Shape:
        return self._delete(self._get(call, ACCESS_POINT))

    def put_file_system_policy(self, call: Call) -> Shape:
        system = self._available(call)
        try:
            policy.check(self.world, call, call.params["Policy"])
        except policy.Malformed as error:
            raise AwsError("InvalidPolicyException", str(error)) from None
        system.extras["Policy"] = call.params["Policy"]
        return self.describe_file_system_policy(call)

    def describe_file_system_policy(self, call: Call) -> Shape:
        return {"FileSystemId": self._get(call, FILE_SYSTEM).id} | self._policy(call, "Policy")

    def delete_file_system_policy(self, call: Call) -> Shape:
        self._available(call).extras.pop("Policy", None)
        return {}

    def put_backup_policy(self, call: Call) -> Shape:
        self._available(call).extras["BackupPolicy"] = call.params["BackupPolicy"]
        return self.describe_backup_policy(call)

    def describe_backup_policy(self, call: Call) -> Shape:
        return self._policy(call, "BackupPolicy")

    def put_lifecycle_configuration(self, call: Call) -> Shape:
        self._available(call).extras["LifecyclePolicies"] = call.params["LifecyclePolicies"]
        return self.describe_lifecycle_configuration(call)

    def describe_lifecycle_configuration(self, call: Call) -> Shape:
        extras = self._get(call, FILE_SYSTEM).extras
        return {"LifecyclePolicies": extras.get("LifecyclePolicies", [])}

    def _policy(self, call: Call, member: str) -> Shape:
        system = self._get(call, FILE_SYSTEM)
        if member not in system.extras:
            raise AwsError("PolicyNotFound", f"File system '{system.id}' has no such policy.")
        return {member: system.extras[member]}

    def _tagged(self, call: Call) -> Shape:
        kind = ACCESS_POINT if "fsap-" in call.params["ResourceId"] else FILE_SYSTEM
        return self._get(call, kind, "ResourceId").shape

    def tag_resource(self, call: Call) -> Shape:
        _set_tags(self._tagged(call), call.params["Tags"])
        return {}

    def untag_resource(self, call: Call) -> Shape:
        shape = self._tagged(call)
        shape["Tags"] = [tag for tag in shape["Tags"] if tag["Key"] not in call.params["TagKeys"]]
        _set_tags(shape, [])
        return {}

    def list_tags_for_resource(self, call: Call) -> Shape:
        page, token = self.world.page(
            call,
            self._tagged(call)["Tags"],
            lambda tag: str(tag["Key"]),
            token=call.params.get("NextToken"),
            limit=call.params.get("MaxResults"),
            bad_token="BadRequest",
        )
        return {"Tags": page, "NextToken": token}

    def age(self, seconds: float) -> None:
        for item in self._items.values():
            if item.kind == FILE_SYSTEM:
                item.shape["CreationTime"] -= seconds
                item.shape["SizeInBytes"]["Timestamp"] -= seconds

    def inventory(self) -> Iterator[Resource]:
        for item in self._items.values():
            yield Resource("efs", NOUNS[item.kind], item.region, item.id)


def _set_tags(shape: Shape, new: list[Shape]) -> None:
    tags = {tag["Key"]: tag["Value"] for tag in (*shape.get("Tags", ()), *new)}
    if len(tags) > 50:
        raise AwsError("BadRequest", "A resource may have at most 50 tags.")
    shape["Tags"] = [{"Key": key, "Value": value} for key, value in tags.items()]
    shape["Name"] = tags.get("Name")
