"""What AWS Backup keeps. Each `shape` is as a Describe or Get call gives it."""

from dataclasses import dataclass, field

from ..call import Shape
from ..tags import Tags, by_key


@dataclass(eq=False)
class Vault:
    region: str
    arn: str
    shape: Shape
    tags: Tags
    policy: str | None = None


@dataclass
class Plan:
    region: str
    arn: str
    shape: Shape
    given: Shape
    """The plan as its caller wrote it, without defaults."""
    tags: Tags
    selections: dict[str, Shape] = field(default_factory=dict)


@dataclass
class Point:
    """A recovery point."""

    arn: str
    vault: Vault
    shape: Shape
    source_tags: Tags
    """Those of the volume or file system when it was backed up."""
    own_tags: Tags
    snapshot: Shape | None = None
    """In EC2's own table, for EBS."""

    @property
    def id(self) -> str:
        """Also names the folder of its files."""
        return self.arn.replace("/", ":").rpartition(":")[2]

    @property
    def tags(self) -> Tags:
        return by_key(self.snapshot["Tags"]) if self.snapshot else self.own_tags

    @property
    def unexpired(self) -> bool:
        return self.shape["Status"] in ("CREATING", "COMPLETED")

    @property
    def delete_at(self) -> float | None:
        when: float | None = self.shape["CalculatedLifecycle"].get("DeleteAt")
        return when


@dataclass
class BackupJob:
    region: str
    shape: Shape
    tags: Tags
    """Those that its recovery point gets, besides the resource's."""
    point: Point | None = None

    @property
    def unfinished(self) -> bool:
        return self.shape["State"] in ("CREATED", "RUNNING")


@dataclass
class RestoreJob:
    region: str
    shape: Shape
    point: Point
    metadata: dict[str, str]
    """With its keys in lower case."""
    copies_tags: bool
    made: str | None = None
    """The id of the file system that it has created."""

    @property
    def unfinished(self) -> bool:
        return self.shape["Status"] in ("PENDING", "RUNNING")


@dataclass(frozen=True)
class Source:
    """A volume or a file system."""

    type: str
    """`EBS` or `EFS`."""
    arn: str
    shape: Shape

    @property
    def id(self) -> str:
        return self.arn.rpartition("/")[2]

    @property
    def tags(self) -> Tags:
        return {k: v for k, v in by_key(self.shape["Tags"]).items() if not k.startswith("aws:")}
