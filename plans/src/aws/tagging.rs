//! Keeping the tags that say whose a cluster is up to date, by tag calls alone. So a rename
//! replaces nothing.

use aws_sdk_elasticloadbalancingv2::types::Tag;
use eks_broker_engine::AttemptOutcome;

use super::ownership::memory;
use crate::scope::{Aws, Observed, Result, Seen, StepContext, TagSyntax, Tagger};

pub(crate) const STEP: &str = "labels";

/// The other steps did the looking, so here a call that was accepted is the proof.
pub(crate) async fn ensure(cx: StepContext, (): ()) -> Observed<()> {
    memory::remember(&cx, cx.findings.owned()).await?;
    let labels = cx.current_labels();
    let mut changes = Vec::new();
    for (id, tagger) in cx.findings.mislabelled() {
        let tried = cx.current_attempt(Tagger::key(&id).as_str());
        if !tried.is_some_and(|a| a.outcome == AttemptOutcome::Accepted) {
            changes.push((tagger.call)(&cx, &id, labels.clone())?);
        }
    }
    Seen::after(changes, ())
}

/// What ELB's DescribeTags takes.
const ARNS_A_CALL: usize = 20;

/// ELB lists its resources without their tags.
pub(crate) async fn elb_tags(aws: &Aws, arns: &[String]) -> Result<Vec<(String, Vec<Tag>)>> {
    let mut all = Vec::new();
    for some in arns.chunks(ARNS_A_CALL) {
        let found =
            aws.read.elb.describe_tags().set_resource_arns(Some(some.into())).send().await?;
        let described = found.tag_descriptions.into_iter().flatten();
        all.extend(described.filter_map(|d| Some((d.resource_arn?, d.tags.unwrap_or_default()))));
    }
    Ok(all)
}

pub(crate) const EC2: Tagger =
    Tagger::new("ec2 create-tags --resources", TagSyntax::List, |cx, id, tags| {
        let call = cx.aws.write.ec2.create_tags().resources(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    });

pub(crate) const EKS: Tagger =
    Tagger::new("eks tag-resource --resource-arn", TagSyntax::Map, |cx, id, tags| {
        let call = cx.aws.write.eks.tag_resource().resource_arn(id);
        Ok(Tagger::change(id, call.set_tags(tags.map()).send()))
    });
