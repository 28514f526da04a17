//! Refusing an update that would take a tenant's data with it.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use kube::Client;

use super::namespace_contents::is_empty;
use crate::aws::{Machines, eks_cluster};
use crate::components;
use crate::components::ebs::volume_zones;
use crate::components::kube::Kube;
use crate::components::kube::namespaces::dropped_by;
use crate::scope::{Observed, Result, Seen, StepContext, StepError};

/// In preflight. An update that drops nothing needs no API, as it may be what opens the API again.
pub(crate) async fn check(
    cx: StepContext,
    (spec, machines): (Arc<ClusterSpec>, Machines),
) -> Observed<()> {
    let nodes = volume_zones::outlook(&cx, &spec, &machines).await?;
    let drops = cx.had(|old| {
        !old.namespaces.is_subset(&spec.namespaces) || components::may_drop_data(old, &spec)
    });
    if nodes.is_none() && !drops {
        return Ok(Seen::InSync(()));
    }
    let checked = async {
        let cluster = eks_cluster::require(&cx).await?;
        let client = Kube::new(&cx, cluster.try_into()?).client().await?;
        if let Some(nodes) = &nodes {
            nodes.check(&client).await?;
        }
        nothing_dropped_is_used(&cx, &client, &spec).await
    };
    checked.await.map(Seen::InSync).map_err(|error| {
        if error.is_transient() {
            StepError::not_yet(format!("what the update drops cannot be checked for use: {error}"))
        } else {
            error
        }
    })
}

/// Right before anything is removed: a tenant may have begun to use it since preflight, or an
/// update that failed may have added it.
pub(crate) async fn check_again(
    cx: StepContext,
    (kube, spec, machines): (Kube, Arc<ClusterSpec>, Machines),
) -> Observed<()> {
    let client = kube.client().await?;
    if let Some(nodes) = volume_zones::outlook(&cx, &spec, &machines).await? {
        nodes.check(&client).await?;
    }
    nothing_dropped_is_used(&cx, &client, &spec).await.map(Seen::InSync)
}

async fn nothing_dropped_is_used(
    cx: &StepContext,
    client: &Client,
    spec: &ClusterSpec,
) -> Result<()> {
    for name in dropped_by(client, spec).await? {
        is_empty(client, &name).await?;
    }
    components::check_dropped_data(cx, client, spec).await
}
