//! The two groups that the Load Balancer Controller registers the ingress pods in.

use aws_sdk_elasticloadbalancingv2::types::{
    ProtocolEnum, TargetGroupAttribute, TargetGroupIpAddressTypeEnum, TargetHealthStateEnum,
    TargetTypeEnum,
};

use super::load_balancer::adopt;
use super::target_bindings;
use crate::components::kube::Kube;
use crate::components::network::Subnets;
use crate::components::network::vpc::Vpcs;
use crate::components::network::vpc_leftovers::Leftovers;
use crate::scope::{Change, Observed, Optional, Present, Result, Seen, StepContext, list_all};

const ATTRIBUTES: [(&str, &str); 2] = [
    // The only way for the ingress to learn a client's address.
    ("proxy_protocol_v2.enabled", "true"),
    ("deregistration_delay.timeout_seconds", "30"),
];

/// One way from the internet to the ingress pods.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub name: &'static str,
    pub protocol: ProtocolEnum,
    pub public_port: u16,
    pub pod_port: u16,
}

pub(crate) const HTTP: Path =
    Path { name: "http", protocol: ProtocolEnum::Tcp, public_port: 80, pod_port: 8000 };

/// Encrypted again behind the load balancer, so that the ingress knows it for HTTPS.
pub(crate) const HTTPS: Path =
    Path { name: "https", protocol: ProtocolEnum::Tls, public_port: 443, pod_port: 8443 };

/// The groups' ARNs.
#[derive(Clone, Debug)]
pub(crate) struct TargetGroups {
    pub http: String,
    pub https: String,
}

impl TargetGroups {
    pub fn each(&self) -> [(Path, &str); 2] {
        [(HTTP, &self.http), (HTTPS, &self.https)]
    }
}

pub(crate) async fn ensure(cx: StepContext, subnets: Subnets) -> Observed<TargetGroups> {
    let mut changes = Vec::new();
    let http = group(&cx, &HTTP, &subnets, &mut changes).await?;
    let https = group(&cx, &HTTPS, &subnets, &mut changes).await?;
    match http.zip(https) {
        Some((http, https)) => Seen::after(changes, TargetGroups { http, https }),
        None => Ok(Seen::Differs(changes, None)),
    }
}

pub(crate) async fn arn_of(cx: &StepContext, name: &str) -> Result<Option<String>> {
    let found = cx.aws.read.elb.describe_target_groups().names(name).send().await.optional()?;
    let group = found.and_then(|found| found.target_groups?.pop());
    let arn = group.map(|group| group.target_group_arn.present("a target group's ARN"));
    arn.transpose()
}

/// For a look at a cluster that was built.
pub(crate) async fn existing(cx: StepContext, (): ()) -> Observed<TargetGroups> {
    let names = [HTTP, HTTPS].map(|path| cx.name(path.name));
    // It fails if either is missing.
    let request = cx.aws.read.elb.describe_target_groups().set_names(Some(names.to_vec()));
    let groups =
        request.send().await.optional()?.and_then(|it| it.target_groups).unwrap_or_default();
    let [http, https] = names.map(|name| {
        groups.iter().find(|it| it.target_group_name() == Some(&name))?.target_group_arn.clone()
    });
    match http.zip(https) {
        Some((http, https)) => Ok(Seen::InSync(TargetGroups { http, https })),
        None => Seen::waiting("the target groups"),
    }
}

async fn group(
    cx: &StepContext,
    path: &Path,
    subnets: &Subnets,
    changes: &mut Vec<Change>,
) -> Result<Option<String>> {
    let read = &cx.aws.read.elb;
    let write = &cx.aws.write.elb;
    let name = cx.name(path.name);
    let configuring = format!("configuring the {} target group", path.name);
    let Some(arn) = arn_of(cx, &name).await? else {
        let ipv6 = TargetGroupIpAddressTypeEnum::Ipv6;
        // Health checks carry the PROXY header too, so they go to the traffic port.
        let create = write
            .create_target_group()
            .name(&name)
            .vpc_id(&subnets.vpc_id)
            .set_ip_address_type(subnets.is_ipv6().then_some(ipv6))
            .target_type(TargetTypeEnum::Ip)
            .protocol(path.protocol.clone())
            .port(path.pod_port.into())
            .health_check_protocol(ProtocolEnum::Tcp)
            .health_check_interval_seconds(10)
            .health_check_timeout_seconds(5)
            .healthy_threshold_count(2)
            .unhealthy_threshold_count(2)
            .set_tags(cx.tags(path.name).list()?);
        let activity = format!("creating the {} target group", path.name);
        let create = Change::create(&name, activity, create.send());
        changes.push(create.followed_by(configuring));
        return Ok(None);
    };
    adopt(cx, "target group", &arn).await?;
    cx.keep_named(&arn);
    let live = read.describe_target_group_attributes().target_group_arn(&arn).send().await?;
    let wanted = ATTRIBUTES
        .map(|(key, value)| TargetGroupAttribute::builder().key(key).value(value).build());
    if !wanted.iter().all(|attribute| live.attributes().contains(attribute)) {
        let modify = write.modify_target_group_attributes().target_group_arn(&arn);
        let modify = modify.set_attributes(Some(wanted.into())).send();
        changes.push(Change::update(format!("configure {arn}"), configuring, modify));
    }
    Ok(Some(arn))
}

pub(crate) async fn each_has_a_healthy_target(
    cx: StepContext,
    (groups, kube): (TargetGroups, Kube),
) -> Observed<()> {
    for (path, arn) in groups.each() {
        let found = cx.aws.read.elb.describe_target_health().target_group_arn(arn).send().await?;
        let targets = found.target_health_descriptions().iter();
        let health: Vec<_> = targets.filter_map(|target| target.target_health()).collect();
        if !health.iter().any(|h| h.state == Some(TargetHealthStateEnum::Healthy)) {
            let why = match health.iter().find_map(|h| h.description()) {
                Some(why) => why.to_owned(),
                None => target_bindings::why_none_is_registered(&kube, &path).await,
            };
            return Seen::waiting(format!("a healthy {} target ({why:.400})", path.name));
        }
    }
    Ok(Seen::InSync(()))
}

/// A group blocks nothing, and would outlive its VPC.
pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    if vpcs.unwanted.is_empty() && !cx.is_teardown() {
        return Ok(Seen::InSync(()));
    }
    let listed = list_all!(cx.aws.read.elb.describe_target_groups()).await?;
    let all: Vec<_> = listed
        .iter()
        .filter_map(|group| Some((group.target_group_arn()?, group.vpc_id())))
        .collect();
    let unwanted = Leftovers::of(&cx, &vpcs).await?.in_elb(all).await?;
    let changes = unwanted.iter().map(|arn| {
        let delete = cx.aws.write.elb.delete_target_group().target_group_arn(arn);
        Change::delete("target group", arn, delete.send())
    });
    Seen::after(changes.collect(), ())
}
