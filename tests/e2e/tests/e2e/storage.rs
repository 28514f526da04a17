//! Claims, made with a binding's token, and what AWS then holds for them.

use eks_broker_e2e::{Instance, Json, Kubectl, Sandbox, wait_for};
use serde_json::{Value, json};

use crate::account::Account;

/// Starts a pod with a claim of its own, and gives the volume that it mounts. With no `class`
/// the claim gets the cluster's default.
pub fn mount(tenant: &Kubectl, platform: &Kubectl, name: &str, class: Option<&str>) -> Value {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let claim = json!({
        "storageClassName": class,
        "accessModes": [class.map_or("ReadWriteOnce", |_| "ReadWriteMany")],
        "resources": {"requests": {"storage": "5Gi"}},
    });
    let pod = json!({
        "containers": [{"name": "app", "image": "nginx"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
    });
    for object in [object("PersistentVolumeClaim", claim), object("Pod", pod)] {
        tenant.create(&object).succeeds();
    }
    let ready = format!("wait pod/{name} --for=condition=Ready --timeout=5m");
    tenant.run(&ready).succeeds();
    let claim = tenant.get(&format!("pvc {name}"));
    platform.get(&format!("pv {}", claim["spec"]["volumeName"].text()))
}

/// Gives the volume as EC2 describes it.
pub fn assert_a_claim_gets_an_ebs_volume(
    sandbox: &Sandbox,
    instance: &Instance,
    tenant: &Kubectl,
) -> Value {
    let cluster = instance.cluster_name();
    let spec = mount(tenant, &sandbox.kubectl(&cluster), "block", None)["spec"].take();
    assert_eq!(spec["storageClassName"], "ebs-sc");
    let id = json!({"VolumeIds": [spec["csi"]["volumeHandle"]]});
    let volume = sandbox.aws("ec2:DescribeVolumes", id)["Volumes"][0].take();
    assert_eq!(volume["VolumeType"], "gp3");
    assert_eq!(volume["Encrypted"], true);
    let tags = sandbox.aws("kms:ListResourceTags", json!({"KeyId": volume["KmsKeyId"]}));
    let owner = json!({"TagKey": "eks-broker:cluster", "TagValue": cluster});
    assert!(tags["Tags"].items().contains(&owner), "{tags}");

    // The API server refuses this unless the class is expandable.
    let more = json!({"spec": {"resources": {"requests": {"storage": "6Gi"}}}});
    tenant.run(&format!("patch pvc block -p {more}")).succeeds();
    volume
}

/// With `single_az`.
pub fn assert_volumes_keep_to_the_nodes_zone(sandbox: &Sandbox, instance: &Instance) {
    let id = json!({"SubnetIds": Account::of(sandbox, instance).node_group()["subnets"]});
    let subnets = sandbox.aws("ec2:DescribeSubnets", id);
    let zone = &subnets["Subnets"].only()["AvailabilityZone"];
    let class = sandbox.kubectl(&instance.cluster_name()).get("storageclass ebs-sc");
    assert_eq!(
        class["allowedTopologies"].only()["matchLabelExpressions"],
        json!([{"key": "topology.kubernetes.io/zone", "values": [zone]}])
    );
    let (_, credentials) = instance.bind(json!({}));
    let volume = assert_a_claim_gets_an_ebs_volume(sandbox, instance, &credentials.kubectl());
    assert_eq!(volume["AvailabilityZone"], *zone);
}

/// With `efs: true`, on either plan.
pub fn assert_each_claim_mounts_its_own_efs_directory(
    sandbox: &Sandbox,
    instance: &Instance,
    tenant: &Kubectl,
) {
    let systems = sandbox.aws("efs:DescribeFileSystems", json!({}));
    let system = systems["FileSystems"].only();
    assert_eq!(system["Encrypted"], true);
    let platform = sandbox.kubectl(&instance.cluster_name());
    let [first, second] = ["shared-1", "shared-2"].map(|name| {
        let volume = mount(tenant, &platform, name, Some("efs-sc"));
        let handle = volume["spec"]["csi"]["volumeHandle"].text();
        let (id, point) = handle.trim_start_matches("efs:").split_once("::").unwrap();
        assert_eq!(system["FileSystemId"], id);
        let found = sandbox.aws("efs:DescribeAccessPoints", json!({"AccessPointId": point}));
        found["AccessPoints"].only()["RootDirectory"]["Path"].clone()
    });
    assert_ne!(first.text(), second.text());
}

/// An administrator's own volume stands in for any client that reaches a mount target.
pub fn assert_only_an_access_point_over_tls_can_be_mounted(sandbox: &Sandbox, instance: &Instance) {
    let platform = sandbox.kubectl(&instance.cluster_name());
    let points =
        sandbox.aws("efs:DescribeAccessPoints", json!({"FileSystemId": file_system(sandbox)}));
    let point =
        format!("{}::{}", file_system(sandbox), points["AccessPoints"][0]["AccessPointId"].text());
    for (name, handle, encrypts) in
        [("whole", file_system(sandbox), "true"), ("clear", point, "false")]
    {
        let object = |kind: &str, spec: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let volume = json!({
            "accessModes": ["ReadWriteMany"],
            "capacity": {"storage": "1Gi"},
            "storageClassName": name,
            "mountOptions": ["iam"],
            "csi": {"driver": "efs.csi.aws.com", "volumeHandle": handle, "volumeAttributes": {"encryptInTransit": encrypts}},
        });
        let claim = json!({
            "accessModes": ["ReadWriteMany"],
            "storageClassName": name,
            "resources": {"requests": {"storage": "1Gi"}},
        });
        let pod = json!({
            "containers": [{"name": "app", "image": "nginx"}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        });
        for (kind, spec) in
            [("PersistentVolume", volume), ("PersistentVolumeClaim", claim), ("Pod", pod)]
        {
            platform.create(&object(kind, spec)).succeeds();
        }
        wait_for("the mount to be denied", || {
            let status = platform.get(&format!("pod {name}"))["status"].to_string();
            status.contains("access denied").then_some(()).ok_or(status)
        });
        platform.run(&format!("delete pod/{name} pvc/{name} pv/{name}")).succeeds();
    }
}

fn file_system(sandbox: &Sandbox) -> String {
    let systems = sandbox.aws("efs:DescribeFileSystems", json!({}));
    systems["FileSystems"].only()["FileSystemId"].text().to_owned()
}
