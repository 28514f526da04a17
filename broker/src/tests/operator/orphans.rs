//! What is stored to delete an orphan. Finding one takes AWS, so the end-to-end tests do that.

use eks_broker_plans::Cluster;

use super::*;
use crate::model::{OperationId, State};
use crate::service::{Caller, RequestError, delete_orphan};

impl Broker {
    async fn delete_orphan(&self, cluster: &Cluster) -> Result<OperationId, RequestError> {
        delete_orphan(&self.api.service.store, cluster, "team", &Caller::default()).await
    }

    async fn end_of(&self, operation_id: &OperationId) -> State {
        eventually("the deletion's end", async || {
            let mut session = self.session().await;
            let state = session.event(operation_id).await.unwrap().status.state;
            (state != State::Running).then_some(state)
        })
        .await
    }
}

#[tokio::test]
async fn an_orphans_deletion_is_joined_and_resumed_and_holds_its_name_until_done() {
    let broker = Broker::start().await;
    let orphan = Cluster { account: Some("111122223333".into()), ..cluster("lost") };
    let elsewhere = Cluster {
        location: eks_broker_catalog::Location::in_broker_account("eu-west-1"),
        ..orphan.clone()
    };
    broker.cloud.will(Kind::Deprovision, "lost", Act::Hang);
    let mistaken = broker.delete_orphan(&elsewhere).await.unwrap();
    let first = broker.delete_orphan(&orphan).await.unwrap();
    assert_eq!(broker.end_of(&mistaken).await, State::Failed);
    assert_eq!(broker.delete_orphan(&orphan).await.unwrap(), first);

    broker.cloud.will(Kind::Deprovision, "lost", Act::Fail);
    assert_eq!(broker.end_of(&first).await, State::Failed);
    broker.provision("lost", json!({})).await.says(422, "operator is deleting");

    broker.cloud.will(Kind::Deprovision, "lost", Act::Succeed);
    let again = broker.delete_orphan(&orphan).await.unwrap();
    assert_eq!(broker.end_of(&again).await, State::Succeeded);
    broker.create("lost", json!({ "subdomain": "team" })).await;
    assert_eq!(broker.cloud.world().overlaps, 0);
}

#[tokio::test]
async fn a_cluster_that_an_instance_holds_is_no_orphan_even_if_creating_it_failed() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Kind::Provision, "b", Act::Fail);
    broker.provision("b", json!({})).await.is(202);
    broker.ends("b", "failed").await;
    for id in ["a", "b"] {
        let refused = broker.delete_orphan(&cluster(id)).await;
        assert!(
            matches!(&refused, Err(RequestError::Invalid(why)) if why.contains("no orphan")),
            "{refused:?}"
        );
    }
}
