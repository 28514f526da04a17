"""Network interfaces."""

import ipaddress
import itertools

from ..call import AwsError, Call, Shape
from ..service import BadRequest, Route, check_fields
from ..world import World, new_id
from .kinds import ADDRESS, GROUP, INTERFACE, SUBNET
from .store import Store, required, specified_tags

# Shown as public addresses, and never contacted. Each account has its own /16.
FIRST_PUBLIC_ADDRESS = ipaddress.IPv4Address("44.224.0.10")


class Interfaces(Store):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        first = FIRST_PUBLIC_ADDRESS + (world.cloud.worlds.index(world) << 16)
        self.public_addresses = (str(first + n) for n in itertools.count())

    def routes(self) -> dict[str, Route]:
        return super().routes() | {"POST ec2/abandon-interface": self._abandon}

    def _abandon(self, request: Shape) -> Shape:
        request = check_fields(request, {"id": str, "region": str}, ["id"])
        region = request.get("region", self.world.region)
        interface = self.tables[region, INTERFACE].get(request["id"])
        if not interface or interface["Status"] != "available":
            raise BadRequest("id must name a detached network interface")
        interface.update(RequesterId="amazon-eks", RequesterManaged=True)
        return {}

    def create_network_interface(self, call: Call) -> Shape:
        """Another service may pass `RequesterId` for one that it holds, and `Public` to map it."""
        params, subnet = call.params, self.get(call, SUBNET)
        default = self.every(call, GROUP, VpcId=subnet["VpcId"], GroupName="default")
        ids = params.get("Groups", [default[0]["GroupId"]])
        interface = self.new_interface(
            call,
            subnet,
            self._groups(call, subnet["VpcId"], ids),
            specified_tags(call, INTERFACE),
            Description=params.get("Description", ""),
            InterfaceType=params.get("InterfaceType", "interface"),
        )
        if "RequesterId" in params:
            hold(interface, params["RequesterId"])
        if params.get("Public"):
            interface["Association"] = {"PublicIp": next(self.public_addresses)}
        return {"NetworkInterface": interface, "ClientToken": params.get("ClientToken")}

    def new_interface(
        self, call: Call, subnet: Shape, groups: list[Shape], tags: list[Shape], **members: str
    ) -> Shape:
        if subnet["AvailableIpAddressCount"] == 0:
            message = "The specified subnet does not have enough free addresses."
            raise AwsError("InsufficientFreeAddressesInSubnet", message)
        siblings = self.every(call, INTERFACE, SubnetId=subnet["SubnetId"])
        taken = {each["PrivateIpAddress"] for each in siblings}
        usable = itertools.islice(ipaddress.ip_network(subnet["CidrBlock"]), 4, None)
        address = next(str(each) for each in usable if str(each) not in taken)
        subnet["AvailableIpAddressCount"] -= 1
        inherited = ("SubnetId", "VpcId", "OwnerId", "AvailabilityZone", "AvailabilityZoneId")
        shape = {name: subnet[name] for name in inherited} | {
            "PrivateIpAddress": address,
            "PrivateIpAddresses": [{"PrivateIpAddress": address, "Primary": True}],
            "Groups": groups,
            "Status": "available",
            "RequesterManaged": False,
            "SourceDestCheck": True,
        }
        return self.add(call, INTERFACE, shape | members, tags)

    def _groups(self, call: Call, vpc_id: str, ids: list[str]) -> list[Shape]:
        groups = [self.get(call, GROUP, id) for id in ids]
        if any(group["VpcId"] != vpc_id for group in groups):
            message = "The security group and the subnet belong to different networks."
            raise AwsError("InvalidGroup.NotFound", message)
        if len(groups) > 5:
            message = "The maximum number of security groups per interface has been reached."
            raise AwsError("SecurityGroupsPerInterfaceLimitExceeded", message)
        return [{"GroupId": each["GroupId"], "GroupName": each["GroupName"]} for each in groups]

    def describe_network_interfaces(self, call: Call) -> Shape:
        return self.describe(call, INTERFACE, "NetworkInterfaces")

    def modify_network_interface_attribute(self, call: Call) -> Shape:
        interface = self.get(call, INTERFACE)
        if interface["RequesterManaged"] and not call.internal:
            message = "You do not have permission to access the specified resource."
            raise AwsError("AuthFailure", message)
        interface["Groups"] = self._groups(call, interface["VpcId"], required(call, "Groups"))
        return {}

    def detach_network_interface(self, call: Call) -> Shape:
        id = call.params["AttachmentId"]
        attached = (each.get("Attachment", {}) for each in self.every(call, INTERFACE))
        if any(each.get("AttachmentId") == id for each in attached):
            message = "You are not allowed to manage 'ela-attach' attachments."
            raise AwsError("OperationNotPermitted", message)
        raise AwsError("InvalidAttachmentID.NotFound", f"The attachment ID '{id}' does not exist")

    def delete_network_interface(self, call: Call) -> Shape:
        interface = self.get(call, INTERFACE)
        if interface["Status"] == "in-use" and not call.internal:
            message = f"Network interface '{interface['NetworkInterfaceId']}' is currently in use."
            raise AwsError("InvalidParameterValue", message)
        self.remove_interface(call, interface["NetworkInterfaceId"])
        return {}

    def remove_interface(self, call: Call, id: str) -> None:
        if interface := self.tables[call.region, INTERFACE].pop(id, None):
            self.tables[call.region, SUBNET][interface["SubnetId"]]["AvailableIpAddressCount"] += 1
        for address in self.every(call, ADDRESS, NetworkInterfaceId=id):
            for member in ("AssociationId", "NetworkInterfaceId", "PrivateIpAddress"):
                del address[member]


def hold(interface: Shape, requester: str) -> None:
    """Makes it one that a service of AWS uses, and that its owner can neither detach nor delete."""
    attachment = {"AttachmentId": new_id("ela-attach"), "InstanceOwnerId": "amazon-aws"}
    interface.update(
        RequesterId=requester,
        RequesterManaged=True,
        Status="in-use",
        Attachment=attachment | {"Status": "attached"},
    )
