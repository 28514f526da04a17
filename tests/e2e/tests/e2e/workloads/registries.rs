use eks_broker_e2e::{Kubectl, wait_for};
use serde_json::{Value, json};

use super::{IMAGE, container, cron_job, deployment, named, pod, refused, try_out};

pub const FIRST: [&str; 4] =
    ["ghcr.io/agency", "public.ecr.aws", "docker.io/library/", "docker.io/agency/"];
const FOREIGN: &str = "quay.io/anyone/app:1";
const REFUSAL: &str = "The image quay.io/anyone/app:1 is not from an allowed registry";

fn running(images: &[&str]) -> Value {
    let each = images.iter().enumerate();
    let containers: Vec<_> = each.map(|(n, image)| container(&format!("c{n}"), image)).collect();
    pod(json!({"containers": containers}))
}

pub fn assert_prefixes_hold(tenant: &Kubectl, platform: &Kubectl) {
    let digest = format!("@sha256:{}", "0".repeat(64));
    let allowed = [
        IMAGE,
        "ghcr.io/agency",
        "ghcr.io/agency:1",
        &format!("ghcr.io/agency{digest}"),
        &format!("ghcr.io/agency/a/b:1{digest}"),
        "public.ecr.aws/any/app",
        "nginx",
        "nginx:1.29",
        "library/nginx",
        "docker.io/nginx",
        "index.docker.io/library/nginx",
        "agency/app",
    ];
    try_out(tenant, &running(&allowed)).succeeds();
    for image in [
        "ghcr.io/agency-evil/app",
        "ghcr.io/agencyx",
        "ghcr.io/agency/../other/app",
        "ghcr.io/agency:1/app",
        "ghcr.io.evil.example/agency/app",
        "ghcr.io:5000/agency/app",
        "public.ecr.aws.evil.example/app",
        "evil.example/ghcr.io/agency/app",
        "someone/nginx",
        "localhost/nginx",
    ] {
        let words = format!("The image {image} is not");
        refused(try_out(tenant, &running(&[IMAGE, image])), &[&words, "public.ecr.aws/"]);
    }
    let starting = pod(json!({"initContainers": [container("init", FOREIGN)]}));
    for object in [deployment(&starting), cron_job(&starting), starting] {
        refused(try_out(tenant, &object), &[REFUSAL]);
    }

    tenant.create(&named("live", pod(json!({})))).succeeds();
    refused(tenant.run(&format!("set image pod/live app={FOREIGN}")), &[REFUSAL]);
    tenant.run("set image pod/live app=nginx").succeeds();
    // No built-in role has this subresource.
    let debug = |image| platform.run(&format!("debug live --profile=restricted --image={image}"));
    refused(debug(FOREIGN), &[REFUSAL]);
    debug("busybox").succeeds();

    let mut system = running(&[FOREIGN]);
    system["metadata"]["namespace"] = json!("eks-broker-system");
    try_out(platform, &system).succeeds();
}

pub fn start_a_deployment_from_docker_hub(tenant: &Kubectl) {
    tenant.create(&named("old", deployment(&running(&["nginx"])))).succeeds();
}

/// Once Docker Hub is no longer allowed. The API server has image volumes by now.
pub fn assert_only_new_images_are_checked(tenant: &Kubectl) {
    let sized = |mut pod: Value| {
        pod["metadata"]["labels"] = json!({"eks-broker/size": "small"});
        try_out(tenant, &pod)
    };
    wait_for("Docker Hub to be refused", || match sized(running(&["nginx"])) {
        done if done.stderr.contains("The image nginx is not") => Ok(()),
        done => Err(done.stderr),
    });
    refused(sized(running(&["ghcr.io/agency:1"])), &["allowed registry"]);
    let mounting =
        |image| pod(json!({"volumes": [{"name": "data", "image": {"reference": image}}]}));
    sized(mounting(IMAGE)).succeeds();
    refused(sized(mounting(FOREIGN)), &[REFUSAL]);

    tenant.run("annotate deployment old still=editable").succeeds();
    tenant.run(r#"patch deployment old -p {"spec":{"replicas":0}}"#).succeeds();
    refused(tenant.run("set image deployment/old c0=nginx:2"), &["nginx:2 is not"]);
}
