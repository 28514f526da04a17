//! A VPC that someone else made and uses.

use eks_broker_e2e::{Json, Sandbox, wait_for};
use itertools::Itertools;
use serde_json::{Value, json};

/// The calls that put something of the cluster's own into the VPC, and so must name it.
const ENTERING: [&str; 7] = [
    "CreateCluster",
    "CreateFargateProfile",
    "CreateLoadBalancer",
    "CreateMountTarget",
    "CreateNodegroup",
    "CreateSecurityGroup",
    "CreateTargetGroup",
];

/// Two zones, each with a NAT gateway. The first private subnet follows the main route table.
pub struct SharedVpc<'a> {
    sandbox: &'a Sandbox,
    pub id: String,
    pub private: Vec<String>,
    pub public: Vec<String>,
    /// That of the second private subnet.
    pub table: String,
    pub egress_ips: Vec<String>,
}

pub fn tagged(kind: &str, tags: &[(&str, &str)]) -> Value {
    json!([{"ResourceType": kind, "Tags": tag_list(tags)}])
}

fn tag_list(tags: &[(&str, &str)]) -> Value {
    tags.iter().map(|(k, v)| json!({"Key": k, "Value": v})).collect()
}

impl<'a> SharedVpc<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let made = sandbox.aws("ec2:CreateVpc", json!({"CidrBlock": "10.50.0.0/16"}));
        let mut vpc = Self {
            sandbox,
            id: made["Vpc"]["VpcId"].text().to_owned(),
            private: Vec::new(),
            public: Vec::new(),
            table: String::new(),
            egress_ips: Vec::new(),
        };
        vpc.set_dns_hostnames(true);
        let main = vpc.describe("RouteTables").only()["RouteTableId"].clone();
        vpc.private = vec![vpc.subnet("a", "0.0/24"), vpc.subnet("b", "1.0/24")];
        vpc.public = vec![vpc.subnet("a", "2.0/24"), vpc.subnet("b", "3.0/24")];
        let gateway = vpc.make("InternetGateway", json!({}));
        let attachment = json!({"InternetGatewayId": gateway, "VpcId": vpc.id});
        sandbox.aws("ec2:AttachInternetGateway", attachment);
        vpc.route(&vpc.table_for(&vpc.public), "0.0.0.0/0", "GatewayId", &gateway);
        vpc.table = vpc.table_for(&vpc.private[1..]);

        for (table, subnet) in [main.text(), &vpc.table].into_iter().zip(&vpc.public) {
            let (nat, address) = vpc.nat_gateway(subnet);
            vpc.route(table, "0.0.0.0/0", "NatGatewayId", &nat);
            vpc.egress_ips.push(address);
        }
        // No subnet of the plan's routes through this one.
        vpc.nat_gateway(&vpc.public[0]);
        wait_for("the NAT gateways", || {
            let gateways = vpc.describe("NatGateways");
            let ready = gateways.each("State") == ["available"; 3];
            ready.then_some(()).ok_or_else(|| gateways.to_string())
        });
        vpc
    }

    /// As a plan names it.
    pub fn setting(&self) -> Value {
        json!({"vpc_id": self.id, "private_subnet_ids": self.private, "public_subnet_ids": self.public})
    }

    fn make(&self, kind: &str, params: Value) -> String {
        let made = self.sandbox.aws(&format!("ec2:Create{kind}"), params);
        made[kind][format!("{kind}Id")].text().to_owned()
    }

    /// `zone` is its letter, and `range` follows `10.50.`.
    pub fn subnet(&self, zone: &str, range: &str) -> String {
        let zone = format!("{}{zone}", self.sandbox.env()["AWS_REGION"]);
        let range = format!("10.50.{range}");
        let subnet = json!({"VpcId": self.id, "AvailabilityZone": zone, "CidrBlock": range});
        self.make("Subnet", subnet)
    }

    pub fn table_for(&self, subnets: &[String]) -> String {
        let table = self.make("RouteTable", json!({"VpcId": self.id}));
        for subnet in subnets {
            let link = json!({"RouteTableId": table, "SubnetId": subnet});
            self.sandbox.aws("ec2:AssociateRouteTable", link);
        }
        table
    }

    pub fn route(&self, table: &str, range: &str, kind: &str, target: &str) {
        let route = json!({"RouteTableId": table, "DestinationCidrBlock": range, kind: target});
        self.sandbox.aws("ec2:CreateRoute", route);
    }

    /// Its id and its public address.
    fn nat_gateway(&self, subnet: &str) -> (String, String) {
        let address = self.sandbox.aws("ec2:AllocateAddress", json!({}));
        let nat = json!({"SubnetId": subnet, "AllocationId": address["AllocationId"]});
        let public = address["PublicIp"].text().to_owned();
        (self.make("NatGateway", nat), public)
    }

    pub fn set_dns_hostnames(&self, on: bool) {
        let change = json!({"VpcId": self.id, "EnableDnsHostnames": {"Value": on}});
        self.sandbox.aws("ec2:ModifyVpcAttribute", change);
    }

    pub fn group(&self, name: &str, tags: &[(&str, &str)]) -> String {
        let group = json!({
            "VpcId": self.id,
            "GroupName": name,
            "Description": name,
            "TagSpecifications": tagged("security-group", tags),
        });
        let made = self.sandbox.aws("ec2:CreateSecurityGroup", group);
        made["GroupId"].text().to_owned()
    }

    /// A group, a detached interface, a load balancer and a target group, all with these tags.
    pub fn add_workload(&self, name: &str, tags: &[(&str, &str)]) -> String {
        let group = self.group(name, tags);
        let interface = json!({
            "SubnetId": self.private[0],
            "Groups": [group],
            "TagSpecifications": tagged("network-interface", tags),
        });
        self.make("NetworkInterface", interface);
        let balancer = json!({
            "Name": name,
            "Type": "network",
            "Subnets": self.public,
            "SecurityGroups": [group],
            "Tags": tag_list(tags),
        });
        self.sandbox.aws("elbv2:CreateLoadBalancer", balancer);
        let targets = json!({
            "Name": name,
            "Protocol": "TCP",
            "Port": 80,
            "TargetType": "ip",
            "VpcId": self.id,
            "Tags": tag_list(tags),
        });
        self.sandbox.aws("elbv2:CreateTargetGroup", targets);
        group
    }

    /// `kind` is such as `Subnets`.
    pub fn describe(&self, kind: &str) -> Value {
        let mut all = self.sandbox.aws(&format!("ec2:Describe{kind}"), json!({}))[kind].take();
        let list = all.as_array_mut().unwrap();
        list.retain(|each| each["VpcId"] == self.id);
        all
    }

    /// All that EC2 says of it: tags, routes, rules and free addresses too.
    pub fn contents(&self) -> String {
        let kinds = "Vpcs Subnets RouteTables NatGateways SecurityGroups NetworkInterfaces";
        let described = kinds.split(' ').map(|kind| self.describe(kind));
        described.map(|all| format!("{all:#}")).join("\n")
    }

    pub fn ids(&self) -> Vec<String> {
        [&[self.id.clone()][..], &self.private, &self.public].concat()
    }
}

/// Whether a changing call may name the VPC or one of its subnets.
pub fn enters(operation: &str) -> bool {
    ENTERING.contains(&operation)
}
