//! What a plan gives to tenants' pods and holds them to: one life through four plans.

mod google;
mod identities;
mod registries;
mod sizes;

use std::path::Path;

use eks_broker_e2e::{Finished, Kubectl, Pak, Plan, Sandbox, assert_mentions, check, wait_for};
use serde_json::{Value, json};

use crate::updates::life::Life;

const FIRST: Plan = Plan { id: "5b0f3d0e-6f0b-4a57-9d55-0c1f7a6e1001" };
const SECOND: Plan = Plan { id: "5b0f3d0e-6f0b-4a57-9d55-0c1f7a6e1002" };
const THIRD: Plan = Plan { id: "5b0f3d0e-6f0b-4a57-9d55-0c1f7a6e1003" };
const IMAGE: &str = "ghcr.io/agency/app:1";

fn pak() -> Pak {
    let first = json!({
        "namespaces": ["ci"],
        "pod_security": "restricted",
        "allowed_registries": registries::FIRST,
        "workload_identities": identities::first(),
    });
    let mut second = first.clone();
    second["workload_identities"] = identities::second();
    second["pod_sizes"] = sizes::first();
    second["gcp_workload_identity"] = google::first();
    let third = json!({
        "allowed_registries": ["ghcr.io/agency/"],
        "pod_sizes": sizes::second(),
        "gcp_workload_identity": google::second(),
    });
    Pak::offering(&[
        (FIRST, first),
        (SECOND, second),
        (THIRD, third),
        (Plan::MANAGED_NODES, json!({})),
    ])
}

#[test]
fn policies_and_identities_are_turned_on_changed_and_turned_off() {
    let sandbox = Sandbox::start();
    let pak = pak();
    let parameters = json!({"kubernetes_version": "1.35", "scanning": false});
    let mut life = Life::start(&sandbox, Path::new(pak.path()), FIRST, parameters);
    let (_, credentials) = life.instance.bind(json!({}));
    let tenant = credentials.kubectl();
    let role = identities::assert_only_the_named_account_has_the_role(&life, &credentials);
    check!(registries::assert_prefixes_hold(&tenant, &life.platform));
    let mut root = pod(json!({}));
    root["spec"]["securityContext"] = json!({});
    refused(try_out(&tenant, &root), &["restricted", "runAsNonRoot"]);
    registries::start_a_deployment_from_docker_hub(&tenant);

    check!(assert_an_older_cluster_is_refused_by_name(&life));
    life.move_to(SECOND, json!({"kubernetes_version": "1.36"}));
    check!(identities::assert_the_policies_were_replaced(&life, &role));
    check!(sizes::assert_the_label_picks_the_size(&tenant, &life.platform));
    check!(google::assert_every_container_gets_the_file(&life, &tenant));
    check!(assert_a_deleted_policy_comes_back(&life));

    // This drops the namespace ci, in which the broker's own account is no occupant.
    life.move_to(THIRD, json!({}));
    check!(identities::assert_all_are_gone(&life));
    check!(sizes::assert_they_have_changed(&tenant));
    check!(google::assert_it_has_changed(&tenant));
    registries::assert_only_new_images_are_checked(&tenant);
    check!(identities::assert_the_hosts_network_is_refused(&tenant));

    life.move_to(Plan::MANAGED_NODES, json!({}));
    root["spec"]["containers"][0]["image"] = json!("quay.io/anyone/app");
    wait_until_admitted(&tenant, &root, |pod| {
        let container = &pod["spec"]["containers"][0];
        container["resources"] == json!({}) && container["env"].is_null()
    });
    for kind in ["mutatingadmissionpolicies", "mutatingadmissionpolicybindings"] {
        assert_eq!(life.names(kind), [""; 0]);
    }
    life.end();
}

fn assert_an_older_cluster_is_refused_by_name(life: &Life) {
    let words = ["1.35 is too old", "pod_sizes and gcp_workload_identity", "1.36"];
    let served = life.platform.run("get --raw /apis/admissionregistration.k8s.io");
    assert!(!served.succeeds().stdout.contains("v1beta1"));
    let named = json!({"kubernetes_version": "1.35"});
    let mark = life.mark();
    let another = life.broker.instance(SECOND);
    another.provision(named.clone()).has(400).mentions(&words);
    let update = |parameters| {
        let request = life.instance.update_request(parameters);
        request.field("plan_id", SECOND.id).send()
    };
    update(named).has(422).mentions(&words);

    update(json!({})).has(202);
    let why = life.instance.wait_until_failed();
    assert_mentions(&why, &["preflight failed"]);
    assert_mentions(&why, &words);
    life.since(&mark).assert_is_nothing();
}

fn assert_a_deleted_policy_comes_back(life: &Life) {
    for damage in [
        "delete mutatingadmissionpolicy eks-broker-pod-sizes",
        "annotate serviceaccount builder --overwrite eks.amazonaws.com/role-arn=other",
    ] {
        life.platform.run(damage).succeeds();
    }
    let drift = life.preview(&["--repair"]);
    let done = life.update(json!({}));
    done.assert_is(&drift);
    assert_eq!(done.changes.len(), 2);
    done.assert_includes("add", "MutatingAdmissionPolicy eks-broker-pod-sizes");
    done.assert_includes("change", "ServiceAccount default/builder");
}

/// It passes Pod Security `restricted`.
fn container(name: &str, image: &str) -> Value {
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({"name": name, "image": image, "securityContext": context})
}

/// A pod named `trial` that passes Pod Security `restricted`, with `more` in its spec.
fn pod(more: Value) -> Value {
    let mut spec = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container("app", IMAGE)],
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec})
}

fn named(name: &str, mut object: Value) -> Value {
    object["metadata"]["name"] = json!(name);
    object
}

fn deployment(pod: &Value) -> Value {
    let mut template =
        json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    template["metadata"]["labels"]["app"] = json!("trial");
    let spec = json!({"selector": {"matchLabels": {"app": "trial"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "trial"}, "spec": spec})
}

fn cron_job(pod: &Value) -> Value {
    let mut template = deployment(pod)["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "trial"}, "spec": spec})
}

/// Takes it through admission, and stores nothing.
fn try_out(kubectl: &Kubectl, object: &Value) -> Finished {
    let flags = "--server-side --dry-run=server --validate=false -o json";
    kubectl.apply_with(flags, &object.to_string())
}

/// The API server takes a moment to load a policy.
#[track_caller]
fn wait_until_admitted(
    kubectl: &Kubectl,
    object: &Value,
    as_wanted: impl Fn(&Value) -> bool,
) -> Value {
    wait_for("the policies to load", || match try_out(kubectl, object) {
        done if done.code == Some(0) && as_wanted(&done.json()) => Ok(done.json()),
        done => Err(done.stdout + &done.stderr),
    })
}

#[track_caller]
fn refused(attempt: Finished, words: &[&str]) {
    assert_mentions(&attempt.exits(1).stderr, words);
}
