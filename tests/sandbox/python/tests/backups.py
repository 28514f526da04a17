"""A vault and a role, with which to make and restore backups."""

from clusters import role, unique
from conftest import wait_for

POLICIES = [f"service-role/AWSBackupServiceRolePolicyFor{each}" for each in ("Backup", "Restores")]
ZONE = "us-west-2a"


def volume_arn(id):
    return f"arn:aws:ec2:us-west-2:123456789012:volume/{id}"


def system_arn(id):
    return f"arn:aws:elasticfilesystem:us-west-2:123456789012:file-system/{id}"


class Vault:
    def __init__(self, sandbox, **tags):
        self.sandbox, self.name = sandbox, unique("vault")
        self.backup, self.ec2 = sandbox.client("backup"), sandbox.client("ec2")
        self.named = {"BackupVaultName": self.name}
        made = self.backup.create_backup_vault(**self.named, BackupVaultTags=tags)
        self.arn = made["BackupVaultArn"]
        self.role = role(sandbox, "backup.amazonaws.com", *POLICIES)

    def volume(self, tags=None, **settings):
        """Its id, once it is available."""
        pairs = [{"Key": key, "Value": value} for key, value in (tags or {}).items()]
        if pairs:
            settings["TagSpecifications"] = [{"ResourceType": "volume", "Tags": pairs}]
        id = self.ec2.create_volume(**{"AvailabilityZone": ZONE, "Size": 2} | settings)["VolumeId"]
        assert self.settled(id)
        return id

    def settled(self, id):
        """The volume once it is no longer being created, or None if it is gone."""

        def found():
            filters = [{"Name": "volume-id", "Values": [id]}]
            return next(iter(self.ec2.describe_volumes(Filters=filters)["Volumes"]), None)

        wait_for(lambda: (found() or {}).get("State") != "creating")
        return found()

    def start(self, arn, **settings):
        settings = {"IamRoleArn": self.role} | settings
        return self.backup.start_backup_job(**self.named, ResourceArn=arn, **settings)

    def ended(self, started):
        def job():
            return self.backup.describe_backup_job(BackupJobId=started["BackupJobId"])

        wait_for(lambda: "CompletionDate" in job())
        return job()

    def back_up(self, arn, **settings):
        """The recovery point's ARN."""
        job = self.ended(self.start(arn, **settings))
        assert job["State"] == "COMPLETED", job["StatusMessage"]
        return job["RecoveryPointArn"]

    def points(self):
        return self.backup.list_recovery_points_by_backup_vault(**self.named)["RecoveryPoints"]

    def start_restore(self, point, **metadata):
        metadata = {
            "newFileSystem": "true",
            "CreationToken": unique("fs"),
            "Encrypted": "false",
            "PerformanceMode": "generalPurpose",
        } | metadata
        return self.backup.start_restore_job(
            RecoveryPointArn=point,
            IamRoleArn=self.role,
            Metadata={key: value for key, value in metadata.items() if value},
            CopySourceTagsToRestoredResource=True,
        )["RestoreJobId"]

    def restored(self, id):
        wait_for(lambda: "CompletionDate" in self.backup.describe_restore_job(RestoreJobId=id))
        return self.backup.describe_restore_job(RestoreJobId=id)

    def plan_request(self, **rule):
        rule = {"RuleName": "daily", "TargetBackupVaultName": self.name} | rule
        return {"BackupPlan": {"BackupPlanName": self.name, "Rules": [rule]}}

    def select(self, plan, **selection):
        selection = {"SelectionName": "all", "IamRoleArn": self.role} | selection
        made = self.backup.create_backup_selection(BackupPlanId=plan, BackupSelection=selection)
        return made["SelectionId"]
