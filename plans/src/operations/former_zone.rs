//! The zone, key and certificate that a warm cluster had before its team chose a subdomain.
//!
//! Taking a signed zone down safely takes minutes, so the create leaves that to a later operation.

use std::collections::HashSet;

use eks_broker_engine::Stopped;

use super::graphs;
use super::provisioner::{Provisioner, Run};
use crate::aws::{KeyKind, kms_key};
use crate::components::dns::{key_aliases, zone};
use crate::components::ingress::certificate;
use crate::scope::{Observed, Result, Seen, StepContext};

impl Provisioner {
    /// Removes what served `subdomain`, and nothing else.
    pub async fn retire_zone(&self, run: Run, subdomain: &str) -> Result<String, Stopped> {
        let options = self.revision_options(&run, self.unattended_limit()).await?;
        run.walk(&graphs::retire_zone(subdomain), self.scope(&run.cluster), options).await?;
        let domain = format!("{subdomain}.{}", run.cluster.parent_zone);
        Ok(format!("{domain}, the cluster's name in its warm pool, is deleted."))
    }
}

pub(super) async fn keep(cx: StepContext, subdomain: String) -> Observed<()> {
    names(&cx, &subdomain).await?.iter().for_each(|name| cx.keep_named(name));
    Ok(Seen::InSync(()))
}

pub(super) async fn keep_all_else(cx: StepContext, subdomain: String) -> Observed<()> {
    cx.kept.keep_all_but(names(&cx, &subdomain).await?);
    Ok(Seen::InSync(()))
}

/// As the steps of cleanup ask about them.
async fn names(cx: &StepContext, subdomain: &str) -> Result<HashSet<String>> {
    let domain = format!("{subdomain}.{}", cx.cluster.parent_zone);
    let certificates = certificate::find(cx, |name, _| name == domain).await?;
    let mut names =
        HashSet::from_iter(certificates.into_iter().filter_map(|it| it.certificate_arn));
    names.extend(zone::ours_named(cx, &domain).await?.into_iter().map(|zone| zone.id));
    for entry in kms_key::aliases(cx, KeyKind::Dnssec).await?.items {
        let Some(zone_id) = entry.alias_name().and_then(|it| key_aliases::zone_of(cx, it)) else {
            continue;
        };
        // An earlier try, or an update, may have deleted the zone before its key.
        if names.contains(zone_id) || zone::describe(cx, zone_id).await?.is_none() {
            names.extend(entry.alias_name.into_iter().chain(entry.target_key_id));
        }
    }
    names.insert(domain);
    Ok(names)
}
