//! Tenants' images come only from the plan's registries.

use eks_broker_catalog::AllowedRegistries;
use itertools::Itertools;

use crate::components::kube::Object;
use crate::components::kube::admission::{Policy, WRITE};
use crate::components::kube::mutation::literal;

/// From the image `n` to its full name, as a container runtime reads it. A first segment is a
/// host only if it looks like one, and Docker Hub keeps its official images under `library`.
const TO_FULL_NAME: [&str; 3] = [
    "n.matches('^(localhost|[^/]*[.:A-Z][^/]*)/') ? n : 'docker.io/' + n",
    "n.startsWith('index.docker.io/') ? n.substring(6) : n",
    "n.matches('^docker[.]io/[^/]*$') ? 'docker.io/library/' + n.substring(10) : n",
];
/// Host, path, tag and digest. It leaves no room for `..`, or for a path after the tag.
const WELL_FORMED: &str = "^[^/@]+(/[a-z0-9][a-z0-9._-]*)+(:[^/@]+)?(@[^/@]+)?$";

pub(crate) fn policy(allowed: &AllowedRegistries) -> [Object; 2] {
    let prefixes = || allowed.0.iter().map(|prefix| prefix.as_str());
    // Each ends where a segment does, so that `agency` does not admit `agency-evil`.
    let starts = prefixes().flat_map(|prefix| {
        if prefix.ends_with('/') {
            vec![prefix.to_owned()]
        } else {
            ["/", ":", "@"].map(|end| format!("{prefix}{end}")).into()
        }
    });
    let full_name = TO_FULL_NAME.map(|step| format!(".map(n, {step})")).concat();
    let advice = format!("Use an image from: {}", prefixes().join(", "));
    Policy::new("registries")
        .on_pods_and_templates(WRITE)
        .on("", ["pods/ephemeralcontainers"], ["UPDATE"])
        .variable("starts", literal(starts.collect_vec()))
        // What ran before the policy can still be labelled, scaled down and deleted.
        .variable(
            "old",
            format!("oldObject == null ? [] : {}", images("variables.oldPod")),
        )
        .variable(
            "refused",
            format!(
                "({}).filter(i, !(i in variables.old) && ![i]{full_name}.all(n, \
                 n.matches('{WELL_FORMED}') && variables.starts.exists(s, (n + ':').startsWith(s))))",
                images("variables.pod")
            ),
        )
        .require(
            "size(variables.refused) == 0",
            format!("An image is not from an allowed registry. {advice}"),
        )
        .worded(format!(
            "'The image ' + string(variables.refused[0]) + ' is not from an allowed registry. ' + {}",
            literal(&advice)
        ))
        .deny()
}

fn images(pod: &str) -> String {
    let containers = ["containers", "initContainers", "ephemeralContainers"]
        .map(|list| format!("{pod}.spec.?{list}.orValue([]).map(c, c.?image.orValue(''))"));
    format!(
        "{} + {pod}.spec.?volumes.orValue([]).map(v, has(v.image), v.image.?reference.orValue(''))",
        containers.join(" + ")
    )
}
