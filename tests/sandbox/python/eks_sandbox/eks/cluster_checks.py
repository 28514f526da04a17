"""What CreateCluster and the updates of a cluster refuse."""

from ipaddress import IPv4Network, ip_network

from ..call import AwsError, Call, Shape
from . import rights
from .errors import invalid, invalid_request, over_quota
from .fleet import Fleet
from .model import Cluster, Subnet
from .network import Network, covers
from .versions import DEFAULT, SUPPORTED, VERSIONS

LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")

_BARRED_ZONES = {"use1-az3", "usw1-az2", "cac1-az3"}

# IANA's special-purpose ranges.
_RESERVED = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
    "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "224.0.0.0/4 240.0.0.0/4 ::/8 2001:db8::/32 fc00::/7 fe80::/10 ff00::/8"
)

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")

_CLUSTER_ROLE_NEEDS = ("ec2:DescribeInstances", "ec2:DescribeVpcs", "kms:DescribeKey")


def checked_version(params: Shape) -> str:
    version: str = params.get("version", DEFAULT)
    if version not in SUPPORTED:
        raise invalid(f"unsupported Kubernetes version {version}")
    check_support_type(version, params.get("upgradePolicy", {}))
    return version


def check_upgrade(cluster: Cluster, version: str) -> None:
    live = cluster.shape["version"]
    if version not in SUPPORTED:
        raise invalid(f"unsupported Kubernetes version {version}")
    if int(version.split(".")[1]) != int(live.split(".")[1]) + 1:
        raise invalid(f"Unsupported Kubernetes minor version update from {live} to {version}")
    lagging = f"must be updated to match cluster version {live} before updating cluster version"
    groups = cluster.nodegroups.items()
    if behind := [name for name, group in groups if group.shape["version"] != live]:
        raise invalid(f"Nodegroups {', '.join(behind)} {lagging}")
    machines = (host for profile in cluster.profiles.values() for host in profile.hosts.values())
    if any(host.image and host.image.version != live for host in machines):
        raise invalid_request(
            f"Kubelet version of Fargate pods {lagging}; Please recycle all offending pod replicas"
        )


def check_support_type(version: str, policy: Shape) -> None:
    if policy.get("supportType") == "STANDARD" and VERSIONS[version].status != "STANDARD_SUPPORT":
        raise invalid(f"Kubernetes version {version} is only supported with EXTENDED support")


def check_role(fleet: Fleet, call: Call) -> None:
    arn = call.params["roleArn"]
    role = fleet.role(call, arn)
    if not role:
        raise invalid(f"Role with arn: {arn}, could not be assumed because it does not exist")
    source = fleet.world.arn("eks", call.region, f"cluster/{call.params['name']}")
    context = {"aws:SourceAccount": fleet.world.account, "aws:SourceArn": source}
    if not rights.trusts_service(role, "eks.amazonaws.com", context):
        raise invalid("Role could not be assumed because the trusted entity is not correct")
    if rights.denied(fleet.account(call.region), arn, _CLUSTER_ROLE_NEEDS):
        raise invalid(
            "The provided role doesn't have the Amazon EKS Managed Policies associated with it. "
            "Please ensure the following policy is attached: "
            f"arn:{fleet.world.partition}:iam::aws:policy/AmazonEKSClusterPolicy"
        )


def checked_subnets(fleet: Fleet, call: Call, config: Shape) -> list[Subnet]:
    subnets = fleet.subnets(call, config.get("subnetIds", ()))
    if len({subnet.zone for subnet in subnets}) < 2:
        raise invalid("Subnets specified must be in at least two different AZs")
    check_zones(fleet, call, subnets)
    for subnet in subnets:
        if subnet.free_addresses < 6:
            raise invalid(f"The subnet {subnet.id} needs at least 6 free IP addresses")
    groups = config.get("securityGroupIds", ())
    for group in Network(fleet.account(call.region), subnets[0].vpc_id).missing_groups(groups):
        raise invalid(f"The security group '{group}' does not exist in {subnets[0].vpc_id}")
    return subnets


def check_dual_stack(subnets: list[Subnet]) -> None:
    if lacking := [subnet.id for subnet in subnets if not subnet.ipv6_cidr]:
        raise invalid(f"The subnets {_list(lacking)} need an IPv6 CIDR block for ipFamily ipv6")


def check_service_range(fleet: Fleet, call: Call, vpc_id: str) -> None:
    """A range that passes is used only with containers. Without, Services are on loopback."""
    asked = call.params.get("kubernetesNetworkConfig", {})
    text = asked.get("serviceIpv4Cidr")
    if text is None:
        return
    if asked.get("ipFamily") == "ipv6":
        raise invalid("serviceIpv4Cidr cannot be specified with the ipFamily ipv6")
    try:
        wanted = IPv4Network(text)
    except ValueError:
        raise invalid(f"serviceIpv4Cidr {text} is not a valid CIDR") from None
    if not any(wanted.subnet_of(IPv4Network(each)) for each in _PRIVATE):
        raise invalid(f"serviceIpv4Cidr must be within one of {', '.join(_PRIVATE)}")
    if not 12 <= wanted.prefixlen <= 24:
        raise invalid("serviceIpv4Cidr must be between /24 and /12")
    for vpc in fleet.account(call.region).in_vpc("DescribeVpcs", "Vpcs", vpc_id):
        if wanted.overlaps(IPv4Network(vpc["CidrBlock"])):
            raise invalid(f"serviceIpv4Cidr overlaps the CIDR of {vpc_id}")


def check_zones(fleet: Fleet, call: Call, subnets: list[Subnet]) -> None:
    for subnet in subnets:
        if subnet.zone_id in _BARRED_ZONES:
            account = fleet.account(call.region)
            zones = account.all("ec2", "DescribeAvailabilityZones", "AvailabilityZones")
            valid = [zone["ZoneName"] for zone in zones if zone["ZoneId"] not in _BARRED_ZONES]
            raise AwsError(
                "UnsupportedAvailabilityZoneException",
                f"EKS does not support creating control plane instances in {subnet.zone}, the "
                f"targeted availability zone. Retry with these zones: {', '.join(valid)}",
                400,
                {"validZones": valid},
            )


def checked_endpoint(fleet: Fleet, current: Shape, asked: Shape, ipv6: bool) -> Shape:
    """The three endpoint settings, with `asked` laid over `current`."""
    names = ("endpointPublicAccess", "endpointPrivateAccess", "publicAccessCidrs")
    endpoint: Shape = {name: asked.get(name, current[name]) for name in names}
    everyone = ["0.0.0.0/0", "::/0"] if ipv6 else ["0.0.0.0/0"]
    endpoint["publicAccessCidrs"] = endpoint["publicAccessCidrs"] or everyone
    if not endpoint["endpointPublicAccess"] and not endpoint["endpointPrivateAccess"]:
        raise invalid("Private and public endpoint access cannot both be disabled")
    cidrs, most = endpoint["publicAccessCidrs"], fleet.world.quota("eks.public-cidrs")
    if len(cidrs) > most:
        raise over_quota(f"publicAccessCidrs can hold at most {most} CIDRs")
    if malformed := [cidr for cidr in cidrs if not _is_cidr(cidr, ipv6)]:
        raise invalid(f"The following CIDRs are invalid in publicAccessCidrs: {_list(malformed)}")
    if reserved := [cidr for cidr in cidrs if covers(_RESERVED.split(), cidr)]:
        raise invalid(
            f"The following CIDRs are not allowed in publicAccessCidrs: {_list(reserved)}"
        )
    return endpoint


def checked_logging(enabled: list[str], asked: Shape) -> Shape:
    """The `logging` member, with `asked` laid over the types that are on."""
    states = {kind: kind in enabled for kind in LOG_TYPES}
    for setup in asked.get("clusterLogging", ()):
        for kind in setup.get("types", ()):
            if kind not in states:
                raise invalid(f"The log type {kind} is not valid")
            states[kind] = setup.get("enabled", False)
    setups = [
        {"types": [kind for kind in LOG_TYPES if states[kind] == state], "enabled": state}
        for state in (True, False)
    ]
    return {"clusterLogging": [setup for setup in setups if setup["types"]]}


def _is_cidr(text: str, ipv6: bool) -> bool:
    try:
        return str(ip_network(text)) == text and (ipv6 or ":" not in text)
    except ValueError:
        return False


def _list(items: list[str]) -> str:
    return f"[{', '.join(items)}]"
