"""Restored volumes under pods, both simulated and real. The tests share one cluster for each."""

from contextlib import closing

import pytest
from backups import ZONE, Vault, system_arn, volume_arn
from clusters import Cluster, claim_and_pod, file_system, pod, unique
from conftest import Sandbox, wait_for
from test_containers import needs_containers

DRIVERS = {"vol": "ebs.csi.aws.com", "fs": "efs.csi.aws.com"}
MANAGED = {"ebs.csi.aws.com/cluster": "true"}


@pytest.fixture(
    scope="module",
    params=[(), pytest.param(("--containers",), marks=needs_containers)],
    ids=["simulated", "containers"],
)
def cluster(request, tmp_path_factory):
    """With two nodes and both drivers, and Fargate for the namespace `fargate`."""
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"), "--speed", "600", *request.param)
    try:
        made = Cluster(sandbox)
        made.real = bool(request.param)
        made.oidc_provider()
        made.eks.create_fargate_profile(**made.profile_request("some", "fargate"))
        role = made.workload_role("kube-system", "aws-node", "AmazonEKS_CNI_Policy")
        made.addon("vpc-cni", serviceAccountRoleArn=role)
        made.eks.create_nodegroup(**made.nodegroup_request("main"))
        made.nodegroup_is("main", "ACTIVE")
        for name, policy in (
            ("ebs", "AmazonEBSCSIDriverPolicyV2"),
            ("efs", "service-role/AmazonEFSCSIDriverPolicy"),
        ):
            role = made.workload_role("kube-system", f"{name}-csi-controller-sa", policy)
            made.addon(f"aws-{name}-csi-driver", serviceAccountRoleArn=role)
        made.kubectl("create", "namespace", "fargate")
        yield made
        assert sandbox.control("GET", "violations") == []
    finally:
        sandbox.stop()


def static_claim(cluster, handle, namespace="default"):
    name, sized = unique("static"), {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    csi = {"driver": DRIVERS[handle.partition("-")[0]], "volumeHandle": handle}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
    claim, _ = claim_and_pod(name, "1Gi", **sized, volumeName=name)
    claim["metadata"]["namespace"] = namespace
    cluster.apply(volume | {"spec": sized | {"capacity": {"storage": "1Gi"}, "csi": csi}}, claim)
    return name


def start_job(cluster, claim, script="true", user=0, namespace="default", zone=ZONE):
    name = unique("job")
    container = {
        "image": "busybox:1.37.0",
        "command": ["sh", "-c", f"cd /data && {script}"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    spec = pod(
        name,
        container=container,
        restartPolicy="Never",
        securityContext={"runAsUser": user, "runAsGroup": user},
        nodeSelector={"topology.kubernetes.io/zone": zone} if namespace == "default" else {},
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
    )["spec"]
    job = {"apiVersion": "batch/v1", "kind": "Job"}
    job["metadata"] = {"name": name, "namespace": namespace}
    cluster.apply(job | {"spec": {"backoffLimit": 0, "template": {"spec": spec}}})
    return name


def succeeds(cluster, name, namespace="default"):
    def ended():
        status = cluster.get(f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}")["status"]
        return {"succeeded", "failed"} & status.keys()

    return wait_for(ended, timeout=120) == {"succeeded"}


def run(cluster, claim, script, user=0, namespace="default"):
    return succeeds(cluster, start_job(cluster, claim, script, user, namespace), namespace)


def mounted(cluster, system):
    for subnet in cluster.vpc.private:
        cluster.sandbox.client("efs").create_mount_target(
            FileSystemId=system, SubnetId=subnet, SecurityGroups=[cluster.group]
        )
    return system


def test_an_ebs_volume_must_be_there_in_the_zone_and_open_to_the_driver(cluster):
    vault = Vault(cluster.sandbox)
    for handle, words in (
        ("vol-0123456789abcdef0", "does not exist"),
        (vault.volume(MANAGED, AvailabilityZone="us-west-2b"), "ZoneMismatch"),
        (untagged := vault.volume(), "ec2:AttachVolume"),
    ):
        name = start_job(cluster, static_claim(cluster, handle))
        cluster.stuck(name, words)
    tags = [{"Key": key, "Value": value} for key, value in MANAGED.items()]
    vault.ec2.create_tags(Resources=[untagged], Tags=tags)
    assert succeeds(cluster, name)


def test_a_volume_from_a_snapshot_has_the_files_of_that_moment(cluster):
    vault = Vault(cluster.sandbox)
    old = vault.volume(MANAGED)
    claim = static_claim(cluster, old)
    assert run(cluster, claim, "echo one >file && chown 7 file && ln -s /nowhere link")
    snapshot = vault.back_up(volume_arn(old)).rpartition("/")[2]
    assert run(cluster, claim, "echo two >file")
    restored = static_claim(cluster, vault.volume(MANAGED, SnapshotId=snapshot))
    assert run(cluster, restored, "grep one file && test -O file && test -L link", user=7)


def test_restored_efs_files_can_be_moved_back_through_a_root_access_point(cluster):
    vault, efs = Vault(cluster.sandbox), cluster.sandbox.client("efs")
    old = mounted(cluster, file_system(cluster.sandbox))
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "efs"},
        "provisioner": DRIVERS["fs"],
        "parameters": {"provisioningMode": "efs-ap", "fileSystemId": old, "directoryPerms": "700"},
    }
    wants = {"accessModes": ["ReadWriteMany"], "storageClassName": "efs"}
    cluster.apply(storage_class, claim_and_pod("shared", "1Gi", **wants)[0])
    assert run(cluster, "shared", "umask 077 && mkdir sub && echo one >sub/file", user=7)
    (point,) = efs.describe_access_points(FileSystemId=old)["AccessPoints"]
    assert point["PosixUser"] == {"Uid": 50000, "Gid": 50000}
    assert point["RootDirectory"]["CreationInfo"]["Permissions"] == "700"

    job = vault.restored(vault.start_restore(vault.back_up(system_arn(old))))
    new = mounted(cluster, job["CreatedResourceArn"].rpartition("/")[2])

    def run_as(uid, root, script):
        user = {"Uid": uid, "Gid": uid}
        made = efs.create_access_point(FileSystemId=new, PosixUser=user, RootDirectory=root)
        claim = static_claim(cluster, f"{new}::{made['AccessPointId']}", "fargate")
        return run(cluster, claim, script, user=8, namespace="fargate")

    assert run_as(0, {"Path": "/"}, "mv aws-backup-restore_*/pvc-* .")
    assert run_as(50000, point["RootDirectory"], "grep one sub/file && echo two >>sub/file")
    if cluster.real:
        assert not run_as(50001, point["RootDirectory"], "ls")


def test_an_administrator_can_act_as_a_user_whom_rbac_then_limits(cluster):
    def status(namespace):
        connection = cluster.connect()
        headers = {"Authorization": f"Bearer {cluster.token()}", "Impersonate-User": "someone"}
        connection.request("GET", f"/api/v1/namespaces/{namespace}/pods", headers=headers)
        with closing(connection):
            return connection.getresponse().status

    assert status("default") == 403
    cluster.kubectl("create", "rolebinding", "someone", "--clusterrole=view", "--user=someone")
    wait_for(lambda: status("default") == 200)
    assert status("kube-system") == 403
