//! One life in which `helm` meets each kind of trouble.
//!
//! With `EKS_E2E_CHARTS` set to a folder of the real charts, unpacked, it installs those, and
//! checks each value that the broker sets against them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use eks_broker_e2e::{
    BrokerSettings, Kubectl, Plan, Sandbox, Scratch, assert_mentions, check, repository, wait_for,
};
use rustix::process::Pid;
use serde_json::{Value, json};

use crate::charts::{self, CONTROLLER, ON_NODES, revisions};

const MIRROR: &str = "mirror.agency.example/eks";

#[test]
fn releases_outlast_a_dead_repository_and_interruptions_and_then_stay_as_they_are() {
    let real_charts = env::var("EKS_E2E_CHARTS").ok();
    let flags: Vec<_> = real_charts.iter().flat_map(|dir| ["--charts", dir]).collect();
    let sandbox = Sandbox::start_with(&flags);
    let helm = WatchedHelm::new();
    let pak = pak_with_dead_repositories();
    let mut broker = BrokerSettings::new(&sandbox)
        .unset("EKS_BROKER_CHARTS_DIR")
        .set("EKS_BROKER_PAK", pak.path().to_str().unwrap())
        .set("PATH", &helm.search_path())
        .set("TMPDIR", helm.0.path().to_str().unwrap())
        .start();
    let names = [&ON_NODES[..3], &["solr-operator"], &ON_NODES[3..]].concat();

    // So that each restart finds the operation still running.
    let unfinished = sandbox.hold_before("CreateListener");
    let instance = broker.create(Plan::MANAGED_NODES, json!({"operators": ["solr"]}));
    let said = instance.wait_until_it_says("cannot be fetched from https://127.0.0.1:1");
    assert_mentions(&said, &["blocked", "EKS_BROKER_CHARTS_DIR"]);
    let admin = sandbox.kubectl(&instance.cluster_name());

    broker.terminate();
    broker.set("EKS_BROKER_CHARTS_DIR", &sandbox.env()["EKS_BROKER_CHARTS_DIR"]);
    helm.stall_next_run();
    broker.restart();
    let stalled = helm.wait_until_stalled(&admin, "1 pending-install");
    broker.kill();
    wait_for("helm and its kubeconfig to go with the broker", || {
        let names = fs::read_dir(helm.0.path()).unwrap().map(|it| it.unwrap().file_name());
        let mut left: Vec<_> =
            names.filter(|name| name.to_str().unwrap().starts_with("eks-broker-helm-")).collect();
        left.extend(is_running(stalled).then(|| "helm".into()));
        left.is_empty().then_some(()).ok_or(format!("{left:?}"))
    });
    broker.restart();
    wait_until_deployed(&admin, &names, 1, "");

    // A new mirror changes the values of every release.
    broker.terminate();
    broker.set("EKS_BROKER_IMAGE_REGISTRY", MIRROR);
    helm.stall_next_run();
    broker.restart();
    let stalled = helm.wait_until_stalled(&admin, "2 pending-upgrade");
    broker.terminate();
    wait_for("helm to end with the broker", || {
        (!is_running(stalled)).then_some(()).ok_or("it runs".to_owned())
    });
    broker.restart();
    wait_until_deployed(&admin, &names, 2, MIRROR);

    broker.terminate();
    let before = (revisions(&admin), helm.runs());
    unfinished.lift();
    broker.restart();
    instance.wait_until_succeeded();
    assert_eq!((revisions(&admin), helm.runs()), before);

    assert_mentions(&helm.runs(), &["HELM_KUBETOKEN"]);
    assert!(!helm.runs().contains("AWS_") && !helm.runs().contains("SECURITY_"));
    assert!(!(helm.runs() + &broker.log()).contains("k8s-aws-v1."));
    charts::assert_releases(&sandbox, &instance, &names);
    check!(charts::assert_every_image_is_at(MIRROR, &admin));
    let (owner, owners) = instance.bind(json!({}));
    let (viewer, viewers) = instance.bind(json!({"role": "view"}));
    check!(charts::assert_own_reports_can_be_read_and_not_written(&viewers.kubectl()));
    check!(charts::assert_an_admin_can_run_solr_and_a_viewer_only_look(
        &owners.kubectl(),
        &viewers.kubectl(),
    ));
    check!(crate::isolation::assert_only_the_operators_reach_solr(&sandbox, &instance));
    if let Some(folder) = real_charts {
        for name in names {
            assert_the_chart_knows(&helm.values(name), &Path::new(&folder).join(name));
        }
    }

    owner.delete();
    viewer.delete();
    instance.delete();
    sandbox.assert_clean();
}

/// Nothing listens on that port.
/// An orphan stays a zombie where the first process reaps none.
fn is_running(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero()));
    status.is_ok_and(|status| !status.contains("(zombie)"))
}

fn pak_with_dead_repositories() -> Scratch {
    let pak = Scratch::new("pak");
    let definition = "catalog/eks-service-definition.yml";
    let manifest = fs::read_to_string(repository().join("manifest.yml")).unwrap();
    let mut manifest: Value = serde_saphyr::from_str(&manifest).unwrap();
    for chart in manifest["charts"].as_object_mut().unwrap().values_mut() {
        chart["repository"] = json!("https://127.0.0.1:1");
    }
    fs::write(pak.join("manifest.yml"), manifest.to_string()).unwrap();
    fs::create_dir(pak.join("catalog")).unwrap();
    fs::copy(repository().join(definition), pak.join(definition)).unwrap();
    pak
}

/// Until each release's last is that `revision`, deployed, and its workload runs an image from `registry`.
fn wait_until_deployed(admin: &Kubectl, names: &[&str], revision: u8, registry: &str) {
    wait_for("every release", || {
        let workloads = admin.run("get deployments,daemonsets -A -o wide").stdout;
        let rows = revisions(admin);
        let is_done = |name: &&str| {
            let last = rows.iter().rfind(|row| row.starts_with(name));
            let shows = |row: &str| row.contains(&format!("/{name} ")) && row.contains(registry);
            last.is_some_and(|row| row.ends_with(&format!(" {revision} deployed")))
                && workloads.lines().any(shows)
        };
        let done = names.iter().all(is_done);
        done.then_some(()).ok_or(format!("{rows:?}\n{workloads}"))
    });
}

/// The real `helm`, behind a script that notes each run and can make one hang halfway.
struct WatchedHelm(Scratch);

impl WatchedHelm {
    const SCRIPT: &str = r#"#!/bin/sh
here=$(dirname "$0")
PATH=${PATH#*:}
echo "$* with $(env | cut -d= -f1 | sort | xargs)" >> "$here/runs"
if [ "$1" = upgrade ]; then cp values.json "$here/$3.json"; fi
if [ "$3" = aws-load-balancer-controller ] && [ "$1" = upgrade ] && [ -e "$here/stall" ]; then
    echo $$ > "$here/pid"
    rm "$here/stall"
    exec helm "$@" --set nodeSelector.no=such-node --wait
fi
exec helm "$@"
"#;

    fn new() -> Self {
        let folder = Scratch::new("helm");
        fs::write(folder.join("helm"), Self::SCRIPT).unwrap();
        fs::set_permissions(folder.join("helm"), fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    fn search_path(&self) -> String {
        format!("{}:{}", self.0.path().display(), env::var("PATH").unwrap())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    fn runs(&self) -> String {
        self.read("runs")
    }

    fn values(&self, release: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{release}.json"))).unwrap()
    }

    fn stall_next_run(&self) {
        fs::write(self.0.join("stall"), "").unwrap();
    }

    /// By then it has left a Deployment that can never run.
    fn wait_until_stalled(&self, admin: &Kubectl, revision: &str) -> Pid {
        wait_for("a stalled release", || {
            let deployment = format!("get deployment {CONTROLLER} -n eks-broker-system -o json");
            let stalled = admin.run(&deployment).stdout.contains("such-node");
            stalled.then_some(()).ok_or_else(|| self.runs())
        });
        assert!(revisions(admin).contains(&format!("{CONTROLLER} {revision}")));
        Pid::from_raw(self.read("pid").trim().parse().unwrap()).unwrap()
    }
}

/// Helm ignores a key that no template reads.
fn assert_the_chart_knows(values: &Value, chart: &Path) {
    let defaults = fs::read_to_string(chart.join("values.yaml")).unwrap();
    let defaults: Value = serde_saphyr::from_str(&defaults).unwrap();
    let templates = fs::read_dir(chart.join("templates")).unwrap();
    let templates = templates.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    let templates: String = templates.collect();
    for (key, value) in values.as_object().unwrap() {
        let subchart = chart.join("charts").join(key);
        if subchart.exists() {
            let mut own = value.clone();
            own.as_object_mut().unwrap().retain(|name, _| defaults[key].get(name).is_none());
            assert_the_chart_knows(&own, &subchart);
        } else if !templates.contains(&format!(".Values.{key} ")) || defaults.get(key).is_some() {
            assert_has_a_default(key, value, &defaults, &chart.display().to_string());
        }
    }
}

fn assert_has_a_default(key: &str, value: &Value, defaults: &Value, path: &str) {
    let path = format!("{path}.{key}");
    let default = defaults.get(key).unwrap_or_else(|| panic!("{path} is unknown"));
    // A chart passes these on whole, as it does any map that is empty by default.
    let is_open = key.to_lowercase().ends_with("securitycontext") || key == "extraArgs";
    if !is_open && default.as_object().is_some_and(|map| !map.is_empty()) {
        for (key, value) in value.as_object().unwrap() {
            assert_has_a_default(key, value, default, &path);
        }
    }
}
