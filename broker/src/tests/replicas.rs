use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use eks_broker_e2e::postgres::Postgres;
use futures::future::join_all;

use super::cloud::Act;
use super::*;
use crate::model::Kind::Provision;
use crate::runner::Lease;

async fn replica(server: &Postgres, cloud: &Arc<ScriptedCloud>) -> Broker {
    let store = Store::open(&Database::Postgres(server.url().into())).await.unwrap();
    Broker::on(store, cloud.clone(), |_| {})
}

#[tokio::test]
async fn requests_that_race_over_two_replicas_have_one_winner() {
    let server = Postgres::start();
    let cloud = Arc::default();
    let brokers = [replica(&server, &cloud).await, replica(&server, &cloud).await];
    cloud.will(Provision, "a", Act::Hang);
    let replies = join_all((0..50).map(|n| brokers[n % 2].provision("a", json!({})))).await;
    assert!(replies.iter().all(|reply| reply.status == 202 && *reply == replies[0]), "{replies:?}");
    cloud.will(Provision, "a", Act::Succeed);
    brokers[1].ends("a", "succeeded").await;
    assert_eq!(cloud.calls("provision a"), 1);

    let ids: Vec<_> = (0..10).map(|n| format!("rival-{n}")).collect();
    let rivals = ids.iter().zip(brokers.iter().cycle());
    let replies =
        join_all(rivals.map(|(id, broker)| broker.provision(id, json!({ "subdomain": "team" }))))
            .await;
    let count = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((count(202), count(400)), (1, 9));

    let key = "a/service_bindings/key";
    let bound = brokers[0].bind(key, true, json!({})).await.is(201);
    assert_eq!(brokers[1].bind(key, true, json!({})).await.is(200), bound);
    brokers[1].delete(key).await.is(200);
    brokers[0].get(key).await.is(404);
}

#[tokio::test]
async fn work_is_handed_over_on_stopping_and_stopped_from_another_replica() {
    let server = Postgres::start();
    let cloud = Arc::default();
    let first = replica(&server, &cloud).await;
    cloud.will(Provision, "a", Act::Hang);
    first.provision("a", json!({})).await.is(202);
    until("the create", || cloud.calls("provision a") == 1).await;
    first.api.service.runner.stop().await;
    let due = first.session().await.due_operations().await;
    assert_eq!(due.unwrap().len(), 1, "the lease was not given back");

    let second = replica(&server, &cloud).await;
    until("the takeover", || cloud.calls("provision a") == 2).await;
    first.delete("a").await.is(202);
    second.ends("a", "succeeded").await;
    assert_eq!(cloud.world().overlaps, 0);
}

#[tokio::test]
async fn an_outage_of_the_database_gives_503_and_work_goes_on_afterwards() {
    let mut server = Postgres::start();
    let cloud = Arc::default();
    let broker = replica(&server, &cloud).await;
    let probe = async |path: &str| broker.send(TestRequest::get().uri(path)).await.status;
    cloud.will(Provision, "a", Act::Hang);
    broker.provision("a", json!({})).await.is(202);
    until("the create", || cloud.calls("provision a") == 1).await;

    server.stop();
    cloud.will(Provision, "a", Act::Succeed);
    let (put, poll, ready) =
        tokio::join!(broker.provision("b", json!({})), broker.poll("a"), probe("/ready"));
    assert_eq!((put.status, poll.status, ready), (503, 503, 503));
    assert_eq!((probe("/live").await, probe("/v2/catalog").await), (200, 200));

    server.resume();
    broker.ends("a", "succeeded").await;
    assert_eq!(probe("/ready").await, 200);
    broker.poll("b").await.is(404);
}

#[tokio::test]
async fn work_gets_no_turn_after_a_freeze_that_outlasted_its_lease() {
    let broker = Broker::start().await;
    let Service { store, runner, catalog, .. } = &broker.api.service;
    runner.stop().await;
    let operation = broker.provision("a", json!({})).await.is(202);
    let runner = Runner::new(store.clone(), broker.cloud.clone(), Pacing::default(), catalog);
    let mut session = store.session().await.unwrap();
    let lease =
        Lease::claim(&runner, &mut session, &operation["operation"].as_str().unwrap().into())
            .await
            .unwrap()
            .unwrap();

    let turns = AtomicUsize::new(0);
    let mut held = Box::pin(lease.hold(std::future::poll_fn(|_| {
        turns.fetch_add(1, Ordering::SeqCst);
        Poll::<()>::Pending
    })));
    assert!(futures::poll!(&mut held).is_pending());
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(19)).await;
    assert!(matches!(futures::poll!(&mut held), Poll::Ready(Err(_))));
    assert_eq!(turns.load(Ordering::SeqCst), 1);
}
