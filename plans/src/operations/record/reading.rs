//! Learning from AWS and the clusters what the database may not know.

use std::io::Read;
use std::time::Duration;

use eks_broker_catalog::read_whole;
use eks_broker_engine::Attempt;
use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::{KEY, PREFIX};
use crate::aws::{eks_cluster, iam_role, identity};
use crate::components::control_plane::{Stamp, record_stamp};
use crate::components::dns::{delegation, zone};
use crate::components::kube::Kube;
use crate::components::kube::namespaces::BINDINGS;
use crate::operations::bind::tokens::Token;
use crate::operations::bind::{self, AccessError, Reach};
use crate::operations::ownership::guards;
use crate::operations::provisioner::Provisioner;
use crate::scope::cluster::{Cluster, is_cluster_name};
use crate::scope::record::{ClusterRecord, digest_of};
use crate::scope::tags::tag_value;
use crate::scope::{Environment, Result, StepContext, StepError, Tagged};

/// Far more than any spec.
const MAX_BYTES: u64 = 16 << 20;

/// What a cluster says of itself.
#[derive(Debug)]
pub struct Recorded {
    /// With the attempt that a journal holds once its database knows this record.
    pub record: Option<(ClusterRecord, Attempt)>,
    pub tokens: Vec<Token>,
    /// A journal's note of the ids of its resources. Only `recover --yes` needs one.
    pub resources: Option<Attempt>,
}

/// Something of an instance's that is still in AWS.
#[derive(Debug)]
pub struct Trace {
    pub cluster: Cluster,
    /// Its kind and id.
    pub resource: String,
}

/// `None` unless the ConfigMap holds what its name is the digest of.
pub(super) fn whole_json(map: &ConfigMap) -> Option<String> {
    let packed = map.binary_data.as_ref()?.get(KEY)?;
    let json = std::io::read_to_string(GzDecoder::new(&*packed.0).take(MAX_BYTES)).ok()?;
    (map.name_any() == format!("{PREFIX}{}", digest_of(&json))).then_some(json)
}

async fn read(kube: &Kube, stamp: &Stamp) -> Result<ClusterRecord> {
    let name = format!("{PREFIX}{}", stamp.digest());
    let maps = Api::<ConfigMap>::namespaced(kube.client().await?, BINDINGS);
    let json = maps.get_opt(&name).await?.as_ref().and_then(whole_json);
    let json = json.ok_or_else(|| {
        StepError::fatal(format!(
            "Its record, the ConfigMap {BINDINGS}/{name}, was deleted or edited. If the database \
             is right about the instance, remove the EKS cluster's tag eks-broker:record and \
             repair it. If it lacks the instance, remove that tag and repeat the create."
        ))
    })?;
    read_whole(&json).map_err(|refusal| StepError::fatal(refusal.to_string()))
}

impl Provisioner {
    /// `None` if there is no control plane, or it is not yet made. Only if it `may_repair` does the
    /// broker let itself in to a cluster that refuses it.
    pub async fn recorded(
        &self,
        cluster: &Cluster,
        may_repair: bool,
        patience: Duration,
    ) -> Result<Option<Recorded>, AccessError> {
        let reach = Reach::new(self, cluster, patience);
        let Some(control_plane) = reach.cluster(may_repair).await? else {
            return Ok(None);
        };
        let kube = Kube::new(&reach.scope, control_plane);
        let found = reach.persist(|| eks_cluster::find_ours(&reach.scope)).await?;
        let mut record = None;
        let mut resources = None;
        if let Some(stamp) = found.as_ref().and_then(Stamp::of) {
            let read = reach.persist(|| read(&kube, &stamp)).await?;
            let protection = found.as_ref().and_then(record_stamp::protection);
            record = Some((read.with_protection(protection), stamp.receipt()));
            if may_repair {
                let cx = StepContext::outside_a_run(self.scope(cluster), Vec::new());
                resources = Some(reach.persist(|| guards::note_of_resources(&cx)).await?);
            }
        }
        let tokens = reach.persist(|| bind::tokens(&kube)).await?;
        Ok(Some(Recorded { record, tokens, resources }))
    }

    /// Something of this cluster that is in AWS. Unless `thorough`, only if its control plane is.
    pub async fn trace_by_name(&self, cluster: Cluster, thorough: bool) -> Result<Option<Trace>> {
        let cx = StepContext::outside_a_run(self.scope(&cluster), Vec::new());
        identity::verify_location(&cx).await?;
        let control_plane = eks_cluster::find(&cx).await?;
        let mut resource = None;
        if thorough || control_plane.is_some() {
            resource = guards::anything_left(&cx).await?;
        }
        if thorough && resource.is_none() {
            resource = zone::ours(&cx).await?.first().map(|zone| format!("the zone {}", zone.name));
        }
        Ok(resource.map(|resource| Trace { cluster, resource }))
    }

    /// A cluster from a warm pool has a name of its own. The deployment's delegations show it, and
    /// until its deletion has ended so does its role, among those of all other deployments.
    async fn names_of_clusters(&self, thorough: bool) -> Result<Vec<String>> {
        let Environment { aws, parent_aws, settings, .. } = &*self.0;
        if thorough {
            let roles = iam_role::names(aws).await?.into_iter();
            return Ok(roles
                .filter_map(|role| Some(role.strip_suffix("-cluster")?.to_owned()))
                .collect());
        }
        let account_id = settings.accounts.id_of(&aws.account_name);
        let all =
            delegation::of_deployment(parent_aws, &settings.parent_zone, &settings.deployment)
                .await?;
        let own = all.into_iter().filter(|it| it.account_id.as_deref() == account_id);
        Ok(own.map(|it| it.cluster).collect())
    }

    /// Fails if a search of all the broker's locations would still miss some of its clusters.
    pub async fn check_no_account_is_unlisted(&self) -> Result<()> {
        let Environment { parent_aws, settings, .. } = &*self.0;
        let all =
            delegation::of_deployment(parent_aws, &settings.parent_zone, &settings.deployment)
                .await?;
        match delegation::unlisted_accounts(&all, &settings.accounts).pop() {
            Some((_, why)) => Err(StepError::needs_operator(why)),
            None => Ok(()),
        }
    }

    /// A control plane that has this label, and is not among those `held`. Unless `thorough`, only
    /// if it still has its domain.
    pub async fn trace_by_label(
        &self,
        (key, value): (&str, &str),
        held: &[String],
        thorough: bool,
    ) -> Result<Option<Trace>> {
        for name in self.names_of_clusters(thorough).await? {
            if !is_cluster_name(&name) || held.contains(&name) {
                continue;
            }
            let cluster = Cluster { name, ..self.cluster_for("") };
            let found = eks_cluster::find(&self.scope(&cluster)).await?;
            if found.is_some_and(|it| it.tags().tag(key) == Some(&tag_value(value)))
                && let Some(trace) = self.trace_by_name(cluster, false).await?
            {
                return Ok(Some(trace));
            }
        }
        Ok(None)
    }
}
