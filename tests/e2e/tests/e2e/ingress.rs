//! The way from a name to the ingress pods, as it was really built.

use eks_broker_e2e::{Fault, Instance, Json, Kubectl, Sandbox, assert_mentions, repository};
use serde_json::{Value, json};

use crate::account::Account;

pub const EVERYONE: [&str; 1] = ["0.0.0.0/0"];
pub const OFFICES: [&str; 2] = ["198.51.100.0/24", "203.0.113.7/32"];

/// `clients` is the instance's `ingress_cidrs`.
pub fn assert_leads_to_traefik(
    sandbox: &Sandbox,
    instance: &Instance,
    domain: &str,
    clients: &[&str],
) {
    let account = Account::of(sandbox, instance);
    let platform = sandbox.kubectl(&instance.cluster_name());
    let balancers = sandbox.aws("elbv2:DescribeLoadBalancers", json!({}));
    let balancer = balancers["LoadBalancers"].only();
    assert_eq!(balancer["Type"], "network");
    assert_eq!(balancer["Scheme"], "internet-facing");
    let arn = json!({"LoadBalancerArn": balancer["LoadBalancerArn"]});
    let attributes = sandbox.aws("elbv2:DescribeLoadBalancerAttributes", arn.clone());
    assert_is_on(&attributes, "load_balancing.cross_zone.enabled");

    let listeners = sandbox.aws("elbv2:DescribeListeners", arn)["Listeners"].take();
    assert_eq!(listeners.each("Protocol"), ["TCP", "TLS"]);
    for listener in listeners.items() {
        let (port, pod_port) = match listener["Protocol"].text() {
            "TLS" => (443, 8443),
            _ => (80, 8000),
        };
        assert_eq!(listener["Port"], port);
        if port == 443 {
            let policy = "ELBSecurityPolicy-TLS13-1-2-Res-2021-06";
            assert_eq!(listener["SslPolicy"], policy);
            assert_certificate_covers(sandbox, listener["Certificates"].only(), domain);
        }
        assert_forwards_to_both_pods(sandbox, &platform, listener, pod_port);
    }

    let records = sandbox.records(domain);
    let mut addresses = records.items().iter().filter(|set| set["Type"] == "A");
    let (apex, alias) = addresses.next().map(|a| (a, &a["AliasTarget"])).unwrap();
    assert_eq!(apex["Name"], format!("{domain}."));
    assert_eq!(
        alias["DNSName"].text().trim_end_matches('.'),
        balancer["DNSName"].text().to_lowercase()
    );
    assert_eq!(alias["HostedZoneId"], balancer["CanonicalHostedZoneId"]);
    sandbox.validate_with_dnspython(domain, "A").succeeds();

    assert_admits_only(sandbox, balancer["SecurityGroups"].only(), clients);
    assert_traefik_trusts_only_the_load_balancer(&account, &platform, balancer);
}

#[track_caller]
fn assert_is_on(described: &Value, key: &str) {
    let wanted = json!({"Key": key, "Value": "true"});
    let attributes = described["Attributes"].items();
    assert!(attributes.contains(&wanted), "{described:#}");
}

fn assert_certificate_covers(sandbox: &Sandbox, certificate: &Value, domain: &str) {
    let arn = json!({"CertificateArn": certificate["CertificateArn"]});
    let certificate = sandbox.aws("acm:DescribeCertificate", arn)["Certificate"].take();
    assert_eq!(certificate["Status"], "ISSUED");
    assert_eq!(certificate["SubjectAlternativeNames"].texts(), [&format!("*.{domain}"), domain]);
}

fn assert_forwards_to_both_pods(
    sandbox: &Sandbox,
    platform: &Kubectl,
    listener: &Value,
    port: u16,
) {
    let arn = &listener["DefaultActions"].only()["TargetGroupArn"];
    let ask = |what: &str| sandbox.aws(&format!("elbv2:{what}"), json!({"TargetGroupArn": arn}));
    assert_is_on(&ask("DescribeTargetGroupAttributes"), "proxy_protocol_v2.enabled");
    let groups = json!({"TargetGroupArns": [arn]});
    let groups = sandbox.aws("elbv2:DescribeTargetGroups", groups);
    let group = groups["TargetGroups"].only();
    assert_eq!(group["Protocol"], listener["Protocol"]);

    let pods = platform.get("pods -n eks-broker-ingress")["items"].take();
    let statuses: Value = pods.items().iter().map(|p| p["status"].clone()).collect();
    assert_eq!(statuses.items().len(), 2);
    let mut targets = Vec::new();
    for each in ask("DescribeTargetHealth")["TargetHealthDescriptions"].items() {
        assert_eq!(each["TargetHealth"]["State"], "healthy");
        assert_eq!(each["Target"]["Port"], port);
        targets.push(each["Target"].clone());
    }
    assert_eq!(Value::from(targets).each("Id"), statuses.each("podIP"));
}

fn inbound_rules(sandbox: &Sandbox, group: &Value) -> Vec<Value> {
    let all = sandbox.aws("ec2:DescribeSecurityGroupRules", json!({}));
    let mut rules = all["SecurityGroupRules"].items().to_vec();
    rules.retain(|rule| rule["GroupId"] == *group && rule["IsEgress"] == false);
    rules
}

fn assert_admits_only(sandbox: &Sandbox, group: &Value, clients: &[&str]) {
    let describe = |rule: &Value| {
        let protocol = rule["IpProtocol"].text();
        let range = rule["CidrIpv4"].text();
        format!("{protocol} {}-{} {range}", rule["FromPort"], rule["ToPort"])
    };
    let admitted: Value = inbound_rules(sandbox, group).iter().map(describe).collect();
    let expected: Value = clients
        .iter()
        .flat_map(|range| [80, 443].map(|port| format!("tcp {port}-{port} {range}")))
        .collect();
    assert_eq!(admitted.texts(), expected.texts());
}

fn assert_traefik_trusts_only_the_load_balancer(
    account: &Account,
    platform: &Kubectl,
    balancer: &Value,
) {
    let homes = balancer["AvailabilityZones"].each("SubnetId");
    let private = account.private_subnets();
    assert_eq!(homes.len(), 3);
    assert!(!private.iter().any(|id| homes.contains(&id.as_str())));
    let mut subnets = account.in_vpc("Subnets").items().to_vec();
    subnets.retain(|subnet| homes.contains(&subnet["SubnetId"].text()));
    let subnets = Value::from(subnets);

    let deployment = platform.get("deployment traefik -n eks-broker-ingress");
    let pod = &deployment["spec"]["template"]["spec"];
    let spread = pod["topologySpreadConstraints"].each("topologyKey");
    assert!(spread.contains(&"topology.kubernetes.io/zone"));
    let arguments = pod["containers"].only()["args"].texts();
    for entry in ["http", "https"] {
        let setting = |name: &str| {
            let flag = format!("--entryPoints.{entry}.{name}=");
            let value = arguments.iter().find_map(|a| a.strip_prefix(&flag));
            value.unwrap_or_else(|| panic!("no {flag} in {arguments:#?}"))
        };
        let trusted: Value = setting("proxyProtocol.trustedIPs").split(',').collect();
        assert_eq!(trusted.texts(), subnets.each("CidrBlock"));
        let timeout = |name| setting(&format!("transport.respondingTimeouts.{name}"));
        assert_eq!(timeout("idleTimeout"), "60s");
        assert_eq!(timeout("readTimeout"), if entry == "https" { "1800s" } else { "60s" });
    }
}

/// `health` has held back `DescribeTargetHealth` from the start. One group of the two is then shut.
pub fn assert_verify_waits_for_a_healthy_target_in_each_group(
    sandbox: &Sandbox,
    instance: &Instance,
    health: Fault,
) {
    health.wait_until_holding();
    let cluster = Account::of(sandbox, instance).cluster;
    let group = &cluster["resourcesVpcConfig"]["clusterSecurityGroupId"];
    let mut rules = inbound_rules(sandbox, group);
    rules.retain(|rule| rule["FromPort"] == 8443);
    let rule = Value::from(rules).only().clone();
    let peer = json!({
        "GroupId": rule["ReferencedGroupInfo"]["GroupId"],
        "Description": rule["Description"],
    });
    let permission =
        json!({"IpProtocol": "tcp", "FromPort": 8443, "ToPort": 8443, "UserIdGroupPairs": [peer]});
    let change = json!({"GroupId": group, "IpPermissions": [permission]});
    sandbox.aws("ec2:RevokeSecurityGroupIngress", change.clone());
    health.lift();

    let said = instance.wait_until_it_says("waiting for a healthy https target");
    assert_mentions(&said, &["verify ", "Health checks failed"]);
    sandbox.aws("ec2:AuthorizeSecurityGroupIngress", change);
}

/// It stays applied, for Traefik to give it an address.
pub fn assert_an_app_for_the_brokerpak_applies_unchanged(tenant: &Kubectl, domain: &str) {
    let fixture = repository().join("tests/e2e/fixtures/brokerpak-app.yml");
    let manifest = std::fs::read_to_string(fixture).unwrap();
    let applied = tenant.apply_with("", &manifest.replace("DOMAIN", domain));
    assert_eq!(applied.succeeds().stderr, "");
    let available = "wait deployment/game --for=condition=Available --timeout=5m";
    tenant.run(available).succeeds();
}
