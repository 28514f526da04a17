//! Which graphs make up each operation.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, Safeguard};
use eks_broker_engine::{Added, Given, Handle};
use futures::FutureExt;

use super::build::build;
use super::cleanup::{cleanup, cleanup_of_a_zone, prune};
use super::ownership::guards;
use super::{backups, former_zone, preflight, record, settling, upgrade};
use crate::aws::identity::{self, SAME_LOCATION};
use crate::aws::{Identity, tagging};
use crate::components::backups::on_demand::{self, Order};
use crate::components::backups::retention::{self, Needs};
use crate::components::backups::{BackupSource, JOB_DEADLINE};
use crate::components::compute::PODS;
use crate::components::control_plane::{access_entry, cluster, cluster_config, record_stamp};
use crate::components::dns::{gate, key_roll, probe};
use crate::components::ingress::target_group;
use crate::components::kube::{Kube, connection, workloads};
use crate::components::tenancy::ungrouped_pods;
use crate::components::{self, hibernation, restore};
use crate::scope::{
    BackupKind, ClusterJournal, ClusterScope, Intent, Revision, Stage, Steps, step_names,
};

const KEPT: &str = "what is kept must be known first";

/// A provision, or with a `revision` an update, upgrade or repair. With a hibernated `spec` it
/// passes over whatever needs pods, and removes nothing.
pub(crate) fn converge(
    revision: Option<&Revision>,
    spec: &ClusterSpec,
    journal: Arc<dyn ClusterJournal>,
) -> Steps {
    let mut g = Steps::new();
    g.before_making_again(|cx| guards::before_a_change(cx, ()).boxed());
    let spec = &Arc::new(spec.clone());
    let identity = add_identity(&mut g);
    let built = build(&mut g, revision, spec, &identity, journal.clone());
    if spec.hibernated {
        hibernation::add_stop(&mut g, &built.kube, spec);
        add_record(&mut g, &built.kube, spec);
        g.step(Stage::Verify, "chain-of-trust", Given(spec.clone()), gate::zone_is_secure);
        return g;
    }
    if let Some(by) = revision.filter(|by| backups::drops_data(by, spec)) {
        let source = BackupSource::of(&by.from);
        let order =
            Order { kind: BackupKind::Update, days: spec.final_backup_days, source, journal };
        let before = g.ends();
        add_backup(&mut g, "backup-before-loss", &identity, order)
            .after(before, "it is to be as late as it can");
    }
    if let Some(by) = revision.filter(|by| by.changes_domain(spec)) {
        g.step(Stage::Aws, "keep-former-zone", Given(by.from.subdomain.clone()), former_zone::keep);
    }
    let all_built = g.ends();

    match revision.map(|revision| revision.intent) {
        None => g.cleanup(|g| cleanup(g, &all_built, KEPT)),
        Some(Intent::Repair) => {}
        Some(Intent::Update | Intent::Upgrade) => g.cleanup(|g| {
            let pruned = prune(g, spec, &built, &all_built, KEPT);
            cleanup(g, &pruned, "what ran in the cluster used them");
        }),
    }
    // Removing a node group moves its pods, so they are looked at only afterwards.
    let settled = if revision.is_some() { g.ends() } else { all_built };
    if revision.is_some() {
        hibernation::add_resume(&mut g, &built.kube, settled.clone());
    }
    if spec.has(Safeguard::Record) {
        g.step(Stage::K8s, record_stamp::STEP, &built.kube, record::ensure)
            .after(settled.clone(), "it says what the cluster has become");
    }

    let workloads = g
        .step(Stage::Verify, "workloads", &built.kube, workloads::available)
        .after(settled, "all must be in place")
        .eager()
        .deadline(Duration::from_mins(20))
        .id();
    let targets = g
        .step(
            Stage::Verify,
            "targets",
            (&built.targets, &built.kube),
            target_group::each_has_a_healthy_target,
        )
        .after([workloads], "the ingress must run")
        .eager()
        .deadline(Duration::from_mins(15))
        .id();
    if spec.has(Safeguard::DnsProbe) {
        // Progress names the step with the longest deadline, and this one runs beside the build.
        let inputs = (&built.kube, &built.zone);
        g.step(Stage::Verify, probe::STEP, inputs, probe::published)
            .after([built.external_dns], "it writes the record")
            .eager()
            .deadline(Duration::from_mins(9));
    }
    let everything = g.ends().into_iter().filter(|id| *id != targets);
    g.step(Stage::Verify, "chain-of-trust", Given(spec.clone()), gate::zone_is_secure)
        .after([targets], "the verdict must be fresh")
        .after(everything, "a question asked before its record is in sync is cached as \"no\"");
    g
}

/// After all the steps so far.
fn add_record(g: &mut Steps, kube: &Handle<Kube>, spec: &ClusterSpec) {
    let before = g.ends();
    if spec.has(Safeguard::Record) {
        g.step(Stage::K8s, record_stamp::STEP, kube, record::ensure)
            .after(before, "it says what the cluster has become");
    }
}

pub(crate) fn hibernate(spec: &ClusterSpec) -> Steps {
    let mut g = ownership();
    let kube = add_connection(&mut g);
    g.step(Stage::K8s, "can-wake", &kube, hibernation::webhooks::check);
    // A plan's webhook may have to admit the record, so it comes while pods run.
    add_record(&mut g, &kube, spec);
    hibernation::add_stop(&mut g, &kube, spec);
    g
}

/// Before a revision of a hibernated cluster. One that its preflight refuses wakes nothing.
pub(crate) fn start_compute(
    revision: &Revision,
    spec: &ClusterSpec,
    journal: Arc<dyn ClusterJournal>,
) -> Steps {
    let mut g = Steps::new();
    let identity = add_identity(&mut g);
    preflight::add(&mut g, Some(revision), &Arc::new(spec.awake()), &identity, journal);
    let kube = add_connection(&mut g);
    hibernation::add_start(&mut g, &kube, &Arc::new(revision.from.clone()));
    g
}

pub(crate) fn wake(spec: &ClusterSpec) -> Steps {
    let mut g = ownership();
    let kube = add_connection(&mut g);
    hibernation::add_start(&mut g, &kube, &Arc::new(spec.clone()));
    let started = g.ends();
    let workloads = g
        .step(Stage::K8s, "workloads", &kube, workloads::available)
        .after(started, PODS)
        .deadline(Duration::from_mins(20))
        .id();
    hibernation::add_resume(&mut g, &kube, vec![workloads]);
    let groups = g.step(Stage::Aws, "target-groups", (), target_group::existing).handle();
    g.step(Stage::K8s, "targets", (&groups, &kube), target_group::each_has_a_healthy_target)
        .after([workloads], "the ingress must run")
        .deadline(Duration::from_mins(15));
    add_record(&mut g, &kube, spec);
    g
}

/// Gives the EKS cluster alone its labels.
pub(crate) fn label_cluster() -> Steps {
    let mut g = Steps::new();
    add_identity(&mut g);
    let looked = g.step(Stage::Aws, step_names::CONTROL_PLANE, (), cluster::check_labels).id();
    g.step(Stage::Aws, tagging::STEP, (), tagging::ensure)
        .after([looked], "it notes whether the tags are out of date");
    g
}

/// Tags what a dry run has found out of date.
pub(crate) fn tag() -> Steps {
    let mut g = Steps::new();
    add_identity(&mut g);
    g.step(Stage::Aws, tagging::STEP, (), tagging::ensure);
    g
}

/// For a dry run: what a provision verifies, on a cluster that was built.
pub(crate) fn serving(spec: &ClusterSpec) -> Steps {
    use Stage::{Aws, K8s};
    let mut g = Steps::new();
    add_identity(&mut g);
    let kube = add_connection(&mut g);
    g.step(K8s, "workloads", &kube, workloads::available);
    let groups = g.step(Aws, "target-groups", (), target_group::existing).handle();
    g.step(Aws, "targets", (&groups, &kube), target_group::each_has_a_healthy_target);
    let spec = Given(Arc::new(spec.clone()));
    g.step(Aws, "chain-of-trust", spec, gate::zone_is_secure);
    g
}

/// Whether a Fargate pod has escaped its security groups.
pub(crate) fn ungrouped_pods(spec: &ClusterSpec) -> Steps {
    let mut g = Steps::new();
    let cluster = g.step(Stage::Aws, step_names::CONTROL_PLANE, (), cluster::active).handle();
    let kube = g.step(Stage::K8s, "kubernetes-api", &cluster, connection::connect).handle();
    let inputs = (&kube, &cluster, Given(Arc::new(spec.clone())));
    g.step(Stage::K8s, ungrouped_pods::STEP, inputs, ungrouped_pods::look);
    g
}

/// Lets the broker back in to a cluster, through EKS alone.
pub(crate) fn repair_access() -> Steps {
    let mut g = Steps::new();
    let identity = add_identity(&mut g);
    g.step(Stage::Aws, "broker-access", &identity, access_entry::ensure);
    g.step(Stage::Aws, "broker-address", (), cluster_config::admit_broker);
    g
}

pub(crate) fn record() -> Steps {
    let mut g = Steps::new();
    add_identity(&mut g);
    let kube = add_connection(&mut g);
    g.step(Stage::K8s, record_stamp::STEP, &kube, record::ensure);
    g
}

/// What can be recorded while the Kubernetes API is down.
pub(crate) fn record_protection() -> Steps {
    let mut g = Steps::new();
    add_identity(&mut g);
    g.step(Stage::Aws, record_stamp::STEP, (), record::ensure_protection);
    g
}

/// A preflight of nothing but the proof that the cluster's resources are ours.
pub(crate) fn ownership() -> Steps {
    let mut g = Steps::new();
    let located = add_identity(&mut g).id;
    g.step(Stage::Preflight, step_names::OWNERSHIP, (), guards::before_a_change)
        .after([located], SAME_LOCATION);
    g
}

fn add_backup<'g>(
    g: &'g mut Steps,
    name: &'static str,
    identity: &Handle<Identity>,
    order: Order,
) -> Added<'g, ClusterScope, ()> {
    g.step(Stage::Aws, name, (identity, Given(order), Given(name)), on_demand::ensure)
        .deadline(JOB_DEADLINE)
}

/// One backup, beside whatever else runs on the cluster.
pub(crate) fn back_up(order: Order) -> Steps {
    let mut g = Steps::new();
    let identity = add_identity(&mut g);
    // A volume that has lost its tags would be passed over.
    g.step(Stage::Preflight, step_names::OWNERSHIP, (), guards::before_a_backup)
        .after([identity.id], SAME_LOCATION);
    add_backup(&mut g, "backup", &identity, order);
    g
}

/// What a deleted cluster's backups no longer need.
pub(crate) fn expire_backups(needs: Needs) -> Steps {
    let mut g = Steps::new();
    let needs = || Given(needs);
    let vault = g.step(Stage::Aws, "remove-backup-vault", needs(), retention::remove_vault).id();
    let rights = g
        .step(Stage::Aws, "remove-backup-role-and-key", needs(), retention::remove_role_and_key)
        .after([vault], "only an empty vault can go")
        .id();
    g.step(Stage::Aws, "remove-backup-bucket", needs(), retention::remove_bucket)
        .after([rights], "it is what leads to the rest");
    g
}

/// With no `last_backup`, as for a second cleanup, none is taken.
pub(crate) fn deprovision(last_backup: Option<Order>) -> Steps {
    let mut g = Steps::new();
    g.revisit_finished_steps();
    let identity = add_identity(&mut g);
    let located = identity.id;
    g.step(Stage::Preflight, step_names::OWNERSHIP, (), guards::before_a_deletion)
        .after([located], SAME_LOCATION);
    let settled = g.step(Stage::Aws, "settling", (), settling::wait).id();
    let mut start = g
        .step(Stage::Aws, "await-restore", (), restore::file_system::await_end)
        .after([settled], "a list may not yet show what was just made")
        .deadline(JOB_DEADLINE)
        .id();
    if let Some(order) = last_backup {
        start = add_backup(&mut g, step_names::LAST_BACKUP, &identity, order)
            .after([start], "it must see all that there is")
            .id();
    }
    cleanup(&mut g, &[start], "all must be seen, and saved");
    let all = g.ends();
    g.step(Stage::Verify, "nothing-left", (), guards::after_a_deletion)
        .after(all, "it looks for what they passed over");
    g
}

pub(crate) fn finish_domains(spec: &ClusterSpec) -> Steps {
    let mut g = ownership();
    let kube = add_connection(&mut g);
    components::add_hosts(&mut g, &kube, &Arc::new(spec.clone()), None);
    g
}

pub(crate) fn roll_key(spec: &ClusterSpec) -> Steps {
    let mut g = Steps::new();
    let identity = add_identity(&mut g);
    g.step(Stage::Preflight, step_names::OWNERSHIP, (), guards::before_a_change)
        .after([identity.id], SAME_LOCATION);
    key_roll::add(&mut g, &Arc::new(spec.clone()), &identity);
    g
}

pub(crate) fn retire_zone(subdomain: &str) -> Steps {
    let mut g = ownership();
    let subdomain = Given(subdomain.to_owned());
    let found = g.step(Stage::Aws, "find-former-zone", subdomain, former_zone::keep_all_else).id();
    g.cleanup(|g| cleanup_of_a_zone(g, found, KEPT));
    g
}

/// To a cluster that was built.
fn add_connection(g: &mut Steps) -> Handle<Kube> {
    let cluster = g.step(Stage::Aws, step_names::CONTROL_PLANE, (), cluster::active).handle();
    g.step(Stage::K8s, "kubernetes-api", &cluster, connection::connect).handle()
}

pub(crate) fn refresh_nodes() -> Steps {
    let mut g = ownership();
    g.step(Stage::Aws, "node-images", (), upgrade::nodes::refresh)
        .deadline(Duration::from_mins(upgrade::MINUTES));
    g
}

/// Every operation starts by making sure that the broker is where the cluster is.
fn add_identity(g: &mut Steps) -> Handle<Identity> {
    g.step(Stage::Preflight, step_names::IDENTITY, (), identity::check).handle()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use eks_broker_catalog::{Catalog, Parameters, ProvisionContext};

    use super::*;
    use eks_broker_engine::NullJournal;

    fn last_backup() -> Order {
        let journal = Arc::new(NullJournal::default());
        Order { kind: BackupKind::Final, days: 30, source: BackupSource::default(), journal }
    }

    #[test]
    fn each_plans_graph_is_as_reviewed() {
        let context = ProvisionContext {
            instance_id: "team",
            parent_zone: "example.gov",
            egress_cidrs: &BTreeSet::new(),
        };
        for plan in &Catalog::built_in().unwrap().services()[0].plans {
            let spec = plan.resolve(&Parameters::new(), &context).unwrap();
            insta::assert_snapshot!(
                &*plan.name,
                converge(None, &spec, Arc::new(NullJournal::default()))
            );
        }
    }

    /// Attempts are filed under these names, so a name may be added here but never changed.
    #[test]
    fn every_step_keeps_its_name() {
        let context = ProvisionContext {
            instance_id: "team",
            parent_zone: "example.gov",
            egress_cidrs: &BTreeSet::new(),
        };
        let pak = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/every-step/manifest.yml");
        let journal = Arc::new(NullJournal::default());
        let mut graphs = vec![
            label_cluster(),
            repair_access(),
            record(),
            record_protection(),
            deprovision(Some(last_backup())),
            back_up(last_backup()),
            expire_backups(Needs { bucket: false, vault: false, key: false }),
            refresh_nodes(),
            retire_zone("former"),
        ];
        for plan in &Catalog::load(&pak).unwrap().services()[0].plans {
            let spec = plan.resolve(&Parameters::new(), &context).unwrap();
            graphs.extend([
                converge(None, &spec, journal.clone()),
                serving(&spec),
                roll_key(&spec),
                hibernate(&spec),
                wake(&spec),
                finish_domains(&spec),
            ]);
            let restored = ClusterSpec { restore_from: Some("old".into()), ..spec.clone() };
            graphs.push(converge(None, &restored, journal.clone()));
            for intent in [Intent::Update, Intent::Upgrade, Intent::Repair] {
                let mut from = ClusterSpec { safeguards: BTreeSet::new(), ..spec.clone() };
                from.egress_firewall = None;
                from.subdomain = "former".into();
                from.namespaces.insert("dropped".into());
                let revision = Revision { from, intent, set_node_count: false };
                graphs.push(converge(Some(&revision), &spec, journal.clone()));
            }
        }
        let names: BTreeSet<_> = graphs.iter().flat_map(Steps::names).collect();
        insta::assert_snapshot!("step-names", itertools::join(names, "\n"));
    }

    #[test]
    fn the_deprovision_graph_is_as_reviewed() {
        insta::assert_snapshot!("deprovision", deprovision(Some(last_backup())));
    }
}
