use hickory_proto::{
    dnssec::{
        Algorithm, DigestType, Nsec3HashAlgorithm,
        rdata::{DNSKEY, DS, NSEC3},
    },
    op::ResponseCode,
    rr::{Record, RecordData, RecordType},
};

use super::world::*;
use crate::{BreakKind::*, anchor::Anchors};

const SHA256: DigestType = DigestType::SHA256;

/// An NSEC3 record with the settings of RFC 5155, appendix A.
fn nsec3(key: &Key, label: &str, opt_out: bool, types: &[RecordType]) -> Vec<Record> {
    let salt = vec![0xaa, 0xbb, 0xcc, 0xdd];
    let last = vec![0xff; 20];
    let data = NSEC3::try_new(Nsec3HashAlgorithm::SHA1, opt_out, 12, salt, last, types.to_vec());
    key.sign(&format!("{label}.{}", key.zone), &[data.unwrap().into_rdata()])
}
const FIRST_HASH: &str = "00000000000000000000000000000000";
/// The hash of `a.example` in that appendix.
const HASH_OF_A: &str = "35mthgpgcu1qg68fab165klnsnk3dpvl";

fn renamed(mut records: Vec<Record>, owner: &str) -> Vec<Record> {
    records.iter_mut().for_each(|r| r.name = name(owner));
    records
}

#[tokio::test]
async fn a_sound_chain_is_listed_link_by_link_however_its_name_is_typed() {
    let validator = World::new().validator().await;
    for typed in ["team.example", " TEAM.Example.\n"] {
        let chain = validator.check_zone(typed).await;
        assert_secure(&chain);
        let links = chain.links.iter().map(|l| format!("{} {}", l.name, l.record_type));
        assert_eq!(
            links.collect::<Vec<_>>().join(", "),
            ". DNSKEY, example DS, example DNSKEY, team.example DS, team.example DNSKEY, team.example SOA"
        );
    }
}

#[tokio::test]
async fn each_algorithm_in_common_use_validates() {
    use Algorithm::*;
    for algorithm in [RSASHA256, RSASHA512, ECDSAP384SHA384, ED25519] {
        let mut world = World::new();
        world.delegate(&world.parent.clone(), &Key::of(TEAM, algorithm));
        assert_secure(&world.check_team().await);
    }
}

#[tokio::test]
async fn a_ds_of_an_unsupported_algorithm_is_reported_as_such() {
    let mut world = World::new();
    let ed448 = DS::new(1, Algorithm::Unknown(16), SHA256, vec![0; 32]);
    world.put(world.parent.sign(TEAM, &[ed448.into_rdata()]));
    assert_broken(&world.check_team().await, "team.example", UnsupportedAlgorithm);
}

#[tokio::test]
async fn a_rollover_validates_with_stale_ds_records_keys_and_signatures() {
    let mut world = World::new();
    let mut old = Key::new(TEAM);
    let gone = Key::new(TEAM);
    let zone_signing = Key::new(TEAM);
    old.hours = -9..-8;
    let ds = [gone.ds(SHA256), old.ds(SHA256), world.team.ds(DigestType::SHA384)];
    world.put(world.parent.sign(TEAM, &ds));
    let keys = [old.dnskey(), zone_signing.dnskey(), world.team.dnskey()];
    world.put([old.sign(TEAM, &keys), world.team.sign(TEAM, &keys)].concat());
    world.put([gone.sign(TEAM, &[soa()]), zone_signing.sign(TEAM, &[soa()])].concat());
    assert_secure(&world.check_team().await);
}

#[tokio::test]
async fn keys_must_be_signed_by_the_key_that_the_ds_names() {
    let mut world = World::new();
    let intruder = Key::new(TEAM);
    world.put(intruder.sign(TEAM, &[world.team.dnskey(), intruder.dnskey()]));
    world.put(intruder.sign(TEAM, &[soa()]));
    assert_broken(&world.check_team().await, "team.example", BadSignatures);
}

#[tokio::test]
async fn root_keys_must_be_signed_by_the_anchor() {
    let mut world = World::new();
    let intruder = Key::new(".");
    world.delegate(&intruder, &world.parent.clone());
    world.put(intruder.sign(".", &[world.root.dnskey(), intruder.dnskey()]));
    assert_broken(&world.check_team().await, ".", BadSignatures);
    world.put(intruder.sign(".", &[intruder.dnskey()]));
    assert_broken(&world.check_team().await, ".", AnchorMatchesNoKey);
}

#[tokio::test]
async fn a_ds_with_the_right_tag_and_a_wrong_digest_matches_no_key_even_beside_sha1() {
    let mut world = World::new();
    let tag = world.team.public.calculate_key_tag().unwrap();
    let wrong = DS::new(tag, Algorithm::ECDSAP256SHA256, SHA256, vec![0; 32]).into_rdata();
    world.put(world.parent.sign(TEAM, &[wrong, world.team.ds(DigestType::SHA1)]));
    assert_broken(&world.check_team().await, "team.example", DsMatchesNoKey);
}

#[tokio::test]
async fn a_revoked_key_and_one_that_is_no_zone_key_sign_nothing() {
    for flags in [257 | 128, 1] {
        let mut world = World::new();
        let mut key = Key::new(TEAM);
        key.public = DNSKEY::with_flags(flags, key.public.public_key().clone());
        world.put(world.team.sign(TEAM, &[world.team.dnskey(), key.dnskey()]));
        world.put(key.sign(TEAM, &[soa()]));
        assert_broken(&world.check_team().await, "team.example", BadSignatures);
        world.delegate(&world.parent.clone(), &key);
        assert_broken(&world.check_team().await, "team.example", DsMatchesNoKey);
    }
}

#[tokio::test]
async fn a_ds_counts_only_when_its_parent_signed_it() {
    let mut world = World::new();
    let mut misnamed = world.parent.clone();
    misnamed.zone = name("other.");
    for signer in [world.team.clone(), world.root.clone(), Key::new(PARENT), misnamed] {
        world.put(signer.sign(TEAM, &[world.team.ds(SHA256)]));
        assert_broken(&world.check_team().await, "example", BadSignatures);
    }
}

#[tokio::test]
async fn altered_added_and_borrowed_records_do_not_validate() {
    let mut world = World::new();
    let genuine = world.team.sign(WWW, &[address(1)]);
    let altered = [unsigned(WWW, &[address(2)]), genuine[1..].to_vec()].concat();
    let added = [unsigned(WWW, &[address(2)]), genuine].concat();
    let borrowed = renamed(world.team.sign("ftp.team.example.", &[address(1)]), WWW);
    for forged in [altered, added, borrowed] {
        world.put(forged);
        let chain = world.validator().await.check_address(WWW).await;
        assert_broken(&chain, "team.example", BadSignatures);
    }
}

#[tokio::test]
async fn a_signature_holds_only_within_its_window() {
    for (hours, kind) in [(-2..-1, ExpiredSignatures), (1..2, SignaturesNotYetValid)] {
        let mut world = World::new();
        world.team.hours = hours;
        world.put(world.team.sign(TEAM, &[soa()]));
        assert_broken(&world.check_team().await, "team.example", kind);
    }
}

#[tokio::test]
async fn a_flood_of_bad_signatures_is_not_worked_through() {
    let mut world = World::new();
    let bad = renamed(world.team.sign("x.example.", &[soa()]), TEAM);
    world.put([vec![bad; 20].concat(), world.team.sign(TEAM, &[soa()])].concat());
    assert_broken(&world.check_team().await, "team.example", BadSignatures);
}

#[tokio::test]
async fn a_break_higher_up_is_named_and_nothing_below_it_is_asked() {
    let mut world = World::new();
    world.deny(PARENT, RecordType::DS, world.root.sign(PARENT, &[nsec("f.", &[RecordType::NS])]));
    let chain = world.check_team().await;
    assert_broken(&chain, "example", NoDs);
    assert!(chain.to_string().contains("higher up than team.example: example has no DS"));
    assert_eq!(*world.asked.lock().unwrap(), [name("."), name(PARENT)]);
}

#[tokio::test]
async fn a_zone_without_keys_under_a_ds_is_unsigned() {
    let mut world = World::new();
    world.deny(TEAM, RecordType::DNSKEY, unsigned(TEAM, &[soa()]));
    assert_broken(&world.check_team().await, "team.example", UnsignedUnderDs);
}

#[tokio::test]
async fn an_nsec3_parent_shows_a_missing_ds_with_or_without_opt_out() {
    let mut world = World::new();
    let listed = nsec3(&world.parent, HASH_OF_A, false, &[RecordType::NS]);
    world.deny("a.example.", RecordType::DS, listed);
    let chain = world.validator().await.check_zone("a.example").await;
    assert_broken(&chain, "a.example", NoDs);

    world.deny(TEAM, RecordType::DS, nsec3(&world.parent, FIRST_HASH, true, &[RecordType::NS]));
    assert_broken(&world.check_team().await, "team.example", NoDs);
}

#[tokio::test]
async fn labels_that_are_no_zone_cut_are_passed_over() {
    let mut world = World::new();
    world.delegate(&world.parent.clone(), &Key::new("deep.a.example."));
    let parent = world.parent.clone();
    let only_nsec = [RecordType::RRSIG, RecordType::NSEC];
    for denial in [
        parent.sign("a.example.", &[nsec("0.a.example.", &only_nsec)]),
        parent.sign(PARENT, &[nsec("deep.a.example.", &[RecordType::NS])]),
        nsec3(&parent, HASH_OF_A, false, &[]),
    ] {
        world.deny("a.example.", RecordType::DS, denial);
        assert_secure(&world.validator().await.check_zone("deep.a.example").await);
    }
}

#[tokio::test]
async fn a_missing_name_is_never_secure_however_it_is_denied() {
    let mut world = World::new();
    let black_lie = nsec("0.gone.example.", &[RecordType::RRSIG, RecordType::NSEC]);
    world.deny("gone.example.", RecordType::DS, world.parent.sign("gone.example.", &[black_lie]));
    for code in [ResponseCode::NoError, ResponseCode::NXDomain] {
        world.reply("gone.example.", RecordType::DS).code = code;
        let validator = world.validator().await;
        assert_broken(&validator.check_zone("gone.example").await, "gone.example", NoSuchZone);
        assert_broken(&validator.check_name("gone.example").await, "gone.example", NoRecord);
        assert_broken(&validator.check_address("gone.example").await, "gone.example", NoRecord);
    }
}

#[tokio::test]
async fn a_forged_denial_of_a_zone_cut_makes_nothing_secure() {
    let mut world = World::new();
    world.deny(TEAM, RecordType::DS, unsigned(TEAM, &[nsec("z.example.", &[RecordType::A])]));
    let validator = world.validator().await;
    assert_broken(&validator.check_name(TEAM).await, "team.example", NoRecord);
    assert_broken(&validator.check_name(WWW).await, "example", BadSignatures);
}

#[tokio::test]
async fn an_address_behind_an_alias_needs_the_chain_of_its_target() {
    let mut world = World::new();
    world.put(world.parent.sign("app.example.", &[alias("WWW.team.example.")]));
    world.put(world.parent.sign("loop.example.", &[alias("loop.example.")]));
    let validator = world.validator().await;
    assert_secure(&validator.check_address("app.example").await);
    assert_broken(&validator.check_zone("app.example").await, "app.example", NoSuchZone);
    assert_broken(&validator.check_address("loop.example").await, "loop.example", NoRecord);

    world.deny(TEAM, RecordType::DS, Vec::new());
    let validator = world.validator().await;
    assert_broken(&validator.check_address("app.example").await, "team.example", NoDs);
    assert_secure(&validator.check_name("app.example").await);
}

#[tokio::test]
async fn a_wildcard_answer_needs_signed_proof_that_the_name_is_absent() {
    let mut world = World::new();
    let team = world.team.clone();
    world.put(renamed(team.sign("*.team.example.", &[address(9)]), WWW));
    let span = |next| [nsec(next, &[RecordType::A])];
    for (proof, holds) in [
        (team.sign("*.team.example.", &span(TEAM)), true),
        (nsec3(&team, FIRST_HASH, false, &[]), true),
        (nsec3(&team, FIRST_HASH, true, &[]), false),
        (team.sign("*.team.example.", &span(WWW)), false),
        (team.sign("*.team.example.", &span("a.www.team.example.")), false),
        (unsigned("*.team.example.", &span(TEAM)), false),
        (Vec::new(), false),
    ] {
        world.reply(WWW, RecordType::A).authorities = proof.clone();
        let chain = world.validator().await.check_address(WWW).await;
        assert_eq!(chain.is_secure(), holds, "{proof:?}\n{chain}");
    }
}

#[tokio::test]
async fn an_anchor_below_the_root_covers_its_own_names_only() {
    let world = World::new();
    let mut validator = world.validator().await;
    validator.anchors =
        Anchors::parse(&format!("example. DNSKEY {}", world.parent.public)).unwrap();
    assert_secure(&validator.check_name(WWW).await);
    assert_broken(&validator.check_name("other").await, "other", NoAnchor);
    assert!(!world.asked.lock().unwrap().contains(&name(".")));
}

#[tokio::test]
async fn text_that_is_no_name_is_refused_without_a_question() {
    let world = World::new();
    let validator = world.validator().await;
    let long_label = "a".repeat(64);
    let long_name = "a.".repeat(200);
    for text in [
        "",
        "a..b",
        ".a",
        "a b",
        "https://a.example/",
        "a:53",
        "\u{1b}[2J",
        &long_label,
        &long_name,
    ] {
        let broken = validator.check_name(text).await.broken.unwrap();
        assert_eq!(broken.kind, InvalidName, "{text:?}");
        assert!(!broken.to_string().contains(char::is_control));
    }
    assert!(world.asked.lock().unwrap().is_empty());
}
