use hickory_proto::{
    op::{Message, ResponseCode},
    rr::{RecordData, RecordType, rdata::MX},
};
use tokio::net::UdpSocket;

use super::world::*;
use crate::{BreakKind::*, Chain};

async fn check_through(quirk: Quirk) -> Chain {
    let world = World::new();
    let validator = world.validator_at(&[world.serve(quirk).await]);
    validator.check_zone(TEAM).await
}

fn strip(reply: &mut Message, _: Via) {
    reply.answers.retain(|record| record.record_type() != RecordType::RRSIG);
}

fn fail(reply: &mut Message, _: Via) {
    reply.answers.clear();
    reply.metadata.response_code = ResponseCode::ServFail;
}

#[tokio::test]
async fn a_truncated_reply_is_asked_for_again_over_tcp() {
    let chain = check_through(|reply, via| {
        if via == Via::Udp {
            reply.answers.clear();
            reply.metadata.truncation = true;
        }
    });
    assert_secure(&chain.await);
}

#[tokio::test]
async fn the_case_order_and_ttls_of_records_do_not_matter() {
    let mut world = World::new();
    world.put(world.team.sign(WWW, &[address(1), address(2), address(3)]));
    let resolver = world.serve(|reply, _| {
        reply.answers.reverse();
        for (ttl, record) in (1..).zip(&mut reply.answers) {
            record.name = name(&record.name.to_ascii().to_uppercase());
            record.ttl = ttl;
        }
        reply.queries[0].name.randomize_label_case();
    });
    assert_secure(&world.validator_at(&[resolver.await]).check_address(WWW).await);
}

#[tokio::test]
async fn the_case_of_names_within_records_does_not_change_their_order() {
    const MAIL: &str = "mail.team.example.";
    let mx = |hosts: [&str; 2]| hosts.map(|host| MX::new(1, name(host)).into_rdata());
    let mut world = World::new();
    let signed = world.team.sign(MAIL, &mx(["aa.example.", "zz.example."]));
    let served = unsigned(MAIL, &mx(["aa.example.", "ZZ.example."]));
    world.put([&served, &signed[2..]].concat());
    assert_secure(&world.validator().await.check_name(MAIL).await);
}

#[tokio::test]
async fn the_ad_bit_does_not_make_up_for_stripped_signatures() {
    assert_broken(&check_through(strip).await, ".", SignaturesStripped);
    assert_broken(&check_through(|reply, _| reply.answers.clear()).await, ".", SignaturesStripped);
}

#[tokio::test]
async fn a_resolver_without_edns_counts_as_stripping() {
    let chain = check_through(|reply, _| {
        *reply =
            Message::error_msg(reply.metadata.id, reply.metadata.op_code, ResponseCode::FormErr);
    });
    assert_broken(&chain.await, ".", SignaturesStripped);
}

#[tokio::test]
async fn a_server_failure_is_no_answer_and_says_so() {
    let chain = check_through(fail).await;
    assert_broken(&chain, ".", NoAnswer);
    assert!(chain.to_string().contains("SERVFAIL"), "{chain}");
}

#[tokio::test]
async fn a_reply_to_another_question_is_no_answer() {
    let chain = check_through(|reply, _| reply.queries[0].name = name("other."));
    assert_broken(&chain.await, ".", NoAnswer);
}

#[tokio::test]
async fn resolvers_that_fail_strip_or_keep_silent_give_way_to_the_next() {
    let world = World::new();
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let resolvers = [
        silent.local_addr().unwrap(),
        world.serve(fail).await,
        world.serve(strip).await,
        world.serve(|_, _| ()).await,
    ];
    assert_secure(&world.validator_at(&resolvers).check_zone(TEAM).await);
}

/// The clock is Tokio's paused one, so this measures the deadline and not the machine.
#[tokio::test(start_paused = true)]
async fn a_check_gives_up_within_its_deadline_however_many_resolvers_are_silent() {
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let validator = World::new().validator_at(&[silent.local_addr().unwrap(); 20]);
    let start = tokio::time::Instant::now();
    assert_broken(&validator.check_zone(TEAM).await, ".", NoAnswer);
    assert!(start.elapsed().as_secs() < 15);
}

#[tokio::test]
async fn a_check_can_run_on_another_task() {
    let validator = World::new().validator().await;
    let check = tokio::spawn(async move { validator.check_address(WWW).await });
    assert_secure(&check.await.unwrap());
}

#[tokio::test]
async fn a_resolver_that_holds_an_earlier_zones_keys_gives_way_to_the_next() {
    fn stale(reply: &mut Message, _: Via) {
        let query = &reply.queries[0];
        if (query.name(), query.query_type()) == (&name(TEAM), RecordType::DNSKEY) {
            let earlier = Key::new(TEAM);
            reply.answers = earlier.sign(TEAM, &[earlier.dnskey()]);
        }
    }
    let world = World::new();
    let behind = world.serve(stale).await;
    let current = world.serve(|_, _| {}).await;
    let check = async |resolvers: &[_]| world.validator_at(resolvers).check_zone(TEAM).await;
    assert_broken(&check(&[behind]).await, "team.example", DsMatchesNoKey);
    assert_secure(&check(&[behind, current]).await);
}
