"""Builds hosted zones and asks the resolver, for the Route 53, DNS and ACM tests."""

import json
import uuid

import dns.flags
import dns.message
import dns.query
from conftest import wait_for

ACCOUNT = "123456789012"


def record(name, rdtype, *values, ttl=1, **more):
    records = [{"Value": value} for value in values]
    return {"Name": name, "Type": rdtype, "TTL": ttl, "ResourceRecords": records, **more}


def ask(sandbox, name, rdtype, *, cd=False, do=True, tcp=False, timeout=10):
    host, port = sandbox.env["EKS_BROKER_DNS_RESOLVERS"].split(":")
    query = dns.message.make_query(name, rdtype, want_dnssec=do)
    if cd:
        query.flags |= dns.flags.CD
    return (dns.query.tcp if tcp else dns.query.udp)(query, host, timeout, int(port))


def violations(sandbox, about):
    return [text for text in sandbox.control("GET", "violations") if about in text]


class Zone:
    """A new zone under the parent, whose methods wait until their change is in sync."""

    def __init__(self, sandbox, name=None, home=None):
        """`home` has the parent zone, if that is another account."""
        self.api, self.parent_api = sandbox.client("route53"), (home or sandbox).client("route53")
        self.account = sandbox.account_id
        self.kms = sandbox.client("kms", "us-east-1")
        self.reference = uuid.uuid4().hex
        self.name = name or f"z{self.reference[:8]}.{sandbox.env['AWS_ZONE']}"
        listed = self.parent_api.list_hosted_zones_by_name(DNSName=sandbox.env["AWS_ZONE"])
        self.parent_id = listed["HostedZones"][0]["Id"]
        made = self.api.create_hosted_zone(Name=self.name, CallerReference=self.reference)
        self.id = made["HostedZone"]["Id"].removeprefix("/hostedzone/")
        self.ns = record(self.name, "NS", *made["DelegationSet"]["NameServers"])

    def sync(self, reply, api=None):
        change, api = reply["ChangeInfo"]["Id"], api or self.api
        wait_for(lambda: api.get_change(Id=change)["ChangeInfo"]["Status"] == "INSYNC")
        return reply

    def submit(self, *changes, zone_id=None, api=None):
        batch = [{"Action": action, "ResourceRecordSet": each} for action, each in changes]
        return (api or self.api).change_resource_record_sets(
            HostedZoneId=zone_id or self.id, ChangeBatch={"Changes": batch}
        )

    def change(self, action, *records):
        self.sync(self.submit(*((action, each) for each in records)))

    def change_parent(self, action, *records):
        changes, api = ((action, each) for each in records), self.parent_api
        self.sync(self.submit(*changes, zone_id=self.parent_id, api=api), api)

    def policy(self):
        def allow(principal, actions, **more):
            return {
                "Effect": "Allow",
                "Principal": principal,
                "Action": actions,
                "Resource": "*",
                **more,
            }

        service = {"Service": "dnssec-route53.amazonaws.com"}
        source = {
            "StringEquals": {"aws:SourceAccount": self.account},
            "ArnLike": {"aws:SourceArn": f"arn:aws:route53:::hostedzone/{self.id}"},
        }
        return [
            allow({"AWS": f"arn:aws:iam::{self.account}:root"}, "kms:*"),
            allow(service, ["kms:DescribeKey", "kms:GetPublicKey", "kms:Sign"], Condition=source),
            allow(
                service, "kms:CreateGrant", Condition={"Bool": {"kms:GrantIsForAWSResource": True}}
            ),
        ]

    def new_key(self, statements=None, spec="ECC_NIST_P256", kms=None):
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements or self.policy()})
        made = (kms or self.kms).create_key(KeySpec=spec, KeyUsage="SIGN_VERIFY", Policy=policy)
        return made["KeyMetadata"]["Arn"]

    def add_ksk(self, key, name="ksk"):
        made = self.api.create_key_signing_key(
            CallerReference=uuid.uuid4().hex,
            HostedZoneId=self.id,
            KeyManagementServiceArn=key,
            Name=name,
            Status="ACTIVE",
        )
        self.key = key
        self.ds = record(self.name, "DS", made["KeySigningKey"]["DSRecord"])
        self.sync(made)

    def sign(self):
        self.add_ksk(self.new_key())
        self.sync(self.api.enable_hosted_zone_dnssec(HostedZoneId=self.id))
        return self

    def delegate(self):
        self.change_parent("CREATE", self.ns)
        return self

    def secure(self):
        self.delegate().sign().change_parent("CREATE", self.ds)
        return self
