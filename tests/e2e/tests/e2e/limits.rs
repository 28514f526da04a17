//! Each limit on a tenant, tried with a binding's token, beside the nearest thing that is allowed.

use eks_broker_e2e::{Finished, Json, Kubectl, assert_mentions, check, wait_for};
use serde_json::{Value, json};

/// `admin` is a binding with that role, and `platform` is the cluster's administrator.
pub fn assert_all_hold(admin: &Kubectl, platform: &Kubectl, namespace: &str) {
    check!(assert_only_the_ingress_publishes_a_service(admin));
    check!(assert_no_credential_outlives_the_binding(admin, platform, namespace));
    check!(assert_roles_stay_in_the_namespace(admin, namespace));
    check!(assert_pods_get_nothing_of_the_systems(admin));
    check!(assert_the_systems_own_kinds_are_out_of_reach(admin));
}

fn assert_the_systems_own_kinds_are_out_of_reach(admin: &Kubectl) {
    for (verb, resource) in [
        ("create", "targetgroupbindings.elbv2.k8s.aws"),
        ("delete", "securitygrouppolicies.vpcresources.k8s.aws"),
        ("create", "endpoints"),
        ("create", "endpointslices.discovery.k8s.io"),
        ("create", "persistentvolumes"),
        ("create", "certificatesigningrequests.certificates.k8s.io"),
        ("delete", "validatingadmissionpolicybindings"),
    ] {
        let answer = admin.run(&format!("auth can-i {verb} {resource}"));
        assert!(answer.stdout.starts_with("no"), "{verb} {resource}");
    }
    let binding = json!({
        "apiVersion": "elbv2.k8s.aws/v1beta1",
        "kind": "TargetGroupBinding",
        "metadata": {"name": "mine"},
        "spec": {"serviceRef": {"name": "inside", "port": 80}, "targetGroupName": "mine"},
    });
    refused(admin.create(&binding), "cannot create resource");
}

#[track_caller]
fn refused(attempt: Finished, advice: &str) {
    assert_mentions(&attempt.exits(1).stderr, &["forbidden", advice]);
}

fn assert_only_the_ingress_publishes_a_service(admin: &Kubectl) {
    let create =
        |kind: &str, name: &str| admin.run(&format!("create service {kind} {name} --tcp=80"));
    create("clusterip", "inside").succeeds();
    refused(create("loadbalancer", "outside"), "with an Ingress");
    refused(create("nodeport", "outside"), "with an Ingress");

    let patch =
        |spec: Value| admin.run(&format!("patch service inside -p {}", json!({"spec": spec})));
    patch(json!({"sessionAffinity": "ClientIP"})).succeeds();
    refused(patch(json!({"type": "NodePort"})), "Use type ClusterIP");
    refused(patch(json!({"externalIPs": ["192.0.2.1"]})), "externalIPs");
}

fn assert_no_credential_outlives_the_binding(admin: &Kubectl, platform: &Kubectl, namespace: &str) {
    const TOKEN: &str = "kubernetes.io/service-account-token";
    let secret = |name: &str, kind: &str| {
        let annotations = json!({"kubernetes.io/service-account.name": "default"});
        let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind})
    };
    admin.create(&secret("plain", "Opaque")).succeeds();
    refused(admin.create(&secret("token", TOKEN)), "create-service-key");
    let retype = format!("patch secret plain -p {}", json!({"type": TOKEN}));
    assert_mentions(&admin.run(&retype).exits(1).stderr, &["immutable"]);
    // Nor can one that the platform made be pointed at another account.
    platform.create(&secret("token", TOKEN)).succeeds();
    let repoint = "annotate secret token --overwrite kubernetes.io/service-account.name=robot";
    refused(admin.run(repoint), "create-service-key");
    admin.run("delete secret plain token").succeeds();

    refused(admin.run("create token default"), "projected volume");
    admin.run("create serviceaccount robot").succeeds();
    let grant =
        format!("create rolebinding robot --clusterrole=admin --serviceaccount={namespace}:robot");
    admin.run(&grant).succeeds();
    let as_robot =
        |line: &str| admin.run(&format!("--as=system:serviceaccount:{namespace}:robot {line}"));
    wait_for("the robot's rights", || match as_robot("get secrets") {
        done if done.code == Some(0) => Ok(()),
        done => Err(done.stderr),
    });
    refused(as_robot("create token robot"), "projected volume");
    refused(
        as_robot("create rolebinding me --clusterrole=view --user=me"),
        "only to service accounts",
    );
    for other in ["system:node:any", "system:serviceaccount:kube-system:default"] {
        refused(admin.run(&format!("--as={other} create token robot")), "cannot impersonate");
    }

    // On EKS the Node authorizer gives kubelets this right.
    for line in [
        "create role kubelet --verb=create --resource=serviceaccounts/token",
        "create rolebinding kubelet --role=kubelet --group=system:nodes",
    ] {
        platform.run(&format!("-n {namespace} {line}")).succeeds();
    }
    let kubelet = format!("--as=system:node:any --as-group=system:nodes -n {namespace}");
    wait_for("a kubelet's token", || {
        match platform.run(&format!("{kubelet} create token robot")) {
            done if done.code == Some(0) => Ok(()),
            done => Err(done.stderr),
        }
    });
}

fn assert_roles_stay_in_the_namespace(admin: &Kubectl, namespace: &str) {
    const ADVICE: &str = "only to service accounts of this namespace";
    let grant = |name: &str, to: &str| {
        admin.run(&format!("create rolebinding {name} --clusterrole=view {to}"))
    };
    let own = format!("--serviceaccount={namespace}:default");
    grant("reader", &own).succeeds();
    for stranger in
        ["--user=friend", "--group=system:authenticated", "--serviceaccount=elsewhere:default"]
    {
        refused(grant("other", &format!("{own} {stranger}")), ADVICE);
        refused(admin.run(&format!("set subject rolebinding reader {stranger}")), ADVICE);
    }
    refused(grant("eks-broker-binding-next", &own), "Choose another");
    admin.run("delete rolebinding reader").succeeds();

    let brokers = admin.get("rolebindings -l app.kubernetes.io/managed-by=eks-broker");
    let mut binding = brokers["items"][0].clone();
    let name = binding["metadata"]["name"].text().to_owned();
    for line in [
        format!("delete rolebinding {name}"),
        format!("label rolebinding {name} mine=yes"),
        format!(r#"patch rolebinding {name} -p {{"subjects":[]}}"#),
        format!(
            "delete --raw /apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"
        ),
    ] {
        assert_mentions(&admin.run(&line).exits(1).stderr, &["cf unbind-service"]);
    }
    binding["metadata"] = json!({"name": "copy"});
    refused(admin.create(&binding), ADVICE);
}

fn assert_pods_get_nothing_of_the_systems(admin: &Kubectl) {
    let spec = |field: &str, value: Value| json!({"containers": [{"name": "app", "image": "nginx"}], "restartPolicy": "Never", field: value});
    let pod = |spec: &Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "limits-"}, "spec": spec});
    let cron_job = |spec: &Value| {
        let job = json!({"spec": {"template": {"spec": spec}}});
        let spec = json!({"schedule": "@yearly", "jobTemplate": job});
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"generateName": "limits-"}, "spec": spec})
    };
    let volume =
        |kind: &str, source: Value| spec("volumes", json!([{"name": "data", kind: source}]));
    let token = json!({"sources": [{"serviceAccountToken": {"path": "token"}}]});

    for wrap in [&pod as &dyn Fn(&Value) -> Value, &cron_job] {
        let create = |spec| admin.create(&wrap(&spec));
        create(volume("projected", token.clone())).succeeds();
        for (kind, source) in [
            ("nfs", json!({"server": "192.0.2.1", "path": "/"})),
            ("csi", json!({"driver": "efs.csi.aws.com"})),
            ("awsElasticBlockStore", json!({"volumeID": "vol-0123456789abcdef0"})),
        ] {
            refused(create(volume(kind, source)), "use a PersistentVolumeClaim");
        }
    }
    refused(admin.run("run root --image=nginx --privileged"), "PodSecurity");
    refused(admin.create(&pod(&spec("hostNetwork", json!(true)))), "PodSecurity");
}

fn critical_pod() -> Value {
    let spec = json!({"containers": [{"name": "app", "image": "nginx"}], "priorityClassName": "system-node-critical"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "critical"}, "spec": spec})
}

/// On nodes, where such a pod could push out the system's own.
pub fn assert_a_system_priority_is_refused(admin: &Kubectl) {
    refused(admin.create(&critical_pod()), "Remove priorityClassName");
}

/// On EKS every pod comes to the policies so, and refusing it would leave a tenant with none.
pub fn assert_the_priority_that_fargate_gives_is_admitted(admin: &Kubectl) {
    admin.create(&critical_pod()).succeeds();
}

/// On Fargate, whose volumes exist before their claims.
pub fn assert_a_claim_cannot_take_a_volume_from_default(admin: &Kubectl, platform: &Kubectl) {
    let claim = |name: &str, volume: &Value| {
        let spec = json!({
            "storageClassName": "efs-sc",
            "accessModes": ["ReadWriteMany"],
            "resources": {"requests": {"storage": "1Gi"}},
            "volumeName": volume,
        });
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
    };
    let [theirs, own] = [platform, admin].map(|kubectl| {
        kubectl.create(&claim("private", &Value::Null)).succeeds();
        let bound = "wait pvc/private --for=jsonpath={.status.phase}=Bound --timeout=5m";
        kubectl.run(bound).succeeds();
        kubectl.get("pvc private")["spec"]["volumeName"].take()
    });
    assert_ne!(theirs, own);

    admin.create(&claim("borrowed", &theirs)).succeeds();
    wait_for("the claim to be turned down", || {
        let events = admin.get("events --field-selector involvedObject.name=borrowed").to_string();
        let is_refused = events.contains("already bound to a different claim");
        is_refused.then_some(()).ok_or(events)
    });
    assert_eq!(admin.get("pvc borrowed")["status"]["phase"], "Pending");
}

/// The namespace controller must be able to remove what a tenant may not.
pub fn assert_no_limit_holds_up_the_removal_of(platform: &Kubectl, namespace: &str) {
    let remove = format!("delete namespace {namespace} --timeout=5m");
    platform.run(&remove).succeeds();
}
