use hickory_proto::rr::Name;
use proptest::{prelude::*, test_runner::RngSeed};

use super::world::Key;
use crate::{Validator, anchor::Anchors, parse_name, resolvers::Resolvers, signature::key_tag};

fn read(contents: impl AsRef<[u8]>) -> Result<Anchors, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let validator = Validator::new(Some("127.0.0.1"), Some(file.path()));
    validator.map(|v| v.anchors).map_err(|error| error.to_string())
}

fn base64_key() -> String {
    let record = Key::new(".").public.to_string();
    record.rsplit(' ').next().unwrap().to_owned()
}

#[test]
fn the_built_in_anchors_are_the_root_keys_of_2017_and_2024() {
    let anchors = Anchors::of_root();
    let (_, keys) = anchors.covering(&Name::root()).unwrap();
    assert_eq!(keys.into_iter().map(key_tag).collect::<Vec<_>>(), [20326, 38696]);
}

#[test]
fn an_anchor_file_reads_the_same_however_it_was_saved() {
    let key = base64_key();
    let (head, tail) = key.split_at(56);
    let clean = read(format!("example. 3600 IN DNSKEY 257 3 13 {key}\n")).unwrap();
    for text in [
        format!("\u{feff}example. IN DNSKEY 257 3 13 {key}\r\n\r\n"),
        format!("# ours (new\r  EXAMPLE dnskey 257 3 13 {key} ; id = 1"),
        format!("$TTL 1h\nexample. IN 1h DNSKEY 257 3 13 {key}"),
        format!(
            ";; ANSWER SECTION:\n;example.\tIN\tDNSKEY\nexample.\t60\tIN\tDNSKEY\t257 3 13 {head} {tail}\n\
             example.\t60\tIN\tRRSIG\tDNSKEY 13 1 60 (\n 20300101000000 20200101000000 1 example.\n AAAA )\n"
        ),
        format!(
            "example. 60 IN DNSKEY 257 3 13 (\r\n\t{head}\r\n\t{tail}\r\n\t) ; KSK; alg = ECDSAP256SHA256"
        ),
    ] {
        assert_eq!(read(&text).as_ref(), Ok(&clean), "{text}");
    }
}

#[test]
fn an_unusable_anchor_file_is_refused_with_its_cause() {
    let key = base64_key();
    for (text, cause) in [
        (String::new(), "no DNSKEY record"),
        ("; nothing\n".to_owned(), "no DNSKEY record"),
        ("\n. IN DS 20326 8 2 E06D".to_owned(), "line 2 is a DS record"),
        (format!("257 3 13 {key}"), "NAME DNSKEY"),
        (format!("IN DNSKEY 257 3 13 {key}"), "the zone's name"),
        (format!(". DNSKEY 257 3 13 ( {key}"), "never closed"),
        (format!(". DNSKEY 257 3 13 {}", &key[..40]), "cut short"),
        (format!(". DNSKEY 257 3 13 {key}!"), "base64"),
        (format!(". DNSKEY 385 3 13 {key}"), "revoked"),
        (format!(". DNSKEY 257 3 16 {key}"), "unsupported algorithm"),
        (".\0 \0D\0".to_owned(), "UTF-16"),
        (";".repeat(70_000), "over 64 KiB"),
    ] {
        let message = read(&text).unwrap_err();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn resolvers_are_addresses_with_port_53_unless_given() {
    assert_eq!(
        Resolvers::parse(" 127.0.0.1, ::1,[::1], 127.0.0.2:5353,").unwrap(),
        Resolvers::parse("127.0.0.1:53,[::1]:53,[::1]:53,127.0.0.2:5353").unwrap()
    );
    for list in ["", " , ", "localhost", "127.0.0.1:0", "127.0.0.1:70000", "127.0.0.1 ::1"] {
        let message = Validator::new(Some(list), None).unwrap_err().to_string();
        assert!(message.starts_with("EKS_BROKER_DNS_RESOLVERS"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_name_that_is_accepted_can_be_cut_at_each_label(text in "([a-zA-Z*_é。-]{0,4}\\.?){0,5}") {
        if let Some(name) = parse_name(&text) {
            for depth in 0..=name.iter().len() {
                prop_assert!(name.trim_to(depth).zone_of(&name));
            }
        }
    }
}
