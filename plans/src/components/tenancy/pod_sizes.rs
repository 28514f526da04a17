//! A pod's label picks its CPU and memory, which its containers share equally.

use std::collections::BTreeMap;

use eks_broker_catalog::PodSizes;
use itertools::Itertools;
use serde_json::json;

use crate::components::kube::admission::Policy;
use crate::components::kube::mutation::{add_to_each, literal};
use crate::components::kube::{ApiVersion, Object};

const LABEL: &str = "eks-broker/size";
const UNITS: [(&str, &str); 2] = [("cpu", "m"), ("memory", "Mi")];
/// Fargate requires the two to be equal.
const BOUNDS: [&str; 2] = ["requests", "limits"];
/// Each list of containers, and how many shares its container `c` gets. An init container that
/// is no sidecar runs before the containers, and so can have all of theirs.
const SHARES: [(&str, &str); 2] = [
    ("containers", "1"),
    ("initContainers", "(has(c.restartPolicy) ? 1 : size(object.spec.containers))"),
];

pub(crate) fn all(sizes: &PodSizes, version: ApiVersion) -> Vec<Object> {
    let set = sized(sizes).patching(version, patches());
    let checks = [known(sizes), held(sizes), unchanged(), no_resize()].map(Policy::deny);
    set.into_iter().chain(checks.into_iter().flatten()).collect()
}

fn label_of(metadata: &str, default: &str) -> String {
    let default = literal(default);
    format!("{metadata}.?labels[?'{LABEL}'].orValue({default})")
}

fn size_of(metadata: &str, sizes: &PodSizes) -> String {
    label_of(metadata, sizes.default.as_deref().unwrap_or_default())
}

fn names(sizes: &PodSizes) -> String {
    literal(sizes.sizes.keys().collect_vec())
}

/// A policy on new pods of a known size.
fn sized(sizes: &PodSizes) -> Policy {
    let amounts: BTreeMap<_, _> = sizes
        .sizes
        .iter()
        .map(|(name, size)| (name, json!({"cpu": size.cpu.0, "memory": size.memory.0})))
        .collect();
    let size = size_of("object.metadata", sizes);
    Policy::new("pod-sizes")
        .on("", ["pods"], ["CREATE"])
        .only_if("known-size", format!("{size} in {}", names(sizes)))
        .variable("size", format!("{}[{size}]", literal(amounts)))
        .variable(
            "shares",
            "size(object.spec.containers) \
             + size(object.spec.?initContainers.orValue([]).filter(c, has(c.restartPolicy)))",
        )
}

fn amount(resource: &str, unit: &str, shares: &str) -> String {
    format!("string(variables.size.{resource} * {shares} / variables.shares) + '{unit}'")
}

fn patches() -> Vec<String> {
    let mut patches = Vec::new();
    for ((list, shares), bound) in SHARES.into_iter().cartesian_product(BOUNDS) {
        let path = format!("/resources/{bound}");
        let missing = format!("!has(c.resources.{bound})");
        patches.push(add_to_each(list, &missing, &path, "{}"));
        for (resource, unit) in UNITS {
            let path = format!("{path}/{resource}");
            let amount = amount(resource, unit, shares);
            patches.push(add_to_each(list, "true", &path, amount));
        }
    }
    patches
}

/// The check on pods is what holds. That on workloads tells the tenant when it applies them.
fn known(sizes: &PodSizes) -> Policy {
    let choices = sizes.sizes.keys().join(", ");
    let size = size_of("variables.pod.?metadata", sizes);
    let old_size = size_of("variables.oldPod.?metadata", sizes);
    Policy::new("pod-size-names")
        .on_pods_and_templates(["CREATE"])
        .require(
            // One that was there before its size went can still be scaled down and deleted.
            format!("{size} in {} || oldObject != null && {size} == {old_size}", names(sizes)),
            format!("The pod's label {LABEL} must name a size. Choose one of: {choices}."),
        )
        .require(
            "!has(variables.pod.spec.resources) \
             || oldObject != null && has(variables.oldPod.spec.resources)",
            format!("The label {LABEL} sets a pod's CPU and memory. Remove spec.resources."),
        )
}

/// Validation comes after every webhook, so nothing can undo the patches unseen.
fn held(sizes: &PodSizes) -> Policy {
    let holds = |(list, shares)| {
        let amounts = BOUNDS.into_iter().cartesian_product(UNITS);
        let mut amounts = amounts.map(|(bound, (resource, unit))| {
            let amount = amount(resource, unit, shares);
            format!("quantity(c.resources.?{bound}.?{resource}.orValue('0')) == quantity({amount})")
        });
        let amounts = amounts.join(" && ");
        format!("dyn(object.spec).?{list}.orValue([]).all(c, {amounts})")
    };
    sized(sizes)
        .require(
            // A limit of zero is no limit.
            "variables.shares <= variables.size.cpu && variables.shares <= variables.size.memory",
            "The pod has too many containers to share its size. Choose a larger one.",
        )
        .require(
            SHARES.map(holds).join(" && "),
            format!(
                "The pod's CPU and memory are not those of its {LABEL}. If the plan has just \
                 changed, try again."
            ),
        )
}

fn unchanged() -> Policy {
    let [new, old] = ["object.metadata", "oldObject.metadata"].map(|of| label_of(of, ""));
    Policy::new("pod-size-label").on("", ["pods"], ["UPDATE"]).require(
        format!("{new} == {old}"),
        format!("A pod keeps its {LABEL}. Create a new pod of the other size."),
    )
}

fn no_resize() -> Policy {
    Policy::new("pod-resize").on("", ["pods/resize"], ["UPDATE"]).require(
        "false",
        format!("A pod cannot be resized. Create a new pod with another {LABEL}."),
    )
}
