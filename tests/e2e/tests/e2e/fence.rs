//! What keeps a tenant from the cluster's API, its disks and its operators, on either plan.

use eks_broker_e2e::{Finished, Json, Kubectl, assert_mentions, check};
use serde_json::{Value, json};

const PEM: &str = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";

/// `admin` is a binding to `default` with that role, in a cluster with `scanning`.
pub fn assert_it_holds(admin: &Kubectl, platform: &Kubectl) {
    check!(assert_the_apis_service_is_left_alone(admin, platform));
    check!(assert_no_claim_is_unencrypted(admin, platform));
    check!(assert_the_quota_holds(admin));
    check!(assert_certificates_are_pem(admin));
    check!(assert_the_scanner_has_only_its_own_rights(platform));
}

fn assert_the_scanner_has_only_its_own_rights(platform: &Kubectl) {
    let scanner = "eks-broker-scanning:trivy-operator";
    assert_gets_no_token(platform, scanner);
    assert!(can(platform, scanner, "get secrets -n default"));
    assert!(can(platform, scanner, "list replicasets -A"));
    assert!(can(platform, scanner, "create jobs -n eks-broker-scanning"));
}

/// Takes it through admission, and stores nothing.
pub fn try_out(kubectl: &Kubectl, object: &Value) -> Finished {
    kubectl.apply_with("--dry-run=server --validate=false", &object.to_string())
}

#[track_caller]
pub fn refused(attempt: Finished, words: &str) {
    assert_mentions(&attempt.exits(1).stderr, &[words]);
}

fn assert_the_apis_service_is_left_alone(admin: &Kubectl, platform: &Kubectl) {
    const ADVICE: &str = "belongs to the platform";
    for line in [
        r#"patch service kubernetes -p {"spec":{"selector":{"app":"mine"}}}"#,
        "annotate service kubernetes mine=yes",
        "delete service kubernetes",
        "delete --raw /api/v1/namespaces/default/services?labelSelector=component=apiserver",
    ] {
        refused(admin.run(line), ADVICE);
    }

    // An operator may have rights that no binding has.
    for line in [
        "create role wiring --verb=get,create --resource=endpoints,endpointslices",
        "create rolebinding wiring --role=wiring --serviceaccount=tools:operator",
    ] {
        platform.run(line).succeeds();
    }
    let as_operator = "--as=system:serviceaccount:tools:operator --dry-run=server --validate=false";
    let slice = |service| {
        let metadata = json!({"name": "more", "labels": {"kubernetes.io/service-name": service}});
        json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4"})
    };
    let endpoints =
        |name| json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": name}});
    for make in [&slice as &dyn Fn(&'static str) -> Value, &endpoints] {
        let apply = |service| platform.apply_with(as_operator, &make(service).to_string());
        apply("own").succeeds();
        refused(apply("kubernetes"), ADVICE);
    }
}

fn claim(class: Option<&str>, size: &str) -> Value {
    let spec = json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "trial"}, "spec": spec})
}

fn assert_no_claim_is_unencrypted(admin: &Kubectl, platform: &Kubectl) {
    const GP2: &str = "gp2 does not encrypt";
    for (name, encrypted) in [("fast", "true"), ("plain", "false")] {
        let class = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": "ebs.csi.aws.com",
            "parameters": {"encrypted": encrypted},
        });
        platform.create(&class).succeeds();
    }
    let on = |class| claim(Some(class), "1Gi");
    refused(try_out(admin, &on("gp2")), GP2);
    let mut annotated = on("fast");
    annotated["metadata"]["annotations"] =
        json!({"volume.beta.kubernetes.io/storage-class": "gp2"});
    refused(try_out(admin, &annotated), GP2);
    let database = |class| {
        let labels = json!({"app": "db"});
        let containers = json!([{"name": "db", "image": "nginx"}]);
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
            "volumeClaimTemplates": [on(class)],
        });
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec})
    };
    refused(try_out(admin, &database("gp2")), GP2);
    try_out(admin, &database("fast")).succeeds();
    try_out(admin, &on("fast")).succeeds();
    refused(try_out(admin, &on("plain")), "plain does not encrypt");
}

fn assert_the_quota_holds(admin: &Kubectl) {
    try_out(admin, &claim(None, "1Ti")).succeeds();
    refused(try_out(admin, &claim(None, "16000Gi")), "exceeded quota");
    let status = admin.get("resourcequota eks-broker")["status"].take();
    let counted = |part: &str| Vec::from_iter(status[part].as_object().unwrap().keys());
    assert_eq!(counted("used"), counted("hard"));
    assert_eq!(counted("hard").len(), 7);
    admin.assert_forbidden("delete resourcequota eks-broker");
    admin.assert_forbidden(r#"patch resourcequota eks-broker -p {"spec":{"hard":{"pods":"9k"}}}"#);
}

/// In MiB. It must cover every Secret and ConfigMap that the quotas allow, at 1 MiB each.
pub fn assert_traefik_has_room(platform: &Kubectl, request: &str, limit: u64) {
    let quotas = platform.get("resourcequotas -A --field-selector metadata.name=eks-broker");
    let limits = quotas["items"].items().iter().map(|quota| &quota["spec"]["hard"]);
    let counts = limits.flat_map(|hard| [&hard["secrets"], &hard["configmaps"]]);
    let objects: u64 = counts.map(|count| count.text().parse::<u64>().unwrap()).sum();
    assert!((objects * 3 / 2..objects * 3 / 2 + 512).contains(&limit));
    let deployment = platform.get("deployment traefik -n eks-broker-ingress");
    let resources = &deployment["spec"]["template"]["spec"]["containers"].only()["resources"];
    assert_eq!(resources["requests"]["memory"], request);
    assert_eq!(resources["limits"]["memory"], format!("{limit}Mi"));
}

fn assert_certificates_are_pem(admin: &Kubectl) {
    let secret = |key: &str, text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "trial"}, "stringData": {key: text}});
    for key in ["tls.crt", "tls.key", "ca.crt"] {
        let advice = format!("{key} must hold PEM");
        refused(try_out(admin, &secret(key, "/etc/hostname")), &advice);
    }
    for preamble in ["", "\n", "#\n"] {
        try_out(admin, &secret("ca.crt", &format!("{preamble}{PEM}"))).succeeds();
    }
    try_out(admin, &secret("tls.crt", "")).succeeds();
    try_out(admin, &secret("path", "/etc/hostname")).succeeds();
}

/// `account` is `NAMESPACE:NAME`.
fn can(platform: &Kubectl, account: &str, what: &str) -> bool {
    let answer = platform.run(&format!("auth can-i {what} --as=system:serviceaccount:{account}"));
    assert_ne!(answer.stdout, "", "{}", answer.stderr);
    answer.stdout.starts_with("yes")
}

/// Neither by reading it, nor by running a pod that mounts it or has a controller's rights.
fn assert_gets_no_token(platform: &Kubectl, account: &str) {
    for namespace in ["eks-broker-bindings", "kube-system"] {
        for what in ["get secrets", "create secrets", "create jobs", "create statefulsets"] {
            let what = format!("{what} -n {namespace}");
            assert!(!can(platform, account, &what), "{account} can {what}");
        }
    }
}

pub fn assert_solrs_operators_keep_to_the_tenants_namespaces(platform: &Kubectl) {
    let deployments = platform.get("deployments -n eks-broker-solr");
    assert_eq!(deployments["items"].items().len(), 2);
    for deployment in deployments["items"].items() {
        let pod = &deployment["spec"]["template"]["spec"];
        assert_mentions(&pod["containers"].to_string(), &["eks-broker-solr,", ",default"]);
        let account = format!("eks-broker-solr:{}", pod["serviceAccountName"].text());
        assert_gets_no_token(platform, &account);
        for what in ["create statefulsets -n default", "watch services -n eks-broker-solr"] {
            assert!(can(platform, &account, what), "{account} cannot {what}");
        }
    }
}

pub fn assert_no_pod_can_leave_the_logs(platform: &Kubectl) {
    let config = platform.get("configmap aws-for-fluent-bit -n eks-broker-logs");
    let words = config["data"]["fluent-bit.conf"].text().split_whitespace();
    let mut setting = words.skip_while(|word| *word != "K8S-Logging.Exclude");
    assert_eq!(setting.nth(1), Some("Off"));
}
