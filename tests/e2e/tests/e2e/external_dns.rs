//! external-dns must write before a provision succeeds, go on writing, and keep to its own zone.

use eks_broker_e2e::{
    Broker, Instance, Json, Kubectl, Plan, Sandbox, assert_mentions, check, wait_for,
};
use serde_json::{Value, json};

const DEPLOYMENT: &str = "deployment/external-dns -n eks-broker-system";
const PROBE: &str = "ingress dns-probe -n eks-broker-system";
/// How a heartbeat ends in the sandbox's list of writes.
pub const HEARTBEAT: &str = "/ingresses/dns-probe?&fieldManager=eks-broker-heartbeat";
const CHANGE: &str = "route53:ChangeResourceRecordSets";

struct Site<'a> {
    sandbox: &'a Sandbox,
    broker: Broker,
    instance: Instance,
    domain: String,
}

impl Site<'_> {
    fn platform(&self) -> Kubectl {
        self.sandbox.kubectl(&self.instance.cluster_name())
    }

    fn role(&self) -> String {
        format!("{}-external-dns", self.instance.cluster_name())
    }

    fn put_policy(&self, effect: &str, action: &str) {
        let statement = json!({"Effect": effect, "Action": action, "Resource": "*"});
        let document = json!({"Version": "2012-10-17", "Statement": statement}).to_string();
        let policy =
            json!({"RoleName": self.role(), "PolicyName": "by-hand", "PolicyDocument": document});
        self.sandbox.aws("iam:PutRolePolicy", policy);
    }

    fn delete_policy(&self) {
        let policy = json!({"RoleName": self.role(), "PolicyName": "by-hand"});
        self.sandbox.aws("iam:DeleteRolePolicy", policy);
    }

    /// Replaces the arguments that start with one of `old`.
    fn edit_arguments(&self, old: &[&str], new: &[&str]) {
        let platform = self.platform();
        let pod = platform.get(DEPLOYMENT)["spec"]["template"]["spec"].take();
        let mut args = pod["containers"][0]["args"].texts();
        args.retain(|arg| !old.iter().any(|start| arg.starts_with(start)));
        args.extend(new);
        let path = "/spec/template/spec/containers/0/args";
        let patch = json!([{"op": "replace", "path": path, "value": args}]);
        platform.run(&format!("patch {DEPLOYMENT} --type=json -p {patch}")).succeeds();
    }

    /// Gives the instance's health.
    #[track_caller]
    fn wait_for_condition(&self, status: &str, words: &str) -> Value {
        wait_for(&format!("dns-records to be {status}: {words}"), || {
            let health = self.broker.show(&self.instance.id)["health"].take();
            let is_it = |it: &Value| {
                (it["kind"] == "dns-records" && it["status"] == status)
                    && it["message"].text().contains(words)
            };
            if health["conditions"].items().iter().any(is_it) {
                Ok(health)
            } else {
                Err(health.to_string())
            }
        })
    }

    #[track_caller]
    fn wait_for_log(&self, words: &str) {
        let platform = self.platform();
        wait_for(&format!("external-dns to log {words:?}"), || {
            let log = platform.run(&format!("logs {DEPLOYMENT} --tail=20")).stdout;
            log.contains(words).then_some(()).ok_or(log)
        });
    }

    /// Gives the types of the sets whose names end with `host`, once there are so many.
    #[track_caller]
    fn wait_for_records(&self, host: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} records of {host}"), || {
            let all = self.sandbox.records(&self.domain);
            let sets = all.items().iter();
            let sets = sets.filter(|set| set["Name"].text().ends_with(&format!("{host}.")));
            let types = Vec::from_iter(sets.map(|set| set["Type"].text().to_owned()));
            (types.len() == count).then_some(types).ok_or(all.to_string())
        })
    }
}

fn ingress(hosts: &[&str], annotations: Value) -> Value {
    let rules = Value::from_iter(hosts.iter().map(|host| json!({"host": host})));
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": "web", "annotations": annotations}, "spec": {"rules": rules}})
}

#[test]
fn external_dns_is_gated_watched_and_held_to_its_zone() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let profile = sandbox.hold_before("CreateFargateProfile");
    let instance = broker.create(Plan::FARGATE, json!({"subdomain": "team-a"}));
    let mut site = Site { sandbox: &sandbox, broker, instance, domain: sandbox.domain("team-a") };
    wait_for("external-dns's role", || {
        let roles = sandbox.aws("iam:ListRoles", json!({})).to_string();
        roles.contains(&site.role()).then_some(()).ok_or(roles)
    });
    site.put_policy("Deny", CHANGE);
    profile.lift();

    assert_the_provision_waits_for_the_record(&site);
    check!(assert_a_tenants_host_comes_and_goes(&site));
    check!(assert_a_preview_and_an_idle_update_neither_write_nor_wait(&site));
    site.broker.set("EKS_BROKER_CHECK_INTERVAL", "2s");
    site.broker.restart();
    assert_the_check_notices_an_idle_one_that_cannot_write(&site);
    assert_a_repair_that_fixes_its_role_ends_healthy(&site);
    assert_a_wrong_filter_and_a_missing_right_show(&site);
    check!(assert_iam_keeps_it_from_other_zones(&site));

    site.instance.delete();
    sandbox.assert_clean();
}

fn assert_the_provision_waits_for_the_record(site: &Site) {
    let probe = format!("_probe.{}", site.domain);
    assert_mentions(
        &site.instance.wait_until_it_says("blocked"),
        &[&probe, "AccessDenied", CHANGE, "explicit deny"],
    );
    site.delete_policy();
    site.instance.wait_until_succeeded();

    let lookups: Value = site.sandbox.get("dns/lookups");
    assert!(lookups["answered"].texts().contains(&&*probe), "{lookups}");
    assert!(!lookups["denied"].texts().contains(&&*probe), "{lookups}");
    site.sandbox.validate_with_dnspython(&probe, "CNAME").succeeds();
}

fn assert_a_tenants_host_comes_and_goes(site: &Site) {
    let tenant = site.instance.bind(json!({})).1.kubectl();
    let host = format!("hello.{}", site.domain);
    tenant.create(&ingress(&[&host], json!({}))).succeeds();
    assert_eq!(site.wait_for_records(&host, 2), ["CNAME", "TXT"]);
    site.sandbox.wait_until_dns_serves(&host, "CNAME");
    let status = tenant.get("ingress web")["status"].take();
    assert_eq!(status["loadBalancer"]["ingress"][0]["hostname"], site.domain);

    tenant.run("delete ingress web").succeeds();
    site.wait_for_records(&host, 0);
}

fn assert_a_preview_and_an_idle_update_neither_write_nor_wait(site: &Site) {
    let route = format!("eks/writes?cluster={}", site.instance.cluster_name());
    let writes = || site.sandbox.get::<Vec<String>>(&route);
    let before = writes();
    let mark = site.sandbox.call_count();
    site.broker.cli(&["preview", &site.instance.id]).succeeds();
    site.instance.update_request(json!({})).send().has(202);
    site.instance.wait_until_succeeded();
    assert_eq!(writes()[before.len()..], [""; 0]);
    let calls = site.sandbox.calls_after(mark).into_iter();
    let looks = calls.filter(|call| call.step.as_deref() == Some("dns-probe"));
    assert_eq!(looks.count(), 1);
}

fn assert_the_check_notices_an_idle_one_that_cannot_write(site: &Site) {
    site.wait_for_condition("healthy", "");
    site.put_policy("Deny", CHANGE);
    let health = site.wait_for_condition("unhealthy", "AccessDenied");
    // A heartbeat that is still owed is no drift.
    assert_eq!(health["drift"], json!([]));
    assert_eq!(health["problems"], json!([]));
    let probe = || site.platform().get(PROBE)["metadata"]["annotations"].take();
    let before = probe();
    let repair = site.broker.cli(&["repair", &site.instance.id]).succeeds();
    assert_mentions(&repair.stdout, &["still unhealthy", "under dns-records"]);
    assert_ne!(probe(), before, "external-dns was not made to try again");
    site.delete_policy();
    site.wait_for_condition("healthy", "");
}

fn assert_a_repair_that_fixes_its_role_ends_healthy(site: &Site) {
    let policy = json!({"RoleName": site.role(), "PolicyName": "eks-broker"});
    site.sandbox.aws("iam:DeleteRolePolicy", policy);
    site.wait_for_condition("unhealthy", "AccessDenied");
    let repair = site.broker.cli(&["repair", &site.instance.id]).succeeds();
    assert!(!repair.stdout.contains("unhealthy"), "{}", repair.stdout);
}

fn assert_a_wrong_filter_and_a_missing_right_show(site: &Site) {
    site.edit_arguments(&["--domain-filter"], &["--domain-filter=other.example"]);
    site.wait_for_condition("unhealthy", "its filters leave out the zone");

    let platform = site.platform();
    platform.run("delete clusterrolebinding eks-broker:external-dns").succeeds();
    platform.run(&format!("rollout restart {DEPLOYMENT}")).succeeds();
    site.wait_for_condition("unhealthy", "failed to sync *v1.Ingress");

    site.broker.cli(&["repair", &site.instance.id]).succeeds();
    site.wait_for_condition("healthy", "");
}

fn assert_iam_keeps_it_from_other_zones(site: &Site) {
    let sandbox = site.sandbox;
    let neighbour = site.sandbox.domain("team-b");
    let zone = json!({"Name": neighbour, "CallerReference": "neighbour"});
    sandbox.aws("route53:CreateHostedZone", zone);
    let others = [sandbox.zone(), &neighbour];
    let before = others.map(|zone| sandbox.records(zone));

    // The platform's own namespace, where no policy limits hosts.
    let hosts = [sandbox.zone(), &neighbour, &site.domain].map(|zone| format!("stray.{zone}"));
    let target = json!({"external-dns.alpha.kubernetes.io/target": "192.0.2.1"});
    let mut stray = ingress(&hosts.each_ref().map(String::as_str), target);
    stray["metadata"]["namespace"] = json!("kube-system");
    site.platform().create(&stray).succeeds();
    site.wait_for_records(&hosts[2], 2);

    site.edit_arguments(&["--domain-filter", "--zone-id-filter"], &[]);
    site.wait_for_log("not authorized to perform: route53:ListResourceRecordSets");
    // Only once it can read them does it try to write.
    site.put_policy("Allow", "route53:ListResourceRecordSets");
    for zone in others {
        let arn = format!("arn:aws:route53:::hostedzone/{}", sandbox.zone_id(zone));
        site.wait_for_log(&format!("to perform: {CHANGE} on resource: {arn}"));
    }
    assert_eq!(others.map(|zone| sandbox.records(zone)), before);

    let zone = json!({"Id": sandbox.zone_id(&neighbour)});
    sandbox.aws("route53:DeleteHostedZone", zone);
}
