//! Which Kubernetes versions EKS offers, and for how long.

use aws_sdk_eks::types::{ClusterVersionInformation, VersionStatus};
use eks_broker_catalog::KubernetesVersion;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::aws::eks_cluster;
use crate::scope::{
    ClusterScope, Observed, Present, Result, Seen, StepContext, StepError, list_all,
};

const NOTICE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Its serialised form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    pub version: String,
    pub standard_ends: Option<Timestamp>,
    pub extended_ends: Option<Timestamp>,
}

impl Support {
    /// A warning, from 90 days before standard support ends.
    pub fn notice(&self, now: Timestamp) -> Option<String> {
        let standard_ends = self.standard_ends.filter(|end| end.duration_since(now) <= NOTICE)?;
        let version = &self.version;
        let day = |time: Timestamp| time.strftime("%F").to_string();
        let state = match self.extended_ends {
            Some(end) if standard_ends <= now => format!(
                "is in extended support, which costs more, until EKS upgrades it by force after {}",
                day(end)
            ),
            _ => format!("leaves standard support on {}, and then costs more", day(standard_ends)),
        };
        Some(format!(
            "Kubernetes {version} {state}: update the service with a later kubernetes_version."
        ))
    }
}

async fn offered(scope: &ClusterScope) -> Result<Vec<ClusterVersionInformation>> {
    let mut offered = list_all!(scope.aws.read.eks.describe_cluster_versions()).await?;
    offered.retain(|version| version.version_status != Some(VersionStatus::Unsupported));
    Ok(offered)
}

pub(crate) async fn support(scope: &ClusterScope) -> Result<Support> {
    let version = eks_cluster::require(scope).await?.version.present("its version")?;
    let mut offered = offered(scope).await?.into_iter();
    let dates = offered.find(|offer| offer.cluster_version() == Some(&version));
    let time = |date: Option<aws_smithy_types::DateTime>| Timestamp::from_second(date?.secs()).ok();
    Ok(Support {
        version,
        standard_ends: dates.as_ref().and_then(|d| time(d.end_of_standard_support_date)),
        extended_ends: dates.as_ref().and_then(|d| time(d.end_of_extended_support_date)),
    })
}

/// The version to create the cluster at: the one asked for, or else EKS's default, and no less
/// than the plan's minimum. For a cluster that exists, it checks that this can be reached.
pub(crate) async fn choose(
    cx: StepContext,
    (asked, minimum): (Option<KubernetesVersion>, Option<KubernetesVersion>),
) -> Observed<String> {
    let live = eks_cluster::find(&cx).await?.and_then(|cluster| cluster.version?.parse().ok());
    match (asked, live) {
        (Some(asked), Some(live)) if asked < live && is_newly_asked_for(&cx, asked) => {
            return Err(StepError::fatal(format!(
                "kubernetes_version {asked} would be a downgrade, since the cluster runs {live}. \
                 Ask for {live} or later."
            )));
        }
        (_, Some(live)) if asked.max(minimum) <= Some(live) => {
            return Ok(Seen::InSync(live.to_string()));
        }
        _ => {}
    }
    let offered = offered(&cx).await?.into_iter();
    let default = offered
        .clone()
        .filter(|offer| offer.default_version)
        .find_map(|offer| offer.cluster_version?.parse().ok());
    let wanted = asked.or(live).or(default).max(minimum);
    let wanted = wanted.present("a default Kubernetes version")?.to_string();
    let offered: Vec<_> =
        offered.filter_map(|offer| offer.cluster_version).sorted().dedup().collect();
    if offered.contains(&wanted) {
        return Ok(Seen::InSync(wanted));
    }
    Err(StepError::fatal(format!(
        "EKS does not offer kubernetes_version {wanted} in {}. Choose one of {}.",
        cx.aws.region,
        offered.join(", ")
    )))
}

/// A stored version is only a floor.
fn is_newly_asked_for(cx: &StepContext, wanted: KubernetesVersion) -> bool {
    cx.had(|old| old.kubernetes_version != Some(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notice_starts_ninety_days_before_standard_support_ends() {
        let at = |day: &str| format!("{day}T00:00:00Z").parse().unwrap();
        let support = Support {
            version: "1.35".to_owned(),
            standard_ends: Some(at("2027-03-27")),
            extended_ends: Some(at("2028-03-27")),
        };
        let notice = |day| support.notice(at(day)).unwrap_or_default();
        assert_eq!(notice("2026-12-26"), "");
        assert!(notice("2026-12-27").contains("leaves standard support on 2027-03-27"));
        assert!(notice("2027-03-27").contains("by force after 2028-03-27"));
    }
}
