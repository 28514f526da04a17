use eks_broker_catalog::{parent_zone, public_cidr_list};
use serde_json::json;

use crate::assert_says;

#[test]
fn egress_ranges_are_split_at_commas_and_white_space() {
    let cidrs = public_cidr_list(" 8.8.8.8, 9.9.9.0/24\r\n1.1.1.1/32,").unwrap();
    assert_eq!(json!(cidrs), json!(["1.1.1.1/32", "8.8.8.8/32", "9.9.9.0/24"]));
}

#[test]
fn egress_ranges_must_be_public_and_number_1_to_40() {
    assert_says(public_cidr_list(" , "), &["at least one"]);
    assert_says(public_cidr_list("8.8.8.8,127.0.0.1"), &["127.0.0.1/32", "loopback"]);
    let many: Vec<_> = (0..41).map(|n| format!("9.9.9.{n}")).collect();
    assert_says(public_cidr_list(&many.join(",")), &["41 ranges"]);
}

#[test]
fn the_parent_zone_is_read_as_dns_would() {
    assert_eq!(parent_zone(" K8s.Example.GOV. ").unwrap(), "k8s.example.gov");
    for text in ["", ".", "Z0123456789ABC", "https://example.gov", "a..gov", "*.example.gov"] {
        assert_says(parent_zone(text), &["not a domain name"]);
    }
}

#[test]
fn the_parent_zone_must_leave_room_for_subdomains() {
    assert!(parent_zone(&format!("{}.gov", "z".repeat(47))).is_ok());
    assert_says(parent_zone(&format!("{}.gov", "z".repeat(48))), &["at most 51"]);
}
