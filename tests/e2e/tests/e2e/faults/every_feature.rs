//! The steps that only a plan's own settings add, under faults.

use eks_broker_e2e::{Pak, Plan, Sandbox};
use serde_json::json;

use super::modes;
use super::rig::Rig;

const PLAN: Plan = Plan { id: "everything" };

const MANIFEST: &str = "packversion: 1
name: test
version: 1.0.0
service_definitions: [service.yml]
charts:
  own: {path: own, version: 1.0.0}
";

fn pak(sandbox: &Sandbox) -> Pak {
    let admin = sandbox.post("principals", json!({"kind": "role", "name": "platform"}));
    let statement =
        json!({"Effect": "Allow", "Action": "route53:ListHostedZones", "Resource": "*"});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
    let config_map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}});
    let properties = json!({
        "minimum_kubernetes_version": "1.36",
        "ip_family": "ipv6",
        "network": {"nat_per_zone": true},
        "node_pools": {
            "core": {"instance_types": ["m6i.large"], "system": true},
            "apps": {"instance_types": ["m6i.large"]},
        },
        "scanning": true,
        "operators": ["solr"],
        "secrets_key": true,
        "secrets_store": true,
        "admin_principals": [admin["iam_arn"]],
        "allowed_registries": ["public.ecr.aws/"],
        "pod_sizes": {"default": "small", "sizes": {"small": {"cpu": "500m", "memory": "1Gi"}}},
        "gcp_workload_identity": {"project_number": "123456789012", "pool": "clusters", "provider": "${cluster_name}"},
        "workload_identities": [{"namespace": "default", "service_account": "app", "policy": policy}],
        "addons": [{"name": "snapshot-controller"}],
        "charts": [{"name": "own", "chart": "own", "namespace": "tools"}],
        "manifests": [config_map("of-the-plan")],
        "gitops": {"url": "https://git.example.gov/team/apps.git"},
    });
    let pak = Pak::offering(&[(PLAN, properties)]);
    pak.write("manifest.yml", MANIFEST);
    pak.write("own/Chart.yaml", "apiVersion: v2\nname: own\nversion: 1.0.0\n");
    pak.write("own/templates/all.yaml", &config_map("of-the-chart").to_string());
    pak
}

#[test]
fn a_plan_with_every_feature_outlasts_lost_replies_and_kills() {
    let sandbox = Sandbox::start();
    sandbox.post("settings", json!({"quotas": {"ec2.elastic_ips": 9}}));
    let pak = pak(&sandbox);
    let mut rig = Rig::offering(sandbox, &pak, PLAN, Vec::new());
    let instance = rig.instance();
    modes::lose_each_reply(&mut rig.provision(&instance));
    let steps: Vec<_> = rig.sandbox.changes().into_iter().filter_map(|call| call.step).collect();
    for step in ["secrets-key", "admin-access", "node-group:apps", "addon:snapshot-controller"] {
        assert!(steps.iter().any(|it| it == step), "{step} made no change");
    }
    modes::kill_before_each_reply(&mut rig.deprovision(&instance));
    rig.assert_no_trace();
}
