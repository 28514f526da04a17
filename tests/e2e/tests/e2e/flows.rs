//! Works out whether the rules that a cluster really holds would let a connection through.

use std::net::Ipv4Addr;

use eks_broker_e2e::{Json, Kubectl, Sandbox};
use ipnet::Ipv4Net;
use serde_json::{Value, json};

/// One end of a connection.
#[derive(Clone, Debug)]
pub struct End {
    /// Empty outside Kubernetes.
    pub namespace: String,
    /// A pod's labels, or a Service's selector.
    pub labels: Value,
    pub address: Ipv4Addr,
    /// With none, security groups filter nothing at this end.
    pub groups: Vec<String>,
}

impl End {
    pub fn at(address: &str, groups: &[&str]) -> Self {
        Self {
            namespace: String::new(),
            labels: Value::Null,
            address: address.parse().unwrap(),
            groups: groups.iter().map(|&group| group.to_owned()).collect(),
        }
    }

    /// A pod with this label, once it is Ready.
    pub fn pod(sandbox: &Sandbox, cluster: &str, namespace: &str, label: &str) -> Self {
        let kubectl = sandbox.kubectl(cluster);
        let pods = format!("pods -n {namespace} -l {label}");
        for condition in ["create", "condition=Ready"] {
            let wait = format!("wait {pods} --for={condition} --timeout=5m");
            kubectl.run(&wait).succeeds();
        }
        let pod = kubectl.get(&pods)["items"][0].take();
        let placed: Vec<Value> =
            sandbox.get(&format!("eks/pods?cluster={cluster}&namespace={namespace}"));
        let placed = placed.iter().find(|p| p["name"] == pod["metadata"]["name"]);
        Self {
            namespace: namespace.to_owned(),
            labels: pod["metadata"]["labels"].clone(),
            ..Self::at(pod["status"]["podIP"].text(), &placed.unwrap()["security_groups"].texts())
        }
    }

    /// The VPC CNI judges a connection to a Service before its address is translated, and lets
    /// a pod selector match the Service's own.
    pub fn service(kubectl: &Kubectl, namespace: &str, name: &str) -> Self {
        let spec = kubectl.get(&format!("service {name} -n {namespace}"))["spec"].take();
        Self {
            namespace: namespace.to_owned(),
            labels: spec["selector"].clone(),
            ..Self::at(spec["clusterIP"].text(), &[])
        }
    }

    fn is_in(&self, cidr: &Value) -> bool {
        let range = cidr.as_str().map(|text| text.parse::<Ipv4Net>().unwrap());
        range.is_some_and(|range| range.contains(&self.address))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Port(pub &'static str, pub i64);

pub enum Rules {
    /// With the namespaces, whose labels a policy can select.
    Policies(Value, Value),
    Groups(Value),
}

impl Rules {
    pub fn policies(kubectl: &Kubectl) -> Self {
        let all = |what| kubectl.get(what)["items"].take();
        Self::Policies(all("networkpolicies -A"), all("namespaces"))
    }

    pub fn groups(sandbox: &Sandbox) -> Self {
        Self::Groups(sandbox.aws("ec2:DescribeSecurityGroups", json!({}))["SecurityGroups"].take())
    }

    pub fn allow(&self, from: &End, to: &End, port: Port) -> bool {
        match self {
            Self::Policies(all, namespaces) => {
                policies_pass(all, namespaces, from, ("Egress", "egress", "to"), to, port)
                    && policies_pass(
                        all,
                        namespaces,
                        to,
                        ("Ingress", "ingress", "from"),
                        from,
                        port,
                    )
            }
            Self::Groups(all) => {
                groups_pass(all, from, "IpPermissionsEgress", to, port)
                    && groups_pass(all, to, "IpPermissions", from, port)
            }
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let is_met = |demand: &Value| {
        assert_eq!(demand["operator"], "NotIn", "not evaluated");
        !list(&demand["values"]).contains(&labels[demand["key"].text()])
    };
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    wanted.all(|(key, value)| labels[key] == *value)
        && list(&selector["matchExpressions"]).iter().all(is_met)
}

fn policies_pass(
    all: &Value,
    namespaces: &Value,
    end: &End,
    (direction, rules, peers): (&str, &str, &str),
    other: &End,
    Port(protocol, number): Port,
) -> bool {
    let here = list(all).iter().filter(|p| p["metadata"]["namespace"] == end.namespace);
    let specs: Vec<_> = here
        .map(|policy| &policy["spec"])
        .filter(|spec| selects(&spec["podSelector"], &end.labels))
        .filter(|spec| spec["policyTypes"].texts().contains(&direction))
        .collect();
    let is_other = |peer: &Value| {
        if let Some(block) = peer.get("ipBlock") {
            return other.is_in(&block["cidr"])
                && !list(&block["except"]).iter().any(|c| other.is_in(c));
        }
        let in_namespace = match peer.get("namespaceSelector") {
            Some(selector) => list(namespaces)
                .iter()
                .map(|each| &each["metadata"])
                .any(|each| each["name"] == other.namespace && selects(selector, &each["labels"])),
            None => other.namespace == end.namespace,
        };
        !other.namespace.is_empty() && in_namespace && selects(&peer["podSelector"], &other.labels)
    };
    let is_port = |port: &Value| port["protocol"] == protocol && port["port"] == number;
    let open_or = |items: &Value, matches: &dyn Fn(&Value) -> bool| {
        list(items).is_empty() || list(items).iter().any(matches)
    };
    let mut rules = specs.iter().flat_map(|spec| list(&spec[rules]));
    specs.is_empty()
        || rules.any(|rule| open_or(&rule[peers], &is_other) && open_or(&rule["ports"], &is_port))
}

fn groups_pass(
    all: &Value,
    end: &End,
    rules: &str,
    other: &End,
    Port(protocol, number): Port,
) -> bool {
    let holds = |end: &End, group: &Value| end.groups.iter().any(|id| group["GroupId"] == *id);
    let covers_port = |rule: &&Value| {
        let range = rule["FromPort"].as_i64()..=rule["ToPort"].as_i64();
        rule["IpProtocol"] == "-1"
            || rule["IpProtocol"] == protocol.to_lowercase() && range.contains(&Some(number))
    };
    let names_other = |rule: &Value| {
        list(&rule["UserIdGroupPairs"]).iter().any(|pair| holds(other, pair))
            || list(&rule["IpRanges"]).iter().any(|range| other.is_in(&range["CidrIp"]))
    };
    let groups = list(all).iter().filter(|group| holds(end, group));
    let rules = groups.flat_map(|group| list(&group[rules]));
    end.groups.is_empty() || rules.filter(covers_port).any(names_other)
}
