//! Keeping a cluster's record up to date.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_eks::types::Cluster;
use eks_broker_catalog::read_whole;
use eks_broker_engine::{Attempt, Journal, JournalError, Stopped};
use flate2::Compression;
use flate2::read::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};

use super::reading::whole_json;
use super::{KEY, PREFIX};
use crate::aws::eks_cluster;
use crate::components::control_plane::Stamp;
use crate::components::control_plane::record_stamp::{self, STALE};
use crate::components::kube::Kube;
use crate::components::kube::namespaces::BINDINGS;
use crate::components::kube::objects::FIELD_MANAGER;
use crate::components::kube::parts::named_in;
use crate::operations::provisioner::{Provisioner, Run};
use crate::operations::{bind, graphs};
use crate::scope::record::{ClusterRecord, digest_of};
use crate::scope::{
    Change, ClusterJournal, Observed, Present, Progress, Result, Seen, Stage, StepContext,
    StepError, Steps, Target,
};

/// The same for each of its changes, so that a preview shows them as one.
const ACTIVITY: &str = "writing the cluster's record";
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) async fn ensure(cx: StepContext, kube: Kube) -> Observed<()> {
    let Some(record) = &cx.record else {
        return Ok(Seen::InSync(()));
    };
    let client = kube.client().await?;
    let maps = Api::<ConfigMap>::namespaced(client.clone(), BINDINGS);
    let mut written = maps.list(&ListParams::default()).await?.items;
    written.retain(|map| map.name_any().starts_with(PREFIX));

    // By its meaning, since a later release may write the same record with more fields.
    let standing = written
        .iter()
        .filter_map(whole_json)
        .find(|json| read_whole::<ClusterRecord>(json).is_ok_and(|its| its == *record));
    let digest = digest_of(&standing.clone().unwrap_or_else(|| record.json()));
    let name = format!("{PREFIX}{digest}");
    let mut changes = Vec::new();
    if standing.is_none() {
        let write = write(maps.clone(), name.clone(), record.json());
        changes.push(Change::update(format!("write {digest}"), ACTIVITY, write));
    }
    let cluster = eks_cluster::find_ours(&cx).await?.present("the cluster")?;
    let is_protected = record.spec.deletion_protection;
    let is_stamped =
        Stamp::of(&cluster).is_some_and(|it| it.digest() == digest && it.is_known(&cx));
    if !is_stamped || record_stamp::is_protected(&cluster) != is_protected {
        changes.push(stamping(&cx, cluster, &digest, is_protected));
    }
    // An earlier record goes only once no tag names it.
    if changes.is_empty() {
        for earlier in written.iter().map(ResourceExt::name_any).filter(|it| *it != name) {
            let maps = maps.clone();
            let key = format!("supersede {earlier}");
            let delete = async move { maps.delete(&earlier, &DeleteParams::default()).await };
            changes.push(Change::update(key, ACTIVITY, delete));
        }
    }
    changes.extend(bind::missing_records(client, &cx.bindings, ACTIVITY).await?);
    Seen::after(changes, ())
}

/// Through EKS alone. The stamp goes on naming the record that the cluster has.
pub(crate) async fn ensure_protection(cx: StepContext, (): ()) -> Observed<()> {
    let (Some(record), Some(cluster)) = (&cx.record, eks_cluster::find_ours(&cx).await?) else {
        return Ok(Seen::InSync(()));
    };
    let is_protected = record.spec.deletion_protection;
    if record_stamp::is_protected(&cluster) == is_protected {
        return Ok(Seen::InSync(()));
    }
    let digest = Stamp::of(&cluster).map_or_else(|| record.digest(), |it| it.digest().to_owned());
    Seen::needs(stamping(&cx, cluster, &digest, is_protected))
}

fn stamping(cx: &StepContext, cluster: Cluster, digest: &str, is_protected: bool) -> Change {
    let stamp = Stamp::new(digest, cx.requested_at());
    let tags = stamp.tags(cx.inherited_tags(), is_protected);
    let call = cx.aws.write.eks.tag_resource().set_tags(tags.map()).set_resource_arn(cluster.arn);
    Change::update(stamp.key(), ACTIVITY, call.send())
}

/// A plan's objects can fill most of what a ConfigMap holds, and a spec has them twice.
async fn write(maps: Api<ConfigMap>, name: String, json: String) -> Result<()> {
    let mut packed = Vec::new();
    let packing = GzEncoder::new(json.as_bytes(), Compression::default()).read_to_end(&mut packed);
    packing.map_err(|error| StepError::fatal(format!("the record was not packed: {error}")))?;
    let map = ConfigMap {
        metadata: named_in(BINDINGS, &name),
        binary_data: Some([(KEY.to_owned(), ByteString(packed))].into()),
        ..ConfigMap::default()
    };
    let params = PatchParams::apply(FIELD_MANAGER).force();
    maps.patch(&name, &params, &Patch::Apply(map)).await?;
    Ok(())
}

impl Provisioner {
    /// For an operation that has no other need of the cluster, and so must not wait for it. False
    /// if that leaves the record out of date. It fails only if the database is out of date.
    pub async fn write_record(&self, run: &Run, target: &Target) -> Result<bool, Stopped> {
        let scope = self.scope(&run.cluster).aiming_at(target);
        let cx = StepContext::outside_a_run(scope, run.journal.attempts().await?);
        let found = tokio::time::timeout(PATIENCE, eks_cluster::find_ours(&cx)).await;
        let cluster = match found {
            Ok(Ok(Some(cluster))) => cluster,
            Ok(Ok(None)) => return Ok(true),
            Ok(Err(_)) | Err(_) => return Ok(cx.record.is_none()),
        };
        if record_stamp::is_unknown(&cx, &cluster) {
            return Err(Stopped::Failed(format!("The update was refused: {STALE}")));
        }
        if cx.record.is_none() || self.try_briefly(graphs::record(), run, target).await? {
            return Ok(true);
        }
        let protection = graphs::record_protection();
        self.try_briefly(protection, run, target).await?;
        Ok(false)
    }

    /// Whether the steps finished.
    async fn try_briefly(&self, steps: Steps, run: &Run, target: &Target) -> Result<bool, Stopped> {
        let scope = Arc::new(self.scope(&run.cluster).aiming_at(target));
        let journal = Arc::new(Unreported(run.journal.clone()));
        let running = steps.run(scope, journal, self.run_options(run.requested_at, false));
        match tokio::time::timeout(PATIENCE, running).await {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(lost @ Stopped::Journal(_))) => return Err(lost),
            Ok(Err(why)) => tracing::warn!(%why, "the cluster's record is out of date"),
            Err(_) => tracing::warn!("the cluster did not answer, so its record is out of date"),
        }
        Ok(false)
    }
}

/// An update with progress counts as one that has run the whole build.
struct Unreported(Arc<dyn ClusterJournal>);

#[async_trait]
impl Journal<Stage> for Unreported {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        self.0.attempts().await
    }

    async fn record(&self, attempt: &Attempt) -> Result<(), JournalError> {
        self.0.record(attempt).await
    }

    async fn report(&self, _: &Progress) -> Result<(), JournalError> {
        Ok(())
    }
}
