"""EC2 as a service: client tokens, dry runs, the default VPC and what counts as left over."""

import copy
from collections.abc import Iterator
from functools import partial

from ..call import AwsError, Call, Shape
from ..service import Operation, Resource
from ..world import World
from .endpoints import Endpoints
from .flow_logs import FlowLogs
from .gateways import NAT_ENDED, Gateways
from .images import Images
from .instances import Instances
from .kinds import INSTANCE, NAT_GATEWAY, RULE, SNAPSHOT, VOLUME
from .snapshots import Snapshots
from .templates import Templates
from .volumes import Volumes
from .zones import Zones, zones


class Ec2(Images, Instances, Endpoints, FlowLogs, Gateways, Templates, Snapshots, Volumes, Zones):
    name = "ec2"
    quotas = {
        "ec2.vpcs": 5,
        "ec2.internet_gateways": 5,
        "ec2.egress_only_gateways": 5,
        "ec2.elastic_ips": 5,
        "ec2.nat_gateways_per_zone": 5,
        "ec2.subnets_per_vpc": 200,
        "ec2.route_tables_per_vpc": 200,
        "ec2.security_groups": 2500,
        "ec2.rules_per_group": 60,
        "ec2.interface_endpoints_per_vpc": 50,
        "ec2.flow_logs_per_vpc": 250,
    }

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._answered: dict[tuple[str, str, str], tuple[Shape, Shape]] = {}

    def start(self) -> None:
        for region in self.world.options.regions:
            self._add_default_vpc(region)

    def _add_default_vpc(self, region: str) -> None:
        """A new account has one, which counts against the quotas."""
        ec2 = partial(self.world.call, "ec2", region=region)
        vpc = ec2("CreateVpc", CidrBlock="172.31.0.0/16")["Vpc"]
        vpc.update(IsDefault=True, State="available")
        id = vpc["VpcId"]
        self.vpc_attributes[id]["EnableDnsHostnames"] = True
        gateway = ec2("CreateInternetGateway")["InternetGateway"]["InternetGatewayId"]
        ec2("AttachInternetGateway", InternetGatewayId=gateway, VpcId=id)
        for index, zone in enumerate(zones(region)):
            block = f"172.31.{16 * index}.0/20"
            subnet = ec2("CreateSubnet", VpcId=id, CidrBlock=block, AvailabilityZone=zone)["Subnet"]
            subnet.update(DefaultForAz=True, MapPublicIpOnLaunch=True)
        table = ec2("DescribeRouteTables")["RouteTables"][0]["RouteTableId"]
        ec2("CreateRoute", RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)

    def operation(self, name: str) -> Operation | None:
        method = super().operation(name)
        return partial(self._run, method) if method else None

    def _run(self, method: Operation, call: Call) -> Shape:
        if call.params.get("DryRun"):
            message = "Request would have succeeded, but DryRun flag is set."
            raise AwsError("DryRunOperation", message, 412)
        token = call.params.get("ClientToken")
        if not token:
            return method(call)
        if len(token) > 64 or not token.isascii():
            message = "The client token may have at most 64 ASCII characters."
            raise AwsError("InvalidParameterValue", message)
        key = (call.region, call.operation, token)
        if key not in self._answered:
            self._answered[key] = (copy.deepcopy(call.params), method(call))
        # The result holds the resource itself, so a repeat shows its present or last state.
        params, result = self._answered[key]
        if params != call.params:
            message = "The client token has already been used with different parameters."
            raise AwsError("IdempotentParameterMismatch", message)
        return result

    def age(self, seconds: float) -> None:
        for (_, kind), table in self.tables.items():
            for shape in table.values() if kind in (VOLUME, SNAPSHOT) else ():
                for member in shape.keys() & {"CreateTime", "StartTime", "CompletionTime"}:
                    shape[member] -= seconds

    def inventory(self) -> Iterator[Resource]:
        for (region, kind), table in self.tables.items():
            for id, shape in table.items():
                if kind is RULE or (kind is NAT_GATEWAY and shape["State"] in NAT_ENDED):
                    continue
                # These go with their node group, which is listed.
                if kind is INSTANCE or (kind is VOLUME and shape["Attachments"]):
                    continue
                names = [tag["Value"] for tag in shape[kind.tags] if tag["Key"] == "Name"]
                detail = names[0] if names else shape.get("Description", "")
                yield Resource("ec2", kind.name, region, id, detail)
