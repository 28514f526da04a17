//! What a tenant can do with a pod that really runs.

use eks_broker_e2e::{Kubectl, assert_mentions};
use serde_json::json;

const BUSYBOX: &str = "public.ecr.aws/docker/library/busybox:stable";

/// `tenant` has the pod `echo`, in `default`. `stranger` is of another namespace.
pub fn assert_a_key_reaches_its_pods(tenant: &Kubectl, stranger: &Kubectl) {
    let inside = |command: &str| tenant.run(&format!("exec echo -- {command}")).succeeds();
    // Through CoreDNS, and then kube-proxy.
    let address = tenant.get("service hello")["spec"]["clusterIP"].take();
    let address = address.as_str().unwrap();
    let found = inside("nslookup -type=A hello.default.svc.cluster.local");
    assert_mentions(&found.stdout, &[address]);
    let page = inside(&format!("wget -qO- http://{address}/"));
    assert_mentions(&page.stdout, &["Hello from"]);

    let (_forwarding, local) = tenant.port_forward("pod/echo", 8080);
    let client = reqwest::blocking::Client::builder().no_proxy().build();
    let reply = client.unwrap().get(format!("http://{local}/cgi-bin/echo"));
    assert_mentions(&reply.send().unwrap().text().unwrap(), &["namespace default"]);

    stranger.assert_forbidden("exec echo -n default -- true");
    stranger.assert_forbidden("logs echo -n default");
}

/// The second pod's log shows what the first one wrote.
pub fn assert_a_file_outlives_its_pod(tenant: &Kubectl, class: &str) {
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "notes"},
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    });
    tenant.create(&claim).succeeds();
    let run = |name: &str| {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {
                "restartPolicy": "Never",
                "securityContext": {"runAsUser": 1000, "fsGroup": 1000},
                "containers": [{
                    "name": "main", "image": BUSYBOX,
                    "command": ["sh", "-c", "hostname >>/notes/visitors && cat /notes/visitors"],
                    "volumeMounts": [{"name": "notes", "mountPath": "/notes"}],
                }],
                "volumes": [{"name": "notes", "persistentVolumeClaim": {"claimName": "notes"}}],
            },
        });
        tenant.create(&pod).succeeds();
        let ended = "--for=jsonpath={.status.phase}=Succeeded --timeout=5m";
        tenant.run(&format!("wait pod/{name} {ended}")).succeeds();
        let log = tenant.run(&format!("logs {name}")).succeeds().stdout;
        tenant.run(&format!("delete pod {name}")).succeeds();
        log
    };
    assert_eq!(run("first"), "first\n");
    assert_eq!(run("second"), "first\nsecond\n");
}
