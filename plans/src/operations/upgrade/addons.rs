//! Bringing add-ons to the version that EKS gives as default, and never back from a later one.

use aws_sdk_eks::types::{AddonStatus as Status, ResolveConflicts};
use eks_broker_catalog::KubernetesVersion;
use eks_broker_engine::{ChangeKey, explained};

use crate::aws::{Issues, eks_addons};
use crate::components::control_plane::Standing;
use crate::components::control_plane::addon_offer::{self, CNI, OPTIONAL, Offer, numbers};
use crate::components::control_plane::eks_update::{self, Subject};
use crate::scope::{Observed, Present, Result, Seen, StepContext};

pub(super) async fn level(
    cx: &StepContext,
    kubernetes: KubernetesVersion,
    held: &[String],
) -> Observed<()> {
    let mut changes = Vec::new();
    let mut updating = None;
    for live in eks_addons::ours(cx).await? {
        let name = live.addon_name().present("an add-on's name")?;
        if held.iter().any(|held| held == name) {
            continue;
        }
        let installed = live.addon_version().unwrap_or_default();
        let Some(offer) = offer(cx, name, kubernetes).await? else {
            continue;
        };
        let wanted = next_version(name, installed, &offer);
        // An add-on may show its new version before the update has ended, or only after.
        let started = cx.latest(&format!("addon {name} "));
        let key = format!("addon {name} {}", wanted.unwrap_or_default());
        let latest = started.as_ref().map_or(&key, |attempt| &attempt.change);
        let is_busy = match eks_update::standing(cx, latest, Subject::Addon(name)).await? {
            Standing::Failed(failure) => return Err(failure.fatal()),
            Standing::Running => true,
            // Degraded, its pods are still being replaced.
            Standing::Succeeded if *latest == key || live.status == Some(Status::Degraded) => true,
            _ => matches!(live.status, Some(Status::Creating | Status::Updating)),
        };
        // The others are for the build to make again.
        let is_installed =
            matches!(live.status, Some(Status::Active | Status::Degraded | Status::UpdateFailed));
        if is_busy {
            updating = Some(explained(format!("the {name} add-on's upgrade"), &live.issues()));
        } else if let Some(wanted) = wanted.filter(|_| is_installed) {
            let request = cx.aws.write.eks.update_addon();
            let request = request
                .cluster_name(&cx.cluster.name)
                .addon_name(name)
                .addon_version(wanted)
                .set_service_account_role_arn(live.service_account_role_arn.clone())
                .set_configuration_values(live.configuration_values.clone())
                .resolve_conflicts(ResolveConflicts::Overwrite);
            let activity = activity(name, installed, wanted);
            changes.push(eks_update::start(ChangeKey::update(key), activity, |token| async {
                Ok(request.client_request_token(token).send().await?.update)
            }));
        }
    }
    match updating {
        Some(what) if changes.is_empty() => Seen::waiting(what),
        _ => Seen::after(changes, ()),
    }
}

/// `None` for one that a cluster can do without, which then stays as it is.
pub(super) async fn offer(
    cx: &StepContext,
    name: &str,
    kubernetes: KubernetesVersion,
) -> Result<Option<Offer>> {
    let kubernetes = kubernetes.to_string();
    if OPTIONAL.contains(&name) {
        addon_offer::find(cx, name, &kubernetes).await
    } else {
        addon_offer::require(cx, name, &kubernetes).await.map(Some)
    }
}

pub(super) fn activity(name: &str, from: &str, to: &str) -> String {
    format!("upgrading {name} from {from} to {to}")
}

/// The default, but EKS takes the CNI there only one of its own minors at a time.
pub(super) fn next_version<'a>(name: &str, installed: &str, offer: &'a Offer) -> Option<&'a str> {
    let now = numbers(installed);
    let default = numbers(&offer.default);
    if now >= default {
        return None;
    }
    let minor = |version: &[u64]| version.iter().take(2).copied().collect::<Vec<_>>();
    let between = offer.versions.iter().filter(|version| {
        let stop = minor(&numbers(version));
        name == CNI && minor(&now) < stop && stop < minor(&default)
    });
    let nearest = between.max_by_key(|version| {
        let numbers = numbers(version);
        (std::cmp::Reverse(minor(&numbers)), numbers)
    });
    Some(nearest.unwrap_or(&offer.default))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cni_stops_at_each_minor_and_nothing_goes_back() {
        let versions = ["v1.9.0-b.9", "v1.9.0-b.10", "v1.10.1-b.1", "v1.11.0-b.1"];
        let offer = Offer {
            default: "v1.11.0-b.1".to_owned(),
            versions: versions.map(str::to_owned).into(),
            namespace: None,
        };
        let next = |name, installed| next_version(name, installed, &offer);
        assert_eq!(next("vpc-cni", "v1.8.2-b.1"), Some("v1.9.0-b.10"));
        assert_eq!(next("vpc-cni", "v1.9.0-b.9"), Some("v1.10.1-b.1"));
        assert_eq!(next("vpc-cni", "v1.10.0-b.1"), Some("v1.11.0-b.1"));
        assert_eq!(next("coredns", "v1.8.2-b.1"), Some("v1.11.0-b.1"));
        assert_eq!(next("coredns", "v1.11.0-b.1"), None);
        assert_eq!(next("coredns", "v1.11.0-b.2"), None);
    }
}
