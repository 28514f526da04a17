//! Keeping the tags that say whose a cluster is up to date, by tag calls alone. So a rename
//! replaces nothing.

use aws_sdk_route53::types::TagResourceType;
use eks_broker_engine::{AttemptOutcome, ChangeKey};

use super::kms_key::KeyKind;
use super::route53;
use crate::operations::ownership;
use crate::scope::cluster_scope::{Cx, Site};
use crate::scope::error::StepError;
use crate::scope::step::{Change, Observed, Seen};
use crate::scope::tags::{NAME, Tagged, Tags};

pub(crate) const STEP: &str = "labels";

/// The API that tags a resource.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tagger {
    Acm,
    Ec2,
    Efs,
    Eks,
    Elb,
    Key(KeyKind),
    Logs,
    OidcProvider,
    Role,
    Zone,
}

impl Site {
    fn current_labels(&self) -> Tags {
        let mut tags = self.tags("");
        tags.0.remove(NAME);
        tags
    }

    /// Notes a resource of ours whose labels are out of date. `id` is what its API takes.
    pub fn check_labels<'a>(&self, tagger: Tagger, id: Option<&str>, live: impl Tagged<'a>) {
        let labels = self.current_labels().0;
        let stale = labels
            .iter()
            .any(|(key, value)| live.tag(key) != Some(value));
        if let Some(id) = id.filter(|_| self.owns(live)) {
            self.findings.note_owned(id);
        }
        if let Some(id) = id.filter(|_| stale) {
            self.findings.note_mislabelled(id, tagger);
        }
    }
}

/// The other steps did the looking, so here a call that was accepted is the proof.
pub(crate) async fn ensure(cx: Cx, (): ()) -> Observed<()> {
    ownership::remember(&cx, cx.findings.owned()).await?;
    let (labels, mut changes) = (cx.current_labels(), Vec::new());
    for (id, tagger) in cx.findings.mislabelled() {
        let tried = cx.current_attempt(&format!("tag {id}"));
        if !tried.is_some_and(|a| a.outcome == AttemptOutcome::Accepted) {
            changes.push(tagging(&cx, tagger, id, labels.clone())?);
        }
    }
    Seen::after(changes, ())
}

pub(crate) fn tagging(
    cx: &Cx,
    tagger: Tagger,
    id: String,
    tags: Tags,
) -> Result<Change, StepError> {
    let (aws, key, activity) = (&cx.aws.write, format!("tag {id}"), format!("tagging {id}"));
    Ok(match tagger {
        Tagger::Acm => {
            let call = aws.acm.add_tags_to_certificate().certificate_arn(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Ec2 => {
            let call = aws.ec2.create_tags().resources(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Efs => {
            let call = aws.efs.tag_resource().resource_id(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Eks => {
            let call = aws.eks.tag_resource().resource_arn(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.map()).send(),
            )
        }
        Tagger::Elb => {
            let call = aws.elb.add_tags().resource_arns(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Key(kind) => {
            let call = kind.client(aws).tag_resource().key_id(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Logs => {
            let call = aws.logs.tag_resource().resource_arn(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.map()).send(),
            )
        }
        Tagger::OidcProvider => {
            let call = aws
                .iam
                .tag_open_id_connect_provider()
                .open_id_connect_provider_arn(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Role => {
            let call = aws.iam.tag_role().role_name(id);
            Change::new(
                ChangeKey::update(key),
                activity,
                call.set_tags(tags.list()?).send(),
            )
        }
        Tagger::Zone => route53::change(
            cx,
            ChangeKey::update(key),
            activity,
            |route53, _| async move {
                // Route 53 takes ten tags a call.
                for some in tags.batches(10)? {
                    let call = route53
                        .change_tags_for_resource()
                        .resource_type(TagResourceType::Hostedzone);
                    call.resource_id(&id)
                        .set_add_tags(Some(some))
                        .send()
                        .await?;
                }
                Ok(None)
            },
        ),
    })
}
