"""Load balancers, and the network interfaces that they hold."""

import hashlib
from dataclasses import replace

from ..call import AwsError, Call, Origin, Shape
from ..world import World
from .store import BALANCER, GROUP, LISTENER, Item, Store, check_name, settings, tags_asked

CREATE = (142, 161)
DELETE = (40, 47)
FREE_ADDRESSES_NEEDED = 8
SHORT_TYPES = {"network": "net", "application": "app"}


class Balancers(Store):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._interfaces: dict[str, list[str]] = {}
        self.lingering: dict[str, list[str]] = {}
        """For each load balancer that is being deleted, the target groups that it still holds."""

    def create_load_balancer(self, call: Call) -> Shape:
        params = call.params
        name, type = params["Name"], params.get("Type", "application")
        check_name(name)
        tags_asked(call, {})
        if name.startswith("internal-"):
            raise AwsError("ValidationError", "The name cannot begin with 'internal-'")
        if type not in SHORT_TYPES:
            raise self.world.unsupported(f"{type} load balancers")
        for same in self.every(call, BALANCER, LoadBalancerName=name):
            if same.settings != settings(call):
                message = f"A load balancer named '{name}' exists, but with different settings"
                raise AwsError("DuplicateLoadBalancerName", message)
            return {"LoadBalancers": [same.shape]}
        if len(self.every(call, BALANCER)) >= self.world.quota("elbv2.load_balancers"):
            message = "The maximum number of load balancers has been reached"
            raise AwsError("TooManyLoadBalancers", message)

        subnets = self._subnets(call, 2 if type == "application" else 1)
        vpc_id, scheme = subnets[0]["VpcId"], params.get("Scheme", "internet-facing")
        groups = self._security_groups(call, vpc_id)
        if scheme == "internet-facing":
            attached = [{"Name": "attachment.vpc-id", "Values": [vpc_id]}]
            found = self.world.call(
                "ec2", "DescribeInternetGateways", call.region, Filters=attached
            )
            if not found["InternetGateways"] or not self.world.visible(call, f"{vpc_id}/gateway"):
                raise _no_gateway(vpc_id)
        zone_id = "Z" + hashlib.sha256(f"{type} {call.region}".encode()).hexdigest()[:13].upper()
        shape = {
            "LoadBalancerName": name,
            "Type": type,
            "Scheme": scheme,
            "VpcId": vpc_id,
            "State": {"Code": "provisioning"},
            "CreatedTime": self.world.clock.now(),
            "CanonicalHostedZoneId": zone_id,
            "IpAddressType": params.get("IpAddressType", "ipv4"),
            "SecurityGroups": groups or None,
            "AvailabilityZones": [
                {"ZoneName": each["AvailabilityZone"], "SubnetId": each["SubnetId"]}
                for each in subnets
            ],
        }
        attributes = {
            "deletion_protection.enabled": "false",
            "load_balancing.cross_zone.enabled": "false" if type == "network" else "true",
            "access_logs.s3.enabled": "false",
        }
        item = self.add(
            call, BALANCER, f"loadbalancer/{SHORT_TYPES[type]}/{name}", shape, attributes
        )
        item.shape["DNSName"] = f"{name}-{item.arn[-16:]}.elb.{call.region}.amazonaws.com"
        self._interfaces[item.arn] = [self._new_interface(item, each) for each in subnets]

        def finish() -> None:
            item.shape["State"] = {"Code": "active"}
            self.world.revisions["elbv2"] += 1

        self.world.after("elbv2.create", CREATE, finish)
        return {"LoadBalancers": [item.shape]}

    def _subnets(self, call: Call, least: int) -> list[Shape]:
        mappings = call.params.get("SubnetMappings", ())
        if any(mapping.keys() != {"SubnetId"} for mapping in mappings):
            raise self.world.unsupported("subnet mappings with addresses")
        ids = call.params.get("Subnets") or [mapping["SubnetId"] for mapping in mappings]
        if len(ids) < least:
            raise AwsError("ValidationError", f"At least {least} subnets must be specified")
        for id in ids:
            if call.params.get("Scheme") != "internal" and not self.world.visible(call, id):
                late = self.from_ec2(
                    replace(call, origin=Origin.INTERNAL),
                    "Subnet",
                    "SubnetId",
                    id,
                    "SubnetNotFound",
                )
                raise _no_gateway(late["VpcId"])
        subnets = [self.from_ec2(call, "Subnet", "SubnetId", id, "SubnetNotFound") for id in ids]
        if len({each["AvailabilityZone"] for each in subnets}) < len(subnets):
            raise AwsError(
                "InvalidConfigurationRequest",
                "A load balancer cannot be attached to multiple subnets in the same "
                "Availability Zone",
            )
        if len({each["VpcId"] for each in subnets}) > 1:
            raise AwsError("InvalidConfigurationRequest", "The subnets must be in the same VPC")
        for each in subnets:
            if each["AvailableIpAddressCount"] < FREE_ADDRESSES_NEEDED:
                message = f"Not enough IP space available in {each['SubnetId']}."
                raise AwsError("InvalidSubnet", message)
            dual = call.params.get("IpAddressType", "ipv4") != "ipv4"
            if dual and not each["Ipv6CidrBlockAssociationSet"]:
                message = "You must specify subnets with an associated IPv6 CIDR block."
                raise AwsError("ValidationError", message)
        return subnets

    def _security_groups(self, call: Call, vpc_id: str) -> list[str]:
        ids: list[str] = call.params.get("SecurityGroups", [])
        for id in ids:
            group = self.from_ec2(call, "SecurityGroup", "GroupId", id, "InvalidSecurityGroup")
            if group["VpcId"] != vpc_id:
                message = "One or more security groups are invalid"
                raise AwsError("InvalidConfigurationRequest", message)
        return ids

    def _new_interface(self, item: Item, subnet: Shape) -> str:
        network = item.shape["Type"] == "network"
        made = self.world.call(
            "ec2",
            "CreateNetworkInterface",
            item.region,
            SubnetId=subnet["SubnetId"],
            Groups=item.shape["SecurityGroups"] or [],
            Description=f"ELB {item.arn.partition('/')[2]}",
            InterfaceType="network_load_balancer" if network else "interface",
            RequesterId="amazon-elb",
            Public=item.shape["Scheme"] == "internet-facing",
        )
        return str(made["NetworkInterface"]["NetworkInterfaceId"])

    def private_address(self, arn: str, zone: str) -> str:
        ids, region = self._interfaces[arn], self.items[arn].region
        found = self.world.call("ec2", "DescribeNetworkInterfaces", region, NetworkInterfaceIds=ids)
        by_zone = {each["AvailabilityZone"]: each for each in found["NetworkInterfaces"]}
        return str(by_zone[zone]["PrivateIpAddress"])

    def describe_load_balancers(self, call: Call) -> Shape:
        return self.describe(call, BALANCER, self.every(call, BALANCER))

    def describe_load_balancer_attributes(self, call: Call) -> Shape:
        return self.attributes(call, BALANCER)

    modify_load_balancer_attributes = describe_load_balancer_attributes

    def describe_capacity_reservation(self, call: Call) -> Shape:
        """None can be made here."""
        self.get(call, BALANCER)
        return {"CapacityReservationState": [], "DecreaseRequestsRemaining": 2}

    def set_security_groups(self, call: Call) -> Shape:
        item = self.get(call, BALANCER)
        if item.shape["Type"] == "network" and not item.shape["SecurityGroups"]:
            raise AwsError(
                "InvalidConfigurationRequest",
                "A Network Load Balancer that was created without security groups cannot have any",
            )
        ids = self._security_groups(call, item.shape["VpcId"])
        for each in self._interfaces[item.arn]:
            operation = "ModifyNetworkInterfaceAttribute"
            self.world.call("ec2", operation, call.region, NetworkInterfaceId=each, Groups=ids)
        item.shape["SecurityGroups"] = ids
        return {"SecurityGroupIds": ids}

    def delete_load_balancer(self, call: Call) -> Shape:
        """It leaves the listing at once, while its interfaces go on blocking the network."""
        try:
            item = self.get(call, BALANCER)
        except AwsError as error:
            if error.code == "LoadBalancerNotFound":
                return {}
            raise
        if item.attributes["deletion_protection.enabled"] == "true":
            raise AwsError(
                "OperationNotPermitted",
                f"Load balancer '{item.arn}' cannot be deleted because deletion protection "
                "is enabled",
            )
        for each in (item, *self.every(call, LISTENER, LoadBalancerArn=item.arn)):
            del self.items[each.arn]
        groups = self.every(call, GROUP, LoadBalancerArns=[item.arn])
        self.lingering[item.arn] = [group.arn for group in groups]
        for group in groups:
            group.shape["LoadBalancerArns"] = []

        def finish() -> None:
            del self.lingering[item.arn]
            for id in self._interfaces.pop(item.arn):
                self.world.call("ec2", "DeleteNetworkInterface", item.region, NetworkInterfaceId=id)

        self.world.after("elbv2.delete", DELETE, finish)
        return {}


def public_address(arn: str) -> str:
    """On loopback, so that a client which follows an alias never leaves the machine."""
    first, second, third = hashlib.sha256(arn.encode()).digest()[:3]
    return f"127.{first % 128 + 1}.{second}.{third % 254 + 1}"


def _no_gateway(vpc_id: str) -> AwsError:
    """openshift/installer#1110 met this in a new VPC. Which part of it lagged is not known."""
    return AwsError("InvalidSubnet", f"VPC {vpc_id} has no internet gateway")
