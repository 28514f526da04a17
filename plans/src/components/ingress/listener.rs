//! The load balancer's two listeners. They go when it does.

use aws_sdk_elasticloadbalancingv2::types::{self, Action, ActionTypeEnum, ProtocolEnum};

use super::certificate::Certificate;
use super::load_balancer::{LoadBalancer, adopt};
use super::target_group::TargetGroups;
use crate::scope::{Change, Observed, Present, Seen, StepContext, digest, list_all};

/// TLS 1.3, and 1.2 with only its authenticated ciphers.
const TLS_POLICY: &str = "ELBSecurityPolicy-TLS13-1-2-Res-2021-06";

pub(crate) async fn ensure(
    cx: StepContext,
    (balancer, groups, certificate): (LoadBalancer, TargetGroups, Certificate),
) -> Observed<()> {
    let request = cx.aws.read.elb.describe_listeners().load_balancer_arn(&balancer.arn);
    let listeners = list_all!(request).await?;
    let elb = &cx.aws.write.elb;
    let mut changes = Vec::new();
    for (path, group) in groups.each() {
        let port = i32::from(path.public_port);
        let is_tls = path.protocol == ProtocolEnum::Tls;
        let policy = is_tls.then(|| TLS_POLICY.to_owned());
        let arn = is_tls.then_some(&*certificate.arn);
        let certificates =
            arn.map(|arn| vec![types::Certificate::builder().certificate_arn(arn).build()]);
        let forward = Action::builder().r#type(ActionTypeEnum::Forward).target_group_arn(group);
        let activity = format!("opening port {port} of the load balancer");

        let Some(live) = listeners.iter().find(|listener| listener.port == Some(port)) else {
            let create = elb
                .create_listener()
                .load_balancer_arn(&balancer.arn)
                .port(port)
                .protocol(path.protocol)
                .set_ssl_policy(policy)
                .set_certificates(certificates)
                .default_actions(forward.build())
                .set_tags(cx.tags(path.name).list()?);
            changes.push(Change::create(port.to_string(), activity, create.send()));
            continue;
        };
        let listener = live.listener_arn().present("a listener's ARN")?;
        adopt(&cx, "listener", listener).await?;
        let as_wanted = live.ssl_policy == policy
            && live.certificates().first().and_then(|c| c.certificate_arn()) == arn
            && live.default_actions().iter().any(|a| a.target_group_arn() == Some(group));
        if !as_wanted {
            let key = format!("modify {port} {}", digest(&format!("{group} {arn:?}"), 8));
            let modify = elb
                .modify_listener()
                .listener_arn(listener)
                .protocol(path.protocol)
                .set_ssl_policy(policy)
                .set_certificates(certificates)
                .default_actions(forward.build());
            changes.push(Change::update(key, activity, modify.send()));
        }
    }
    Seen::after(changes, ())
}
