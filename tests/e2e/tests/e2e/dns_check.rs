//! `eks-broker dns-check`, with dnspython as a second opinion.

use eks_broker_e2e::{Finished, Json, Sandbox, assert_mentions, binary, isolated, run};
use serde_json::json;

/// With the two DNS settings and no other.
fn dns_check(sandbox: &Sandbox, arguments: &[&str]) -> Finished {
    let settings = ["EKS_BROKER_DNS_RESOLVERS", "EKS_BROKER_DNS_TRUST_ANCHOR"];
    let settings = settings.map(|name| (name, &sandbox.env()[name]));
    run(isolated(binary("eks-broker")).envs(settings).arg("dns-check").args(arguments))
}

#[test]
fn a_secure_chain_is_printed_link_by_link_and_each_break_is_told_apart() {
    let sandbox = Sandbox::start();
    let zone = sandbox.zone();
    let (_, above) = zone.split_once('.').unwrap();

    let chain = dns_check(&sandbox, &["--json", zone]).succeeds().json();
    let links = chain["links"].items().iter();
    let vouched: Vec<_> =
        links.filter(|link| link["record_type"] == "DS").map(|link| link["name"].text()).collect();
    assert_eq!(chain["links"][0]["name"], ".");
    assert!(vouched.ends_with(&[above, zone]), "{vouched:?}");
    let typed = format!("{}.", zone.to_uppercase());
    assert_mentions(&dns_check(&sandbox, &[&typed]).succeeds().stdout, &["DNSKEY", "DS", "Secure"]);
    sandbox.validate_with_dnspython(zone, "SOA").succeeds();

    let higher = format!("higher up than {zone}: {above} has no DS record");
    for (broken, fault, kind, words) in [
        (zone, "ds-removed", "no_ds", "has no DS record"),
        (zone, "ds-mismatch", "ds_matches_no_key", "matches no key"),
        (zone, "expired-signatures", "expired_signatures", "have expired"),
        (zone, "unsigned-under-ds", "unsigned_under_ds", "is unsigned"),
        (above, "ds-removed", "no_ds", &higher),
        (".", "strip-signatures", "signatures_stripped", "the resolver strips"),
        (".", "no-answer", "no_answer", "no answer came"),
    ] {
        sandbox.break_dns(broken, fault);
        assert_mentions(&dns_check(&sandbox, &[zone]).exits(1).stdout, &["BROKEN", words]);
        let found = dns_check(&sandbox, &["--json", zone]).exits(1).json()["broken"].take();
        assert_eq!([&found["zone"], &found["kind"]], [&json!(broken), &json!(kind)]);
        sandbox.validate_with_dnspython(zone, "SOA").exits(1);
        sandbox.mend_dns();
    }

    dns_check(&sandbox, &[&sandbox.domain("nobody")]).exits(1);
    dns_check(&sandbox, &[zone]).succeeds();
    sandbox.assert_clean();
}
