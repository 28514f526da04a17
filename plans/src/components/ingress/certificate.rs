//! The ACM certificate for the instance's domain and every name directly under it.

use std::collections::BTreeSet;

use aws_sdk_acm::types::{
    CertificateDetail, CertificateStatus as Status, CertificateSummary, ResourceRecord, Tag,
    ValidationMethod,
};
use aws_sdk_route53::types::{ChangeAction, RrType};
use eks_broker_engine::ChangeKey;

use crate::aws::ownership::memory;
use crate::aws::route53::{self, record_set, values};
use crate::components::dns::Zone;
use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::{
    Aws, Change, Observed, Optional, Present, Result, Seen, StepContext, StepError, TagSyntax,
    Tagger, Tags, list_all,
};

const VALIDATION_TTL: u64 = 300;

#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    pub arn: String,
}

pub(crate) async fn describe(cx: &StepContext, arn: &str) -> Result<Option<CertificateDetail>> {
    let request = cx.aws.read.acm.describe_certificate().certificate_arn(arn);
    Ok(request.send().await.optional()?.and_then(|found| found.certificate))
}

fn wait_while<O>(
    cx: &StepContext,
    what: impl Into<String>,
    arn: &str,
    holds: fn(&CertificateDetail) -> bool,
) -> Observed<O> {
    Seen::waiting_while(what, (cx.clone(), arn.to_owned()), move |(cx, arn)| async move {
        Ok(describe(&cx, &arn).await?.as_ref().is_some_and(holds))
    })
}

/// A name and its wildcard share one record.
pub(crate) fn validation_record(certificate: &CertificateDetail) -> Option<&ResourceRecord> {
    certificate.domain_validation_options().iter().find_map(|option| option.resource_record())
}

pub(crate) async fn all(aws: &Aws) -> Result<Vec<CertificateSummary>> {
    Ok(list_all!(aws.read.acm.list_certificates().max_items(1000)).await?)
}

/// ACM lists them without their tags. One for a domain that the cluster never had is a neighbour's.
fn may_be_ours(cx: &StepContext) -> impl Fn(&str) -> bool {
    let parent = &cx.cluster.parent_zone;
    let specs = cx.aim.as_deref().into_iter().chain(cx.revision().map(|it| &it.from));
    let domains = specs.map(|spec| ChangeKey::create(spec.domain(parent)).as_str().to_owned());
    let requested: BTreeSet<_> =
        cx.history().into_iter().map(|it| it.change).chain(domains).collect();
    let knows_all = memory::saw_the_start(cx);
    move |domain| {
        let is_a_clusters = domain.split_once('.').is_some_and(|(_, above)| above == parent);
        !knows_all || !is_a_clusters || requested.contains(ChangeKey::create(domain).as_str())
    }
}

/// Ours, among those whose domain and ARN pass `candidate`.
pub(crate) async fn find(
    cx: &StepContext,
    candidate: impl Fn(&str, &str) -> bool,
) -> Result<Vec<CertificateDetail>> {
    let mut ours = Vec::new();
    for summary in all(&cx.aws).await? {
        let arn = summary.certificate_arn().present("a certificate's ARN")?;
        if !candidate(summary.domain_name().unwrap_or_default(), arn) {
            continue;
        }
        if tags(&cx.aws, arn).await?.is_some_and(|tags| cx.owns(&*tags)) {
            ours.extend(describe(cx, arn).await?);
        }
    }
    Ok(ours)
}

pub(crate) async fn ensure(cx: StepContext, zone: Zone) -> Observed<Certificate> {
    let mut certificates = find(&cx, |domain, _| domain == zone.domain).await?;
    certificates.sort_by_key(|c| (c.in_use_by().is_empty(), c.created_at));
    let with = |status| certificates.iter().find(|c| c.status() == Some(status));
    let Some(certificate) = with(&Status::Issued).or(with(&Status::PendingValidation)) else {
        return request(&cx, &zone, certificates.last()).await;
    };
    let arn = certificate.certificate_arn.clone().present("the certificate's ARN")?;

    cx.keep_named(&arn);
    let tagged = cx.aws.read.acm.list_tags_for_certificate().certificate_arn(&arn);
    cx.check_labels(TAGGER, Some(&arn), tagged.send().await?.tags());

    let Some(record) = validation_record(certificate) else {
        let unnamed = |it: &CertificateDetail| validation_record(it).is_none();
        return wait_while(&cx, "ACM to name its validation record", &arn, unnamed);
    };
    let name = record.name.trim_end_matches('.');
    let wanted = record_set(name, RrType::Cname, VALIDATION_TTL, [&record.value])?;
    let live = route53::find(&cx.aws, &zone.id, name, RrType::Cname).await?;
    if live.is_none_or(|live| values(&live) != values(&wanted)) {
        let key = format!("validate {}", zone.id);
        let activity = "proving the domain to ACM";
        let proof = route53::batch(
            &cx.aws,
            &zone.id,
            ChangeKey::update(key),
            activity,
            ChangeAction::Upsert,
            [wanted],
        )?;
        return Seen::needs_for(proof, Certificate { arn });
    }
    if certificate.status != Some(Status::Issued) {
        let pending = |it: &CertificateDetail| it.status == Some(Status::PendingValidation);
        let what = format!("ACM to find its validation record {name} in public DNS");
        return wait_while(&cx, what, &arn, pending);
    }
    Ok(Seen::InSync(Certificate { arn }))
}

async fn request(
    cx: &StepContext,
    zone: &Zone,
    spent: Option<&CertificateDetail>,
) -> Observed<Certificate> {
    let domain = &zone.domain;
    if let Some((arn, why)) = spent.and_then(|c| c.certificate_arn().zip(c.failure_reason()))
        && failure_is_fresh(cx, arn).await?
    {
        return Err(StepError::needs_operator(format!(
            "ACM refused a certificate for {domain} ({why}). If a zone above it has CAA records, \
             they must allow amazon.com, for wildcards too."
        )));
    }
    let wildcard = Some(format!("*.{domain}"));
    let activity = "requesting the certificate".to_owned();
    Seen::needs(requesting(cx, domain, wildcard, cx.tags("ingress"), activity)?)
}

pub(crate) fn requesting(
    cx: &StepContext,
    name: &str,
    other_name: Option<String>,
    tags: Tags,
    activity: String,
) -> Result<Change> {
    let request = cx
        .aws
        .write
        .acm
        .request_certificate()
        .domain_name(name)
        .set_subject_alternative_names(other_name.map(|name| vec![name]))
        .validation_method(ValidationMethod::Dns)
        .set_tags(tags.list()?);
    Ok(Change::tracked(ChangeKey::create(name), activity, |token| async move {
        // ACM takes 32 letters and digits at most.
        Ok(request.idempotency_token(token.replace('-', "")).send().await?.certificate_arn)
    }))
}

/// Also those of the team's own names.
pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    let mut changes = Vec::new();
    let may_be_ours = may_be_ours(&cx);
    for certificate in find(&cx, |domain, arn| may_be_ours(domain) && !cx.keeps(arn)).await? {
        let arn = certificate.certificate_arn().present("a certificate's ARN")?;
        // ACM goes on naming a load balancer for a while after it has gone.
        if let Some(user) = certificate.in_use_by().first() {
            let what = format!("{user} to let go of the certificate");
            return wait_while(&cx, what, arn, |it| !it.in_use_by().is_empty());
        }
        let delete = cx.aws.write.acm.delete_certificate().certificate_arn(arn);
        changes.push(Change::delete("certificate", arn, delete.send()));
    }
    Seen::after(changes, ())
}

pub(crate) const TAGGER: Tagger = Tagger::new(
    "acm add-tags-to-certificate --certificate-arn",
    TagSyntax::List,
    |cx, id, tags| {
        let call = cx.aws.write.acm.add_tags_to_certificate().certificate_arn(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    },
);

/// `None` if there is no such certificate.
pub(crate) async fn tags(aws: &Aws, arn: &str) -> Result<Option<Vec<Tag>>> {
    let listed = aws.read.acm.list_tags_for_certificate().certificate_arn(arn).send().await;
    Ok(listed.optional()?.map(|listed| listed.tags.unwrap_or_default()))
}
