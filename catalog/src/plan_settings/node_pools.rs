//! `node_pools`, as a plan writes it.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::compute::{
    Architecture, Capacity, Compute, DEFAULT_MAX_NODES, DISK_GIB, MAX_NODES, NodeImage, NodePool,
    OwnImage, Taint, TaintEffect,
};
use crate::message::problem::{Problem, Problems, problem};
use crate::message::quoted;
use crate::values::instance_type::INSTANCE_TYPES;
use crate::values::kinds::Kind;
use crate::values::names::{self, MAX_LABEL, is_dns_name, is_label_value};
use crate::values::structured::{Shape, check_each};
use crate::values::version::KubernetesVersion;

/// EKS allows a cluster 30 groups, and a pool has two while it is replaced.
const MAX_POOLS: usize = 12;
const MAX_NAME: usize = 32;
/// EKS's limit on taints. As many labels still leave the user data within its size.
const MAX_LABELS_OR_TAINTS: usize = 50;
const MIN_DISK_GIB: u16 = 20;
const MAX_DISK_GIB: u16 = 16_384;
/// EKS refuses some labels under these, and a kubelet that is given others never starts.
const RESERVED_DOMAINS: [&str; 4] = ["kubernetes.io", "k8s.io", "eks.amazonaws.com", "eks-broker"];

/// The pools, by name.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct NodePools(BTreeMap<String, Pool>);

/// One managed node group.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pool {
    /// EC2 instance types of one size, in order of preference.
    instance_types: Vec<String>,
    /// That of the instance types.
    #[serde(default)]
    architecture: Architecture,
    #[serde(default)]
    capacity: Capacity,
    /// The operating system. With `ami`, the one that the image is built from.
    #[serde(default = "al2023")]
    image: NodeImage,
    /// An image of your own, in the broker's region.
    ami: Option<String>,
    /// The version of the kubelet in `ami`, in quotes. A cluster that it does not suit is refused.
    #[schemars(with = "Option<String>")]
    ami_kubernetes_version: Option<KubernetesVersion>,
    /// The fewest nodes. Default: 1, or `desired` if that is 0.
    min: Option<u16>,
    /// The number of nodes that a new pool starts with. Default: `min`.
    desired: Option<u16>,
    /// The most nodes. Default: 6, or as many as the pool starts with.
    max: Option<u16>,
    /// Keeps every node in one availability zone.
    #[serde(default)]
    single_az: bool,
    /// The size of the disk that holds images and pods' files.
    #[serde(default = "disk_gib")]
    disk_gib: u16,
    /// An image that no pod has used for this long is removed. With 0, only when the disk fills.
    #[serde(default = "a_day")]
    unused_image_hours: u16,
    /// Runs the cluster's own pods, and none of a tenant's.
    #[serde(default)]
    system: bool,
    /// Labels for the nodes.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    taints: Vec<Taint>,
}

fn al2023() -> NodeImage {
    NodeImage::Al2023
}

fn disk_gib() -> u16 {
    DISK_GIB
}

fn a_day() -> u16 {
    24
}

impl Shape for NodePools {
    const ALLOWED: &'static str = "1 to 12 pools by name, each with at least instance_types";

    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        if !(1..=MAX_POOLS).contains(&self.0.len()) {
            problems.add(format!("there are {} pools", self.0.len()));
        }
        for (name, pool) in self.0.iter().take(MAX_POOLS) {
            let too_long = || (name.len() > MAX_NAME).then(|| format!("is longer than {MAX_NAME}"));
            if let Some(problem) = names::dns_label_problem(name).or_else(too_long) {
                problems.add(format!(
                    "the name {} {problem}: use lower-case letters, digits and inner hyphens",
                    quoted(name)
                ));
            }
            problems.add_under(&format!("{name:.64}."), pool.check());
        }
        if problems.is_empty() {
            problems.check("", self.check_every_pod_can_run());
        }
        problems
    }

    fn check_items(value: &Value) -> Problems {
        check_each(value, Pool::check)
    }
}

impl NodePools {
    fn check_every_pod_can_run(&self) -> Result<(), &'static str> {
        let compute = self.resolve();
        let pools = compute.pools();
        // The autoscaler is one of the cluster's own pods, so nothing would bring a first node.
        let keeps_system_node = |pool: &NodePool| compute.runs_system_pods_on(pool) && pool.min > 0;
        if pools.iter().all(|pool| pool.system) {
            Err("every pool has system: true, so add one for tenants' pods")
        } else if pools.iter().any(keeps_system_node) {
            Ok(())
        } else if compute.has_system_pool() {
            Err(
                "the cluster's own pods need a node at all times: give a system pool a min of 1 or more",
            )
        } else {
            Err(
                "no pool can run the cluster's own pods: add one with system: true, or one with no taints and a min of 1 or more",
            )
        }
    }

    pub(crate) fn resolve(&self) -> Compute {
        let pools = self.0.iter().map(|(name, pool)| pool.resolve(name));
        Compute::NodePools { pools: pools.collect() }
    }
}

impl Pool {
    fn resolve(&self, name: &str) -> NodePool {
        let mut labels = self.labels.clone();
        let mut taints = self.taints.clone();
        labels.insert(NodePool::NAME_LABEL.into(), name.into());
        if self.system {
            labels.insert(NodePool::SYSTEM_LABEL.into(), "true".into());
            taints.push(Taint {
                key: NodePool::SYSTEM_TAINT.into(),
                value: "true".into(),
                effect: TaintEffect::NoSchedule,
            });
        }
        taints.sort_by_key(|taint| (taint.key.clone(), taint.effect.to_string()));
        let (min, desired, max) = self.sizes();
        NodePool {
            name: Some(name.into()),
            min,
            desired,
            max,
            instance_types: self.instance_types().unwrap_or_default(),
            architecture: Some(self.architecture),
            capacity: self.capacity,
            single_az: self.single_az,
            image: self.image,
            own_image: self
                .ami
                .clone()
                .map(|id| OwnImage { id, kubernetes_version: self.ami_kubernetes_version }),
            disk_gib: self.disk_gib,
            unused_image_hours: Some(self.unused_image_hours).filter(|hours| *hours > 0),
            system: self.system,
            labels,
            taints,
        }
    }

    fn sizes(&self) -> (u16, u16, u16) {
        let min = self.min.unwrap_or(self.desired.unwrap_or(1).min(1));
        let desired = self.desired.unwrap_or(min);
        let max = self.max.unwrap_or(desired.max(DEFAULT_MAX_NODES));
        (min, desired, max)
    }

    fn instance_types(&self) -> Result<Vec<String>, Problems> {
        INSTANCE_TYPES.read(&json!(self.instance_types))
    }

    /// Each problem starts with the field at fault.
    fn check(&self) -> Problems {
        let mut problems = Problems::default();
        let types = problems.check("instance_types: ", self.instance_types());
        for name in types.iter().flatten() {
            if self.architecture == Architecture::Amd64 && is_graviton(name) {
                problems.add(format!(
                    "instance_types: {name} has an Arm processor: set architecture: arm64, and \
                     name types of one kind"
                ));
            }
        }
        let (min, desired, max) = self.sizes();
        if !(1..=MAX_NODES).contains(&max) {
            problems.add(format!("max: {max} is not between 1 and {}", MAX_NODES));
        } else if min > desired || desired > max {
            problems.add(format!(
                "desired: min <= desired <= max must hold, and they are {min}, {desired} and {max}"
            ));
        }
        if !(MIN_DISK_GIB..=MAX_DISK_GIB).contains(&self.disk_gib) {
            problems.add(format!(
                "disk_gib: {} is not between {MIN_DISK_GIB} and {MAX_DISK_GIB}",
                self.disk_gib
            ));
        }
        match &self.ami {
            Some(id) if !is_image_id(id) => problems.add(format!(
                "ami: {} is not an image's id, such as ami-0123456789abcdef0",
                quoted(id)
            )),
            None if self.ami_kubernetes_version.is_some() => {
                problems.add("ami_kubernetes_version: it describes ami, which is not set");
            }
            _ => {}
        }
        problems.add_under("labels: ", self.check_labels());
        problems.add_under("taints: ", self.check_taints());
        problems
    }

    fn check_labels(&self) -> Problems {
        let mut problems = Problems::default();
        if self.labels.len() > MAX_LABELS_OR_TAINTS {
            problems.add(format!("there are more than {MAX_LABELS_OR_TAINTS}"));
        }
        for (key, value) in &self.labels {
            problems.check("", check_label_key(key));
            problems.check("", check_label_value(value));
        }
        problems
    }

    fn check_taints(&self) -> Problems {
        if self.system && !self.taints.is_empty() {
            return "a system pool has the broker's taint and no other: remove them".into();
        }
        let mut problems = Problems::default();
        if self.taints.len() > MAX_LABELS_OR_TAINTS {
            problems.add(format!("there are more than {MAX_LABELS_OR_TAINTS}"));
        }
        for Taint { key, value, .. } in &self.taints {
            if key == NodePool::SYSTEM_TAINT {
                problems.add(format!("{key} marks a system pool: set system: true"));
            }
            problems.check("", check_label_key(key));
            if !value.is_empty() {
                problems.check("", check_label_value(value));
            }
        }
        let taints = self.taints.iter().map(|taint| (&taint.key, taint.effect));
        for (key, effect) in taints.duplicates() {
            problems.add(format!("{key} is given twice with {effect}: keep one"));
        }
        problems
    }
}

/// A `g` follows the generation, as in `m7g` and `c6gn`. Preflight asks EC2 about the rest.
fn is_graviton(instance_type: &str) -> bool {
    let generation = instance_type.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let options = generation.trim_start_matches(|c: char| c.is_ascii_digit());
    options.starts_with('g')
}

fn is_image_id(text: &str) -> bool {
    text.strip_prefix("ami-").is_some_and(|digits| {
        [8, 17].contains(&digits.len())
            && digits.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

fn check_label_key(key: &str) -> Result<(), Problem> {
    let Some((prefix, name)) = key.split_once('/') else {
        return check_label_value(key);
    };
    let reserves = |domain: &&str| prefix == *domain || prefix.ends_with(&format!(".{domain}"));
    if let Some(domain) = RESERVED_DOMAINS.into_iter().find(reserves) {
        return Err(problem!(
            "{} is under {domain}, which is reserved: use a prefix of your own, or none",
            quoted(key)
        ));
    }
    // EKS's limit on a key counts its prefix too.
    if !is_dns_name(prefix) || key.len() > MAX_LABEL {
        return Err(problem!(
            "{} must have a domain name in lower case before its slash, and {MAX_LABEL} characters \
             at most",
            quoted(key)
        ));
    }
    check_label_value(name)
}

fn check_label_value(word: &str) -> Result<(), Problem> {
    if is_label_value(word) {
        return Ok(());
    }
    Err(problem!(
        "{} must be 1 to {MAX_LABEL} letters and digits, with -, _ or . only between them",
        quoted(word)
    ))
}
