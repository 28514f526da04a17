"""The EKS API's refusals, and who gets in at a cluster's endpoint."""

import base64
import json
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from clusters import Cluster, cluster_request, document, pod, role, role_with_trust, unique
from conftest import Sandbox, refused, wait_for

INVALID = "InvalidParameterException"
PODS = "/api/v1/namespaces/default/pods"
LOGGING = {"clusterLogging": [{"types": ["api"], "enabled": True}]}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    own = Sandbox(tmp_path_factory.mktemp("sandbox"))
    yield own
    violations = own.control("GET", "violations")
    own.stop()
    assert violations == []


@pytest.fixture(scope="module")
def cluster(sandbox):
    return Cluster(sandbox, clientRequestToken=unique("t" * 24))


def assumed(sandbox, name):
    """A new role's ARN, and keys for it."""
    trust = document(Principal={"AWS": "arn:aws:iam::123456789012:root"}, Action="sts:AssumeRole")
    arn = role_with_trust(sandbox, trust, name=name)
    keys = sandbox.client("sts").assume_role(RoleArn=arn, RoleSessionName="test")["Credentials"]
    return arn, (keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])


def test_the_default_version_is_neither_first_nor_last(sandbox):
    versions = sandbox.client("eks").describe_cluster_versions()["clusterVersions"]
    defaults = [each["defaultVersion"] for each in versions]
    assert defaults.count(True) == 1
    assert not defaults[0] and not defaults[-1]


def test_the_default_addon_version_is_not_the_first(sandbox):
    reply = sandbox.client("eks").describe_addon_versions(kubernetesVersion="1.36")
    for addon in reply["addons"]:
        defaults = [each["compatibilities"][0]["defaultVersion"] for each in addon["addonVersions"]]
        assert defaults[0] is False and defaults.count(True) == 1


def test_a_cluster_with_bad_input_is_refused(sandbox, cluster):
    eks, vpc = cluster.eks, cluster.vpc
    network = {"subnetIds": vpc.private}
    for words, change in [
        ("unsupported Kubernetes version", {"version": "1.31"}),
        ("does not exist", {"roleArn": "arn:aws:iam::123456789012:role/none"}),
        ("trusted entity", {"roleArn": role(sandbox, "ec2.amazonaws.com")}),
        ("Managed Policies", {"roleArn": role(sandbox, "eks.amazonaws.com")}),
        ("two different AZs", {"resourcesVpcConfig": {"subnetIds": [vpc.public, vpc.isolated]}}),
        ("not allowed", {"resourcesVpcConfig": network | {"publicAccessCidrs": ["10.1.0.96/27"]}}),
        ("both", {"resourcesVpcConfig": network | {"endpointPublicAccess": False}}),
        ("overlaps", {"kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.0.0.0/12"}}),
        ("between", {"kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.99.0.0/25"}}),
        ("within", {"kubernetesNetworkConfig": {"serviceIpv4Cidr": "100.64.0.0/16"}}),
        ("characters", {"tags": {"owner": "a,b"}}),
    ]:
        with refused(INVALID, words):
            eks.create_cluster(**cluster_request(sandbox, vpc, **change))
    assert eks.list_clusters()["clusters"] == [cluster.name]


def test_a_key_must_be_usable_and_can_then_be_neither_replaced_nor_deleted(sandbox, cluster):
    kms = sandbox.client("kms")

    def associate(arn, resource="secrets"):
        config = [{"resources": [resource], "provider": {"keyArn": arn}}]
        return cluster.eks.associate_encryption_config(**cluster.ids, encryptionConfig=config)

    def key(client=kms, **settings):
        return client.create_key(**settings)["KeyMetadata"]["Arn"]

    good = key()
    with refused(INVALID, "not found"):
        associate(key(sandbox.client("kms", "us-east-1")))
    with refused(INVALID, "symmetric"):
        associate(key(KeySpec="ECC_NIST_P256", KeyUsage="SIGN_VERIFY"))
    with refused(INVALID, "secrets"):
        associate(good, "configmaps")
    root, actions = {"AWS": "123456789012"}, ["kms:DescribeKey", "kms:PutKeyPolicy"]
    with refused("InvalidRequestException", "kms:CreateGrant"):
        associate(key(Policy=document(Principal=root, Action=actions, Resource="*")))
    cluster.finish(associate(good))
    assert cluster.describe()["encryptionConfig"][0]["provider"]["keyArn"] == good
    with refused(INVALID, "already enabled"):
        associate(key())

    kms.schedule_key_deletion(KeyId=key())
    assert sandbox.control("GET", "violations") == []
    kms.schedule_key_deletion(KeyId=good)
    [violation] = sandbox.control("GET", "violations")
    assert cluster.name in violation
    sandbox.control("DELETE", "violations")


def test_a_new_role_is_not_seen_at_once(sandbox, cluster):
    with sandbox.settings(read_lag=100_000), refused(INVALID, "does not exist"):
        trust = document(Principal={"Service": "eks.amazonaws.com"}, Action="sts:AssumeRole")
        arn = role_with_trust(sandbox, trust)
        cluster.eks.create_cluster(name="new", roleArn=arn, resourcesVpcConfig={})


def test_a_barred_zone_is_refused_with_the_valid_ones(sandbox):
    ec2 = sandbox.client("ec2", "us-east-1")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZoneId=f"use1-az{n}")
        for n in (2, 3)
    ]
    with refused("UnsupportedAvailabilityZoneException") as caught:
        sandbox.client("eks", "us-east-1").create_cluster(
            name="barred",
            roleArn=role(sandbox, "eks.amazonaws.com", "AmazonEKSClusterPolicy"),
            resourcesVpcConfig={"subnetIds": [each["Subnet"]["SubnetId"] for each in subnets]},
        )
    assert subnets[0]["Subnet"]["AvailabilityZone"] in caught.value.response["validZones"]
    assert subnets[1]["Subnet"]["AvailabilityZone"] not in caught.value.response["validZones"]


def test_a_create_repeats_only_with_its_token(cluster):
    assert cluster.first_reply["status"] == "CREATING"
    assert "endpoint" not in cluster.first_reply
    assert cluster.eks.create_cluster(**cluster.request)["cluster"]["arn"] == cluster.shape["arn"]
    with refused("ResourceInUseException", "already exists"):
        cluster.eks.create_cluster(**cluster.request | {"clientRequestToken": "a" * 33})
    with refused(INVALID, "between 33 and 126"):
        cluster.eks.create_cluster(**cluster.request | {"clientRequestToken": "a" * 32})
    with refused(INVALID, "different parameters"):
        cluster.eks.create_cluster(**cluster.request | {"name": "another"})


def test_updates_go_one_kind_and_one_at_a_time(cluster):
    update, cidrs = cluster.eks.update_cluster_config, {"publicAccessCidrs": ["52.0.0.0/8"]}
    with refused(INVALID, "Only one type"):
        update(name=cluster.name, logging=LOGGING, resourcesVpcConfig=cidrs)
    first = update(name=cluster.name, resourcesVpcConfig=cidrs)
    with refused("ResourceInUseException", "in progress"):
        update(name=cluster.name, logging=LOGGING)
    cluster.finish(first)
    with refused(INVALID, "already at the desired configuration"):
        update(name=cluster.name, resourcesVpcConfig=cidrs)
    with refused(INVALID, "authentication mode"):
        update(name=cluster.name, accessConfig={"authenticationMode": "CONFIG_MAP"})
    assert cluster.describe()["resourcesVpcConfig"]["subnetIds"] == cluster.vpc.private


def test_the_endpoint_is_shut_to_addresses_outside_its_cidrs(sandbox, cluster):
    cluster.update(resourcesVpcConfig={"publicAccessCidrs": ["52.10.20.30/32"]})
    assert cluster.ask(PODS)[0] == 200
    with sandbox.settings(caller_address="52.10.20.31"), pytest.raises(OSError):
        cluster.ask(PODS)


def test_taking_the_api_down_cuts_open_connections(cluster):
    connection = cluster.connect()
    connection.connect()
    cluster.control("POST", "api", down=True)
    with pytest.raises(OSError):
        connection.request("GET", "/version")
        connection.getresponse()
    with pytest.raises(OSError):
        cluster.ask(PODS)
    cluster.control("POST", "api", down=False)
    assert cluster.ask(PODS)[0] == 200


def test_only_a_sound_token_for_this_cluster_gets_in(sandbox, cluster):
    env = sandbox.env
    assert cluster.ask(PODS, cluster.token(origin=env["AWS_ENDPOINT_URL"]))[0] == 200
    forged = (env["AWS_ACCESS_KEY_ID"], "wrong", env["AWS_SESSION_TOKEN"])
    for token in [
        cluster.token(cluster="another"),
        cluster.token(keys=forged),
        cluster.token(origin="https://sts.invalid"),
        cluster.token(extra="&Extra=1"),
        cluster.token(expires=901),
        f"{cluster.token()}=",
    ]:
        assert cluster.ask(PODS, token)[0] == 401


def test_a_token_lasts_fifteen_minutes_whatever_it_says(cluster, monkeypatch):
    for minutes, status in [(14, 200), (16, 401)]:
        then = datetime.now(UTC) - timedelta(minutes=minutes)
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda then=then: then)
        assert cluster.ask(PODS, cluster.token())[0] == status


def test_a_role_has_what_its_entry_and_policies_give(sandbox, cluster):
    arn, keys = assumed(sandbox, unique("viewer"))
    assert cluster.ask(PODS, cluster.token(keys))[0] == 401
    cluster.eks.create_access_entry(**cluster.ids, principalArn=arn)
    assert cluster.ask(PODS, cluster.token(keys))[0] == 403
    cluster.eks.associate_access_policy(
        **cluster.ids,
        principalArn=arn,
        policyArn="arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy",
        accessScope={"type": "namespace", "namespaces": ["default"]},
    )
    wait_for(lambda: cluster.ask(PODS, cluster.token(keys))[0] == 200)
    for path in ("/api/v1/namespaces/default/secrets", "/api/v1/namespaces/kube-system/pods"):
        assert cluster.ask(path, cluster.token(keys))[0] == 403


def test_an_entry_does_not_serve_a_role_that_was_made_again(sandbox, cluster):
    name = unique("twice")
    arn, _ = assumed(sandbox, name)
    cluster.eks.create_access_entry(**cluster.ids, principalArn=arn)
    sandbox.client("iam").delete_role(RoleName=name)
    assert cluster.ask(PODS, cluster.token(assumed(sandbox, name)[1]))[0] == 401


def test_an_entry_needs_the_exact_arn_of_a_principal_that_has_none(sandbox, cluster):
    (creator,) = (
        arn
        for arn in cluster.eks.list_access_entries(**cluster.ids)["accessEntries"]
        if "/platform/" in arn
    )
    with refused("ResourceInUseException"):
        cluster.eks.create_access_entry(**cluster.ids, principalArn=creator)
    for arn in (
        creator.replace("/platform", ""),
        sandbox.client("sts").get_caller_identity()["Arn"],
    ):
        with refused(INVALID):
            cluster.eks.create_access_entry(**cluster.ids, principalArn=arn)


def test_a_service_account_token_gets_in(cluster):
    cluster.kubectl(
        "create", "rolebinding", "v", "--clusterrole=admin", "--serviceaccount=default:default"
    )
    metadata = {"name": "token", "annotations": {"kubernetes.io/service-account.name": "default"}}
    kind = {"kind": "Secret", "type": "kubernetes.io/service-account-token"}
    cluster.apply({"apiVersion": "v1", "metadata": metadata, **kind})
    data = wait_for(lambda: cluster.get("/api/v1/namespaces/default/secrets/token").get("data"))
    token = base64.b64decode(data["token"]).decode()
    wait_for(lambda: cluster.ask(PODS, token)[0] == 200)
    assert cluster.ask("/api/v1/nodes", token)[0] == 403


def test_the_api_server_dials_no_node(cluster):
    with socket.create_server(("127.0.0.1", 0)) as kubelet:
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "local"}}
        addresses = [{"type": "InternalIP", "address": "127.0.0.1"}]
        port = {"kubeletEndpoint": {"Port": kubelet.getsockname()[1]}}
        status = {"status": {"addresses": addresses, "daemonEndpoints": port}}
        cluster.kubectl("create", "-f-", stdin=json.dumps(node | status))
        cluster.apply(pod("logs", nodeName="local"))
        assert "does not proxy" in cluster.ask(f"{PODS}/logs/log")[1]["message"]
        port["kubeletEndpoint"]["Port"] = 10250
        cluster.kubectl("patch", "node/local", "--subresource=status", "-p", json.dumps(status))
        assert "this pod is simulated" in cluster.kubectl("logs", "logs", "--tail=5")


def test_deletion_leaves_only_the_log_group_which_comes_back(sandbox):
    cluster, logs = Cluster(sandbox, logging=LOGGING), sandbox.client("logs")
    ec2, name = cluster.vpc.ec2, f"/aws/eks/{cluster.name}/cluster"
    with refused("DependencyViolation"):
        ec2.delete_subnet(SubnetId=cluster.vpc.private[0])
    cluster.eks.delete_cluster(name=cluster.name)
    logs.delete_log_group(logGroupName=name)
    wait_for(lambda: cluster.name not in cluster.eks.list_clusters()["clusters"])
    wait_for(lambda: logs.describe_log_groups(logGroupNamePrefix=name)["logGroups"])
    ec2.delete_subnet(SubnetId=cluster.vpc.private[0])
    with refused("InvalidGroup.NotFound"):
        ec2.describe_security_groups(GroupIds=[cluster.group])


def test_control_planes_die_with_a_killed_sandbox(new_sandbox):
    doomed = new_sandbox("--speed", "1000")
    cluster = Cluster(doomed)
    folder = str(Path(cluster.kubeconfig).parent)

    def programs():
        listing = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True)
        return [line for line in listing.stdout.splitlines() if folder in line]

    assert len(programs()) == 3
    doomed.process.kill()
    wait_for(lambda: not programs())
