//! The rules of a security group.

use std::fmt;

use aws_sdk_ec2::types::{IpPermission, IpRange, Ipv6Range, PrefixListId, UserIdGroupPair};
use eks_broker_engine::{Handle, Inputs, StepId};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use itertools::Itertools;

use super::rule_order::{self, Edit};
use super::security_group::GroupId;
use crate::scope::{Change, Observed, Present, Seen, Stage, StepContext, Steps, digest};

const ALL_PROTOCOLS: &str = "-1";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub protocol: String,
    /// First and last. `None` with all protocols.
    pub ports: Option<(i32, i32)>,
    pub peer: Peer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Peer {
    Range(Ipv4Net),
    Ipv6Range(Ipv6Net),
    Group(String),
    PrefixList(String),
}

impl From<IpNet> for Peer {
    fn from(range: IpNet) -> Self {
        match range {
            IpNet::V4(range) => Self::Range(range),
            IpNet::V6(range) => Self::Ipv6Range(range),
        }
    }
}

impl Rule {
    pub fn tcp(port: u16, peer: Peer) -> Self {
        Self { protocol: "tcp".to_owned(), ports: Some((port.into(), port.into())), peer }
    }

    pub fn udp(port: u16, peer: Peer) -> Self {
        Self { protocol: "udp".to_owned(), ..Self::tcp(port, peer) }
    }

    pub fn any(peer: Peer) -> Self {
        Self { protocol: ALL_PROTOCOLS.to_owned(), ports: None, peer }
    }

    fn permission(&self, description: &str) -> IpPermission {
        let permission = IpPermission::builder()
            .ip_protocol(&self.protocol)
            .set_from_port(self.ports.map(|ports| ports.0))
            .set_to_port(self.ports.map(|ports| ports.1));
        let description = (!description.is_empty()).then(|| description.to_owned());
        match &self.peer {
            Peer::Range(range) => {
                let range = IpRange::builder().cidr_ip(range.to_string());
                permission.ip_ranges(range.set_description(description).build())
            }
            Peer::Ipv6Range(range) => {
                let range = Ipv6Range::builder().cidr_ipv6(range.to_string());
                permission.ipv6_ranges(range.set_description(description).build())
            }
            Peer::Group(id) => {
                let pair = UserIdGroupPair::builder().group_id(id);
                permission.user_id_group_pairs(pair.set_description(description).build())
            }
            Peer::PrefixList(id) => {
                let list = PrefixListId::builder().prefix_list_id(id);
                permission.prefix_list_ids(list.set_description(description).build())
            }
        }
        .build()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.peer {
            Peer::Range(range) => write!(f, "{range}")?,
            Peer::Ipv6Range(range) => write!(f, "{range}")?,
            Peer::Group(id) | Peer::PrefixList(id) => f.write_str(id)?,
        }
        match self.ports {
            Some((first, last)) if first == last => write!(f, " {}/{first}", self.protocol),
            Some((first, last)) => write!(f, " {}/{first}-{last}", self.protocol),
            None => Ok(()),
        }
    }
}

pub(crate) struct Rules {
    pub group: String,
    pub scope: Scope,
    pub inbound: Vec<Rule>,
    pub outbound: Vec<Rule>,
}

/// Which of a group's rules one step answers for, and so revokes if they are not wanted.
pub(crate) enum Scope {
    /// For a group of our own. EC2's default outbound rules go too.
    Whole,
    /// For a group that others write to as well: those with this description.
    Described(&'static str),
    /// For the same: the inbound ones that are not spared, which is asked with each description.
    Rest(fn(&Rule, &str) -> bool),
}

/// What a step writes on its rules.
pub(crate) fn description(purpose: &str) -> String {
    format!("eks-broker {purpose}")
}

/// Each rule with its description.
fn flatten(permissions: &[IpPermission]) -> Vec<(Rule, &str)> {
    let mut rules = Vec::new();
    for permission in permissions {
        let protocol = permission.ip_protocol().unwrap_or(ALL_PROTOCOLS);
        let ports =
            permission.from_port.zip(permission.to_port).filter(|_| protocol != ALL_PROTOCOLS);
        let ranges = permission.ip_ranges().iter();
        let ranges =
            ranges.filter_map(|r| Some((Peer::Range(r.cidr_ip()?.parse().ok()?), r.description())));
        let ipv6 = permission.ipv6_ranges().iter();
        let ipv6 = ipv6
            .filter_map(|r| Some((Peer::Ipv6Range(r.cidr_ipv6()?.parse().ok()?), r.description())));
        let groups = permission.user_id_group_pairs().iter();
        let groups =
            groups.filter_map(|g| Some((Peer::Group(g.group_id.clone()?), g.description())));
        let lists = permission.prefix_list_ids().iter();
        let lists = lists
            .filter_map(|l| Some((Peer::PrefixList(l.prefix_list_id.clone()?), l.description())));
        let peers = ranges.chain(ipv6).chain(groups).chain(lists);
        rules.extend(peers.map(|(peer, description)| {
            let protocol = protocol.to_owned();
            (Rule { protocol, ports, peer }, description.unwrap_or_default())
        }));
    }
    rules
}

/// What a step keeps if it answers for all of a group's rules, so that cleanup need not.
pub(crate) fn all_rules_of(group_id: &str) -> String {
    format!("rules of {group_id}")
}

/// Something in the private subnets that tenants' pods must be let out to.
pub(crate) struct VpcService {
    pub group: Handle<GroupId>,
    pub port: u16,
}

pub(crate) async fn ensure(cx: StepContext, rules: Rules) -> Observed<()> {
    let id = &rules.group;
    if matches!(rules.scope, Scope::Whole) {
        cx.keep_named(&all_rules_of(id));
    }
    let found = cx.aws.read.ec2.describe_security_groups().group_ids(id).send().await?;
    let group = found.security_groups().first().present("the security group")?;
    let description = match &rules.scope {
        Scope::Whole | Scope::Rest(_) => "eks-broker".to_owned(),
        Scope::Described(purpose) => description(purpose),
    };
    let mut changes = Vec::new();
    for (direction, live, wanted) in [
        (Direction::In, group.ip_permissions(), &rules.inbound),
        (Direction::Out, group.ip_permissions_egress(), &rules.outbound),
    ] {
        let live = flatten(live);
        let ours = live.iter().filter(|(rule, text)| match rules.scope {
            Scope::Whole => true,
            Scope::Described(_) => *text == description,
            Scope::Rest(is_spared) => matches!(direction, Direction::In) && !is_spared(rule, text),
        });
        let surplus = ours.map(|(rule, _)| rule).filter(|rule| !wanted.contains(rule));
        let all = live.iter().map(|(rule, _)| rule).collect_vec();
        let missing = wanted.iter().filter(|rule| !all.contains(rule));
        let edits = rule_order::edits(&all, missing.collect(), surplus.collect());
        changes.extend(edits.iter().map(|edit| change(&cx, id, direction, edit, &description)));
    }
    Seen::after(changes, ())
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Direction {
    In,
    Out,
}

fn change(
    cx: &StepContext,
    id: &str,
    direction: Direction,
    edit: &Edit,
    description: &str,
) -> Change {
    let (verb, doing, rules, description) = match edit {
        Edit::Authorize(rules) => ("authorize", "opening", rules, description),
        Edit::Revoke(rules) => ("revoke", "closing", rules, ""),
    };
    let key = format!("{verb}-{direction} {id} {}", digest(&format!("{rules:?}"), 8));
    let activity = format!("{doing} {id} {direction}bound: {:.300}", rules.iter().join(", "));
    let permissions = Some(rules.iter().map(|rule| rule.permission(description)).collect());
    let ec2 = &cx.aws.write.ec2;
    match (edit, direction) {
        (Edit::Authorize(_), Direction::In) => {
            let call = ec2.authorize_security_group_ingress().group_id(id);
            Change::update(key, activity, call.set_ip_permissions(permissions).send())
        }
        (Edit::Authorize(_), Direction::Out) => {
            let call = ec2.authorize_security_group_egress().group_id(id);
            Change::update(key, activity, call.set_ip_permissions(permissions).send())
        }
        (Edit::Revoke(_), Direction::In) => {
            let call = ec2.revoke_security_group_ingress().group_id(id);
            Change::update(key, activity, call.set_ip_permissions(permissions).send())
        }
        (Edit::Revoke(_), Direction::Out) => {
            let call = ec2.revoke_security_group_egress().group_id(id);
            Change::update(key, activity, call.set_ip_permissions(permissions).send())
        }
    }
}

/// Adds the step that keeps a group's rules as `rules` describes them.
pub(crate) fn add<I: Inputs>(
    g: &mut Steps,
    name: &str,
    inputs: I,
    rules: impl Fn(I::Value) -> Rules + Send + Sync + 'static,
) -> StepId {
    g.step(Stage::Aws, name, inputs, move |cx, inputs| ensure(cx, rules(inputs))).id()
}
