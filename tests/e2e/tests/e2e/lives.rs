//! Each plan's whole life, checked against what was really built.

use eks_broker_e2e::{Broker, Instance, Json, Plan, Sandbox, assert_mentions, check};
use serde_json::{Value, json};

use crate::account::{Account, delegation, first_change, statements};
use crate::privileges::Governed;
use crate::{
    access, charts, claims, fence, ingress, ingress_rules, ingress_traffic, isolation, limits,
    storage,
};

#[test]
fn a_fargate_cluster_lives_from_create_to_kubeconfig_and_is_gone_again() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let broker = governed.settings().start();
    let parent = sandbox.records(sandbox.zone());
    let domain = sandbox.domain("team-a");

    let control_plane = sandbox.hold_before("CreateCluster");
    let health = sandbox.hold_before("DescribeTargetHealth");
    let parameters = json!({
        "subdomain": "Team-A",
        "control_plane_ingress_cidrs": ["9.9.9.9", "8.8.8.0/24"],
        "namespaces": ["staging", "staging-b"],
        "ingress_cidrs": ingress::OFFICES,
        "egress_cidrs": [isolation::DATABASES],
        "efs": true,
        "scanning": true,
        "write_kubeconfig": true,
    });
    let instance = broker.create(Plan::FARGATE, parameters);
    crate::account::wait_for_ds(&sandbox, &domain);
    control_plane.lift();
    instance.wait_until_it_says("waiting for the control plane");
    ingress::assert_verify_waits_for_a_healthy_target_in_each_group(&sandbox, &instance, health);
    let message = instance.wait_until_succeeded();

    let own_range = &sandbox.env()["EKS_BROKER_EGRESS_CIDRS"];
    assert_mentions(
        &message,
        &[&domain, own_range, "9.9.9.9/32", "8.8.8.0/24", "control_plane_ingress_cidrs"],
    );
    check!(assert_progress_read_well(&broker));
    let account = Account::of(&sandbox, &instance);
    check!(account.assert_api_admits_the_broker_and(&["9.9.9.9/32", "8.8.8.0/24"]));
    check!(assert_what_both_plans_share(&sandbox, &instance, &domain));
    check!(governed.assert_all_that_was_built_complies(&instance));
    check!(assert_fargate_runs_everything(&sandbox, &instance));
    check!(ingress::assert_leads_to_traefik(&sandbox, &instance, &domain, &ingress::OFFICES));
    check!(charts::assert_releases(&sandbox, &instance, &[charts::CONTROLLER, "trivy-operator"]));

    check!(access::assert_an_expiring_token_can_be_rotated(&instance));
    check!(access::assert_roles_hold_in_staging_and_end_with_unbind(&sandbox, &instance));
    check!(isolation::assert_groups_isolate(&sandbox, &instance));
    ingress_rules::assert_all_hold(&instance);
    let platform = sandbox.kubectl(&instance.cluster_name());
    let (_, credentials) = instance.bind(json!({"namespace": "staging"}));
    limits::assert_all_hold(&credentials.kubectl(), &platform, "staging");
    check!(limits::assert_the_priority_that_fargate_gives_is_admitted(&credentials.kubectl()));
    check!(claims::assert_a_claim_needs_no_class(&credentials.kubectl(), &platform));
    check!(limits::assert_a_claim_cannot_take_a_volume_from_default(
        &credentials.kubectl(),
        &platform
    ));
    check!(storage::assert_each_claim_mounts_its_own_efs_directory(
        &sandbox,
        &instance,
        &credentials.kubectl(),
    ));
    fence::assert_it_holds(&instance.bind(json!({})).1.kubectl(), &platform);
    check!(fence::assert_traefik_has_room(&platform, "1509Mi", 1509));
    check!(storage::assert_only_an_access_point_over_tls_can_be_mounted(&sandbox, &instance));
    check!(charts::assert_scans_have_no_limit_above_their_request(&platform));
    check!(charts::assert_fargate_routes_every_pods_logs(&sandbox, &instance));
    check!(limits::assert_no_limit_holds_up_the_removal_of(&platform, "staging"));

    instance.delete();
    check!(assert_dnssec_came_down_in_order(&sandbox));
    assert_eq!(sandbox.records(sandbox.zone()), parent);
    check!(governed.assert_the_policy_allows_every_call());
    governed.assert_clean();
}

#[test]
fn a_managed_nodes_cluster_in_govcloud_lives_from_create_to_kubeconfig_and_is_gone_again() {
    let sandbox = Sandbox::start_with(&["--region", "us-gov-east-1"]);
    let governed = Governed::set_up(&sandbox);
    let settings = governed.settings();
    let mut broker = settings.set("EKS_BROKER_HIDDEN_PLANS", "fargate").start();
    let offered = broker.osb().catalog()["services"].only()["plans"].clone();
    assert_eq!(offered.each("name"), ["managed-nodes"]);
    broker.cli(&["doctor"]).succeeds();

    let nodes = sandbox.hold_before("CreateNodegroup");
    let parameters = json!({
        "namespaces": ["staging", "edited", "deleted"],
        "efs": true,
        "egress_cidrs": [isolation::DATABASES],
    });
    let instance = broker.create(Plan::MANAGED_NODES, parameters);
    nodes.wait_until_holding();
    let platform = sandbox.kubectl(&instance.cluster_name());
    isolation::change_the_default_policies(&platform);
    broker.terminate();
    // The resumed build is to put this back.
    let role = json!({"RoleName": format!("{}-cluster", instance.cluster_name())});
    sandbox.aws("iam:DeleteRolePermissionsBoundary", role);
    // Hiding a plan takes nothing from its instances.
    broker.set("EKS_BROKER_HIDDEN_PLANS", "managed-nodes");
    broker.restart();
    nodes.wait_until_fired(2);
    nodes.lift();
    let domain = sandbox.domain(&instance.id);
    assert_mentions(&instance.wait_until_succeeded(), &[&domain]);

    check!(assert_progress_read_well(&broker));
    let account = Account::of(&sandbox, &instance);
    check!(account.assert_api_admits_the_broker_and(&[]));
    check!(assert_what_both_plans_share(&sandbox, &instance, &domain));
    check!(governed.assert_all_that_was_built_complies(&instance));
    let hidden = broker.instance(Plan::MANAGED_NODES).provision(json!({}));
    hidden.has(400).mentions(&["not in this broker's catalog"]);
    check!(assert_default_nodes(&sandbox, &instance));
    check!(ingress::assert_leads_to_traefik(&sandbox, &instance, &domain, &ingress::EVERYONE));
    check!(charts::assert_releases(&sandbox, &instance, &charts::ON_NODES));
    check!(charts::assert_nodes_scale_and_send_logs(&sandbox, &instance));

    let (binding, credentials) = instance.bind(json!({}));
    check!(access::assert_keys_and_encodings(&account, &credentials, &domain));
    check!(access::assert_admin_of_default_and_nothing_else(&credentials));
    check!(charts::assert_own_reports_can_be_read_and_not_written(&credentials.kubectl()));
    check!(charts::assert_benchmarks_can_be_read_and_not_written(&credentials.kubectl()));
    check!(storage::assert_a_claim_gets_an_ebs_volume(&sandbox, &instance, &credentials.kubectl()));
    check!(storage::assert_each_claim_mounts_its_own_efs_directory(
        &sandbox,
        &instance,
        &credentials.kubectl(),
    ));
    check!(isolation::assert_only_the_untouched_policy_was_brought_up_to_date(&platform));
    check!(isolation::assert_policies_isolate(&sandbox, &instance));
    check!(isolation::assert_open_egress_reaches_no_system_pod(
        &platform,
        &account.public_address()
    ));
    check!(isolation::assert_the_default_policy_is_the_tenants(&credentials.kubectl()));
    check!(ingress::assert_an_app_for_the_brokerpak_applies_unchanged(
        &credentials.kubectl(),
        &domain
    ));
    check!(ingress_traffic::assert_traefik_serves(&sandbox, &instance));
    fence::assert_it_holds(&credentials.kubectl(), &platform);
    check!(fence::assert_no_pod_can_leave_the_logs(&platform));
    check!(storage::assert_only_an_access_point_over_tls_can_be_mounted(&sandbox, &instance));
    check!(limits::assert_a_system_priority_is_refused(&credentials.kubectl()));
    binding.delete();
    credentials.kubectl().assert_unauthorized();

    instance.delete();
    check!(assert_dnssec_came_down_in_order(&sandbox));
    check!(assert_every_call_kept_to_govcloud(&sandbox));
    check!(governed.assert_the_policy_allows_every_call());
    check!(governed.assert_the_policy_grants_nothing_else());
    governed.assert_clean();
}

fn assert_every_call_kept_to_govcloud(sandbox: &Sandbox) {
    let mut sent = String::new();
    for call in sandbox.calls() {
        assert!(call.region.starts_with("us-gov-"), "{call:?}");
        let params = call.params.to_string();
        let mut arns = params.split("arn:").skip(1);
        assert!(arns.all(|arn| arn.starts_with("aws-us-gov:")), "{call:?}");
        sent += &params;
    }
    assert_mentions(
        &sent,
        &[
            "arn:aws-us-gov:acm:us-gov-east-1:",
            "arn:aws-us-gov:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
            "arn:aws-us-gov:iam::aws:policy/AmazonEKSWorkerNodePolicy",
            "arn:aws-us-gov:route53:::hostedzone/",
        ],
    );
    let signing = first_change(sandbox, "CreateKeySigningKey", &[]).params;
    let key = signing["KeyManagementServiceArn"].text();
    assert!(key.starts_with("arn:aws-us-gov:kms:us-gov-west-1:"), "{key}");
}

/// Each is like "aws 14/31: waiting for the control plane (4m10s)".
fn assert_progress_read_well(broker: &Broker) {
    let mut said = broker.osb().descriptions();
    said.pop();
    said.retain(|line| line != "waiting to start");
    assert!(said.iter().any(|line| line.starts_with("aws ")), "{said:?}");
    let mut last_done = 0;
    for line in &said {
        let parse = || {
            let (stage, rest) = line.split_once(' ')?;
            let (count, activity) = rest.split_once(": ")?;
            let (done, total) = count.split_once('/')?;
            let (_, clock) = activity.strip_suffix("s)")?.rsplit_once(" (")?;
            Some((stage, done.parse::<u32>().ok()?, total.parse::<u32>().ok()?, clock))
        };
        let (stage, done, total, clock) = parse().unwrap_or_else(|| panic!("{line}"));
        assert!(["preflight", "aws", "k8s", "verify"].contains(&stage), "{line}");
        assert!(clock.starts_with(|c: char| c.is_ascii_digit()), "{line}");
        assert!((last_done..=total).contains(&done), "{said:#?}");
        assert!(!line.contains("blocked"), "{line}");
        last_done = done;
    }
}

fn assert_what_both_plans_share(sandbox: &Sandbox, instance: &Instance, domain: &str) {
    let account = Account::of(sandbox, instance);
    let default = sandbox.aws("eks:DescribeClusterVersions", json!({"defaultOnly": true}));
    assert_eq!(account.cluster["version"], default["clusterVersions"].only()["clusterVersion"]);
    assert_eq!(account.cluster["tags"]["pcf-instance-id"], instance.id);
    account.assert_network_spans_three_zones_behind_one_nat_gateway();
    account.assert_all_five_logs_are_kept_180_days();
    account.assert_iam_trusts_the_clusters_issuer();
    account.assert_no_policy_has_a_wildcard_principal();
    account.assert_ownership_was_tagged_at_creation();

    assert!(delegation(sandbox, domain).starts_with(&["DS".into(), "NS".into()]));
    sandbox.validate_with_dnspython(domain, "SOA").succeeds();
    assert_external_dns_is_held_to_its_zone(sandbox, instance, domain);
}

fn assert_external_dns_is_held_to_its_zone(sandbox: &Sandbox, instance: &Instance, domain: &str) {
    let kubectl = sandbox.kubectl(&instance.cluster_name());
    let found = kubectl.get("deployments -A --field-selector metadata.name=external-dns");
    let deployment = found["items"].only();
    assert_eq!(deployment["status"]["availableReplicas"], 1);
    let pod = &deployment["spec"]["template"]["spec"];
    let arguments = pod["containers"].only()["args"].texts();
    let values =
        |flag: &str| -> Vec<_> { arguments.iter().filter_map(|a| a.strip_prefix(flag)).collect() };
    let zone_id = sandbox.zone_id(domain);
    assert_eq!(values("--zone-id-filter="), [format!("/hostedzone/{zone_id}")]);
    assert_eq!(values("--domain-filter="), [domain]);
    assert_eq!(values("--txt-owner-id="), [&instance.cluster_name()]);

    let namespace = deployment["metadata"]["namespace"].text();
    let name = pod["serviceAccountName"].text();
    let service_account = kubectl.get(&format!("serviceaccount {name} -n {namespace}"));
    let role = &service_account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"];
    let account = Account::of(sandbox, instance);
    let trust = Value::from(statements(&account.role(role)["AssumeRolePolicyDocument"]));
    let subject = format!("\"system:serviceaccount:{namespace}:{name}\"");
    assert_mentions(
        &trust.only()["Condition"]["StringEquals"].to_string(),
        &[&subject, "sts.amazonaws.com"],
    );

    assert_eq!(account.managed_policies(role), [""; 0]);
    let partition = role.text().split(':').nth(1).unwrap();
    let mut may_write = false;
    for statement in account.inline_statements(role) {
        for action in statement["Action"].texts() {
            if action == "route53:ListHostedZones" {
                continue;
            }
            assert_eq!(
                statement["Resource"].texts(),
                [format!("arn:{partition}:route53:::hostedzone/{zone_id}")]
            );
            if action == "route53:ChangeResourceRecordSets" {
                let condition = &statement["Condition"]["ForAllValues:StringEquals"];
                let types = condition["route53:ChangeResourceRecordSetsRecordTypes"].texts();
                assert_eq!(types, ["A", "AAAA", "CNAME", "TXT"]);
                may_write = true;
            } else {
                assert!(action.starts_with("route53:List") && !action.contains('*'), "{action}");
            }
        }
    }
    assert!(may_write);
}

fn assert_fargate_runs_everything(sandbox: &Sandbox, instance: &Instance) {
    let account = Account::of(sandbox, instance);
    assert_eq!(account.eks("ListNodegroups", json!({}))["nodegroups"], json!([]));
    assert_eq!(sandbox.aws("ec2:DescribeLaunchTemplates", json!({}))["LaunchTemplates"], json!([]));
    assert_eq!(
        account.managed_policies(&account.cluster["roleArn"]),
        ["AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController"]
    );
    account.assert_addons_are_active(&["coredns", "kube-proxy", "metrics-server"]);

    let names = account.eks("ListFargateProfiles", json!({}));
    let name = json!({"fargateProfileName": names["fargateProfileNames"].only()});
    let profile = account.eks("DescribeFargateProfile", name)["fargateProfile"].take();
    assert_eq!(profile["selectors"].only()["namespace"], "*");
    assert_eq!(profile["subnets"].texts(), account.private_subnets());
    assert_eq!(
        account.managed_policies(&profile["podExecutionRoleArn"]),
        ["AmazonEKSFargatePodExecutionRolePolicy"]
    );

    let pods =
        sandbox.kubectl(&instance.cluster_name()).get("pods -n kube-system -l k8s-app=kube-dns");
    assert!(!pods["items"].items().is_empty());
    for pod in pods["items"].items() {
        assert_eq!(pod["status"]["phase"], "Running");
        assert!(pod["spec"]["nodeName"].text().starts_with("fargate-"), "{pod:#}");
    }
}

fn assert_default_nodes(sandbox: &Sandbox, instance: &Instance) {
    let account = Account::of(sandbox, instance);
    assert_eq!(account.managed_policies(&account.cluster["roleArn"]), ["AmazonEKSClusterPolicy"]);
    let group = account.node_group();
    assert_eq!(group["amiType"], "AL2023_x86_64_STANDARD");
    assert_eq!(group["instanceTypes"].texts(), ["m5.large"]);
    assert_eq!(group["scalingConfig"], json!({"minSize": 2, "desiredSize": 2, "maxSize": 6}));
    assert_eq!(group["subnets"].texts(), account.private_subnets());
    assert_eq!(group["nodeRepairConfig"]["enabled"], true);
    // The CNI has a role of its own, so that a node's holds no right to change the network.
    assert_eq!(
        account.managed_policies(&group["nodeRole"]),
        ["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodePolicy"]
    );
    assert_launch_template_is_hardened(sandbox, &group, &["/dev/xvda"]);
    assert!(sandbox.changes_by("CreateFargateProfile").is_empty());
    assert_eq!(sandbox.kubectl(&instance.cluster_name()).get("nodes")["items"].items().len(), 2);

    account.assert_addons_are_active(&[
        "aws-ebs-csi-driver",
        "aws-efs-csi-driver",
        "coredns",
        "eks-node-monitoring-agent",
        "kube-proxy",
        "metrics-server",
        "vpc-cni",
    ]);
    let addon = |name| first_change(sandbox, "CreateAddon", &[name]).sequence;
    let nodes = first_change(sandbox, "CreateNodegroup", &[]).sequence;
    assert!(addon("vpc-cni") < nodes && addon("kube-proxy") < nodes && nodes < addon("coredns"));
}

pub fn assert_launch_template_is_hardened(sandbox: &Sandbox, group: &Value, disks: &[&str]) {
    let template = &group["launchTemplate"];
    let params = json!({"LaunchTemplateId": template["id"], "Versions": [template["version"]]});
    let versions = sandbox.aws("ec2:DescribeLaunchTemplateVersions", params);
    let data = &versions["LaunchTemplateVersions"].only()["LaunchTemplateData"];
    assert_eq!(data["MetadataOptions"]["HttpTokens"], "required");
    assert_eq!(data["MetadataOptions"]["HttpPutResponseHopLimit"], 1);
    assert_eq!(data["BlockDeviceMappings"].each("DeviceName"), disks);
    for disk in data["BlockDeviceMappings"].items() {
        assert_eq!(disk["Ebs"]["Encrypted"], true);
    }
}

/// The sandbox's violations cover the waits between these.
fn assert_dnssec_came_down_in_order(sandbox: &Sandbox) {
    let at = |operation, words| first_change(sandbox, operation, words).sequence;
    let unsigned = at("DisableHostedZoneDNSSEC", &[]);
    assert!(at("ChangeResourceRecordSets", &["DELETE", "\"DS\""]) < unsigned);
    let zone = [
        unsigned,
        at("ChangeResourceRecordSets", &["DELETE", "\"NS\""]),
        at("DeleteHostedZone", &[]),
    ];
    assert!(zone.is_sorted(), "{zone:?}");
    let key = [unsigned, at("DeleteKeySigningKey", &[]), at("ScheduleKeyDeletion", &[])];
    assert!(key.is_sorted(), "{key:?}");
}
