"""Settings and faults that make the account harsher. None of these needs a cluster."""

import pytest
from botocore.config import Config
from conftest import refused

from eks_sandbox.clock import Clock, Delays

CALLS = {
    "acm": ("list_certificates", "delete_certificate"),
    "ec2": ("describe_vpcs", "create_vpc"),
    "efs": ("describe_file_systems", "create_file_system"),
    "eks": ("list_clusters", "create_cluster"),
    "elbv2": ("describe_load_balancers", "create_load_balancer"),
    "iam": ("list_roles", "create_role"),
    "kms": ("list_keys", "create_key"),
    "logs": ("describe_log_groups", "create_log_group"),
    "route53": ("list_hosted_zones", "create_hosted_zone"),
    "service-quotas": ("get_service_quota", "request_service_quota_increase"),
    "sts": ("get_caller_identity",),
}


@pytest.fixture
def fault(sandbox):
    yield lambda **rule: sandbox.control("POST", "faults", rule)
    sandbox.control("DELETE", "faults")


def test_one_rule_fails_each_kind_of_call(sandbox, fault):
    fault(action="error", code="Unheard", each=1)
    for service, operations in CALLS.items():
        for operation in operations:
            name = {"Name": "a.example"} if operation == "create_hosted_zone" else {}
            with refused("Unheard"):
                getattr(sandbox.client(service), operation)(**name)
    sandbox.client("sts").get_caller_identity()
    for agent in ("cluster/a step/x", "cluster/a step/y", "cluster/b step/x"):
        sts = sandbox.client("sts", config=Config(user_agent_extra=agent, proxies={}))
        with refused("Unheard"):
            sts.get_caller_identity()
        sts.get_caller_identity()


def test_a_new_network_is_refused_in_the_reported_words(sandbox):
    ec2, elbv2 = sandbox.client("ec2"), sandbox.client("elbv2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    address = ec2.allocate_address()["AllocationId"]
    old = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    with sandbox.settings(read_lag=10**6):
        ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
        new = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.1.0/24")["Subnet"]["SubnetId"]
        with refused("InvalidSubnet", f"Subnet {new} was not found"):
            ec2.create_nat_gateway(SubnetId=new, AllocationId=address)
        for subnet in (old, new):
            with refused("InvalidSubnet", f"VPC {vpc} has no internet gateway"):
                elbv2.create_load_balancer(Name="late", Type="network", Subnets=[subnet])
        late = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        with refused("ValidationError", f"The VPC ID '{late}' is not found"):
            elbv2.create_target_group(Name="late", Protocol="TCP", Port=80, VpcId=late)


def test_govcloud_has_no_fargate(new_sandbox):
    eks = new_sandbox("--region", "us-gov-west-1").client("eks")
    with refused("AccessDeniedException", "is not authorized to use this service") as caught:
        eks.list_fargate_profiles(clusterName="any")
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 403


def test_a_region_may_lack_an_addon(sandbox):
    eks = sandbox.client("eks")
    with sandbox.settings(missing_addons=["metrics-server"]):
        assert eks.describe_addon_versions(addonName="metrics-server")["addons"] == []
    assert eks.describe_addon_versions(addonName="metrics-server")["addons"]


@pytest.mark.parametrize(
    "body",
    [{"missing_addons": ["odd"]}, {"delay_factor": 0}, {"delay_spread": 0.5}, {"fargate": "no"}],
)
def test_a_mistaken_setting_is_refused(sandbox, body):
    sandbox.control("POST", "settings", body, status=400)


def test_a_spread_favours_the_extremes():
    first, second = (Clock(1, 7, lambda: Delays(delay_spread=5)) for _ in range(2))
    draws = [first.draw("x", (100, 200)) for _ in range(200)]
    assert draws == [second.draw("x", (100, 200)) for _ in range(200)]
    assert min(draws) >= 20 and max(draws) <= 1000
    assert sum(each < 100 for each in draws) > 50 and sum(each > 900 for each in draws) > 50


def test_vcpu_quotas_have_been_raised_from_their_defaults(sandbox):
    quotas, ids = (
        sandbox.client("service-quotas"),
        {"ServiceCode": "ec2", "QuotaCode": "L-1216C47A"},
    )
    assert quotas.get_service_quota(**ids)["Quota"]["Value"] == 1024
    assert quotas.get_aws_default_service_quota(**ids)["Quota"]["Value"] == 5
    with refused("IllegalArgumentException"):
        quotas.request_service_quota_increase(**ids, DesiredValue=1024)


def test_instance_types_tell_their_size(sandbox):
    found = sandbox.client("ec2").describe_instance_types(InstanceTypes=["g5.xlarge"])
    (kind,) = found["InstanceTypes"]
    assert (kind["VCpuInfo"]["DefaultVCpus"], kind["MemoryInfo"]["SizeInMiB"]) == (4, 16384)
    assert kind["NetworkInfo"]["Ipv4AddressesPerInterface"] == 15
    assert kind["GpuInfo"]["Gpus"][0]["Manufacturer"] == "NVIDIA"


def test_route53_takes_a_burst_of_50(new_sandbox):
    sandbox = new_sandbox("--speed", "1")
    api = sandbox.client("route53")
    with refused("Throttling", "Rate exceeded"):
        for _ in range(2000):
            api.list_hosted_zones()
    calls = sandbox.control("GET", "calls")
    assert 50 < len(calls) <= 52 + 10 * (calls[-1]["time"] - calls[0]["time"])


def test_a_delay_factor_multiplies_what_the_seed_draws():
    usual, slow = Clock(1, 7, Delays), Clock(1, 7, lambda: Delays(delay_factor=2))
    assert slow.draw("a", (10, 20)) == pytest.approx(2 * usual.draw("a", (10, 20)))
