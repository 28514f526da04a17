"""Restore jobs, for EFS. The source is the AWS Backup Developer Guide, restoring-efs."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from .. import files
from ..call import AwsError, Call, Shape
from ..tags import as_pairs
from . import rights
from .jobs import HISTORY, Jobs
from .model import Point, RestoreJob, Source
from .store import invalid, not_found

_FOR_A_NEW_SYSTEM = ("creationtoken", "encrypted", "performancemode")
_KEYS = (*_FOR_A_NEW_SYSTEM, "kmskeyid", "file-system-id", "newfilesystem", "aws:backup:request-id")
_NOT_SIMULATED = ("itemstorestore", "singleazfilesystem", "availabilityzonename")


class Restores(Jobs):
    def start_restore_job(self, call: Call) -> Shape:
        return self.once(call, self._start_restore)

    def _start_restore(self, call: Call) -> Shape:
        params, arn = call.params, call.params["RecoveryPointArn"]
        point = self.points.get(arn)
        if not point or point.vault.region != call.region:
            raise not_found(f"Recovery point {arn}")
        if point.snapshot:
            raise self.world.unsupported("restore jobs for EBS")
        if params.get("ResourceType", "EFS") != "EFS":
            raise invalid("ResourceType does not match the recovery point.")
        if point.shape["Status"] != "COMPLETED":
            message = f"A recovery point that is {point.shape['Status']} cannot be restored."
            raise AwsError("InvalidRequestException", message)
        if "IamRoleArn" not in params:
            raise AwsError("MissingParameterValueException", "IamRoleArn is required for EFS.")
        self.check_role(call)
        metadata, id = self._metadata(params["Metadata"], point), str(uuid.uuid4()).upper()
        shape = {
            "AccountId": self.world.account,
            "RestoreJobId": id,
            "RecoveryPointArn": arn,
            "RecoveryPointCreationDate": point.shape["CreationDate"],
            "SourceResourceArn": point.shape["ResourceArn"],
            "BackupVaultArn": point.vault.arn,
            "BackupSizeInBytes": point.shape["BackupSizeInBytes"],
            "ResourceType": "EFS",
            "IamRoleArn": params["IamRoleArn"],
            "CreationDate": self.world.clock.now(),
            "Status": "PENDING",
            "PercentDone": "0.00%",
        }
        copies_tags = params.get("CopySourceTagsToRestoredResource", False)
        job = self.restores[id] = RestoreJob(call.region, shape, point, metadata, copies_tags)
        self.world.created(id)
        self.world.after("backup.restore.wait", (5, 30), partial(self.begin_restore, job))
        return {"RestoreJobId": id}

    def _metadata(self, given: dict[str, str], point: Point) -> dict[str, str]:
        """As reported, keys have no case and others are refused. The guide needs all of these."""
        metadata = {key.lower(): value for key, value in given.items()}
        for key in sorted(metadata.keys() - _KEYS):
            if key in _NOT_SIMULATED:
                raise self.world.unsupported(f"the restore metadata {key}")
            raise invalid(f"Restore metadata has the unknown key {key}.")
        for key in metadata.keys() & {"newfilesystem", "encrypted"}:
            metadata[key] = metadata[key].lower()
            if metadata[key] not in ("true", "false"):
                raise invalid(f"The restore metadata {key} must be true or false.")
        is_new, encrypted = (metadata.get(key) == "true" for key in ("newfilesystem", "encrypted"))
        needed = ["newfilesystem", *(_FOR_A_NEW_SYSTEM if is_new else ["file-system-id"])]
        needed += ["kmskeyid"] if is_new and encrypted else []
        if missing := [key for key in needed if not metadata.get(key)]:
            raise invalid(f"Required key(s) [{', '.join(missing)}] missing from restore metadata.")
        if metadata.get("kmskeyid") and not encrypted:
            raise invalid("If KmsKeyId is specified, Encrypted must be set to true.")
        if metadata.get("performancemode") not in (None, "generalPurpose", "maxIO"):
            raise invalid("PerformanceMode must be generalPurpose or maxIO.")
        if len(metadata.get("creationtoken", "")) > 64:
            raise invalid("CreationToken may have at most 64 characters.")
        if not is_new and not point.shape["ResourceArn"].endswith(f"/{metadata['file-system-id']}"):
            raise invalid("file-system-id must be the file system that was backed up.")
        return metadata

    def begin_restore(self, job: RestoreJob) -> None:
        if job.shape["Status"] != "PENDING":
            return
        job.shape["Status"] = "RUNNING"
        if job.metadata["newfilesystem"] == "true" and (problem := self._make_system(job)):
            self._close(job, problem)
        else:
            self.world.after("backup.restore.run", (60, 180), partial(self.end_restore, job))

    def _make_system(self, job: RestoreJob) -> str | None:
        """It has none of the source's settings, policy, mount targets or access points."""
        world, metadata, key = self.world, job.metadata, job.metadata.get("kmskeyid")
        if problem := rights.why_no_new_system(world, job.region, job.shape["IamRoleArn"], key):
            return problem
        try:
            job.made = world.call(
                "efs",
                "CreateFileSystem",
                job.region,
                CreationToken=metadata["creationtoken"],
                PerformanceMode=metadata["performancemode"],
                **({"Encrypted": True, "KmsKeyId": key} if key else {}),
            )["FileSystemId"]
        except AwsError as error:
            return error.message
        return None

    def _destination(self, job: RestoreJob) -> Source | None:
        id = job.made or job.metadata["file-system-id"]
        with suppress(AwsError):
            found = self.world.call("efs", "DescribeFileSystems", job.region, FileSystemId=id)
            (system,) = found["FileSystems"]
            if system["LifeCycleState"] != "deleting":
                return Source("EFS", system["FileSystemArn"], system)
        return None

    def end_restore(self, job: RestoreJob) -> None:
        if job.shape["Status"] != "RUNNING":
            return
        world, role = self.world, job.shape["IamRoleArn"]
        if not (into := self._destination(job)):
            self._close(job, "The file system does not exist.")
            return
        # When the tags arrive is not documented, so they come last.
        tags = job.point.source_tags if job.copies_tags and job.made else {}
        problem = self.staged_failure("restore", "EFS")
        problem = problem or rights.why_no_restore(world, role, job.point, into, tags)
        with suppress(AwsError):
            if not problem:
                self._write_files(job.point, into)
                job.point.shape["LastRestoreTime"] = world.clock.now()
                job.shape.update(CreatedResourceArn=into.arn, PercentDone="100.00%")
                world.call(
                    "efs", "TagResource", job.region, ResourceId=into.id, Tags=as_pairs(tags)
                )
            # Presumed from the managed policy's having this action.
            elif job.made and not rights.why_no_cleanup(world, job.region, role, into):
                world.call("efs", "DeleteFileSystem", job.region, FileSystemId=into.id)
        self._close(job, problem)

    def _write_files(self, point: Point, into: Source) -> None:
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%S-%f000Z")
        target = files.folder(self.world, into.id) / f"aws-backup-restore_{stamp}"
        files.copy(files.folder(self.world, point.id), target)
        # The guide has such a directory for fragments. Its place, and that it is always there,
        # are presumed.
        (target / f"aws-backup-lost+found_{stamp}").mkdir(parents=True)

    def _close(self, job: RestoreJob, problem: str | None) -> None:
        status, now = "FAILED" if problem else "COMPLETED", self.world.clock.now()
        job.shape.update(Status=status, StatusMessage=problem, CompletionDate=now)

    def describe_restore_job(self, call: Call) -> Shape:
        id = call.params["RestoreJobId"]
        job = self.restores.get(id)
        recent = job and job.shape["CreationDate"] > self.world.clock.now() - HISTORY
        if not (job and recent and job.region == call.region and self.world.visible(call, id)):
            raise not_found(f"Restore job {id}")
        return job.shape
