//! Claims on Fargate, whose volumes exist before them.

use eks_broker_e2e::Kubectl;
use serde_json::json;

/// Charts leave the class out, and the brokerpak's claim gives an empty one.
pub fn assert_a_claim_needs_no_class(tenant: &Kubectl, platform: &Kubectl) {
    let driver = platform.get("csidriver efs.csi.aws.com");
    assert_eq!(driver["spec"]["attachRequired"], false);

    for (name, class) in [("no-class", None), ("empty-class", Some(""))] {
        let create = |kind, spec| {
            let object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            tenant.create(&object).succeeds();
        };
        let claim = json!({
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "5Gi"}},
        });
        create("PersistentVolumeClaim", claim);
        let bound = format!("wait pvc/{name} --for=jsonpath={{.status.phase}}=Bound --timeout=5m");
        tenant.run(&bound).succeeds();

        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
        let container = json!({"name": "app", "image": "nginx"});
        create("Pod", json!({"containers": [container], "volumes": [volume]}));
        let ready = format!("wait pod/{name} --for=condition=Ready --timeout=5m");
        tenant.run(&ready).succeeds();
    }
}
