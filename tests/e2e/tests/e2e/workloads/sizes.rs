use eks_broker_e2e::{Json, Kubectl, wait_for};
use serde_json::{Value, json};

use super::{
    IMAGE, container, cron_job, deployment, named, pod, refused, try_out, wait_until_admitted,
};

pub fn first() -> Value {
    let sizes = json!({
        "small": {"cpu": "500m", "memory": "1Gi"},
        "large": {"cpu": 3, "memory": "6Gi"},
        "tiny": {"cpu": "10m", "memory": "16Mi"},
    });
    json!({"default": "small", "sizes": sizes})
}

pub fn second() -> Value {
    json!({"sizes": {"small": {"cpu": 0.25, "memory": "0.5Gi"}}})
}

fn of_size(size: &str, mut pod: Value) -> Value {
    pod["metadata"]["labels"] = json!({"eks-broker/size": size});
    pod
}

fn fixed_at(cpu: &str, memory: &str) -> Value {
    let amounts = json!({"cpu": cpu, "memory": memory});
    json!({"requests": amounts, "limits": amounts})
}

fn resources(pod: &Value, list: &str) -> Vec<Value> {
    let containers = pod["spec"][list].items().iter();
    containers.map(|each| each["resources"].clone()).collect()
}

pub fn assert_the_label_picks_the_size(tenant: &Kubectl, platform: &Kubectl) {
    let small = [fixed_at("500m", "1Gi")];
    wait_until_admitted(tenant, &pod(json!({})), |pod| resources(pod, "containers") == small);

    let mut greedy = container("greedy", IMAGE);
    greedy["resources"] = json!({"limits": {"cpu": "64", "ephemeral-storage": "1Gi"}});
    let mut sidecar = container("sidecar", IMAGE);
    sidecar["restartPolicy"] = json!("Always");
    let several = pod(json!({
        "initContainers": [sidecar, container("init", IMAGE)],
        "containers": [container("app", IMAGE), greedy],
    }));
    let made = try_out(tenant, &of_size("large", several)).succeeds().json();
    let third = fixed_at("1", "2Gi");
    let mut with_disk = fixed_at("1", "2Gi");
    for bound in ["requests", "limits"] {
        with_disk[bound]["ephemeral-storage"] = json!("1Gi");
    }
    assert_eq!(resources(&made, "containers"), [third.clone(), with_disk]);
    assert_eq!(resources(&made, "initContainers"), [third, fixed_at("2", "4Gi")]);

    let unknown = of_size("huge", pod(json!({})));
    for object in [deployment(&unknown), cron_job(&unknown), unknown] {
        refused(try_out(tenant, &object), &["eks-broker/size", "one of: large, small, tiny"]);
    }
    let crowd: Vec<_> = (0..11).map(|n| container(&format!("c{n}"), IMAGE)).collect();
    let crowd = of_size("tiny", pod(json!({"containers": crowd})));
    refused(try_out(tenant, &crowd), &["too many containers"]);
    let whole = pod(json!({"resources": fixed_at("64", "64Gi")}));
    refused(try_out(tenant, &whole), &["Remove spec.resources"]);

    // A controller's pods are sized too.
    let large = of_size("large", pod(json!({})));
    tenant.create(&named("sized", deployment(&large))).succeeds();
    let made = wait_for("the deployment's pod", || {
        let pods = tenant.get("pods -l eks-broker/size=large");
        pods["items"].get(0).cloned().ok_or("no pod".into())
    });
    assert_eq!(resources(&made, "containers"), [fixed_at("3", "6Gi")]);
    let name = made["metadata"]["name"].text();
    let relabel = format!("label pod {name} --overwrite eks-broker/size=small");
    refused(tenant.run(&relabel), &["keeps its eks-broker/size"]);
    tenant.run(&format!("label pod {name} other=label")).succeeds();
    let more =
        json!({"spec": {"containers": [{"name": "app", "resources": fixed_at("4", "8Gi")}]}});
    // As for an administrator, so for any role that has the subresource.
    let resize = format!("patch pod {name} --subresource=resize -p {more}");
    refused(platform.run(&resize), &["cannot be resized"]);
}

pub fn assert_they_have_changed(tenant: &Kubectl) {
    let plain = pod(json!({}));
    let small = [fixed_at("250m", "512Mi")];
    let labelled = of_size("small", plain.clone());
    wait_until_admitted(tenant, &labelled, |pod| resources(pod, "containers") == small);
    refused(try_out(tenant, &plain), &["Choose one of: small."]);
    // Its size is gone.
    tenant.run(r#"patch deployment sized -p {"spec":{"replicas":0}}"#).succeeds();
}
