//! Which add-ons a region offers, and at which versions.

use crate::scope::{Result, StepContext, StepError, list_all};

pub(crate) const CNI: &str = "vpc-cni";
pub(crate) const COREDNS: &str = "coredns";
pub(crate) const KUBE_PROXY: &str = "kube-proxy";
pub(crate) const METRICS_SERVER: &str = "metrics-server";
pub(crate) const NODE_MONITORING: &str = "eks-node-monitoring-agent";

/// A cluster goes without these where its region lacks them.
pub(crate) const OPTIONAL: [&str; 2] = [METRICS_SERVER, NODE_MONITORING];

/// Before it, the policy agent can mix up the pods of namespaces such as `b` and `team-b`.
const LEAST_CNI: [u64; 3] = [1, 22, 4];

/// The versions of an add-on that suit one Kubernetes version.
pub(crate) struct Offer {
    /// EKS's own, unless that has a known fault.
    pub default: String,
    pub versions: Vec<String>,
    /// Where it is installed.
    pub namespace: Option<String>,
}

/// A version in a form that sorts.
pub(crate) fn numbers(version: &str) -> Vec<u64> {
    let runs = version.split(|c: char| !c.is_ascii_digit());
    runs.filter_map(|digits| digits.parse().ok()).collect()
}

pub(crate) async fn find(cx: &StepContext, name: &str, kubernetes: &str) -> Result<Option<Offer>> {
    let request = cx.aws.read.eks.describe_addon_versions().addon_name(name);
    let addons = list_all!(request.kubernetes_version(kubernetes)).await?;
    let offered = || addons.iter().flat_map(|addon| addon.addon_versions());
    let versions: Vec<_> = offered().filter_map(|v| v.addon_version.clone()).collect();
    let marked = offered().find(|version| {
        let mut compatible = version.compatibilities().iter();
        compatible.any(|c| c.default_version && c.cluster_version() == Some(kubernetes))
    });
    // Some add-ons have had no version marked as the default.
    let newest = || versions.iter().max_by_key(|version| numbers(version));
    let Some(default) = marked.and_then(|it| it.addon_version.as_ref()).or_else(newest) else {
        return Ok(None);
    };
    Ok(Some(Offer {
        default: sound_version(name, default, &versions).to_owned(),
        namespace: addons.iter().find_map(|a| a.default_namespace.clone()),
        versions,
    }))
}

pub(crate) async fn require(cx: &StepContext, name: &str, kubernetes: &str) -> Result<Offer> {
    find(cx, name, kubernetes).await?.ok_or_else(|| {
        StepError::needs_operator(format!(
            "EKS offers no {name} add-on for Kubernetes {kubernetes} in {}. Wait until it does, \
             or choose another kubernetes_version.",
            cx.aws.region
        ))
    })
}

fn sound_version<'a>(name: &str, default: &'a str, versions: &'a [String]) -> &'a str {
    let is_sound = |version: &str| name != CNI || numbers(version).as_slice() >= &LEAST_CNI[..];
    let sound = versions.iter().filter(|version| is_sound(version));
    match sound.min_by_key(|version| numbers(version)) {
        Some(least) if !is_sound(default) => least,
        _ => default,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cni_is_raised_past_its_fault_only_where_that_is_offered() {
        let all = ["v1.23.0-eksbuild.1", "v1.22.4-eksbuild.2", "v1.22.1-eksbuild.1"];
        let all = all.map(String::from);
        assert_eq!(sound_version(CNI, &all[2], &all), all[1]);
        assert_eq!(sound_version(CNI, &all[0], &all), all[0]);
        assert_eq!(sound_version(CNI, &all[2], &all[2..]), all[2]);
        assert_eq!(sound_version(COREDNS, &all[2], &all), all[2]);
    }
}
