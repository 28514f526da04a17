//! Health and drift after changes by hand, in a region that lacks an add-on.

use eks_broker_e2e::{
    Broker, BrokerSettings, Instance, Json, Plan, Sandbox, assert_mentions, check, wait_for,
};
use serde_json::{Value, json};

use crate::account::Account;

struct Watched<'a> {
    sandbox: &'a Sandbox,
    broker: &'a Broker,
    instance: &'a Instance,
}

impl Watched<'_> {
    /// Gives the condition's message.
    #[track_caller]
    fn wait_until(&self, kind: &str, status: &str) -> String {
        wait_for(&format!("{kind} to be {status}"), || {
            let conditions = self.broker.show(&self.instance.id)["health"]["conditions"].take();
            let mut all = conditions.items().iter();
            let found = all.find(|it| it["kind"] == kind && it["status"] == status);
            found.map(|it| it["message"].text().to_owned()).ok_or(conditions.to_string())
        })
    }

    fn preview(&self) -> String {
        self.broker.cli(&["preview", &self.instance.id]).stdout
    }

    #[track_caller]
    fn repair(&self) -> String {
        self.broker.cli(&["repair", &self.instance.id]).succeeds().stdout
    }

    fn eks(&self, operation: &str, mut params: Value) -> Value {
        params["clusterName"] = json!(self.instance.cluster_name());
        self.sandbox.aws(&format!("eks:{operation}"), params)
    }
}

#[test]
fn health_says_what_is_down_and_a_repair_undoes_what_breaks_or_opens_the_cluster() {
    let sandbox = Sandbox::start();
    sandbox.post("settings", json!({"missing_addons": ["metrics-server"]}));
    let broker = BrokerSettings::new(&sandbox)
        .set("EKS_BROKER_CHECK_INTERVAL", "3s")
        .set("EKS_BROKER_PUBLIC_URL", "http://localhost")
        .start();
    let instance = broker.create(Plan::MANAGED_NODES, json!({"mng_min_capacity": 0}));
    assert_mentions(&instance.wait_until_succeeded(), &["It has no metrics-server"]);
    let watched = Watched { sandbox: &sandbox, broker: &broker, instance: &instance };
    for kind in ["control-plane", "nodes", "workloads", "targets", "certificate", "dns-records"] {
        watched.wait_until(kind, "healthy");
    }
    let cni = watched.eks("DescribeAddon", json!({"addonName": "vpc-cni"}));
    assert_mentions(cni["addon"]["addonVersion"].text(), &["v1.22.4"]);

    check!(assert_the_clusters_own_group_is_kept(&watched));
    check!(assert_access_that_others_gave_shows(&watched));
    check!(assert_a_repair_starts_what_was_scaled_to_zero(&watched));
    check!(assert_a_deleted_addon_workload_and_a_stalled_rollout_show(&watched));
    check!(assert_a_node_and_the_certificate_are_watched(&watched));
    assert_a_new_address_is_announced(&watched);
    instance.delete();
    sandbox.assert_clean();
}

fn assert_the_clusters_own_group_is_kept(watched: &Watched) {
    let sandbox = watched.sandbox;
    let broker = watched.broker;
    let instance = watched.instance;
    let cluster = sandbox.aws("eks:DescribeCluster", json!({"name": instance.cluster_name()}));
    let group = &cluster["cluster"]["resourcesVpcConfig"]["clusterSecurityGroupId"];
    let itself = json!([{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}]);
    let ssh = json!([{"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22,
        "IpRanges": [{"CidrIp": "0.0.0.0/0", "Description": "eks-broker load balancer"}]}]);
    sandbox
        .aws("ec2:RevokeSecurityGroupIngress", json!({"GroupId": group, "IpPermissions": itself}));
    sandbox
        .aws("ec2:AuthorizeSecurityGroupIngress", json!({"GroupId": group, "IpPermissions": ssh}));

    assert_mentions(&watched.wait_until("workloads", "unhealthy"), &["0 of", "which reports: "]);
    watched.wait_until("targets", "unhealthy");
    assert_mentions(&broker.cli(&["instances"]).succeeds().stdout, &["unhealthy"]);
    let fetched = instance.fetch().has(200).body;
    assert_mentions(
        fetched["metadata"]["attributes"]["health"].text(),
        &["unhealthy at", "targets: "],
    );
    let key = fetched["dashboard_url"].text().rsplit('/').next().unwrap();
    let page = |path: &[&str]| broker.osb().get(path).send().has(200).body;
    assert_mentions(
        page(&["dashboard", key]).text(),
        &["The cluster is unhealthy", "../troubleshooting"],
    );
    assert_mentions(page(&["troubleshooting"]).text(), &["My site does not answer"]);
    assert_mentions(page(&["metrics"]).text(), &[r#"condition="targets",state="unhealthy"} 1"#]);

    let group = group.text();
    assert_mentions(
        &watched.preview(),
        &[&format!("opening {group} inbound: {group}"), "0.0.0.0/0 tcp/22"],
    );
    watched.repair();
    watched.wait_until("targets", "healthy");
    assert!(!watched.preview().contains("cluster-rules"));
}

fn assert_access_that_others_gave_shows(watched: &Watched) {
    let sandbox = watched.sandbox;
    let name = watched.instance.cluster_name();
    let role = format!("{name}-external-dns");
    let wider = "arn:aws:iam::aws:policy/AmazonRoute53FullAccess";
    sandbox.aws("iam:AttachRolePolicy", json!({"RoleName": role, "PolicyArn": wider}));
    let guard = json!({"Version": "2012-10-17", "Statement": {"Effect": "Deny", "Action": "s3:*", "Resource": "*"}});
    let guard =
        json!({"RoleName": role, "PolicyName": "guard", "PolicyDocument": guard.to_string()});
    sandbox.aws("iam:PutRolePolicy", guard);
    let extra = json!({"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}});
    let extra =
        json!({"RoleName": role, "PolicyName": "extra", "PolicyDocument": extra.to_string()});
    sandbox.aws("iam:PutRolePolicy", extra);

    for policy in ["AmazonSSMManagedInstanceCore", "AmazonSSMFullAccess"] {
        let arn = format!("arn:aws:iam::aws:policy/{policy}");
        let attached = json!({"RoleName": format!("{name}-node"), "PolicyArn": arn});
        sandbox.aws("iam:AttachRolePolicy", attached);
    }

    let balancer = sandbox.aws("elbv2:DescribeLoadBalancers", json!({}))["LoadBalancers"].take();
    let groups = Account::of(sandbox, watched.instance).in_vpc("SecurityGroups");
    let default = groups.items().iter().find(|it| it["GroupName"] == "default").unwrap();
    let both = [&balancer.only()["SecurityGroups"][0], &default["GroupId"]];
    let arn = &balancer.only()["LoadBalancerArn"];
    sandbox.aws("elbv2:SetSecurityGroups", json!({"LoadBalancerArn": arn, "SecurityGroups": both}));

    let stranger = sandbox.post("principals", json!({"name": "stranger"}))["iam_arn"].take();
    watched.eks("CreateAccessEntry", json!({"principalArn": stranger}));

    let preview = watched.preview();
    assert_mentions(
        &preview,
        &[
            wider,
            "the inline policy extra",
            "AmazonSSMFullAccess from the node role",
            "taking the load balancer out of",
            "delete-access-entry",
        ],
    );
    for spared in ["guard", "AmazonSSMManagedInstanceCore"] {
        assert!(!preview.contains(spared), "{preview}");
    }
    watched.repair();
    let health = watched.broker.show(&watched.instance.id)["health"].take();
    assert_eq!(health["problems"].only()["kind"], "widened");
    watched.eks("DeleteAccessEntry", json!({"principalArn": stranger}));
    assert_mentions(&watched.preview(), &["no changes"]);
}

fn assert_a_repair_starts_what_was_scaled_to_zero(watched: &Watched) {
    let platform = watched.sandbox.kubectl(&watched.instance.cluster_name());
    for deployment in [
        "coredns -n kube-system",
        "ebs-csi-controller -n kube-system",
        "aws-load-balancer-controller -n eks-broker-system",
    ] {
        platform.run(&format!("scale deployment {deployment} --replicas=0")).succeeds();
    }
    let group = watched.eks("ListNodegroups", json!({}))["nodegroups"][0].take();
    let none = json!({"nodegroupName": group, "scalingConfig": {"desiredSize": 0}});
    watched.eks("UpdateNodegroupConfig", none);
    assert_mentions(&watched.wait_until("nodes", "unhealthy"), &["there is no node"]);
    watched.repair();
    watched.wait_until("nodes", "healthy");
    for name in ["coredns", "ebs-csi-controller"] {
        let deployment = platform.get(&format!("deployment {name} -n kube-system"));
        assert_eq!(deployment["spec"]["replicas"], 2);
    }
}

fn assert_a_deleted_addon_workload_and_a_stalled_rollout_show(watched: &Watched) {
    let platform = watched.sandbox.kubectl(&watched.instance.cluster_name());
    watched.wait_until("workloads", "healthy");
    platform.run("delete deployment coredns -n kube-system").succeeds();
    assert_mentions(
        &watched.wait_until("workloads", "unhealthy"),
        &["kube-system/coredns is gone"],
    );
    watched.repair();
    watched.wait_until("workloads", "healthy");

    let traefik = "deployment traefik -n eks-broker-ingress";
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "none"}}}}});
    platform.run(&format!("patch {traefik} -p {nowhere}")).succeeds();
    assert_mentions(
        &watched.wait_until("workloads", "unhealthy"),
        &["traefik has a new pod that is not ready", "Unschedulable"],
    );
    platform.run(&format!("rollout undo {traefik}")).succeeds();
    watched.wait_until("workloads", "healthy");
}

fn assert_a_node_and_the_certificate_are_watched(watched: &Watched) {
    let sandbox = watched.sandbox;
    let cluster = watched.instance.cluster_name();
    let domain = watched.broker.show(&watched.instance.id)["domain"].take();
    sandbox.post("eks/node", json!({"cluster": cluster, "ready": false}));
    sandbox.post("acm/expire", json!({"domain": domain, "days": 10}));
    assert_mentions(&watched.wait_until("nodes", "unhealthy"), &["container runtime is down"]);
    assert_mentions(&watched.wait_until("certificate", "unhealthy"), &["PENDING_VALIDATION"]);
    sandbox.post("eks/node", json!({"cluster": cluster, "ready": true}));
    watched.wait_until("nodes", "healthy");
}

fn assert_a_new_address_is_announced(watched: &Watched) {
    let sandbox = watched.sandbox;
    let gateways = || sandbox.aws("ec2:DescribeNatGateways", json!({}))["NatGateways"].take();
    let gateway = gateways().only().clone();
    sandbox.aws("ec2:DeleteNatGateway", json!({"NatGatewayId": gateway["NatGatewayId"]}));
    wait_for("the gateway to go", || match gateways().only()["State"].text() {
        "deleted" => Ok(()),
        state => Err(state.to_owned()),
    });
    let address = &gateway["NatGatewayAddresses"][0]["AllocationId"];
    sandbox.aws("ec2:ReleaseAddress", json!({"AllocationId": address}));
    assert_mentions(&watched.preview(), &["which changes egress_ips"]);
    let said = watched.repair();
    let new = sandbox.aws("ec2:DescribeAddresses", json!({}))["Addresses"][0]["PublicIp"].take();
    assert_mentions(&said, &[&format!("egress_ips have changed to {}", new.text())]);
}
