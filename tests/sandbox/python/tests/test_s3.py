"""S3's buckets and objects."""

import base64
import json

import pytest
from clusters import document, unique
from conftest import refused
from test_authorization import HELD, OURS, Caller, allow

HERE = {"LocationConstraint": "us-west-2"}
SUFFIX = "-123456789012-us-west-2-an"


@pytest.fixture(scope="module")
def s3(sandbox):
    return sandbox.client("s3")


@pytest.fixture
def bucket(s3):
    name = unique("b")
    s3.create_bucket(Bucket=name, CreateBucketConfiguration=HERE)
    return {"Bucket": name}


def test_a_bucket_needs_a_name_and_a_place_that_fit(sandbox, s3):
    name, east = unique("b"), sandbox.client("s3", "us-east-1")
    regional = {"BucketNamespace": "account-regional", "CreateBucketConfiguration": HERE}
    with refused("IllegalLocationConstraintException"):
        s3.create_bucket(Bucket=name)
    with refused("InvalidLocationConstraint"):
        east.create_bucket(
            Bucket=name, CreateBucketConfiguration={"LocationConstraint": "us-east-1"}
        )
    with refused("InvalidNamespaceHeader"):
        s3.create_bucket(Bucket=name, **regional)
    with refused("MissingNamespaceHeader"):
        s3.create_bucket(Bucket=name + SUFFIX, CreateBucketConfiguration=HERE)
    with refused("InvalidBucketName"):
        s3.create_bucket(Bucket="a" * 40 + SUFFIX, **regional)
    s3.create_bucket(Bucket=name + SUFFIX, **regional)
    with refused("BucketAlreadyOwnedByYou"):
        s3.create_bucket(Bucket=name + SUFFIX, **regional)
    east.create_bucket(Bucket=name)
    east.create_bucket(Bucket=name)

    (listed,) = s3.list_buckets(Prefix=name, BucketRegion="us-west-2")["Buckets"]
    assert (listed["Name"], listed["BucketRegion"]) == (name + SUFFIX, "us-west-2")
    with sandbox.settings(page_size=1):
        assert len(list(s3.get_paginator("list_buckets").paginate(Prefix=name))) == 2
    with sandbox.settings(read_lag=1e6):
        s3.create_bucket(Bucket=f"{name}-new", CreateBucketConfiguration=HERE)
        with refused("NoSuchBucket"):
            s3.get_bucket_tagging(Bucket=f"{name}-new")


def test_objects_keep_their_bytes_and_stay_out_of_the_log(sandbox, s3, bucket):
    keys, body = ["a/b c+é%41/", "a/z", "top"], bytes(range(256))
    for key in keys:
        s3.put_object(**bucket, Key=key, Body=body, Metadata={"by": "me"})
    assert sandbox.control("GET", "calls")[-1]["params"]["Body"] == {"size": 256}
    got = s3.get_object(**bucket, Key=keys[0])
    assert (got["Body"].read(), got["Metadata"]) == (body, {"by": "me"})
    asked = {"service": "s3", "operation": "GetObject", "params": bucket | {"Key": "top"}}
    assert base64.b64decode(sandbox.control("POST", "call", asked)["Body"]) == body
    with sandbox.settings(page_size=2):
        pages = list(s3.get_paginator("list_objects_v2").paginate(**bucket))
    assert [[each["Key"] for each in page["Contents"]] for page in pages] == [keys[:2], keys[2:]]
    assert s3.list_objects_v2(**bucket, Delimiter="/")["CommonPrefixes"] == [{"Prefix": "a/"}]
    with refused("BadDigest"):
        s3.put_object(**bucket, Key="top", Body=b"a", ChecksumCRC32="AAAAAA==")
    with refused("PreconditionFailed"):
        s3.put_object(**bucket, Key="top", IfNoneMatch="*")
    with refused("BucketNotEmpty"):
        s3.delete_bucket(**bucket)
    for key in (*keys, "never there"):
        s3.delete_object(**bucket, Key=key)
    with refused("NoSuchKey"):
        s3.get_object(**bucket, Key="top")
    s3.delete_bucket(**bucket)


def test_settings_are_missing_until_put_and_a_put_replaces_all(s3, bucket):
    for code, read in (
        ("NoSuchTagSet", s3.get_bucket_tagging),
        ("NoSuchBucketPolicy", s3.get_bucket_policy),
        ("NoSuchLifecycleConfiguration", s3.get_bucket_lifecycle_configuration),
    ):
        with refused(code):
            read(**bucket)
    for tags in ([{"Key": "old", "Value": ""}], OURS):
        s3.put_bucket_tagging(**bucket, Tagging={"TagSet": tags})
    assert s3.get_bucket_tagging(**bucket)["TagSet"] == OURS
    rule = {"ID": "a", "Status": "Enabled", "Expiration": {"Days": 1}}
    with refused("MalformedXML"):
        s3.put_bucket_lifecycle_configuration(**bucket, LifecycleConfiguration={"Rules": [rule]})
    rules = [rule | {"Filter": {"Prefix": ""}}, rule | {"ID": "b", "Filter": {}}]
    s3.put_bucket_lifecycle_configuration(**bucket, LifecycleConfiguration={"Rules": rules})
    got = s3.get_bucket_lifecycle_configuration(**bucket)
    assert got["Rules"] == rules
    assert got["TransitionDefaultMinimumObjectSize"] == "all_storage_classes_128K"
    s3.delete_bucket_lifecycle(**bucket)
    with refused("MalformedPolicy", "invalid resource"):
        s3.put_bucket_policy(**bucket, Policy=document(Principal="*", Action="s3:*", Resource="*"))


def test_a_new_bucket_has_aws_defaults(sandbox, s3):
    bucket = {"Bucket": unique("b")}
    with refused("404"):
        s3.head_bucket(**bucket)
    with refused("NoSuchBucket"):
        s3.get_bucket_cors(**bucket)
    s3.create_bucket(**bucket, ACL="private", CreateBucketConfiguration=HERE)
    assert s3.head_bucket(**bucket)["BucketRegion"] == "us-west-2"
    assert not sandbox.control("GET", "calls")[-1]["changing"]
    acl = s3.get_bucket_acl(**bucket)
    owner = acl["Owner"] | {"Type": "CanonicalUser"}
    assert acl["Grants"] == [{"Grantee": owner, "Permission": "FULL_CONTROL"}]
    (rule,) = s3.get_bucket_encryption(**bucket)["ServerSideEncryptionConfiguration"]["Rules"]
    assert rule["ApplyServerSideEncryptionByDefault"] == {"SSEAlgorithm": "AES256"}
    assert s3.get_bucket_request_payment(**bucket)["Payer"] == "BucketOwner"
    for read in (
        s3.get_bucket_accelerate_configuration,
        s3.get_bucket_logging,
        s3.get_bucket_versioning,
    ):
        assert list(read(**bucket)) == ["ResponseMetadata"]
    for code, read in (
        ("NoSuchCORSConfiguration", s3.get_bucket_cors),
        ("NoSuchWebsiteConfiguration", s3.get_bucket_website),
        ("ObjectLockConfigurationNotFoundError", s3.get_object_lock_configuration),
        ("ReplicationConfigurationNotFoundError", s3.get_bucket_replication),
    ):
        with refused(code):
            read(**bucket)


def test_iam_knows_s3_by_its_own_action_names(sandbox, s3, bucket):
    arn = f"arn:aws:s3:::{bucket['Bucket']}"
    s3.put_bucket_tagging(**bucket, Tagging={"TagSet": OURS})
    caller = Caller(
        sandbox, allow(["s3:CreateBucket", "s3:*Object"]), allow("s3:ListBucket", arn, HELD)
    )
    own = caller.client("s3")
    for action, attempt in {
        "s3:ListAllMyBuckets": own.list_buckets,
        "s3:GetEncryptionConfiguration": lambda: own.get_bucket_encryption(**bucket),
        "s3:PutLifecycleConfiguration": lambda: own.delete_bucket_lifecycle(**bucket),
        "s3:ListBucket": lambda: own.get_object(**bucket, Key="missing"),
        "s3:TagResource": lambda: own.create_bucket(
            Bucket=unique("b"), CreateBucketConfiguration=HERE | {"Tags": OURS}
        ),
    }.items():
        with refused("AccessDenied", action):
            attempt()

    others = {"ArnNotEquals": {"aws:PrincipalArn": caller.keys["iam_arn"]}}
    deny = allow("s3:PutObject", f"{arn}/*", others, "Deny") | {"Principal": "*"}
    s3.put_bucket_policy(**bucket, Policy=document(**deny))
    assert json.loads(s3.get_bucket_policy(**bucket)["Policy"])["Statement"] == [deny]
    own.put_object(**bucket, Key="a")
    with refused("AccessDenied", "explicit deny in a resource-based policy"):
        s3.put_object(**bucket, Key="a")
    s3.delete_bucket_policy(**bucket)
    s3.put_object(**bucket, Key="a")
