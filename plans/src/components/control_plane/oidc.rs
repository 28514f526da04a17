//! The IAM provider that lets the cluster's service accounts assume roles.

use aws_sdk_iam::types::Tag;

use super::cluster::ControlPlane;
use crate::aws::ownership::memory;
use crate::aws::{Identity, Principal, Statement, allow};
use crate::scope::{Aws, Change, Observed, Optional, Result, Seen, StepContext, TagSyntax, Tagger};

pub(super) const STEP: &str = "oidc-provider";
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
    let Some(tags) = tags(&cx.aws, &provider_arn).await? else {
        // The control plane, which alone leads to it, may be gone by the time that it is to go.
        memory::remember(&cx, [provider_arn.clone()].into()).await?;
        let create = cx
            .aws
            .write
            .iam
            .create_open_id_connect_provider()
            .url(&cluster.oidc_issuer)
            .client_id_list(AUDIENCE)
            .set_tags(cx.tags("oidc").list()?);
        let create = Change::create("", "creating the OIDC provider", create.send());
        let issuer = Issuer { provider_arn, host_and_path };
        return Seen::needs_for(create, issuer);
    };
    cx.check_owned(TAGGER, "OIDC provider", &provider_arn, &*tags)?;
    cx.keep_named(&provider_arn);
    cx.check_labels(TAGGER, Some(&provider_arn), &*tags);
    Ok(Seen::InSync(Issuer { provider_arn, host_and_path }))
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    // A provider's URL is unique, so a cluster that stays has no second one to look for.
    if !cx.is_teardown() {
        return Ok(Seen::InSync(()));
    }
    let mut changes = Vec::new();
    // IAM lists them without their tags, so to look through all takes a call for each.
    let remembered =
        memory::remembered(&cx).into_iter().filter(|id| id.contains(":oidc-provider/"));
    let remembered: Vec<_> = remembered.collect();
    let was_made = cx.attempt_of(STEP, "create").is_some();
    let candidates = if memory::saw_the_start(&cx) && !(was_made && remembered.is_empty()) {
        with_tags(&cx.aws, remembered).await?
    } else {
        all(&cx.aws).await?
    };
    for (arn, tags) in &candidates {
        if cx.owns(&**tags) {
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

/// `None` if there is no such provider.
pub(crate) async fn tags(aws: &Aws, arn: &str) -> Result<Option<Vec<Tag>>> {
    let request = aws.read.iam.get_open_id_connect_provider().open_id_connect_provider_arn(arn);
    Ok(request.send().await.optional()?.map(|provider| provider.tags.unwrap_or_default()))
}

/// The account's providers for EKS clusters, by ARN, with their tags.
pub(crate) async fn all(aws: &Aws) -> Result<Vec<(String, Vec<Tag>)>> {
    let listed = aws.read.iam.list_open_id_connect_providers().send().await?;
    let arns = listed.open_id_connect_provider_list().iter().filter_map(|it| it.arn());
    with_tags(aws, arns.filter(|arn| arn.contains("eks.")).map(str::to_owned).collect()).await
}

async fn with_tags(aws: &Aws, arns: Vec<String>) -> Result<Vec<(String, Vec<Tag>)>> {
    let mut all = Vec::new();
    for arn in arns {
        all.extend(tags(aws, &arn).await?.map(|tags| (arn, tags)));
    }
    Ok(all)
}
