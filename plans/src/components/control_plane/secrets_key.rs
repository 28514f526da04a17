//! The key that a control plane encrypts its data under. EKS can never drop or replace it.

use aws_sdk_eks::types::{ClusterStatus, EncryptionConfig, Provider};
use eks_broker_engine::ChangeKey;

use super::cluster::ControlPlane;
use super::eks_update::{self, Subject};
use crate::aws::iam_policy::Policy;
use crate::aws::{
    Identity, KeyArn, KeyKind, KeyPlan, Principal, RoleArn, allow, eks_cluster, kms_key,
};
use crate::scope::{Observed, Present, Seen, StepContext, StepError};

const ASSOCIATE: &str = "associate";

pub(crate) async fn ensure(cx: StepContext, (id, role): (Identity, RoleArn)) -> Observed<KeyArn> {
    // EKS makes itself a grant in the broker's name, and checks on it as the cluster's role.
    let usage = ["kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:ListGrants"];
    let usage = allow(usage).to(Principal::Aws(role.0)).on(["*"]);
    let plan = KeyPlan {
        kind: KeyKind::Secrets,
        purpose: KeyKind::Secrets.to_string(),
        policy: Policy::new([kms_key::account_may_manage(&id), usage]),
        signs: None,
        is_journalled: true,
    };
    kms_key::ensure(cx, plan).await
}

#[expect(deprecated, reason = "EKS no longer reads `resources`, but every guide still sends it")]
pub(crate) fn config(key: KeyArn) -> Vec<EncryptionConfig> {
    let provider = Provider::builder().key_arn(key.0).build();
    let config = EncryptionConfig::builder().resources("secrets");
    vec![config.provider(provider).build()]
}

/// For a cluster that was made without it.
pub(crate) async fn associate(cx: StepContext, (_, key): (ControlPlane, KeyArn)) -> Observed<()> {
    let running = eks_update::is_running(&cx, ASSOCIATE, Subject::Cluster).await?;
    let cluster = eks_cluster::find_ours(&cx).await?.present("the cluster")?;
    match cluster.encryption_config().iter().find_map(|config| config.provider()?.key_arn()) {
        Some(other) if other != key.0 => Err(StepError::fatal(format!(
            "the cluster is already encrypted under {other}, and EKS cannot replace a key. \
             Choose a plan without secrets_key, or create a new service."
        ))),
        Some(_) if !running => Ok(Seen::InSync(())),
        _ if running || cluster.status != Some(ClusterStatus::Active) => {
            Seen::waiting("EKS to encrypt the cluster under its own key")
        }
        _ => {
            let request = cx
                .aws
                .write
                .eks
                .associate_encryption_config()
                .cluster_name(&cx.cluster.name)
                .set_encryption_config(Some(config(key)));
            let activity = "encrypting the cluster under its own key, for good";
            Seen::needs(eks_update::start(ChangeKey::update(ASSOCIATE), activity, |token| async {
                Ok(request.client_request_token(token).send().await?.update)
            }))
        }
    }
}
