"""Other clusters' resources, of each kind that AWS can list only for a whole account."""

import json
from typing import Any

from .sandbox import Sandbox
from .setup import Failure

_ROLES = ("cluster", "node", "vpc-cni", "external-dns", "lb-controller", "ebs-driver", "backup")
_QUOTAS = (
    *("ec2.vpcs", "elbv2.load_balancers", "route53.zones"),
    *("iam.roles", "iam.oidc_providers", "backup.vaults", "backup.plans"),
)
_TRUST = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [
            {
                "Effect": "Allow",
                "Action": "sts:AssumeRole",
                "Principal": {"Service": "eks.amazonaws.com"},
            }
        ],
    }
)


def add(aws: Sandbox, count: int) -> None:
    """They are another deployment's, so the broker's database knows none. No control plane runs."""
    aws.control("POST", "settings", {"quotas": dict.fromkeys(_QUOTAS, (count + 10) * len(_ROLES))})
    parent = _call(aws, "route53", "ListHostedZones")["HostedZones"][0]["Id"].split("/")[-1]
    for number in range(count):
        # Spread over the alphabet, since listings are sorted.
        _add_one(aws, f"k8s-{number * 0x9E3779B97F4A7C15 % 2**64:016x}", parent)


def _call(aws: Sandbox, service: str, operation: str, region: str = "", /, **params: object) -> Any:
    body = {"service": service, "operation": operation, "params": params}
    reply = aws.control("POST", "call", body | ({"region": region} if region else {}))
    if "error" in reply:
        raise Failure(f"{operation}: {reply['error']}")
    return reply


def _add_one(aws: Sandbox, name: str, parent: str) -> None:
    deployment, zone = "neighbours", aws.env["AWS_ZONE"]
    marks = {"eks-broker:deployment": deployment, "eks-broker:cluster": name}
    tags = [{"Key": key, "Value": value} for key, value in marks.items()]

    for purpose in _ROLES:
        role = f"{name}-{purpose}"
        _call(aws, "iam", "CreateRole", RoleName=role, AssumeRolePolicyDocument=_TRUST, Tags=tags)
    issuer = f"https://oidc.eks.{aws.env['AWS_REGION']}.amazonaws.com/id/{name[4:].upper() * 2}"
    _call(aws, "iam", "CreateOpenIDConnectProvider", Url=issuer, Tags=tags)
    key_tags = [{"TagKey": key, "TagValue": value} for key, value in marks.items()]
    for purpose, region in (("storage", ""), ("dnssec", "us-east-1")):
        key = _call(aws, "kms", "CreateKey", region, Tags=key_tags)["KeyMetadata"]["KeyId"]
        alias = f"alias/{name}-{purpose}"
        _call(aws, "kms", "CreateAlias", region, AliasName=alias, TargetKeyId=key)

    domain = f"{name[4:]}.{zone}"
    made = _call(aws, "route53", "CreateHostedZone", Name=domain, CallerReference=name)
    claim = f'"deployment={deployment} cluster={name}"'
    records = [
        _record(domain, "NS", made["DelegationSet"]["NameServers"]),
        _record(f"{name[4:]}._eks-broker.{zone}", "TXT", [claim]),
    ]
    batch = {"Changes": [{"Action": "CREATE", "ResourceRecordSet": each} for each in records]}
    _call(aws, "route53", "ChangeResourceRecordSets", HostedZoneId=parent, ChangeBatch=batch)
    _call(aws, "acm", "RequestCertificate", DomainName=domain, ValidationMethod="DNS", Tags=tags)

    of_vpc = [{"ResourceType": "vpc", "Tags": tags}]
    made = _call(aws, "ec2", "CreateVpc", CidrBlock="10.0.0.0/16", TagSpecifications=of_vpc)
    vpc = made["Vpc"]["VpcId"]
    subnet = _call(aws, "ec2", "CreateSubnet", VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]
    balancer = {"Type": "network", "Scheme": "internal", "Subnets": [subnet["SubnetId"]]}
    _call(aws, "elbv2", "CreateLoadBalancer", Name=f"{name}-ingress", Tags=tags, **balancer)
    for port in (80, 443):
        group = {"Protocol": "TCP", "Port": port, "VpcId": vpc, "TargetType": "ip", "Tags": tags}
        _call(aws, "elbv2", "CreateTargetGroup", Name=f"{name}-{port}", **group)

    _call(aws, "logs", "CreateLogGroup", logGroupName=f"/aws/eks/{name}/cluster", tags=marks)
    _call(aws, "backup", "CreateBackupVault", BackupVaultName=name, BackupVaultTags=marks)
    rule = {"RuleName": "daily", "TargetBackupVaultName": name}
    plan = {"BackupPlanName": name, "Rules": [rule]}
    _call(aws, "backup", "CreateBackupPlan", BackupPlan=plan, BackupPlanTags=marks)


def _record(name: str, kind: str, values: list[str]) -> dict[str, object]:
    records = [{"Value": value} for value in values]
    return {"Name": name, "Type": kind, "TTL": 60, "ResourceRecords": records}
