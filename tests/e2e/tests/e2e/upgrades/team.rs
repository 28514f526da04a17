//! What the upgrades' tests do to an instance, and ask of it.

use std::collections::BTreeSet;
use std::fs;

use eks_broker_e2e::{
    Broker, Instance, Json, Kubectl, Plan, Sandbox, Scratch, State, assert_mentions, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::catalog::edited_pak;

pub const MIRROR: &str = "mirror.agency.example";

/// An instance with a service key, and two pods of an app under a budget that wants both.
pub struct Team<'a> {
    pub sandbox: &'a Sandbox,
    pub instance: Instance,
    cluster: String,
    pub key: Kubectl,
    admin: Kubectl,
}

impl<'a> Team<'a> {
    /// Also gives the provision's last description.
    pub fn start(
        sandbox: &'a Sandbox,
        broker: &Broker,
        plan: Plan,
        version: &str,
    ) -> (Self, String) {
        let instance = broker.create(plan, json!({"kubernetes_version": version}));
        let ready = instance.wait_until_succeeded();
        let cluster = instance.cluster_name();
        let team = Self {
            sandbox,
            key: instance.bind(json!({})).1.kubectl(),
            admin: sandbox.kubectl(&cluster),
            instance,
            cluster,
        };
        let create = |what| team.key.run(&format!("create {what}")).succeeds();
        create("deployment web --image=nginx --replicas=2");
        create("pdb web --selector=app=web --min-available=2");
        team.set_budget(2);
        (team, ready)
    }

    /// Returns once both pods are ready, and the budget knows it.
    pub fn set_budget(&self, wanted: u8) {
        let patch = json!({"spec": {"minAvailable": wanted}});
        let patch = format!("patch pdb web --type=merge -p {patch}");
        self.key.run(&patch).succeeds();
        wait_for("the budget to count both pods", || {
            let status = &self.key.get("pdb web")["status"];
            let counted = status["desiredHealthy"] == wanted && status["currentHealthy"] == 2;
            counted.then_some(()).ok_or_else(|| status.to_string())
        });
    }

    pub fn update(&self, parameters: Value) {
        self.instance.update_request(parameters).send().has(202);
    }

    /// Previews the upgrade, and starts it.
    pub fn walk_to(&self, broker: &Broker, version: &str) -> Walk {
        let parameters = json!({"kubernetes_version": version});
        let flags = ["preview", &self.instance.id, "--json", "-c", &parameters.to_string()];
        let preview = broker.cli(&flags).succeeds().json();
        let changes = preview["instances"].only()["changes"].items().iter();
        let walk = Walk {
            listed: changes.map(|change| change["summary"].text().to_owned()).collect(),
            logged_before: broker.log().len(),
        };
        self.update(parameters);
        walk
    }

    /// Gives when it opens: late enough for an update to be asked for first.
    pub fn open_a_window_soon(&self) -> Timestamp {
        loop {
            let minute = (Timestamp::now().as_second() + 20) / 60 + 1;
            let opens = Timestamp::from_second(minute * 60).unwrap();
            self.update(json!({"maintenance_window": opens.strftime("%a %H:%M").to_string()}));
            self.instance.wait_until_succeeded();
            if Timestamp::now() + SignedDuration::from_secs(10) < opens {
                return opens;
            }
        }
    }

    /// Unlike EKS, the sandbox takes its API server down on the way to 1.36.
    fn assert_the_key_works(&self) {
        let ask = || self.key.run("get --raw /api/v1/namespaces/default/pods");
        let first = ask();
        let latest = self.sandbox.changes_by("UpdateClusterVersion").pop();
        if latest.is_none_or(|call| call.params["version"] != "1.36") {
            first.succeeds();
        } else if first.code != Some(0) {
            wait_for("the API server", || match ask() {
                done if done.code == Some(0) => Ok(()),
                done => Err(done.stderr),
            });
        }
    }

    /// Follows the operation until `done`. At each step that it names, the key must work.
    fn follow(&self, done: impl Fn(State, &str) -> bool) -> String {
        let mut last = String::new();
        wait_for("the operation to get further", || {
            let poll = self.instance.poll();
            let step = poll.description.replace(char::is_numeric, "");
            if step != std::mem::replace(&mut last, step.clone()) {
                self.assert_the_key_works();
            }
            if done(poll.state, &poll.description) {
                return Ok(poll.description);
            }
            assert_eq!(poll.state, State::InProgress, "{}", poll.description);
            Err(poll.description)
        })
    }

    pub fn wait_until_it_says(&self, words: &str) -> String {
        self.follow(|state, said| state == State::InProgress && said.contains(words))
    }

    pub fn wait_until_succeeded(&self) -> String {
        self.follow(|state, _| state == State::Succeeded)
    }

    /// `line` is a verb, and any flags. Gives what it prints.
    pub fn client(&self, broker: &Broker, line: &str) -> String {
        let words = ["client"].into_iter().chain(line.split(' '));
        let words: Vec<_> = words.chain([&*self.instance.id]).collect();
        broker.cli(&words).succeeds().stdout
    }

    pub fn offer_an_upgrade(&self, broker: &mut Broker, minimum: &str) -> Scratch {
        assert_mentions(&self.client(broker, "upgrade-service"), &["No upgrade"]);
        let pak = newer_pak(minimum);
        broker.set("EKS_BROKER_PAK", pak.path().to_str().unwrap());
        broker.restart();
        assert_mentions(&self.client(broker, "service"), &["upgrade:    available"]);
        pak
    }

    pub fn assert_upgraded(&self, broker: &Broker) {
        assert_mentions(&self.image("eks-broker-ingress", "traefik"), &[MIRROR]);
        let controller = self.image("eks-broker-system", "aws-load-balancer-controller");
        assert_mentions(&controller, &[MIRROR]);
        assert_mentions(&self.client(broker, "upgrade-service"), &["No upgrade"]);
    }

    fn eks(&self, operation: &str, mut params: Value) -> Value {
        params["clusterName"] = json!(self.cluster);
        self.sandbox.aws(&format!("eks:{operation}"), params)
    }

    pub fn node_group(&self) -> Value {
        let names = self.eks("ListNodegroups", json!({}));
        let name = json!({"nodegroupName": names["nodegroups"].only()});
        self.eks("DescribeNodegroup", name)["nodegroup"].take()
    }

    pub fn addon(&self, name: &str) -> Value {
        self.eks("DescribeAddon", json!({"addonName": name}))["addon"].take()
    }

    pub fn move_addon(&self, name: &str, version: &str) {
        self.eks("UpdateAddon", json!({"addonName": name, "addonVersion": version}));
        wait_for("an add-on to be active", || match self.addon(name) {
            addon if addon["status"] == "ACTIVE" => Ok(()),
            addon => Err(addon.to_string()),
        });
    }

    /// What the broker has upgraded, in order, from the first control plane on. No call was
    /// forced, or refused for its order.
    pub fn version_changes(&self) -> Vec<String> {
        let mut changes = Vec::new();
        let mut minor = String::new();
        let calls = self.sandbox.calls().into_iter();
        for call in calls.skip_while(|call| call.operation != "UpdateClusterVersion") {
            let version = call.params["version"].as_str();
            let part = match &*call.operation {
                "UpdateClusterVersion" => "cluster",
                "UpdateNodegroupVersion" => "nodes",
                "UpdateAddon" => "add-ons",
                _ => continue,
            };
            assert_eq!(call.params.get("force"), None);
            assert!(call.succeeded() || call.fault.is_some(), "{call:?}");
            minor = version.map_or(minor, str::to_owned);
            changes.push(format!("{part} {minor}"));
        }
        changes.dedup();
        changes
    }

    pub fn assert_all_is_on(&self, version: &str) {
        let name = json!({"name": self.cluster});
        assert_eq!(self.sandbox.aws("eks:DescribeCluster", name)["cluster"]["version"], version);
        wait_for("the old nodes to go", || {
            let kubelets = self.kubelets();
            let new = format!("v{version}.");
            let all_new = !kubelets.is_empty() && kubelets.iter().all(|k| k.starts_with(&new));
            all_new.then_some(()).ok_or_else(|| format!("{kubelets:?}"))
        });
        for name in self.eks("ListAddons", json!({}))["addons"].texts() {
            let wanted = json!({"addonName": name, "kubernetesVersion": version});
            let offer = self.sandbox.aws("eks:DescribeAddonVersions", wanted);
            let mut versions = offer["addons"].only()["addonVersions"].items().iter();
            let default = versions.find(|v| v["compatibilities"].only()["defaultVersion"] == true);
            let expected = match name {
                // The default's policy agent mixes up namespaces.
                "vpc-cni" => "v1.22.4-eksbuild.3",
                _ => default.unwrap()["addonVersion"].text(),
            };
            assert_eq!(self.addon(name)["addonVersion"], expected);
        }
    }

    pub fn kubelets(&self) -> BTreeSet<String> {
        texts_at(&self.admin.get("nodes"), "/status/nodeInfo/kubeletVersion")
    }

    pub fn cordoned_nodes(&self) -> usize {
        let nodes = self.admin.get("nodes --field-selector=spec.unschedulable=true");
        nodes["items"].items().len()
    }

    /// The uids of the app's pods.
    pub fn pods(&self) -> BTreeSet<String> {
        texts_at(&self.key.get("pods -l app=web"), "/metadata/uid")
    }

    pub fn image(&self, namespace: &str, deployment: &str) -> String {
        let found = self.admin.get(&format!("-n {namespace} deployment {deployment}"));
        let containers = &found["spec"]["template"]["spec"]["containers"];
        containers.only()["image"].text().to_owned()
    }
}

pub struct Walk {
    listed: BTreeSet<String>,
    logged_before: usize,
}

impl Walk {
    pub fn assert_went_as_previewed(&self, broker: &Broker) {
        let log = broker.log();
        let lines = log[self.logged_before..].lines().flat_map(serde_json::from_str::<Value>);
        let changes = lines.filter(|line| line["effect"].is_string());
        let made: BTreeSet<_> = changes.map(|line| line["message"].text().to_owned()).collect();
        assert_eq!(made, self.listed);
    }
}

fn texts_at(list: &Value, pointer: &str) -> BTreeSet<String> {
    let found = list["items"].items().iter().filter_map(|item| item.pointer(pointer));
    found.map(|text| text.text().to_owned()).collect()
}

/// The built-in pak with a minimum for both plans, and Traefik and the controller from a mirror.
fn newer_pak(minimum: &str) -> Scratch {
    let line = format!("    properties:\n      minimum_kubernetes_version: \"{minimum}\"\n");
    let pak = edited_pak("    properties:\n", &line);
    let manifest = fs::read_to_string(pak.join("manifest.yml")).unwrap();
    let manifest = manifest.replace("public.ecr.aws/docker/library", MIRROR);
    let manifest = manifest.replace("public.ecr.aws/eks", MIRROR);
    fs::write(pak.join("manifest.yml"), manifest).unwrap();
    pak
}
