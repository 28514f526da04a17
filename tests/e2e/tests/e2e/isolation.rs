//! What a tenant's pods can reach, and what can reach them.

use eks_broker_e2e::{Instance, Json, Kubectl, Sandbox, assert_mentions, wait_for};
use serde_json::{Value, json};

use crate::account::Account;
use crate::flows::{End, Port, Rules};

/// For `egress_cidrs`. No test sends anything there.
pub const DATABASES: &str = "9.9.9.0/24";
const POLICY: &str = "networkpolicy eks-broker-default";

const HTTP: Port = Port("TCP", 8080);
const HTTPS: Port = Port("TCP", 443);
const NFS: Port = Port("TCP", 2049);
const POSTGRES: Port = Port("TCP", 5432);
const KUBELET: Port = Port("TCP", 10250);
const DNS: [Port; 2] = [Port("UDP", 53), Port("TCP", 53)];

/// Whether it is allowed, from where, to where.
type Flow<'a> = (bool, &'a End, &'a End, Port);

struct Ends {
    app: End,
    neighbour: End,
    traefik: End,
    coredns: End,
    database: End,
    internet: End,
}

impl Ends {
    /// `app` runs in `staging`, and `neighbour` in `default`.
    fn start(sandbox: &Sandbox, cluster: &str) -> Self {
        let pod = |namespace, label| End::pod(sandbox, cluster, namespace, label);
        for namespace in ["staging", "default"] {
            let create = format!("-n {namespace} create deployment flows --image=nginx");
            sandbox.kubectl(cluster).run(&create).succeeds();
        }
        Self {
            app: pod("staging", "app=flows"),
            neighbour: pod("default", "app=flows"),
            traefik: pod("eks-broker-ingress", "app.kubernetes.io/name=traefik"),
            coredns: pod("kube-system", "k8s-app=kube-dns"),
            database: End::at("9.9.9.9", &[]),
            internet: End::at("192.0.2.1", &[]),
        }
    }

    fn assert_flows(&self, rules: &Rules, more: &[Flow]) {
        let Self { app, neighbour, traefik, coredns, database, internet } = self;
        // Its labels are the tenant's to choose.
        let impostor = &End { labels: traefik.labels.clone(), ..neighbour.clone() };
        let shared = [
            (true, app, app, POSTGRES),
            (true, traefik, app, HTTP),
            (true, traefik, neighbour, HTTP),
            (true, app, coredns, DNS[0]),
            (true, app, coredns, DNS[1]),
            (true, app, database, POSTGRES),
            (false, app, neighbour, HTTP),
            (false, app, neighbour, HTTPS),
            (false, app, neighbour, NFS),
            (false, neighbour, app, HTTP),
            (false, impostor, app, HTTP),
            (false, app, traefik, Port("TCP", 8443)),
            (false, app, coredns, Port("TCP", 9153)),
            (false, app, internet, POSTGRES),
            (false, app, internet, DNS[0]),
            (false, database, app, HTTP),
            (false, internet, app, HTTPS),
        ];
        for &(allowed, from, to, port) in shared.iter().chain(more) {
            assert_eq!(rules.allow(from, to, port), allowed, "{from:?} to {to:?} at {port:?}");
        }
    }
}

pub fn assert_policies_isolate(sandbox: &Sandbox, instance: &Instance) {
    let cluster = instance.cluster_name();
    let kubectl = sandbox.kubectl(&cluster);
    let ends = Ends::start(sandbox, &cluster);
    kubectl.run("-n staging expose deployment flows --port=8080").succeeds();
    let service = |namespace, name| End::service(&kubectl, namespace, name);
    // No pod is behind the API's Service, so no policy of its namespace guards it.
    let api = End { namespace: String::new(), ..service("default", "kubernetes") };
    let Ends { app, neighbour, coredns, internet, .. } = &ends;
    let flows = [
        (true, app, &api, HTTPS),
        (true, app, &service("kube-system", "kube-dns"), DNS[0]),
        (true, app, &service("staging", "flows"), HTTP),
        (false, neighbour, &service("staging", "flows"), HTTP),
        (false, app, internet, HTTPS),
        (false, coredns, app, HTTP),
    ];
    ends.assert_flows(&Rules::policies(&kubectl), &flows);
}

/// On nodes, from `deleted`, which has no policy. `balancer` is an address in a public subnet.
pub fn assert_open_egress_reaches_no_system_pod(platform: &Kubectl, balancer: &str) {
    let rules = Rules::policies(platform);
    let pod_in =
        |namespace: &str| End { namespace: namespace.to_owned(), ..End::at("10.0.255.9", &[]) };
    let tenant = pod_in("deleted");
    let balancer = End::at(balancer, &[]);
    assert!(rules.allow(&tenant, &End::at("192.0.2.1", &[]), HTTPS));
    for (namespace, port) in [
        ("eks-broker-ingress", 8000),
        ("eks-broker-ingress", 8443),
        ("eks-broker-system", 7979),
        ("eks-broker-logs", 2020),
        ("eks-broker-scanning", 8080),
    ] {
        let pod = pod_in(namespace);
        let port = Port("TCP", port);
        assert!(!rules.allow(&tenant, &pod, port), "{namespace}");
        assert!(rules.allow(&pod_in("kube-system"), &pod, port), "{namespace}");
        let is_traefik = namespace == "eks-broker-ingress";
        assert_eq!(rules.allow(&balancer, &pod, port), is_traefik, "{namespace}");
    }
    let control_plane = End::at("10.0.255.5", &[]);
    assert!(rules.allow(&control_plane, &pod_in("eks-broker-system"), Port("TCP", 9443)));
}

pub fn assert_groups_isolate(sandbox: &Sandbox, instance: &Instance) {
    let cluster = instance.cluster_name();
    let ends = Ends::start(sandbox, &cluster);
    let vpc = &Account::of(sandbox, instance).cluster["resourcesVpcConfig"];
    let system = vpc["clusterSecurityGroupId"].text();
    // The control plane's interfaces, metrics-server and operators are all in the cluster's group.
    let control_plane = End::at("10.0.0.5", &[system]);
    let Ends { app, coredns, internet, .. } = &ends;
    assert!(!app.groups.is_empty() && !app.groups.contains(&system.to_owned()), "{app:?}");
    let flows = [
        (true, app, &control_plane, HTTPS),
        (true, &control_plane, app, KUBELET),
        (true, app, internet, HTTPS),
        (true, app, &mount_target(sandbox), NFS),
        (false, app, internet, NFS),
        (false, app, coredns, KUBELET),
    ];
    ends.assert_flows(&Rules::groups(sandbox), &flows);

    let metadata = json!({"name": "mine", "namespace": "staging"});
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata});
    let warning = sandbox.kubectl(&cluster).create(&policy).succeeds().stderr;
    assert_mentions(&warning, &["no effect", "egress_cidrs"]);
}

/// On nodes, with `operators: ["solr"]` and scanning.
pub fn assert_only_the_operators_reach_solr(sandbox: &Sandbox, instance: &Instance) {
    let rules = Rules::policies(&sandbox.kubectl(&instance.cluster_name()));
    let pod_in =
        |namespace: &str| End { namespace: namespace.to_owned(), ..End::at("10.0.0.9", &[]) };
    let operator = pod_in("eks-broker-solr");
    let tenant = pod_in("default");
    for port in [Port("TCP", 8983), Port("TCP", 2181)] {
        assert!(rules.allow(&operator, &tenant, port));
        assert!(!rules.allow(&tenant, &operator, port));
        assert!(!rules.allow(&pod_in("eks-broker-scanning"), &tenant, port));
    }
}

fn mount_target(sandbox: &Sandbox) -> End {
    let systems = sandbox.aws("efs:DescribeFileSystems", json!({}));
    let system = json!({"FileSystemId": systems["FileSystems"].only()["FileSystemId"]});
    let target = sandbox.aws("efs:DescribeMountTargets", system)["MountTargets"][0].take();
    let id = json!({"MountTargetId": target["MountTargetId"]});
    let groups = sandbox.aws("efs:DescribeMountTargetSecurityGroups", id);
    End::at(target["IpAddress"].text(), &groups["SecurityGroups"].texts())
}

/// Deletes the policy of namespace `deleted` and edits that of `edited`. That of `staging` is
/// made to look as if it had been given before there were any `egress_cidrs`.
pub fn change_the_default_policies(platform: &Kubectl) {
    wait_for("each namespace's policy", || {
        let namespaces = platform.get("namespaces -l eks-broker/use=tenant");
        let is_given = |ns: &&Value| {
            ns["metadata"]["annotations"]["eks-broker/network-policy-given"] == "true"
        };
        match namespaces["items"].items().iter().filter(is_given).count() {
            4 => Ok(()),
            count => Err(format!("{count} given")),
        }
    });
    platform.run(&format!("-n deleted delete {POLICY}")).succeeds();

    let mut older = platform.get(&format!("-n staging {POLICY}"))["spec"].take();
    let dropped = older["egress"].as_array_mut().unwrap().pop().unwrap();
    assert_eq!(dropped["to"].only()["ipBlock"]["cidr"], DATABASES);
    let given = json!({"annotations": {"eks-broker/original-spec": older.to_string()}});
    for (namespace, patch) in
        [("edited", json!({"spec": older})), ("staging", json!({"spec": older, "metadata": given}))]
    {
        platform.run(&format!("-n {namespace} patch {POLICY} --type=merge -p {patch}")).succeeds();
    }
}

pub fn assert_only_the_untouched_policy_was_brought_up_to_date(platform: &Kubectl) {
    let policies =
        |namespace| platform.get(&format!("networkpolicies -n {namespace}"))["items"].take();
    assert_eq!(policies("deleted"), json!([]));
    assert!(!policies("edited").only()["spec"].to_string().contains(DATABASES));
    assert_eq!(policies("staging").only()["spec"], policies("default").only()["spec"]);
}

pub fn assert_the_default_policy_is_the_tenants(tenant: &Kubectl) {
    let open = json!({"spec": {"egress": [{}]}});
    tenant.run(&format!("patch {POLICY} --type=merge -p {open}")).succeeds();
    tenant.run(&format!("delete {POLICY}")).succeeds();
}
