//! What `restore_from` means, and who may use it.

use eks_broker_plans::{BackupId, BackupKind, BackupState};
use jiff::Timestamp;

use super::cloud::Act;
use super::*;
use crate::model::Kind;

/// The scripted cloud names a cluster by its instance's id, and a backup's id needs a real name.
const GONE: &str = "k8s-000000000000000a";
const SECOND: &str = "k8s-000000000000000b";
const LIVE: &str = "k8s-000000000000000c";

impl Broker {
    async fn ask(&self, id: &str, space: &str, name: &str, parameters: Value) -> Reply {
        let mut body = provision_body(parameters);
        body["space_guid"] = json!(space);
        body["context"] = json!({ "instance_name": name });
        self.put(id, body).await
    }

    async fn restore(&self, id: &str, space: &str, source: &str) -> Reply {
        self.ask(id, space, id, json!({ "restore_from": source })).await
    }

    async fn live(&self, id: &str, name: &str) {
        self.ask(id, "space", name, json!({})).await.is(202);
        self.ends(id, "succeeded").await;
    }

    /// Gives its last backup.
    async fn deleted(&self, id: &str, name: &str) -> BackupId {
        self.live(id, name).await;
        let backup = BackupId::new(id, BackupKind::Final, Timestamp::now());
        self.cloud.world().add_backup(backup.clone());
        self.delete(id).await.is(202);
        self.ends(id, "succeeded").await;
        backup
    }

    /// Once its provision has succeeded.
    async fn source_of(&self, id: &str) -> BackupId {
        self.ends(id, "succeeded").await;
        self.cloud.world().restored[id].clone()
    }
}

#[tokio::test]
async fn a_name_must_mean_one_instance_unless_a_restore_has_taken_it_over() {
    let broker = Broker::start().await;
    let first = broker.deleted(GONE, "site").await;
    broker.restore("a", "space", " site ").await.is(202);
    assert_eq!(broker.source_of("a").await, first);

    let second = broker.deleted(SECOND, "site").await;
    let both = broker.restore("b", "space", "site").await.is(400).to_string();
    assert!(both.contains(&first.to_string()) && both.contains(&second.to_string()), "{both}");
    broker.restore("b", "space", SECOND).await.is(202);
    assert_eq!(broker.source_of("b").await, second);

    broker.live(LIVE, "site").await;
    broker.restore("c", "space", "site").await.says(400, &format!("{LIVE} (live)"));
    broker.delete(LIVE).await.is(202);
    broker.ends(LIVE, "succeeded").await;
    broker.ask(LIVE, "space", "site", json!({ "restore_from": SECOND })).await.is(202);
    broker.ends(LIVE, "succeeded").await;
    broker.restore("c", "space", "site").await.is(202);
    let copy = broker.source_of("c").await;
    assert_eq!((copy.cluster.as_str(), copy.kind), (LIVE, BackupKind::Copy));
    assert_eq!(broker.cloud.world().backups[LIVE].backups[0].id, copy);
}

#[tokio::test]
async fn a_stranger_learns_nothing_until_its_space_is_granted() {
    let broker = Broker::start().await;
    broker.deleted(GONE, "old-site").await;
    broker.live(LIVE, "new-site").await;
    let answer = async |source: &str| {
        broker.restore("a", "other", source).await.is(400).to_string().replace(source, "")
    };
    let unknown = answer("nobody").await;
    for source in [GONE, "old-site", LIVE, "new-site"] {
        assert_eq!(answer(source).await, unknown);
    }
    assert_eq!(broker.cloud.calls(&format!("backup {LIVE}")), 0);

    broker.session().await.grant_restore(GONE, "other", None).await.unwrap();
    assert_eq!(answer(LIVE).await, unknown);
    assert!(broker.session().await.revoke_restore(GONE, "other").await.unwrap());
    assert_eq!(answer(GONE).await, unknown);
    broker.session().await.grant_restore(GONE, "other", None).await.unwrap();
    broker.restore("a", "other", "old-site").await.is(202);
    assert_eq!(broker.source_of("a").await.cluster, GONE);
}

#[tokio::test]
async fn a_copy_builds_nothing_before_its_backup_or_if_that_fails() {
    let broker = Broker::start().await;
    broker.live(LIVE, "site").await;
    broker.cloud.will(Kind::Backup, LIVE, Act::Hang);
    broker.restore("copy", "space", "site").await.is(202);
    until("the backup", || broker.cloud.calls(&format!("backup {LIVE}")) == 1).await;
    broker.poll("copy").await.says(200, "waiting for the backup");
    // The source's own team is not held up, and sees nothing of it.
    broker.update(LIVE, json!({ "efs": true })).await.is(202);
    broker.ends(LIVE, "succeeded").await;

    broker.cloud.will(Kind::Backup, LIVE, Act::Fail);
    let failure = broker.ends("copy", "failed").await.to_string();
    assert!(failure.contains("Nothing was built") && failure.contains("The vault is locked"));
    assert_eq!(broker.cloud.calls("provision copy"), 0);
    broker.ends(LIVE, "succeeded").await;
}

#[tokio::test]
async fn a_backup_that_is_not_complete_is_never_chosen_for_a_name() {
    let broker = Broker::start().await;
    let backup = broker.deleted(GONE, "site").await;
    broker.cloud.world().backups.get_mut(GONE).unwrap().backups[0].state = BackupState::Partial;
    let refusal = broker.restore("a", "space", "site").await;
    refusal.says(400, &format!("no complete backup. Its newest is {backup}"));
}

#[tokio::test]
async fn taking_a_deleted_instances_id_gives_no_right_to_its_backups() {
    let broker = Broker::start().await;
    let backup = broker.deleted(GONE, "site").await;
    broker.cloud.will(Kind::Provision, GONE, Act::Refuse);
    broker.ask(GONE, "other", "mine", json!({})).await.is(202);
    broker.ends(GONE, "failed").await;
    for source in [GONE, "mine", &backup.to_string()] {
        broker.restore("a", "other", source).await.says(400, "this space has no backup");
    }
    broker.restore("a", "space", &backup.to_string()).await.is(202);
}
