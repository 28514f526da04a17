//! Node pools: one cluster goes from a single group to pools, through other pools, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use eks_broker_e2e::{
    BrokerSettings, Json, Kubectl, Pak, Plan, Sandbox, assert_mentions, check, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::life::{Done, Life};
use super::nodes::mount_a_volume_in_the_last_zone;
use crate::lives::assert_launch_template_is_hardened;

const SINGLE: Plan = Plan { id: "single" };
const FIRST: Plan = Plan { id: "first" };
const SECOND: Plan = Plan { id: "second" };
const ZONAL: Plan = Plan { id: "zonal" };

fn share_image(sandbox: &Sandbox, image: Value) -> Value {
    sandbox.post("ec2/share-image", image)["id"].take()
}

fn taint(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "effect": "NoSchedule"})
}

fn plans(sandbox: &Sandbox) -> Pak {
    let linux = |version| {
        let image = json!({"system": "al2023", "kubernetes": version, "root_device": "/dev/sda1", "size": 80});
        share_image(sandbox, image)
    };
    let rocket = json!({"system": "bottlerocket", "kubernetes": "1.34"});
    let x86 = json!(["m6i.large"]);
    let arm = json!(["m7g.large", "m6g.large"]);
    let first = json!({
        "core-arm": {"instance_types": arm, "architecture": "arm64", "system": true},
        "core": {"instance_types": x86, "image": "bottlerocket-fips", "system": true},
        "ci": {
            "instance_types": arm, "architecture": "arm64", "capacity": "spot",
            "image": "bottlerocket", "min": 0, "desired": 1, "unused_image_hours": 6,
            "labels": {"team": "ci", "old": "yes"}, "taints": [taint("ci", "1"), taint("old", "")],
        },
        "own": {"instance_types": x86, "ami": linux("1.34"), "taints": [taint("own", "true")]},
        "web": {"instance_types": x86, "image": "bottlerocket", "ami": share_image(sandbox, rocket), "min": 3},
    });
    let mut second = first.clone();
    second.as_object_mut().unwrap().remove("core-arm");
    second["ci"]["labels"] = json!({"team": "builds"});
    second["ci"]["taints"] = json!([taint("ci", "2")]);
    second["ci"]["max"] = json!(9);
    second["own"]["ami"] = linux("1.35");
    second["idle"] = json!({"instance_types": x86, "desired": 0, "single_az": true});
    let zonal = json!({"core": first["core"], "idle": second["idle"]});
    let pools = |pools| json!({"node_pools": pools});
    Pak::offering(&[
        (SINGLE, json!({})),
        (FIRST, pools(first)),
        (SECOND, pools(second)),
        (ZONAL, pools(zonal)),
    ])
}

#[test]
fn pools_come_change_and_go_as_previewed() {
    let sandbox = Sandbox::start();
    let pak = plans(&sandbox);
    let parameters = json!({"kubernetes_version": "1.34", "efs": true, "operators": ["solr"]});
    let mut life = Life::start(&sandbox, Path::new(pak.path()), SINGLE, parameters);
    let tenant = life.instance.bind(json!({})).1.kubectl();
    let tolerant = pod("tolerant", json!({"tolerations": [{"operator": "Exists"}]}));
    let dry_run = || tenant.apply_with("--dry-run=server", &tolerant.to_string());
    dry_run().succeeds();

    move_to(&mut life, FIRST);
    life.assert_no_drift();
    check!(assert_each_group_is_as_its_pool_says(&life));
    check!(assert_system_pods_are_apart_and_agents_everywhere(&life));
    check!(assert_tenants_reach_every_pool_but_the_systems(&life, &tenant));
    assert_an_upgrade_walks_all_pools_but_those_with_their_own_image(&life);

    let zone = mount_a_volume_in_the_last_zone(&life, &tenant);
    let request = life.instance.update_request(json!({}));
    request.field("plan_id", ZONAL.id).send().has(202);
    let stranded = format!("claim default/far in {zone}");
    assert_mentions(&life.instance.wait_until_failed(), &["preflight", &stranded]);

    assert_pools_change_in_place_or_by_replacement(&mut life, &tenant);
    assert_the_window_renews_the_images_of_eks(&life);

    move_to(&mut life, SINGLE);
    assert_eq!(life.account().node_group()["labels"], json!({}));
    wait_for("the policy to go", || {
        let finished = dry_run();
        (finished.code == Some(0)).then_some(()).ok_or(finished.stderr)
    });
    life.end();
}

#[test]
fn preflight_refuses_a_pool_that_could_never_join() {
    let sandbox = Sandbox::start();
    let image = |architecture| {
        let image = json!({"system": "al2023", "kubernetes": "1.36", "architecture": architecture});
        share_image(&sandbox, image)
    };
    let cases = [
        ("missing", json!({"ami": "ami-0123abcd"}), "is not available"),
        ("arm", json!({"ami": image("arm64")}), "is for arm64"),
        ("kind", json!({"ami": image("x86_64"), "image": "bottlerocket"}), "has one disk"),
        (
            "new",
            json!({"ami": image("x86_64"), "ami_kubernetes_version": "1.37"}),
            "would run 1.36",
        ),
        ("types", json!({"architecture": "arm64"}), "node_pools.web.instance_types are amd64"),
    ];
    let plans = cases.clone().map(|(id, mut pool, _)| {
        pool["instance_types"] = json!(["m6i.large"]);
        (Plan { id }, json!({"node_pools": {"web": pool}}))
    });
    let pak = Pak::offering(&plans);
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path()).start();
    for (id, _, words) in cases {
        let instance = broker.create(Plan { id }, json!({}));
        assert_mentions(&instance.wait_until_failed(), &["preflight failed", words]);
    }
    assert!(sandbox.changes().is_empty());
    sandbox.assert_clean();
}

fn move_to(life: &mut Life, plan: Plan) -> Done {
    life.wait_until_no_drift();
    life.move_to(plan, json!({}))
}

/// By the name of their pool.
fn groups(life: &Life) -> BTreeMap<String, Value> {
    let account = life.account();
    let names = account.eks("ListNodegroups", json!({}))["nodegroups"].take();
    let groups = names.items().iter().map(|name| {
        let group = &account.eks("DescribeNodegroup", json!({"nodegroupName": name}))["nodegroup"];
        let pool = group["labels"]["eks-broker/pool"].text();
        (pool.to_owned(), group.clone())
    });
    let groups = BTreeMap::from_iter(groups);
    assert_eq!(groups.len(), names.items().len());
    groups
}

fn user_data(life: &Life, group: &Value) -> String {
    let id = json!({"LaunchTemplateId": group["launchTemplate"]["id"]});
    let versions = life.sandbox.aws("ec2:DescribeLaunchTemplateVersions", id);
    let text = &versions["LaunchTemplateVersions"].only()["LaunchTemplateData"]["UserData"];
    String::from_utf8(BASE64_STANDARD.decode(text.text()).unwrap()).unwrap()
}

fn assert_each_group_is_as_its_pool_says(life: &Life) {
    let groups = groups(life);
    let one = &["/dev/xvda"][..];
    let two = &["/dev/xvda", "/dev/xvdb"][..];
    let for_nodeadm = "imageMaximumGCAge\": \"24h";
    let for_bottlerocket = "maximum-gc-age = \"24h";
    for (pool, ami, disks, words) in [
        ("core-arm", "AL2023_ARM_64_STANDARD", one, for_nodeadm),
        ("core", "BOTTLEROCKET_x86_64_FIPS", two, for_bottlerocket),
        ("ci", "BOTTLEROCKET_ARM_64", two, "maximum-gc-age = \"6h"),
        ("own", "CUSTOM", &["/dev/sda1"], "-taints=own=true:NoSchedule"),
        ("web", "CUSTOM", two, for_bottlerocket),
    ] {
        let group = &groups[pool];
        assert_eq!(group["amiType"], ami);
        assert_eq!(group["capacityType"] == "SPOT", pool == "ci");
        assert_launch_template_is_hardened(life.sandbox, group, disks);
        assert_mentions(&user_data(life, group), &[words]);
    }
    let disk = "k8s.io/cluster-autoscaler/node-template/resources/ephemeral-storage";
    assert_eq!(groups["ci"]["tags"][disk], "40Gi");
}

/// The pools that the pods of each workload run on.
fn placements(life: &Life, pods: &str) -> BTreeMap<(String, String), BTreeSet<String>> {
    let nodes = life.platform.get("nodes");
    let pods = life.platform.get(pods);
    let mut placements = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in pods["items"].items() {
        let is_its = |node: &&Value| node["metadata"]["name"] == pod["spec"]["nodeName"];
        let Some(node) = nodes["items"].items().iter().find(is_its) else {
            continue;
        };
        let owner = &pod["metadata"]["ownerReferences"][0];
        let name = owner.get("name").unwrap_or(&pod["metadata"]["name"]);
        let kind = owner["kind"].as_str().unwrap_or("Pod");
        let pool = node["metadata"]["labels"]["eks-broker/pool"].text();
        let workload = (kind.to_owned(), name.text().to_owned());
        placements.entry(workload).or_default().insert(pool.into());
    }
    placements
}

fn assert_system_pods_are_apart_and_agents_everywhere(life: &Life) {
    let placements = placements(life, "pods -A");
    let names: Vec<_> = placements.keys().map(|(_, name)| &**name).collect();
    let expected = "coredns metrics-server ebs-csi-controller efs-csi-controller traefik \
                    external-dns autoscaler load-balancer trivy zookeeper fluent-bit ebs-csi-node";
    assert_mentions(&names.join(" "), &Vec::from_iter(expected.split(' ')));
    for ((kind, name), pools) in &placements {
        match &**kind {
            "DaemonSet" => assert_eq!(pools.len(), 5, "{name}"),
            _ if name.contains("solr") => assert_eq!(Vec::from_iter(pools), ["core"]),
            _ => assert!(pools.iter().all(|pool| pool.starts_with("core")), "{name}"),
        }
    }
    let scans = life.platform.get("-n eks-broker-scanning configmap trivy-operator");
    let setting = |key: &str| scans["data"][key].text();
    assert_mentions(setting("scanJob.nodeSelector"), &["eks-broker/system"]);
    assert_mentions(setting("scanJob.tolerations"), &["CriticalAddonsOnly"]);
    assert_mentions(setting("nodeCollector.tolerations"), &["Exists"]);
}

fn pod(name: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "app", "image": "nginx"}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn assert_runs_on(life: &Life, tenant: &Kubectl, name: &str, spec: Value, pool: &str) {
    tenant.create(&pod(name, spec)).succeeds();
    let ready = format!("wait pod/{name} --for=condition=Ready --timeout=5m");
    tenant.run(&ready).succeeds();
    let placed = &placements(life, "pods -n default")[&("Pod".to_owned(), name.to_owned())];
    assert_eq!(Vec::from_iter(placed), [pool]);
}

fn assert_tenants_reach_every_pool_but_the_systems(life: &Life, tenant: &Kubectl) {
    assert_runs_on(life, tenant, "plain", json!({}), "web");
    let both = [taint("ci", "1"), taint("old", "")];
    let build = json!({"nodeSelector": {"team": "ci"}, "tolerations": both});
    assert_runs_on(life, tenant, "build", build, "ci");

    let node = &life.names("nodes -l eks-broker/pool=core")[0];
    let key = json!({"key": "CriticalAddonsOnly", "operator": "Exists"});
    for (spec, words) in [
        (json!({"tolerations": [key]}), "system pool"),
        (json!({"tolerations": [{"operator": "Exists"}]}), "system pool"),
        (json!({"nodeName": node}), "may not name its node"),
    ] {
        let pod = pod("intruder", spec);
        let mut template = json!({"spec": pod["spec"]});
        template["spec"]["restartPolicy"] = json!("Never");
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": pod["metadata"], "spec": {"template": template}});
        for object in [pod, job] {
            assert_mentions(&tenant.create(&object).exits(1).stderr, &[words]);
        }
    }
    let waiting = json!({"nodeSelector": {"eks-broker/system": "true"}});
    tenant.create(&pod("waiting", waiting)).succeeds();
    let unplaced = "wait pod/waiting --for=condition=PodScheduled=False --timeout=5m";
    tenant.run(unplaced).succeeds();
    let later = json!([{"op": "add", "path": "/spec/tolerations/-", "value": key}]);
    let patch = tenant.run(&format!("patch pod waiting --type=json -p {later}"));
    assert_mentions(&patch.exits(1).stderr, &["system pool"]);
    tenant.run("set image pod/plain app=nginx:1").succeeds();
    tenant.run("delete pod waiting build plain").succeeds();
}

fn assert_an_upgrade_walks_all_pools_but_those_with_their_own_image(life: &Life) {
    let mark = life.mark();
    let too_far = json!({"kubernetes_version": "1.36"});
    life.instance.update_request(too_far).send().has(202);
    let why = life.instance.wait_until_failed();
    assert_mentions(&why, &["preflight failed", "one minor at a time"]);
    life.since(&mark).assert_is_nothing();

    life.update(json!({"kubernetes_version": "1.35"}));
    for (pool, group) in groups(life) {
        let is_own = group["amiType"] == "CUSTOM";
        assert_eq!(group["version"], if is_own { "1.34" } else { "1.35" }, "{pool}");
    }
}

fn assert_pools_change_in_place_or_by_replacement(life: &mut Life, tenant: &Kubectl) {
    for pool in ["ci", "own"] {
        let name = groups(life)[pool]["nodegroupName"].clone();
        let scaled = json!({"nodegroupName": name, "scalingConfig": {"desiredSize": 2}});
        life.account().eks("UpdateNodegroupConfig", scaled);
    }
    wait_for("the autoscaler's nodes, with all their pods", || {
        let sets = life.platform.get("daemonsets -n kube-system");
        let mut statuses = sets["items"].items().iter().map(|set| &set["status"]);
        let lagging = statuses.find(|status| status["numberAvailable"] != 9);
        lagging.map_or(Ok(()), |status| Err(status.to_string()))
    });
    let before = groups(life);
    let nodes = life.names("nodes -l team=ci");
    let done = move_to(life, SECOND);
    let after = groups(life);
    assert_eq!(Vec::from_iter(after.keys()), ["ci", "core", "idle", "own", "web"]);
    for (pool, group) in &after {
        let old = before.get(pool).map(|old| &old["nodegroupName"]);
        let stays = ["ci", "core", "web"].contains(&&**pool);
        assert_eq!(old == Some(&group["nodegroupName"]), stays, "{pool}");
    }
    let size = |pool: &str, which: &str| after[pool]["scalingConfig"][which].clone();
    // A claim has a volume, so a new group starts with a node in each zone.
    assert_eq!(["ci", "own", "idle"].map(|p| size(p, "desiredSize")), [2, 3, 0]);
    assert_eq!(size("ci", "maxSize"), 9);
    assert_eq!(after["own"]["version"], "1.35");
    let first = |name| done.calls.iter().position(|call| call.operation == name);
    let last_made = done.calls.iter().rposition(|call| call.operation == "CreateNodegroup");
    assert!(last_made < first("DeleteNodegroup"));

    assert_eq!(life.names("nodes -l team=builds,!old"), nodes);
    let build = json!({"nodeSelector": {"team": "builds"}, "tolerations": [taint("ci", "2")]});
    assert_runs_on(life, tenant, "build", build, "ci");
    life.assert_no_drift();
}

fn assert_the_window_renews_the_images_of_eks(life: &Life) {
    life.sandbox.post("eks/publish-image", json!({}));
    let opens = Timestamp::now() + SignedDuration::from_secs(80);
    let window = json!({"maintenance_window": opens.strftime("%a %H:%M").to_string()});
    let reply = life.instance.update_request(window).send();
    assert!([200, 202].contains(&reply.status), "{}", reply.body);
    wait_for("the window to renew each pool", || {
        let is_renewed = |group: &Value| {
            group["amiType"] == "CUSTOM" || group["releaseVersion"] == "1.35.0-sandbox.2"
        };
        let old = groups(life).into_iter().find(|(_, g)| !is_renewed(g));
        old.map_or(Ok(()), |(pool, _)| Err(pool))
    });
}
