//! The checks that must pass before anything is changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, IpFamily, NodePool};
use eks_broker_engine::{Given, Handle};

use super::ownership::guards;
use super::provisioner::Ledger;
use super::update::Revision;
use super::{data_loss, takeover};
use crate::aws::availability::{self, Machines};
use crate::aws::identity::{self, Identity};
use crate::components::compute::custom_ami::{self, Disks};
use crate::components::compute::{fargate_profile, nitro, pod_capacity, vcpu_quota};
use crate::components::control_plane::access_entry::Admin;
use crate::components::control_plane::{addon_offer, admin_access, cluster, version};
use crate::components::dns::parent::{self, Parent};
use crate::components::dns::{delegation, gate};
use crate::components::extras::plan_addon;
use crate::components::network::{self, Ground};
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::Preflight;

pub(crate) const HOME: &str = "the broker must be where the cluster is";

pub(crate) struct Checked {
    pub parent: Handle<Parent>,
    pub version: Handle<String>,
    pub machines: Handle<Machines>,
    pub ground: Ground,
    pub admins: Option<Handle<Vec<Admin>>>,
    /// By the name of the pool.
    pub own_images: BTreeMap<Option<String>, Handle<Disks>>,
}

pub(crate) fn add(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
    ledger: Arc<dyn Ledger>,
) -> Checked {
    let subdomain = Given(spec.subdomain.clone());
    let parent = g
        .step(Preflight, "parent-zone", (), parent::find_signed)
        .after([identity.id], HOME)
        .handle();
    g.step(Preflight, "parent-chain", (), gate::parent_is_secure)
        .after([parent.id], "Route 53 explains an unsigned parent best");
    if revision.is_none() {
        g.step(Preflight, "caa", (), gate::amazon_may_issue)
            .after([parent.id], "Route 53 explains a missing parent best");
    }
    g.step(
        Preflight,
        "subdomain",
        (&parent, subdomain),
        delegation::check_free,
    );
    let existing = g
        .step(Preflight, "cluster-name", (), cluster::check_name)
        .after([identity.id], HOME)
        .handle();
    let owned = g.step(Preflight, "ownership", &existing, guards::before_a_build);
    let owned = owned.id();
    if revision.is_none() {
        let inputs = (&existing, Given(Arc::new(spec.clone())));
        g.step(Preflight, "takeover", inputs, takeover::check)
            .after([owned], "what has lost its tags would look absent");
    }
    let (version, machines) = add_offers(g, spec, identity, revision.is_none());
    let ground = network::check(g, spec, &machines);
    let inputs = (Given(Arc::new(spec.clone())), &machines);
    g.step(Preflight, "vcpu-quota", inputs, vcpu_quota::check);
    let admins = (!spec.admin_principals.is_empty()).then(|| {
        let inputs = (identity, Given(spec.admin_principals.clone()));
        g.step(Preflight, "admin-principals", inputs, admin_access::look_up)
            .handle()
    });
    let own_images = own_images(g, revision, spec, &version);
    if revision.is_some() {
        let inputs = (Given(Arc::new(spec.clone())), &machines);
        g.step(Preflight, "data-loss", inputs, data_loss::check)
            .after([owned], "what has lost its tags would look absent");
    }
    crate::components::tenancy::isolation_steps::preflight(g, revision, spec, identity);
    crate::components::tenancy::workload_steps::preflight(g, spec, identity, &version);
    let checks = g.ends();
    g.step(
        Preflight,
        "account",
        (identity, Given(ledger)),
        identity::pin,
    )
    .after(checks, "until it is stored, nothing needs deleting");
    Checked {
        parent,
        version,
        machines,
        ground,
        admins,
        own_images,
    }
}

/// Whether the region offers all that the spec asks for. Gives the Kubernetes version to have.
pub(crate) fn add_offers(
    g: &mut Steps,
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
    is_new: bool,
) -> (Handle<String>, Handle<Machines>) {
    let (pools, whole) = (spec.compute.pools(), || Given(Arc::new(spec.clone())));
    let wanted = (
        Given(spec.kubernetes_version),
        Given(spec.minimum_kubernetes_version),
    );
    let version = g
        .step(Preflight, "kubernetes-version", wanted, version::choose)
        .after([identity.id], HOME)
        .handle();
    if spec.ip_family == IpFamily::Ipv6 && !pools.is_empty() {
        let types = pools.iter().flat_map(|pool| pool.instance_types.clone());
        g.step(Preflight, "nitro", Given(types.collect()), nitro::check)
            .after([identity.id], HOME);
    }
    let machines = g
        .step(
            Preflight,
            "availability",
            Given(pools.clone()),
            availability::survey,
        )
        .after([identity.id], HOME)
        .handle();
    if !pools.is_empty() {
        g.step(
            Preflight,
            "pod-room",
            (whole(), &machines),
            pod_capacity::check,
        );
    } else if is_new {
        g.step(Preflight, "fargate", (), fargate_profile::check_offered)
            .after([identity.id], HOME);
    }
    g.step(
        Preflight,
        "built-in-addons",
        (whole(), &version),
        addon_offer::check,
    );
    if spec.secrets_store || !spec.additions.addons.is_empty() {
        g.step(
            Preflight,
            "addon-offers",
            (whole(), &version),
            plan_addon::check,
        );
    }
    (version, machines)
}

/// The one pool of a plan without `node_pools` has no name to add.
pub(crate) fn step_name(step: &str, pool: &NodePool) -> String {
    (pool.name.as_ref()).map_or(step.to_owned(), |name| format!("{step}:{name}"))
}

fn own_images(
    g: &mut Steps,
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    version: &Handle<String>,
) -> BTreeMap<Option<String>, Handle<Disks>> {
    let has_one = |spec: &ClusterSpec| spec.compute.pools().iter().any(|p| p.own_image.is_some());
    if revision.is_some_and(|r| r.changes_versions(spec) && (has_one(&r.from) || has_one(spec))) {
        g.step(
            Preflight,
            "node-versions",
            version,
            custom_ami::check_upgrade,
        );
    }
    let checks = spec.compute.pools().into_iter().filter_map(|pool| {
        let inputs = (Given(pool.clone()), Given(pool.own_image.clone()?), version);
        let name = step_name("node-image", &pool);
        let disks = g.step(Preflight, &name, inputs, custom_ami::check).handle();
        Some((pool.name, disks))
    });
    checks.collect()
}
