use eks_broker_e2e::{Json, Kubectl};
use serde_json::{Value, json};

use super::{IMAGE, container, pod, try_out, wait_until_admitted};
use crate::updates::life::Life;

const VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const ANNOTATION: &str = "eks-broker/google-credentials";
const POOLS: &str =
    "//iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools";

pub fn first() -> Value {
    json!({
        "project_number": "123456789012",
        "pool": "eks-clusters",
        "provider": "${cluster_name}",
        "service_account": "builder@agency-ci.iam.gserviceaccount.com",
    })
}

pub fn second() -> Value {
    json!({"project_number": 123456789012_u64, "pool": "others", "provider": "shared"})
}

fn file(pod: &Value) -> Value {
    let text = pod["metadata"]["annotations"][ANNOTATION].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

/// The namespace is `restricted`, so what is added passes that too.
pub fn assert_every_container_gets_the_file(life: &Life, tenant: &Kubectl) {
    let mut with_variable = container("other", IMAGE);
    with_variable["env"] = json!([{"name": "A", "value": "b"}]);
    // With no token of Kubernetes' own, it has no list of volumes or mounts to add to.
    let bare = pod(json!({
        "automountServiceAccountToken": false,
        "initContainers": [container("init", IMAGE)],
        "containers": [container("app", IMAGE), with_variable],
    }));
    let made = wait_until_admitted(tenant, &bare, |pod| !file(pod).is_null());
    let spec = &made["spec"];
    let volume = spec["volumes"].only();
    let sources = &volume["projected"]["sources"];
    let token = &sources[0]["serviceAccountToken"];
    let item = sources[1]["downwardAPI"]["items"].only();
    assert_eq!(item["fieldRef"]["fieldPath"], format!("metadata.annotations['{ANNOTATION}']"));

    let provider = format!("{POOLS}/eks-clusters/providers/{}", life.instance.cluster_name());
    assert_eq!(token["audience"], format!("https:{provider}"));
    assert_eq!(spec["containers"][1]["env"].each("name"), ["A", VARIABLE]);
    for container in [spec["initContainers"].items(), spec["containers"].items()].concat() {
        let mount = container["volumeMounts"].only();
        assert_eq!([&mount["name"], &mount["readOnly"]], [&volume["name"], &json!(true)]);
        let within =
            |file: &Value| format!("{}/{}", mount["mountPath"].text(), file["path"].text());
        let variable = json!({"name": VARIABLE, "value": within(item)});
        assert_eq!(container["env"].items().last(), Some(&variable));
        let expected = json!({
            "type": "external_account",
            "audience": provider,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": "https://sts.googleapis.com/v1/token",
            "credential_source": {"file": within(token)},
            "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/builder@agency-ci.iam.gserviceaccount.com:generateAccessToken",
        });
        assert_eq!(file(&made), expected);
    }

    // A copy gets nothing twice, and a container's own variable stays.
    let mut copy = pod(spec.clone());
    copy["spec"]["containers"][0]["env"] = json!([{"name": VARIABLE, "value": "/mine.json"}]);
    assert_eq!(try_out(tenant, &copy).succeeds().json()["spec"], copy["spec"]);

    let mut system = pod(json!({}));
    system["metadata"]["namespace"] = json!("eks-broker-system");
    let system = try_out(&life.platform, &system).succeeds().json();
    assert_eq!(file(&system), Value::Null);
    assert_eq!(system["spec"]["containers"][0]["resources"], json!({}));
}

pub fn assert_it_has_changed(tenant: &Kubectl) {
    let mut small = pod(json!({}));
    small["metadata"]["labels"] = json!({"eks-broker/size": "small"});
    let audience = format!("{POOLS}/others/providers/shared");
    let made = wait_until_admitted(tenant, &small, |pod| file(pod)["audience"] == audience);
    assert_eq!(file(&made).get("service_account_impersonation_url"), None);
}
