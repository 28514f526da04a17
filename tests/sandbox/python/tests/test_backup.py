"""AWS Backup and EBS snapshots. None of these needs a cluster."""

from datetime import UTC, datetime, timedelta

import pytest
from backups import ZONE, Vault, system_arn, volume_arn
from clusters import document, file_system, role, unique
from conftest import Sandbox, refused, wait_for
from test_authorization import OURS, Caller, allow

from eks_sandbox.backup import cron

INVALID = "InvalidParameterValueException"
GONE = {"eks-broker:cluster": "gone"}


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"), "--speed", "400")
    yield sandbox
    sandbox.stop()


@pytest.fixture
def vault(fast):
    fast.control("POST", "starting-state")
    yield Vault(fast)
    assert fast.control("GET", "violations") == []


def violations(sandbox):
    found = sandbox.control("GET", "violations")
    sandbox.control("DELETE", "violations")
    return " ".join(found)


def new_key(sandbox):
    return sandbox.client("kms").create_key()["KeyMetadata"]["Arn"]


def test_a_missing_vault_is_denied_and_a_new_one_needs_its_key(fast, vault):
    with refused("AccessDeniedException", "Insufficient privileges"):
        vault.backup.describe_backup_vault(BackupVaultName="missing")
    with refused("AlreadyExistsException"):
        vault.backup.create_backup_vault(**vault.named)
    key = fast.client("kms").describe_key(KeyId="alias/aws/backup")["KeyMetadata"]
    assert key["KeyManager"] == "AWS"
    assert vault.backup.describe_backup_vault(**vault.named)["EncryptionKeyArn"] == key["Arn"]
    assert "kms" not in {each["service"] for each in fast.control("GET", "leftovers")}

    caller = Caller(fast, allow("backup:CreateBackupVault"))
    via = {"StringEquals": {"kms:ViaService": "backup.us-west-2.amazonaws.com"}}
    request = {"BackupVaultName": unique("v"), "BackupVaultTags": GONE, "CreatorRequestId": "a"}
    for words, statement in (
        ("backup:TagResource", allow("backup:TagResource")),
        ("MountCapsule", allow("backup-storage:MountCapsule")),
        ("kms:DescribeKey", allow("kms:*", key["Arn"], via)),
    ):
        with refused("AccessDeniedException", words):
            caller.client("backup").create_backup_vault(**request)
        caller.grant(statement)
    arn = caller.client("backup").create_backup_vault(**request)["BackupVaultArn"]
    assert caller.client("backup").create_backup_vault(**request)["BackupVaultArn"] == arn
    vault.backup.tag_resource(ResourceArn=arn, Tags={"a": "b"})
    vault.backup.untag_resource(ResourceArn=arn, TagKeyList=list(GONE))
    assert vault.backup.list_tags(ResourceArn=arn)["Tags"] == {"a": "b"}
    assert arn in str(vault.backup.list_backup_vaults()["BackupVaultList"])


def test_plans_and_selections_are_checked(fast, vault):
    backup = vault.backup
    for rule in (
        {"ScheduleExpression": "cron(0 5 * * * *)"},
        {"StartWindowMinutes": 59},
        {"StartWindowMinutes": 60, "CompletionWindowMinutes": 61},
        {"Lifecycle": {"DeleteAfterDays": 0}},
    ):
        with refused(INVALID):
            backup.create_backup_plan(**vault.plan_request(**rule))
    caller = Caller(fast, allow("backup:*"))
    plan = caller.client("backup").create_backup_plan(**vault.plan_request())["BackupPlanId"]
    with refused("AlreadyExistsException"):
        backup.create_backup_plan(**vault.plan_request())
    backup.update_backup_plan(BackupPlanId=plan, **vault.plan_request(RuleName="other"))
    (rule,) = backup.get_backup_plan(BackupPlanId=plan)["BackupPlan"]["Rules"]
    assert (rule["RuleName"], rule["StartWindowMinutes"]) == ("other", 480)
    assert vault.name in str(backup.list_backup_plans()["BackupPlansList"])

    everything = {"SelectionName": "a", "IamRoleArn": vault.role, "Resources": ["*"]}
    with refused("AccessDeniedException", "iam:PassRole"):
        caller.client("backup").create_backup_selection(
            BackupPlanId=plan, BackupSelection=everything
        )
    bare_key = {"StringEquals": [{"ConditionKey": "team", "ConditionValue": "a"}]}
    for words, selection in (
        ("must be non-empty", {"Resources": []}),
        ("Invalid ARN", {"Resources": ["arn:aws:s3:::*-logs"]}),
        ("aws:ResourceTag/", {"Conditions": bare_key}),
        ("cannot be assumed", {"IamRoleArn": role(fast, "ec2.amazonaws.com")}),
        ("tag:GetResources", {"IamRoleArn": role(fast, "backup.amazonaws.com")}),
    ):
        with refused(INVALID, words):
            vault.select(plan, **everything | selection)
    ids = {"BackupPlanId": plan, "SelectionId": vault.select(plan, **everything)}
    assert backup.get_backup_selection(**ids)["BackupSelection"]["NotResources"] == []
    assert len(backup.list_backup_selections(BackupPlanId=plan)["BackupSelectionsList"]) == 1
    with refused("InvalidRequestException"):
        backup.delete_backup_plan(BackupPlanId=plan)
    backup.delete_backup_selection(**ids)
    backup.delete_backup_plan(BackupPlanId=plan)


def test_a_schedule_is_due_in_its_own_zone():
    monday = datetime(2026, 7, 6, 12, tzinfo=UTC)
    due = cron.parse("cron(30 1 ? * MON-FRI *)", "America/New_York").last_due(monday.timestamp())
    assert due == monday.replace(hour=5, minute=30).timestamp()
    assert cron.parse("cron(0 5 ? * 1 *)", "UTC").last_due(monday.timestamp()) is None


def test_an_ebs_backup_is_a_snapshot_that_only_aws_backup_deletes(fast, vault):
    key, backup = new_key(fast), vault.backup
    arn = volume_arn(vault.volume({"team": "a"}, Encrypted=True, KmsKeyId=key))
    request = {"IdempotencyToken": "once", "RecoveryPointTags": {"why": "test"}}
    first, second = vault.start(arn, **request), vault.start(arn)
    assert "RecoveryPointArn" not in first
    assert vault.start(arn, **request)["BackupJobId"] == first["BackupJobId"]
    wait_for(vault.points)
    assert [each["Status"] for each in vault.points()].count("CREATING") <= 1
    point, other = (vault.ended(job)["RecoveryPointArn"] for job in (first, second))
    assert point.startswith("arn:aws:ec2:us-west-2::snapshot/snap-")
    id = point.rpartition("/")[2]
    (snapshot,) = vault.ec2.describe_snapshots(SnapshotIds=[id])["Snapshots"]
    assert (snapshot["State"], snapshot["KmsKeyId"]) == ("completed", key)
    assert {tag["Key"] for tag in snapshot["Tags"]} == {"team", "why", "aws:backup:source-resource"}
    with refused("InvalidParameterValue", "managed by the AWS Backup service"):
        vault.ec2.delete_snapshot(SnapshotId=id)
    with refused(INVALID):
        backup.list_tags(ResourceArn=point)
    with refused("InvalidRequestException"):
        backup.delete_backup_vault(**vault.named)

    deny = {"Effect": "Deny", "Principal": "*", "Resource": "*"}
    with refused(INVALID):
        backup.put_backup_vault_access_policy(
            **vault.named, Policy=document(**deny, Action="backup:Delete*")
        )
    backup.put_backup_vault_access_policy(
        **vault.named, Policy=document(**deny, Action="backup:DeleteRecoveryPoint")
    )
    with refused("AccessDeniedException", "explicit deny in a resource-based policy"):
        backup.delete_recovery_point(**vault.named, RecoveryPointArn=point)
    backup.delete_backup_vault_access_policy(**vault.named)
    with refused("ResourceNotFoundException"):
        backup.get_backup_vault_access_policy(**vault.named)
    backup.delete_recovery_point(**vault.named, RecoveryPointArn=point)
    wait_for(lambda: len(vault.points()) == 1)
    with refused("InvalidSnapshot.NotFound"):
        vault.ec2.describe_snapshots(SnapshotIds=[id])

    fast.client("kms").disable_key(KeyId=key)
    assert "DisableKey on the KMS key" in violations(fast)
    iam, name = fast.client("iam"), {"RoleName": vault.role.rpartition("/")[2]}
    for each in iam.list_attached_role_policies(**name)["AttachedPolicies"]:
        iam.detach_role_policy(**name, PolicyArn=each["PolicyArn"])
    iam.delete_role(**name)
    assert "DeleteRole on" in violations(fast)
    backup.delete_recovery_point(**vault.named, RecoveryPointArn=other)
    named = {**vault.named, "RecoveryPointArn": other}
    wait_for(lambda: backup.describe_recovery_point(**named)["Status"] == "EXPIRED")


def test_a_job_fails_for_its_role_or_on_request(fast, vault):
    id = vault.volume()

    def failure(**settings):
        job = vault.ended(vault.start(volume_arn(id), **settings))
        assert job["State"] == "FAILED"
        return job["StatusMessage"]

    assert "cannot be assumed" in failure(IamRoleArn=role(fast, "ec2.amazonaws.com"))
    staged = {"job": "backup", "resource_type": "EBS", "message": "On purpose"}
    fast.control("POST", "backup/failures", staged)
    assert failure() == "On purpose"
    fast.control("DELETE", "backup/failures")
    fast.client("iam").put_role_permissions_boundary(
        RoleName=vault.role.rpartition("/")[2],
        PermissionsBoundary="arn:aws:iam::aws:policy/ReadOnlyAccess",
    )
    assert "no permissions boundary allows the ec2:CreateSnapshot" in failure()
    assert vault.points() == []


def test_deleting_what_a_job_still_needs_is_a_violation(fast, vault):
    id = vault.volume()
    # They run in turn, so the last is unfinished for some time.
    jobs = [vault.start(volume_arn(id)) for _ in range(8)]
    vault.ec2.delete_volume(VolumeId=id)
    assert "is unfinished" in violations(fast)
    assert "FAILED" in [vault.ended(job)["State"] for job in jobs]


def test_a_volume_from_a_snapshot_vanishes_without_rights_to_both_keys(fast, vault):
    old, new = new_key(fast), new_key(fast)
    point = vault.back_up(volume_arn(vault.volume(Encrypted=True, KmsKeyId=old)))
    request = {"AvailabilityZone": ZONE, "SnapshotId": point.rpartition("/")[2]}
    with refused("InvalidParameterValue"):
        vault.ec2.create_volume(**request, Size=1)
    assert vault.settled(vault.ec2.create_volume(**request)["VolumeId"])["KmsKeyId"] == old

    request |= {"Encrypted": True, "KmsKeyId": new}
    caller = Caller(fast, allow("ec2:CreateVolume", volume_arn("*")))
    ec2, via = caller.client("ec2"), {"StringLike": {"kms:ViaService": "ec2.*.amazonaws.com"}}
    with refused("UnauthorizedOperation", point):
        ec2.create_volume(**request)
    caller.grant(allow("ec2:CreateVolume", point), allow("kms:*", new, via))
    assert vault.settled(ec2.create_volume(**request)["VolumeId"]) is None
    caller.grant(allow("kms:*", old, via))
    made = vault.settled(ec2.create_volume(**request)["VolumeId"])
    assert (made["Size"], made["KmsKeyId"], made.get("Tags", [])) == (2, new, [])


def test_an_efs_restore_makes_a_bare_file_system_and_tags_it_last(fast, vault):
    efs, source = fast.client("efs"), file_system(fast)
    efs.tag_resource(ResourceId=source, Tags=OURS)
    point = vault.back_up(system_arn(source), RecoveryPointTags={"why": "test"})
    assert vault.backup.list_tags(ResourceArn=point)["Tags"] == {"team": "a", "why": "test"}
    for metadata in (
        {"CreationToken": None},
        {"Encrypted": "true"},
        {"ThroughputMode": "elastic"},
        {"newFileSystem": "false", "file-system-id": file_system(fast)},
    ):
        with refused(INVALID):
            vault.start_restore(point, **metadata)

    key = fast.client("kms").describe_key(KeyId="alias/aws/elasticfilesystem")["KeyMetadata"]
    token = {"CreationToken": unique("fs")}
    job = vault.start_restore(point, **token, Encrypted="true", KmsKeyId=key["Arn"])
    (early,) = wait_for(lambda: efs.describe_file_systems(**token)["FileSystems"])
    status = vault.backup.describe_restore_job(RestoreJobId=job)["Status"]
    assert early["Tags"] == [] or status == "COMPLETED"
    assert vault.restored(job)["CreatedResourceArn"] == early["FileSystemArn"]
    (made,) = efs.describe_file_systems(**token)["FileSystems"]
    assert (made["Tags"], made["ThroughputMode"], early["SizeInBytes"]["Value"]) == (
        OURS,
        "bursting",
        6144,
    )
    named = {"FileSystemId": made["FileSystemId"]}
    with refused("BadRequest"):
        efs.update_file_system(**named, ThroughputMode="bursting")
    assert efs.update_file_system(**named, ThroughputMode="elastic")["LifeCycleState"] == "updating"
    assert "already exists" in vault.restored(vault.start_restore(point, **token))["StatusMessage"]

    in_place = {"newFileSystem": "false", "file-system-id": source}
    assert vault.restored(vault.start_restore(point, **in_place))["Status"] == "COMPLETED"
    fast.control("POST", "backup/failures", {"job": "restore", "message": "On purpose"})
    assert vault.restored(vault.start_restore(point))["StatusMessage"] == "On purpose"
    fast.control("DELETE", "backup/failures")


def test_days_run_plans_and_what_a_gone_cluster_keeps_expires(new_sandbox):
    sandbox = new_sandbox("--speed", "400")
    vault, key, s3 = Vault(sandbox, **GONE), new_key(sandbox), sandbox.client("s3")
    sandbox.client("kms").create_alias(AliasName="alias/storage", TargetKeyId=key)
    ours, other = vault.volume(GONE, Encrypted=True, KmsKeyId=key), vault.volume()
    request = vault.plan_request(Lifecycle={"DeleteAfterDays": 3})
    plan = vault.backup.create_backup_plan(**request)["BackupPlanId"]
    tagged = {"ConditionKey": "aws:ResourceTag/eks-broker:cluster", "ConditionValue": "gone"}
    selection = vault.select(
        plan, Resources=["arn:aws:ec2:*:*:volume/*"], Conditions={"StringEquals": [tagged]}
    )
    tags = [{"Key": "eks-broker:cluster", "Value": "gone"}]
    settings = {"LocationConstraint": "us-west-2", "Tags": tags}
    s3.create_bucket(Bucket="kept", CreateBucketConfiguration=settings)
    rule = {"Status": "Enabled", "Filter": {"Prefix": "daily/"}, "Expiration": {"Days": 8}}
    s3.put_bucket_lifecycle_configuration(Bucket="kept", LifecycleConfiguration={"Rules": [rule]})
    s3.put_object(Bucket="kept", Key="daily/a")

    def after(days, **more):
        sandbox.control("POST", "backup/days", {"days": days, **more})
        return [
            {each["kind"] for each in sandbox.control("GET", route)}
            for route in ("kept", "leftovers")
        ]

    kept, left = after(5)
    assert kept == {"recovery-point", "snapshot", "vault", "role", "key", "alias", "bucket"}
    assert left == {"plan", "selection", "volume"}
    points, now = vault.points(), datetime.now(UTC)
    assert sorted((now - each["CreationDate"]).days for each in points) == [0, 1, 2]
    for each in points:
        assert (each["ResourceArn"], each["CreatedBy"]["BackupPlanId"]) == (volume_arn(ours), plan)
        assert each["CalculatedLifecycle"]["DeleteAt"] - each["CreationDate"] == timedelta(3)
        assert each["CreationDate"].astimezone(UTC).hour == 5
    recent = {"ByBackupVaultName": vault.name, "ByCreatedAfter": now - timedelta(2)}
    assert len(vault.backup.list_backup_jobs(**recent)["BackupJobs"]) == 2
    assert (now - vault.settled(other)["CreateTime"]).days == 5

    assert after(3, schedule=False)[0] == {"bucket"}
    vault.backup.delete_backup_selection(BackupPlanId=plan, SelectionId=selection)
    assert after(1) == [set(), {"plan", "volume", "vault", "role", "key", "alias", "bucket"}]
    after(30)
    assert vault.backup.list_backup_jobs()["BackupJobs"] == []
    sandbox.control("POST", "backup/days", {"days": 0}, status=400)
    assert sandbox.control("GET", "violations") == []
