"""Service Quotas, for those that a fleet of clusters meets first, and the vCPUs that are in use."""

import secrets
from typing import ClassVar

from .call import AwsError, Call, Shape
from .service import Service
from .world import World

_STANDARD = "Standard (A, C, D, H, I, M, R, T, Z)"
# By service code and quota code: the sandbox's name for the quota, and AWS's.
QUOTAS = {
    ("vpc", "L-F678F1CE"): ("ec2.vpcs", "VPCs per Region"),
    ("vpc", "L-A4707A72"): ("ec2.internet_gateways", "Internet gateways per Region"),
    ("vpc", "L-FE5A380F"): ("ec2.nat_gateways_per_zone", "NAT gateways per Availability Zone"),
    ("ec2", "L-0263D0A3"): ("ec2.elastic_ips", "EC2-VPC Elastic IPs"),
    ("ec2", "L-1216C47A"): ("ec2.standard_vcpus", f"Running On-Demand {_STANDARD} instances"),
    ("ec2", "L-DB2E81BA"): ("ec2.g_vcpus", "Running On-Demand G and VT instances"),
    ("ec2", "L-417A185B"): ("ec2.p_vcpus", "Running On-Demand P instances"),
    ("ec2", "L-34B43A08"): ("ec2.spot_vcpus", f"All {_STANDARD} Spot Instance Requests"),
    ("ec2", "L-3819A6DF"): ("ec2.g_spot_vcpus", "All G and VT Spot Instance Requests"),
    ("ec2", "L-7212CCBC"): ("ec2.p_spot_vcpus", "All P Spot Instance Requests"),
    ("network-firewall", "L-DE163D32"): ("network-firewall.firewalls", "Firewalls"),
    ("eks", "L-1194D53C"): ("eks.clusters", "Clusters"),
    ("elasticloadbalancing", "L-69A177A2"): (
        "elbv2.load_balancers",
        "Network Load Balancers per Region",
    ),
    ("fargate", "L-3032A538"): ("fargate.vcpus", "Fargate On-Demand vCPU resource count"),
}
RAISED_VCPUS = 1024


class ServiceQuotas(Service):
    name = "service-quotas"
    quotas: ClassVar[dict[str, int]] = {
        "ec2.standard_vcpus": 5,
        "ec2.g_vcpus": 0,
        "ec2.p_vcpus": 0,
        "ec2.spot_vcpus": 5,
        "ec2.g_spot_vcpus": 0,
        "ec2.p_spot_vcpus": 0,
        "fargate.vcpus": 6,
    }

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._uses: dict[str, tuple[str, str, float]] = {}

    def start(self) -> None:
        if not self.world.options.empty:
            self.world.quotas.update(dict.fromkeys(self.quotas, RAISED_VCPUS))

    def has_room(self, region: str, quota: str, vcpus: float) -> bool:
        used = sum(use[2] for use in self._uses.values() if use[:2] == (region, quota))
        return used + vcpus <= self.world.quota(quota)

    def take(self, holder: str, region: str, quota: str, vcpus: float) -> None:
        self._uses[holder] = (region, quota, vcpus)

    def give_back(self, holder: str) -> None:
        self._uses.pop(holder, None)

    def get_service_quota(self, call: Call) -> Shape:
        return _quota(call, self.world.quotas)

    def get_aws_default_service_quota(self, call: Call) -> Shape:
        services = self.world.services.values()
        return _quota(call, {name: n for each in services for name, n in each.quotas.items()})

    def request_service_quota_increase(self, call: Call) -> Shape:
        """Granted at once, where AWS takes from minutes to days."""
        (name, about), value = _find(call), call.params["DesiredValue"]
        if value <= self.world.quota(name):
            message = "You must provide a quota value greater than the current quota value"
            raise AwsError("IllegalArgumentException", message)
        self.world.quotas[name] = int(value)
        request = {"Id": secrets.token_hex(20), "DesiredValue": value, "Status": "APPROVED"}
        return {"RequestedQuota": about | request | {"Created": self.world.clock.now()}}


def _find(call: Call) -> tuple[str, Shape]:
    service, code = call.params["ServiceCode"], call.params["QuotaCode"]
    if (service, code) not in QUOTAS:
        raise AwsError("NoSuchResourceException", f"{service} has no quota {code} in the sandbox.")
    name, title = QUOTAS[service, code]
    return name, {"ServiceCode": service, "QuotaCode": code, "QuotaName": title, "Unit": "None"}


def _quota(call: Call, values: dict[str, int]) -> Shape:
    name, about = _find(call)
    return {"Quota": about | {"Value": float(values[name]), "Adjustable": True}}
