//! The IAM provider that lets the cluster's service accounts assume roles.

use eks_broker_engine::ChangeKey;

use super::cluster::ControlPlane;
use crate::aws::iam_policy::{Principal, Statement, allow};
use crate::aws::identity::Identity;
use crate::scope::tagger::{TagSyntax, Tagger};
use crate::scope::{Change, Observed, Optional, Seen, StepContext};

const AUDIENCE: &str = "sts.amazonaws.com";

#[derive(Clone, Debug)]
pub(crate) struct Issuer {
    provider_arn: String,
    /// The issuer's URL without its scheme, as IAM writes it.
    host_and_path: String,
}

impl Issuer {
    /// Lets exactly one service account assume a role.
    pub fn trust(&self, namespace: &str, service_account: &str) -> Statement {
        self.trust_each(namespace, &[service_account])
    }

    pub fn trust_each(&self, namespace: &str, service_accounts: &[&str]) -> Statement {
        let subject = |name| format!("system:serviceaccount:{namespace}:{name}");
        allow(["sts:AssumeRoleWithWebIdentity"])
            .to(Principal::Federated(self.provider_arn.clone()))
            .when(
                "StringEquals",
                format!("{}:sub", self.host_and_path),
                service_accounts.iter().map(subject),
            )
            .when("StringEquals", format!("{}:aud", self.host_and_path), [AUDIENCE])
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (id, cluster): (Identity, ControlPlane),
) -> Observed<Issuer> {
    let host_and_path = cluster.oidc_issuer.trim_start_matches("https://").to_owned();
    let provider_arn = id.arn("iam", "", &format!("oidc-provider/{host_and_path}"));
    let request = cx.aws.read.iam.get_open_id_connect_provider();
    let request = request.open_id_connect_provider_arn(&provider_arn);
    let Some(provider) = request.send().await.optional()? else {
        let create = cx
            .aws
            .write
            .iam
            .create_open_id_connect_provider()
            .url(&cluster.oidc_issuer)
            .client_id_list(AUDIENCE)
            .set_tags(cx.tags("oidc").list()?);
        let create =
            Change::new(ChangeKey::create(""), "creating the OIDC provider", create.send());
        let issuer = Issuer { provider_arn, host_and_path };
        return Seen::needs_for(create, issuer);
    };
    let tags = provider.tags();
    cx.check_owned(TAGGER, "OIDC provider", &provider_arn, tags)?;
    cx.keep_named(&provider_arn);
    cx.check_labels(TAGGER, Some(&provider_arn), provider.tags());
    Ok(Seen::InSync(Issuer { provider_arn, host_and_path }))
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    // A provider's URL is unique, so a cluster that stays has no second one to look for.
    if !cx.is_teardown() {
        return Ok(Seen::InSync(()));
    }
    let iam = &cx.aws.read.iam;
    let listed = iam.list_open_id_connect_providers().send().await?;
    let arns = listed.open_id_connect_provider_list().iter();
    let mut changes = Vec::new();
    for arn in arns.filter_map(|p| p.arn()).filter(|arn| arn.contains("eks.")) {
        let request = iam.get_open_id_connect_provider();
        let provider = request.open_id_connect_provider_arn(arn).send().await;
        if provider.optional()?.is_some_and(|p| cx.owns(p.tags())) {
            let delete = cx.aws.write.iam.delete_open_id_connect_provider();
            let delete = delete.open_id_connect_provider_arn(arn).send();
            changes.push(Change::delete("OIDC provider", arn, delete));
        }
    }
    Seen::after(changes, ())
}

pub(crate) const TAGGER: Tagger = Tagger::new(
    "iam tag-open-id-connect-provider --open-id-connect-provider-arn",
    TagSyntax::List,
    |cx, id, tags| {
        let call = cx.aws.write.iam.tag_open_id_connect_provider().open_id_connect_provider_arn(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    },
);
