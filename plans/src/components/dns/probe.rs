//! A record that external-dns writes for the broker, as proof that it can write at all.
//!
//! Route 53's API says whether the record is there. DNS is asked only once it must be, since a
//! resolver would remember a "no".

use std::time::Duration;

use aws_sdk_route53::types::{ResourceRecordSet, RrType};
use eks_broker_engine::Attempt;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::networking::v1::{Ingress, IngressRule, IngressSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::external_dns::{self, EXTERNAL_DNS};
use super::external_dns_log::Cause;
use super::heartbeat::Answer;
use super::zone::Zone;
use crate::aws::route53;
use crate::components::kube::namespaces::SYSTEM;
use crate::components::kube::parts::{named_in, pairs};
use crate::components::kube::workloads::Rollout;
use crate::components::kube::{Kube, Object, reasons};
use crate::scope::{Change, Observed, Result, Seen, StepContext, StepError};

pub(crate) const STEP: &str = "dns-probe";
pub(crate) const INGRESS: &str = "dns-probe";

/// Not the build's manager. The build sets none of these annotations, so they are never drift.
const FIELD_MANAGER: &str = "eks-broker-heartbeat";
pub(crate) const ASKED_AT: &str = "eks-broker/asked-at";
/// Apart from [`ASKED_AT`], or a nudge would pass for a heartbeat that is still in flight.
const NUDGED_AT: &str = "eks-broker/nudged-at";
const NUDGE: &str = "nudge";
/// The heartbeat alternates between them.
pub(crate) const TTLS: [i64; 2] = [60, 61];

/// These are in settling times. external-dns repeats a failed sync after three.
pub(crate) const PATIENCE: u32 = 5;
const DENIAL_PATIENCE: u32 = 2;

/// A tenant's host has no underscore, and ACM's names go on with a hex digit.
pub(crate) fn name(domain: &str) -> String {
    format!("_probe.{domain}")
}

/// It has a class that nothing serves, no host and no backend: only external-dns acts on it.
pub(crate) fn ingress(domain: &str) -> Object {
    let [hostname, target] = ["hostname", "target"].map(|key| format!("{EXTERNAL_DNS}{key}"));
    Object::new(Ingress {
        metadata: ObjectMeta {
            annotations: pairs([(&*hostname, &*name(domain)), (&*target, domain)]),
            ..named_in(SYSTEM, INGRESS)
        },
        spec: Some(IngressSpec {
            ingress_class_name: Some("eks-broker-none".to_owned()),
            rules: Some(vec![IngressRule::default()]),
            ..IngressSpec::default()
        }),
        status: None,
    })
}

/// In sync once all of Route 53's servers should have the record.
pub(crate) async fn published(cx: StepContext, (kube, zone): (Kube, Zone)) -> Observed<()> {
    let client = kube.client().await?;
    let settle_time = cx.settings.pacing.settle_time;
    let deployments = Api::<Deployment>::namespaced(client.clone(), SYSTEM);
    let rollout = Rollout::from(deployments.get(external_dns::NAME).await?);
    if rollout.is_short() || !rollout.is_current {
        let why = match Cause::read(&client).await {
            Cause::Error(error) => error,
            _ => reasons::of_workload(&client, &rollout).await?.text,
        };
        return Seen::waiting_with(format!("{} to be available", rollout.title()), &why);
    }

    let name = name(&zone.domain);
    let ingress = api(&client).get(INGRESS).await?;
    if let Some(live) = record(&cx, &zone.id, &zone.domain).await? {
        // A new Ingress or zone means a new record.
        let listed = format!("listed {} {}", zone.id, ingress.uid().unwrap_or_default());
        // Only external-dns has the change's id.
        let allowance = cx.route53_lag.allowance(&cx.settings.pacing);
        let rest = allowance.saturating_sub(lasted(&cx, "record", listed).await?);
        if !rest.is_zero() {
            return Seen::waiting_out(format!("Route 53 to serve {name}"), rest);
        }
        return match Answer::of(&cx, &ingress, &live) {
            Answer::Given | Answer::InFlight => Ok(Seen::InSync(())),
            Answer::Overdue => given_another_try(&cx, client, &name).await,
        };
    }

    let missing_for = lasted(&cx, "record", format!("missing {}", cx.requested_at())).await?;
    let cause = Cause::read(&client).await;
    let has_failed = matches!(cause, Cause::Error(_));
    if has_failed && nudged(&cx).is_none() && missing_for > settle_time / 2 {
        return Seen::needs(nudge(client));
    }
    let patience = if cause.is_denial() { DENIAL_PATIENCE } else { PATIENCE };
    if missing_for > settle_time * patience {
        let message = format!("external-dns has not written {name}. {cause}.");
        return Err(StepError::needs_operator(message));
    }
    let what = format!("external-dns to write {name}");
    match cause {
        Cause::Error(error) => Seen::waiting_with(what, &error),
        _ => Seen::waiting(what),
    }
}

/// This operation may have fixed what held up the last heartbeat. If it has not, the condition
/// says so, and the operation goes on.
async fn given_another_try(cx: &StepContext, client: Client, name: &str) -> Observed<()> {
    let settle_time = cx.settings.pacing.settle_time;
    let owed_for = lasted(cx, "heartbeat", format!("owed {}", cx.requested_at())).await?;
    match nudged(cx) {
        None if owed_for > settle_time / 2 => Seen::needs(nudge(client)),
        Some(nudge) if nudge.age() > settle_time * DENIAL_PATIENCE => Ok(Seen::InSync(())),
        _ => Seen::waiting(format!("external-dns to change {name}")),
    }
}

/// A role that was just changed may work by now, and external-dns would wait for minutes.
fn nudge(client: Client) -> Change {
    let touch = async move { annotate(&client, json!({NUDGED_AT: Timestamp::now()})).await };
    Change::update(NUDGE, "having external-dns try again", touch)
}

fn nudged(cx: &StepContext) -> Option<Attempt> {
    cx.current_latest(NUDGE)
}

/// For how long each look has found this `state`, across restarts and operations.
async fn lasted(cx: &StepContext, key: &str, state: String) -> Result<Duration> {
    match cx.attempt(key) {
        Some(note) if note.receipt.as_ref() == Some(&state) => Ok(note.age()),
        _ => {
            cx.note(STEP, key, state).await?;
            Ok(Duration::ZERO)
        }
    }
}

pub(crate) async fn record(
    cx: &StepContext,
    zone_id: &str,
    domain: &str,
) -> Result<Option<ResourceRecordSet>> {
    let found = route53::find(&cx.aws, zone_id, &name(domain), RrType::Cname).await?;
    Ok(found.filter(|set| route53::values(set).contains(domain)))
}

/// Any change of an Ingress starts a sync.
pub(crate) async fn annotate(client: &Client, annotations: Value) -> Result<()> {
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    api(client).patch(INGRESS, &params, &patch).await?;
    Ok(())
}

pub(crate) fn ttl_key() -> String {
    format!("{EXTERNAL_DNS}ttl")
}

pub(crate) fn api(client: &Client) -> Api<Ingress> {
    Api::namespaced(client.clone(), SYSTEM)
}
