"""Builds networks, roles and clusters through the sandbox's AWS API, as a user would."""

import base64
import http.client
import json
import ssl
import subprocess
import uuid
from ipaddress import IPv6Network
from urllib.parse import urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from conftest import wait_for

NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly")
QUICKLY = {"Delay": 0.05, "MaxAttempts": 1000}


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def document(**statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


def role(sandbox, service, *policies, name=None):
    trust = document(Principal={"Service": service}, Action="sts:AssumeRole")
    return role_with_trust(sandbox, trust, *policies, name=name)


def role_with_trust(sandbox, trust, *policies, name=None):
    iam = sandbox.client("iam")
    arn = iam.create_role(RoleName=name or unique("role"), AssumeRolePolicyDocument=trust)
    attach(sandbox, arn["Role"]["Arn"], *policies)
    return arn["Role"]["Arn"]


def attach(sandbox, role_arn, *policies):
    for policy in policies:
        sandbox.client("iam").attach_role_policy(
            RoleName=role_arn.split("/")[-1], PolicyArn=f"arn:aws:iam::aws:policy/{policy}"
        )


def allow(sandbox, role_arn, actions, resource="*"):
    sandbox.client("iam").put_role_policy(
        RoleName=role_arn.split("/")[-1],
        PolicyName=unique("policy"),
        PolicyDocument=document(Action=actions, Resource=resource),
    )


class Vpc:
    """One public subnet with a NAT gateway, two private ones that use it, and one that does not."""

    def __init__(self, sandbox, ipv6=False):
        """With `ipv6`, each subnet has a /64 too, but no IPv6 route."""
        ec2 = self.ec2 = sandbox.client("ec2")
        made = ec2.create_vpc(CidrBlock="10.0.0.0/16", AmazonProvidedIpv6CidrBlock=ipv6)
        self.id = made["Vpc"]["VpcId"]
        blocks = IPv6Network(wait_for(self._ipv6_block)).subnets(new_prefix=64) if ipv6 else None
        ec2.modify_vpc_attribute(VpcId=self.id, EnableDnsHostnames={"Value": True})
        zones = [f"{sandbox.env['AWS_REGION']}{letter}" for letter in "aaba"]
        self.public, *self.private, self.isolated = (
            ec2.create_subnet(
                VpcId=self.id,
                CidrBlock=f"10.0.{n}.0/24",
                AvailabilityZone=zone,
                **({"Ipv6CidrBlock": str(next(blocks))} if blocks else {}),
            )["Subnet"]["SubnetId"]
            for n, zone in enumerate(zones)
        )
        gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
        ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=self.id)
        self._table([self.public], GatewayId=gateway)
        address = ec2.allocate_address(Domain="vpc")["AllocationId"]
        nat = ec2.create_nat_gateway(SubnetId=self.public, AllocationId=address)["NatGateway"]
        self.nat = nat["NatGatewayId"]
        ec2.get_waiter("nat_gateway_available").wait(NatGatewayIds=[self.nat], WaiterConfig=QUICKLY)
        self.private_table = self._table(self.private, NatGatewayId=self.nat)

    def group(self):
        made = self.ec2.create_security_group(GroupName=unique("g"), Description="a", VpcId=self.id)
        return made["GroupId"]

    def let_in(self, group, source, port, protocol="tcp"):
        rule = {"IpProtocol": protocol, "FromPort": port, "ToPort": port}
        self.ec2.authorize_security_group_ingress(
            GroupId=group, IpPermissions=[rule | {"UserIdGroupPairs": [{"GroupId": source}]}]
        )

    def _ipv6_block(self):
        (vpc,) = self.ec2.describe_vpcs(VpcIds=[self.id])["Vpcs"]
        return vpc["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"]

    def _table(self, subnets, **target):
        table = self.ec2.create_route_table(VpcId=self.id)["RouteTable"]["RouteTableId"]
        self.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
        for subnet in subnets:
            self.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        return table


def cluster_request(sandbox, vpc, **overrides):
    return {
        "name": unique("cluster"),
        "roleArn": role(sandbox, "eks.amazonaws.com", "AmazonEKSClusterPolicy"),
        "resourcesVpcConfig": {"subnetIds": vpc.private, "endpointPrivateAccess": True},
        "accessConfig": {"authenticationMode": "API"},
        "bootstrapSelfManagedAddons": False,
    } | overrides


class Cluster:
    def __init__(self, sandbox, vpc=None, **overrides):
        self.sandbox, self.eks, self.vpc = sandbox, sandbox.client("eks"), vpc or Vpc(sandbox)
        self.request = cluster_request(sandbox, self.vpc, **overrides)
        self.first_reply = self.eks.create_cluster(**self.request)["cluster"]
        self.name = self.request["name"]
        self.ids = {"clusterName": self.name}
        wait_for(lambda: self.describe()["status"] == "ACTIVE", timeout=300)
        self.shape = self.describe()
        self.group = self.shape["resourcesVpcConfig"]["clusterSecurityGroupId"]
        self.kubeconfig = self.control("GET", "kubeconfig")["path"]

    def describe(self):
        return self.eks.describe_cluster(name=self.name)["cluster"]

    def control(self, method, route, **body):
        return self.sandbox.control(method, f"eks/{route}", {"cluster": self.name, **body})

    def update(self, **change):
        self.finish(self.eks.update_cluster_config(name=self.name, **change))

    def finish(self, reply, **owner):
        ids = {"name": self.name, "updateId": reply["update"]["id"], **owner}
        wait_for(lambda: self.eks.describe_update(**ids)["update"]["status"] == "Successful")

    def kubectl(self, *arguments, stdin=None):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir"]
        command += [self.sandbox.dir / "kubectl", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, *objects):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--validate=false", "-f-", stdin=items)

    def connect(self):
        """A connection to the public endpoint."""
        ca = base64.b64decode(self.shape["certificateAuthority"]["data"]).decode()
        context = ssl.create_default_context(cadata=ca)
        return http.client.HTTPSConnection(urlsplit(self.shape["endpoint"]).netloc, context=context)

    def ask(self, path, token=None):
        """The status and body of a GET at the public endpoint."""
        connection = self.connect()
        connection.request(
            "GET", path, headers={"Authorization": f"Bearer {token or self.token()}"}
        )
        with connection.getresponse() as reply:
            answer = reply.status, json.load(reply)
        connection.close()
        return answer

    def get(self, path):
        status, body = self.ask(path)
        assert status == 200, body
        return body

    def token(self, keys=None, cluster=None, origin=None, extra="", expires=60):
        """Only signs a URL: nothing is sent to the host that it names."""
        env = self.sandbox.env
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        origin = origin or f"https://sts.{env['AWS_REGION']}.amazonaws.com"
        url = f"{origin}/?Action=GetCallerIdentity&Version=2011-06-15{extra}"
        request = AWSRequest("GET", url, {"x-k8s-aws-id": cluster or self.name})
        credentials = Credentials(*(keys or map(env.get, names)))
        SigV4QueryAuth(credentials, "sts", env["AWS_REGION"], expires).add_auth(request)
        return f"k8s-aws-v1.{base64.urlsafe_b64encode(request.url.encode()).decode().rstrip('=')}"

    def pods(self, prefix, namespace="default"):
        pods = self.control("GET", "pods", namespace=namespace)
        return [pod for pod in pods if pod["name"].startswith(prefix)]

    def ready(self, prefix, namespace="default"):
        return wait_for(lambda: [pod for pod in self.pods(prefix, namespace) if pod["ready"]])[0]

    def stuck(self, prefix, words, namespace="default"):
        """Waits for the pod to give this reason for not being Ready."""
        wait_for(lambda: any(words in (p["reason"] or "") for p in self.pods(prefix, namespace)))

    def event(self, name):
        path = f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}"
        return wait_for(lambda: self.get(path)["items"])[-1]

    def addon(self, name, status="ACTIVE", **settings):
        self.eks.create_addon(**self.ids, addonName=name, **settings)
        return self.addon_is(name, status)

    def addon_is(self, name, status):
        def reached():
            addon = self.eks.describe_addon(**self.ids, addonName=name)["addon"]
            return addon["status"] == status and addon

        return wait_for(reached)

    def profile_request(self, name, namespace="*"):
        service, policy = "eks-fargate-pods.amazonaws.com", "AmazonEKSFargatePodExecutionRolePolicy"
        return {
            **self.ids,
            "fargateProfileName": name,
            "podExecutionRoleArn": role(self.sandbox, service, policy),
            "subnets": self.vpc.private,
            "selectors": [{"namespace": namespace}],
        }

    def profile(self, name):
        ids = {**self.ids, "fargateProfileName": name}
        return self.eks.describe_fargate_profile(**ids)["fargateProfile"]

    def nodegroup_request(self, name, *policies, **overrides):
        return {
            **self.ids,
            "nodegroupName": name,
            "nodeRole": role(self.sandbox, "ec2.amazonaws.com", *NODE_POLICIES, *policies),
            "subnets": self.vpc.private,
        } | overrides

    def nodegroup_is(self, name, status):
        def reached():
            group = self.eks.describe_nodegroup(**self.ids, nodegroupName=name)["nodegroup"]
            return group["status"] == status and group

        return wait_for(reached)

    def oidc_provider(self):
        self.sandbox.client("iam").create_open_id_connect_provider(
            Url=self.shape["identity"]["oidc"]["issuer"], ClientIDList=["sts.amazonaws.com"]
        )

    def workload_role(self, namespace, account, *policies):
        issuer = self.shape["identity"]["oidc"]["issuer"].removeprefix("https://")
        owner = self.shape["arn"].split(":")[4]
        claims = {"sub": f"system:serviceaccount:{namespace}:{account}", "aud": "sts.amazonaws.com"}
        trust = document(
            Principal={"Federated": f"arn:aws:iam::{owner}:oidc-provider/{issuer}"},
            Action="sts:AssumeRoleWithWebIdentity",
            Condition={"StringEquals": {f"{issuer}:{k}": v for k, v in claims.items()}},
        )
        return role_with_trust(self.sandbox, trust, *policies)


def pod(name, namespace="default", labels=None, container=None, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name, **(labels or {})}}
    spec["containers"] = [{"name": "main", "image": "app", **(container or {})}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def service_account(name, role_arn):
    metadata = {"name": name, "annotations": {"eks.amazonaws.com/role-arn": role_arn}}
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}


def claim_and_pod(name, size, **spec):
    spec["resources"] = {"requests": {"storage": size}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}
    mounts = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return claim | {"spec": spec}, pod(name, volumes=mounts)


def file_system(sandbox):
    efs = sandbox.client("efs")
    made = efs.create_file_system(CreationToken=unique("fs"))["FileSystemId"]

    def state():
        return efs.describe_file_systems(FileSystemId=made)["FileSystems"][0]["LifeCycleState"]

    wait_for(lambda: state() == "available")
    return made
