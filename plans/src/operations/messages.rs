//! What the owner is told when an operation has succeeded.

use std::collections::BTreeSet;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Network};
use eks_broker_engine::Stopped;
use itertools::Itertools;
use jiff::Timestamp;

use super::provisioner::{Provisioner, Run};
use crate::aws::eks_cluster;
use crate::components::control_plane::log_group;
use crate::components::network::egress;
use crate::scope::ClusterScope;
use crate::scope::cluster::Cluster;
use crate::scope::step_names::{FIREWALL_ADDRESSES, NAT_ADDRESS, ZONE_ADDRESSES};

impl Provisioner {
    /// `None` if no log group stays, or if AWS does not say.
    pub(super) async fn retained_logs_notice(&self, cluster: &Cluster) -> Option<String> {
        let groups = log_group::retained(&self.scope(cluster)).await.ok()?;
        let last = groups.iter().map(|(_, end)| end.unwrap_or(Timestamp::MAX)).max()?;
        let until = if last == Timestamp::MAX {
            String::new()
        } else {
            last.strftime(" until %F").to_string()
        };
        let names = groups.iter().map(|(name, _)| name).collect_vec();
        let names = match names.split_last()? {
            (last, []) => last.to_string(),
            (last, others) => format!("{} and {last}", others.iter().join(", ")),
        };
        let at = &cluster.location;
        let at = if at.is_in_broker_account() { at.region.clone() } else { at.to_string() };
        Some(format!(" Its logs stay in CloudWatch in {at}{until}, as {names}."))
    }

    pub(crate) async fn ready_message(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        remarks: BTreeSet<String>,
    ) -> String {
        let domain = spec.domain(&cluster.parent_zone);
        let support = self.version_support(cluster).await.ok();
        let notice = support.and_then(|support| support.notice(Timestamp::now()));
        let schedule = spec.hibernation.as_ref().map(|it| {
            let wake = it.wake.as_ref().map(|wake| format!(" and wakes {wake}"));
            format!("It hibernates {}{}, in {}.", it.sleep, wake.unwrap_or_default(), it.time_zone)
        });
        let notice: String =
            remarks.iter().chain(&schedule).chain(&notice).flat_map(|it| [" ", it]).collect();
        let broker = self.0.settings.egress_cidrs.iter().join(", ");
        let others = match spec.all_control_plane_ingress_cidrs().iter().join(", ") {
            none if none.is_empty() => none,
            cidrs => format!(" and {cidrs}"),
        };
        let egress = self.egress_notice(cluster, spec).await.unwrap_or_default();
        if spec.hibernated {
            return format!(
                "Done: the cluster at {domain} is hibernated. Its compute is stopped, and its sites \
                 do not answer. Its API, keys, DNS, data and backups stay, and still bill. To wake \
                 it: cf update-service NAME -c '{{\"hibernated\": false}}'.{notice}"
            );
        }
        format!(
            "Ready at {domain}, signed with DNSSEC.{notice} To let another address reach the \
             cluster's API, give the whole list: cf update-service NAME -c \
             '{{\"control_plane_ingress_cidrs\": [\"ADDRESS/32\"]}}'. The API now accepts only \
             {broker} (the broker){others}.{egress}"
        )
    }

    /// Where the plan chooses the network, these can change after a binding has been given them.
    async fn egress_notice(&self, cluster: &Cluster, spec: &ClusterSpec) -> Option<String> {
        if spec.network == Network::default() && spec.egress_firewall.is_none() {
            return None;
        }
        let found = egress::addresses(&self.scope(cluster), &spec.network).await;
        let addresses = found.ok().filter(|found| !found.is_empty())?.join(", ");
        Some(format!(" Its traffic leaves from {addresses}."))
    }

    /// From the journal, since an earlier claim of the operation may have allocated the address.
    pub(super) async fn new_egress_notice(
        &self,
        run: &Run,
        spec: &ClusterSpec,
    ) -> Result<Option<String>, Stopped> {
        let has_allocated = run.journal.attempts().await?.into_iter().any(|it| {
            it.may_have_acted_for(run.requested_at)
                && [FIREWALL_ADDRESSES, NAT_ADDRESS, ZONE_ADDRESSES].contains(&it.step.as_str())
        });
        if !has_allocated {
            return Ok(None);
        }
        let found = egress::addresses(&self.scope(&run.cluster), &spec.network).await;
        let now = found.map(|all| format!(" to {}", all.join(", ")));
        Ok(Some(format!(
            "Its egress_ips have changed{}: fix every allow-list that names them. Keys that were \
             made before may show the old ones.",
            now.unwrap_or_default()
        )))
    }
}

/// The provision may have been refused because its cluster was there already.
pub(crate) async fn nothing_was_built(scope: &ClusterScope) -> String {
    const NOTHING: &str = "The instance is deleted. Nothing was built for it.";
    let found = tokio::time::timeout(Duration::from_secs(10), eks_cluster::find(scope)).await;
    match found {
        Ok(Ok(Some(_))) => format!(
            "{NOTHING} The cluster {} was there before it, and stays. The broker's operator can \
             see whose it is with `eks-broker recover`.",
            scope.cluster.name
        ),
        _ => NOTHING.to_owned(),
    }
}
