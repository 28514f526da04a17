//! The load balancer, its listeners and target groups, and their certificate.

use super::target_group::{self, HTTP, HTTPS};
use super::{certificate, load_balancer};
use crate::aws::ownership::{Found, Link, Search};
use crate::aws::tagging::elb_tags;
use crate::scope::{Optional, Result, list_all};

pub(crate) async fn find(search: &Search<'_>) -> Result<Vec<Found>> {
    let cx = search.cx;
    let mut kinds = Vec::new();
    let mut served = Vec::new();
    let balancer = load_balancer::find(cx, &cx.name("ingress")).await?;
    if let Some(arn) = balancer.and_then(|found| found.load_balancer_arn) {
        let request = cx.aws.read.elb.describe_listeners().load_balancer_arn(&arn);
        let listeners = list_all!(request).await;
        kinds.push((arn, "load balancer"));
        let ports = [HTTP, HTTPS].map(|path| Some(i32::from(path.public_port)));
        for listener in listeners.optional()?.unwrap_or_default() {
            if ports.contains(&listener.port) {
                let certificates = listener.certificates.into_iter().flatten();
                served.extend(certificates.filter_map(|it| it.certificate_arn));
                kinds.extend(listener.listener_arn.map(|arn| (arn, "listener")));
            }
        }
    }
    for path in [HTTP, HTTPS] {
        let arn = target_group::arn_of(cx, &cx.name(path.name)).await?;
        kinds.extend(arn.map(|arn| (arn, "target group")));
    }
    let arns: Vec<_> = kinds.iter().map(|(arn, _)| arn.clone()).collect();
    let tagged = elb_tags(&cx.aws, &arns).await?;
    let with_tags = |(arn, kind): &(String, &'static str)| {
        let (_, tags) = tagged.iter().find(|(its, _)| its == arn)?;
        Some(Found::new(kind, load_balancer::TAGGER, Some(arn), Link::InPlace, &**tags))
    };
    let mut found: Vec<_> = kinds.iter().filter_map(with_tags).collect();
    found.extend(certificates(search, served).await?);
    Ok(found)
}

async fn certificates(search: &Search<'_>, mut served: Vec<String>) -> Result<Vec<Found>> {
    let cx = search.cx;
    let is_acms = |id: &str| id.contains(":acm:");
    served.retain(|arn| is_acms(arn) && !search.known.contains(arn));
    let mut found = Vec::new();
    for arn in search.known_like(is_acms).iter().chain(&served) {
        if let Some(tags) = certificate::tags(&cx.aws, arn).await? {
            let tagger = certificate::TAGGER;
            found.push(Found::new("certificate", tagger, Some(arn), Link::InPlace, &*tags));
        }
    }
    // If ours is there too, an operator has put their own on the listener, which is drift.
    let is_doubtful = |it: &Found| served.contains(&it.id) && !cx.owns(Some(&it.tags));
    if found.iter().any(is_doubtful) {
        let under_parent = format!(".{}", cx.cluster.parent_zone);
        let ours = certificate::find(cx, |domain, _| domain.ends_with(&under_parent)).await?;
        found.retain(|it| ours.is_empty() || !is_doubtful(it));
    }
    Ok(found)
}
