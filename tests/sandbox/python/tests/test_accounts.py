"""Further accounts: their starting state, STS between them, the one DNS and the control API."""

import json
import subprocess
import time

import dns.flags
import pytest
from clusters import Cluster, allow, document, pod, role_with_trust, service_account, unique
from conftest import COMMAND, PACKAGE_ROOT, Sandbox, refused, wait_for
from test_acm import challenges, outcome, request
from zones import Zone, ask, record, violations

HOME, BLUE, GREEN = "123456789012", "210000000001", "210000000002"
FLAGS = ("--account", "blue=us-east-2,eu-west-1", "--account", "green=us-west-2")
KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Visit(Sandbox):
    """The sandbox as the broker sees it after it has assumed its role in a further account."""

    def __init__(self, home, name, id, region):
        self.dir, self.session, self.name, self.account_id = home.dir, home.session, name, id
        self.given = assume(home, broker_role(id), ExternalId=f"sandbox-{name}")
        self.keys = [self.given[k] for k in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        self.env = home.env | dict(zip(KEYS, self.keys, strict=True)) | {"AWS_REGION": region}

    def control(self, method, route, body=None, status=200):
        place = {"account": self.name, "region": self.env["AWS_REGION"]}
        return super().control(method, route, place | (body or {}), status)


def broker_role(id):
    return f"arn:aws:iam::{id}:role/eks-broker"


def assume(sandbox, arn, **more):
    sts = sandbox.client("sts")
    return sts.assume_role(RoleArn=arn, RoleSessionName="test", **more)["Credentials"]


def sts_as(sandbox, **principal):
    made = sandbox.control("POST", "principals", {"name": unique("p"), **principal})
    names = ("access_key_id", "secret_access_key", "session_token")
    return sandbox.client("sts", **{f"aws_{name}": made[name] for name in names})


def trusting(principal, **more):
    return document(Principal={"AWS": principal}, Action="sts:AssumeRole", **more)


def run(*words):
    return subprocess.run([*COMMAND, *words], cwd=PACKAGE_ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    flags = ("--speed", "600", "--region", "us-west-2,us-east-1", *FLAGS)
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"), *flags)
    try:
        yield sandbox
        assert not violations(sandbox, "sandbox ") and not violations(sandbox, "bug")
    finally:
        sandbox.stop()


@pytest.fixture
def blue(home):
    return Visit(home, "blue", BLUE, "us-east-2")


@pytest.fixture
def green(home):
    return Visit(home, "green", GREEN, "us-west-2")


def test_each_account_gets_the_policies_that_the_broker_prints_for_it(
    new_sandbox, tmp_path, monkeypatch
):
    everything, script = document(Action="*", Resource="*"), tmp_path / "broker"
    script.write_text(f"""#!/bin/sh
        cp "$EKS_BROKER_ACCOUNTS" {tmp_path}/seen.yml || exit
        echo "$* $AWS_ACCESS_KEY_ID" >> {tmp_path}/runs
        echo '{{"'${{3:-accounts}}'": {everything}, "boundary": {everything}}}'
    """)
    script.chmod(0o755)
    monkeypatch.setenv("EKS_SANDBOX_BROKER", str(script))
    home = new_sandbox(*FLAGS)
    own, blue, green = (home.read(f"admin{each}.env") for each in ("", "-blue", "-green"))
    assert (tmp_path / "runs").read_text().splitlines() == [
        f"iam-policy {own[KEYS[0]]}",
        f"iam-policy --account blue {blue[KEYS[0]]}",
        f"iam-policy --account green {green[KEYS[0]]}",
    ]
    assert {name for name in own if own[name] != blue[name]} == set(KEYS)
    assert home.env["EKS_BROKER_ACCOUNTS"] == str(home.dir / "accounts.yml")
    assert (tmp_path / "seen.yml").read_text().splitlines()[:7] == [
        "accounts:",
        "  blue:",
        f"    role: {broker_role(BLUE)}",
        "    external_id: sandbox-blue",
        "    regions: [us-east-2, eu-west-1]",
        f"    permissions_boundary: arn:aws:iam::{BLUE}:policy/sandbox-boundary",
        "  green:",
    ]
    assert home.control("GET", "calls") == home.control("GET", "leftovers") == []
    for env, id, role, name in (
        (own, HOME, "eks-broker-operator", "accounts"),
        (green, GREEN, "eks-broker", "green"),
    ):
        home.env = env
        iam = home.client("iam")
        (policy,) = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        assert policy["PolicyArn"] == f"arn:aws:iam::{id}:policy/sandbox-{name}"
        iam.get_policy(PolicyArn=f"arn:aws:iam::{id}:policy/sandbox-boundary")


def test_a_role_of_another_account_needs_the_callers_own_policy_too(new_sandbox):
    home = new_sandbox("--empty", *FLAGS)
    with refused("AccessDenied", "no identity-based policy allows the sts:AssumeRole"):
        Visit(home, "blue", BLUE, "us-east-2")
    may = json.loads(document(Action="sts:AssumeRole", Resource=broker_role(BLUE)))
    home.control("POST", "iam/policies", {"documents": {"accounts": may}})
    with refused("UnauthorizedOperation", f"{BLUE}:assumed-role/eks-broker/test"):
        Visit(home, "blue", BLUE, "us-east-2").client("ec2").describe_vpcs()
    assert home.control("GET", "iam/used", {"account": "blue"}) == ["ec2:DescribeVpcs"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["blue"], "NAME=REGION"),
        (["../a=us-east-2"], "NAME=REGION"),
        (["blue="], "one region or more"),
        (["blue=mars-1"], "not a commercial or GovCloud region"),
        (["blue=us-gov-west-1"], "partition"),
        (["blue=us-east-2", "blue=us-east-1"], "a name of its own"),
    ],
)
def test_a_bad_account_is_refused(tmp_path, flags, words):
    done = run("up", "--dir", tmp_path, *(f"--account={each}" for each in flags))
    assert done.returncode == 2 and words in done.stderr


def test_each_listed_region_has_a_starting_state(home, blue):
    assert "EKS_BROKER_ACCOUNTS" in home.env
    assert blue.client("sts").get_caller_identity()["Account"] == BLUE
    for view, region in ((home, "us-east-1"), (blue, "us-east-2"), (blue, "eu-west-1")):
        vpcs = view.client("ec2", region).describe_vpcs()["Vpcs"]
        assert [vpc["OwnerId"] for vpc in vpcs if vpc["IsDefault"]] == [view.account_id]
        assert view.client("guardduty", region).list_detectors()["DetectorIds"]
    assert blue.client("ec2", "us-west-2").describe_vpcs()["Vpcs"] == []


def test_accounts_do_not_see_each_others_resources(home, green):
    key = green.client("kms").create_key()["KeyMetadata"]
    assert key["Arn"].split(":")[4] == GREEN
    for id in (key["KeyId"], key["Arn"]):
        with refused("NotFoundException"):
            home.client("kms").describe_key(KeyId=id)
    name = unique("same")
    for view in (home, green):
        logs = view.client("logs")
        logs.create_log_group(logGroupName=name)
        (group,) = logs.describe_log_groups(logGroupNamePrefix=name)["logGroups"]
        assert group["arn"].split(":")[4] == view.account_id
    bucket = {"Bucket": name, "CreateBucketConfiguration": {"LocationConstraint": "us-west-2"}}
    green.client("s3").create_bucket(**bucket)
    with refused("BucketAlreadyExists"):
        home.client("s3").create_bucket(**bucket)
    with refused("AccessDenied"):
        home.client("s3").list_objects_v2(Bucket=name)


def test_the_trust_policy_wants_the_broker_and_its_external_id(home):
    arn = broker_role(BLUE)
    words = f"is not authorized to perform: sts:AssumeRole on resource: {arn}"
    for wrong in ({}, {"ExternalId": "sandbox-green"}):
        with refused("AccessDenied", words):
            assume(home, arn, **wrong)
    with refused("AccessDenied", words):
        sts_as(home).assume_role(RoleArn=arn, RoleSessionName="ab", ExternalId="sandbox-blue")
    with refused("AccessDenied"):
        assume(home, broker_role("210000000009"), ExternalId="sandbox-blue")


@pytest.mark.parametrize("principal", [HOME, f"arn:aws:iam::{HOME}:root"])
def test_a_trust_policy_may_name_an_account(home, blue, green, principal):
    arn = role_with_trust(blue, trusting(principal))
    assume(home, arn)
    for stranger in (blue, green):
        with refused("AccessDenied"):
            assume(stranger, arn)
    with refused("MalformedPolicyDocument", "Invalid principal"):
        role_with_trust(blue, trusting(f"arn:aws:iam::{HOME}:role/missing"))


def test_a_session_is_no_longer_than_its_role_and_chaining_allow(home, blue):
    sts = sts_as(home, kind="user")
    arn = blue.client("iam").create_role(
        RoleName=unique("r"), AssumeRolePolicyDocument=trusting(HOME), MaxSessionDuration=7200
    )["Role"]["Arn"]
    with refused("ValidationError", "role chaining"):
        assume(home, arn, DurationSeconds=3601)
    with refused("ValidationError", "MaxSessionDuration"):
        sts.assume_role(RoleArn=arn, RoleSessionName="ab", DurationSeconds=7201)
    given = sts.assume_role(RoleArn=arn, RoleSessionName="ab", DurationSeconds=7200)
    assert given["Credentials"]["Expiration"].timestamp() == pytest.approx(
        time.time() + 7200, abs=9
    )


def short_visit(home, region):
    with home.settings(session_seconds=3):
        return Visit(home, "blue", BLUE, region)


def outlive(visit):
    left = visit.given["Expiration"].timestamp() - time.time()
    assert left <= 4
    time.sleep(max(left, 0))


def test_a_session_expires_with_each_protocols_code(home, blue):
    short = short_visit(home, "us-east-2")
    short.client("sts").get_caller_identity()
    outlive(short)
    for service, operation, code in (
        ("sts", "get_caller_identity", "ExpiredToken"),
        ("route53", "list_hosted_zones", "ExpiredToken"),
        ("s3", "list_buckets", "ExpiredToken"),
        ("ec2", "describe_vpcs", "RequestExpired"),
        ("eks", "list_clusters", "ExpiredTokenException"),
        ("kms", "list_keys", "ExpiredTokenException"),
    ):
        with refused(code, "expired"):
            getattr(short.client(service), operation)()
    blue.client("sts").get_caller_identity()
    assert home.control("GET", "settings")["session_seconds"] is None


def test_a_zone_under_the_parent_of_another_account_validates(home, blue):
    zone = Zone(blue, home=home).secure()
    assert ask(home, zone.name, "SOA").flags & dns.flags.AD
    acm, own_acm = blue.client("acm"), home.client("acm")
    arn = request(acm, zone.name)
    assert challenges(acm, arn) != challenges(own_acm, request(own_acm, zone.name))
    zone.change("CREATE", *challenges(acm, arn))
    assert outcome(acm, arn)["Status"] == "ISSUED"
    with refused("KeySigningKeyInParentDSRecord"):
        zone.api.disable_hosted_zone_dnssec(HostedZoneId=zone.id)


def test_a_zone_is_its_accounts_alone(home, blue, green):
    zone = Zone(blue, home=home).delegate()
    twin = Zone(green, zone.name, home)
    assert zone.ns != twin.ns
    twin.change("CREATE", record(zone.name, "TXT", '"green"'))
    change = zone.sync(zone.submit(("CREATE", record(zone.name, "TXT", '"blue"'))))
    assert ask(home, zone.name, "TXT").answer[0][0].strings == (b"blue",)
    with refused("NoSuchHostedZone"):
        zone.api.get_hosted_zone(Id=zone.parent_id)
    with refused("NoSuchChange"):
        zone.parent_api.get_change(Id=change["ChangeInfo"]["Id"])


def test_unsafe_dns_changes_are_seen_across_accounts(home, blue):
    zone = Zone(blue, home=home).delegate()
    zone.change_parent("CREATE", record(zone.name, "DS", f"1 13 2 {'0' * 64}"))
    zone.api.delete_hosted_zone(Id=zone.id)
    early, *deleted = violations(home, zone.name)
    assert "before the zone signed" in early
    assert any("deleted while its parent held its NS" in text for text in deleted)


def test_the_log_and_faults_tell_accounts_apart(home, green):
    since = home.control("GET", "calls/count")
    blue = Visit(home, "blue", BLUE, "us-west-2")
    rule = {"action": "error", "code": "Staged", "operation": "DescribeVpcs"}
    home.control("POST", "faults", rule | {"account": "blue"})
    home.client("ec2").describe_vpcs()
    with refused("Staged"):
        blue.client("ec2").describe_vpcs()
    home.control("POST", "faults", rule)
    with refused("Staged"):
        green.client("ec2").describe_vpcs()
    home.control("DELETE", "faults")
    calls = home.control("GET", f"calls?since={since}")
    assert [each["account"] for each in calls] == [HOME, HOME, BLUE, GREEN]
    assert home.control("GET", f"calls?since={since}&account=blue") == [calls[2]]
    assert "blue, green" in home.control("POST", "faults", rule | {"account": "red"}, 400)["error"]


def test_settings_and_limits_are_an_accounts_own(home, blue, green):
    with green.settings(quotas={"ec2.vpcs": 1}, route53_rate=1):
        with refused("VpcLimitExceeded"):
            green.client("ec2").create_vpc(CidrBlock="10.0.0.0/16")
        home.client("ec2").create_vpc(CidrBlock="10.0.0.0/16")
        throttled, free = green.client("route53"), blue.client("route53")
        with refused("Throttling"):
            for _ in range(50):
                throttled.get_hosted_zone_count()
        for _ in range(20):
            free.get_hosted_zone_count()


def test_leftovers_say_which_account(new_sandbox):
    home = new_sandbox(*FLAGS)
    call = {"service": "logs", "operation": "CreateLogGroup", "params": {"logGroupName": "a"}}
    for place in ({}, {"account": "blue"}, {"account": "blue", "region": "eu-west-1"}):
        home.control("POST", "call", call | place)
    assert [each.get("account") for each in home.control("GET", "leftovers")] == [None, BLUE, BLUE]
    assert sorted(run("leftovers", "--dir", home.dir).stdout.splitlines()) == [
        f"left: logs log-group eu-west-1 a in account blue ({BLUE})",
        f"left: logs log-group us-east-2 a in account blue ({BLUE})",
        "left: logs log-group us-west-2 a",
    ]
    home.control("POST", "starting-state", {"account": "blue"})
    assert len(home.control("GET", "leftovers")) == 1


@pytest.fixture(scope="module")
def cluster(home):
    """In the second region of a further account."""
    made = Cluster(Visit(home, "blue", BLUE, "eu-west-1"))
    made.oidc_provider()
    return made


def test_a_cluster_judges_a_token_by_its_signers_account_and_expiry(home, cluster):
    assert cluster.shape["arn"].startswith(f"arn:aws:eks:eu-west-1:{BLUE}:")
    short = short_visit(home, "eu-west-1")
    assert cluster.ask("/api", cluster.token(short.keys))[0] == 200
    # Signed in time, but different from the first, which the API server may have cached.
    late = cluster.token(short.keys, expires=61)
    outlive(short)
    assert cluster.ask("/api", late)[0] == 401

    namesake = Visit(home, "green", GREEN, "eu-west-1")
    assert cluster.ask("/api", cluster.token(namesake.keys))[0] == 401
    entry = cluster.eks.create_access_entry(**cluster.ids, principalArn=broker_role(GREEN))
    assert f"::{GREEN}:assumed-role/" in entry["accessEntry"]["username"]
    assert cluster.ask("/api", cluster.token(namesake.keys, expires=61))[0] == 200


def test_a_clusters_pods_act_in_its_account(home, cluster):
    blue = cluster.sandbox
    cni = cluster.workload_role("kube-system", "aws-node", "AmazonEKS_CNI_Policy")
    cluster.addon("vpc-cni", serviceAccountRoleArn=cni)
    cluster.addon("kube-proxy")
    cluster.eks.create_nodegroup(**cluster.nodegroup_request("main"))
    cluster.nodegroup_is("main", "ACTIVE")
    cluster.addon("coredns")
    role, zone = cluster.workload_role("default", "dns"), Zone(blue, home=home)
    allow(blue, role, "route53:*")
    cluster.apply(service_account("dns", role))
    cluster.kubectl(
        "create", "clusterrolebinding", "dns", "--clusterrole=view", "--serviceaccount=default:dns"
    )
    labels = {"app.kubernetes.io/name": "external-dns"}
    args = {"args": ["--source=ingress", "--provider=aws", "--policy=sync"]}
    cluster.apply(pod("dns", labels=labels, container=args, serviceAccountName="dns"))
    cluster.ready("dns")
    wait_for(lambda: zone.name in cluster.kubectl("logs", "dns"))

    token = cluster.kubectl("create", "token", "dns", "--audience=sts.amazonaws.com").strip()
    given = home.client("sts").assume_role_with_web_identity(
        RoleArn=role, RoleSessionName="pod", WebIdentityToken=token
    )
    assert given["AssumedRoleUser"]["Arn"].startswith(f"arn:aws:sts::{BLUE}:")
    assert home.control("GET", "calls")[-1]["account"] == BLUE
