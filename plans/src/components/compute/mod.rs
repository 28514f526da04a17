//! Where pods run, and the add-ons that every pod relies on.

pub(crate) mod addons;
pub(crate) mod autoscaler;
pub(crate) mod compute_access;
pub(crate) mod controller_steps;
pub(crate) mod custom_ami;
pub(crate) mod fargate_profile;
pub(crate) mod fluent_bit;
pub(crate) mod inventory;
pub(crate) mod launch_template;
pub(crate) mod log_router;
pub(crate) mod nitro;
pub(crate) mod node_group;
pub(crate) mod node_group_config;
pub(crate) mod ownership;
pub(crate) mod permissions;
pub(crate) mod stranded_pods;
pub(crate) mod user_data;
pub(crate) mod vcpu_quota;

use std::collections::BTreeMap;
use std::time::Duration;

use eks_broker_catalog::{Compute, IpFamily, NodePool, Safeguard};
use eks_broker_engine::{Added, Given, Handle, Inputs, PreviewFallback, StepId};
use futures::TryFutureExt;

use self::custom_ami::Disks;
use crate::aws::iam_role::{self, RoleArn};
use crate::components::kube::addon_workloads;
use crate::components::kube::base::Base;
use crate::scope::Stage::{Aws, K8s};
use crate::scope::{ClusterScope, Observed, Seen, StepContext, Steps};

pub(crate) const PODS: &str = "its pods need somewhere to run";
const NOT_UPDATING: &str = "EKS refuses compute while the cluster is updating";

/// The disks of each pool that has an AMI of its own, by the name of the pool.
pub(crate) type CustomImages = BTreeMap<Option<String>, Handle<Disks>>;

pub(crate) struct Pods {
    /// After this step a pod may be made.
    pub can_run: StepId,
    /// A pod that is made sooner simply waits for a node. On Fargate it would never be placed.
    can_wait: bool,
    /// Fargate has none.
    pub node_role: Option<Handle<RoleArn>>,
}

/// Not for an add-on: EKS has been reported to call one that came before its nodes `DEGRADED` for
/// a quarter of an hour.
pub(crate) trait NeedsPods {
    fn needs(self, pods: &Pods) -> Self;
}

impl<O> NeedsPods for Added<'_, ClusterScope, O> {
    fn needs(self, pods: &Pods) -> Self {
        match pods.can_wait {
            true => self.head_start_on(pods.can_run, PODS),
            false => self.after([pods.can_run], PODS),
        }
    }
}

/// In a cluster that `is_new`, no pod is yet running that could lose its place.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    images: &CustomImages,
    addon_deployments: &'static [&'static str],
    is_new: bool,
) -> Pods {
    let pods = match &base.spec.compute {
        Compute::Fargate => Pods {
            can_run: fargate(g, base),
            can_wait: false,
            node_role: None,
        },
        _ => managed_nodes(g, base, images, is_new),
    };
    let scaled = (!is_new).then(|| {
        g.step(
            K8s,
            "addon-replicas",
            (&base.kube, Given(addon_deployments)),
            addon_workloads::keep_running,
        )
        .preview_fallback(PreviewFallback::Idle)
        .id()
    });
    g.step(
        Aws,
        "coredns",
        (&base.cluster, base.spec()),
        addons::coredns,
    )
    .after([pods.can_run], PODS)
    .after(scaled, "EKS leaves its number of pods alone")
    .deadline(Duration::from_mins(20));
    let inputs = (&base.cluster, base.spec());
    g.step(Aws, "metrics-server", inputs, addons::metrics_server)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    pods
}

fn fargate(g: &mut Steps, base: &Base) -> StepId {
    let Base {
        identity,
        workload_logs,
        subnets,
        kube,
        ..
    } = base;
    let role = g
        .step(
            Aws,
            "fargate-role",
            (identity, workload_logs),
            |cx, (id, logs)| {
                let role = fargate_profile::role(&cx, &id, &logs);
                iam_role::ensure(cx, role)
            },
        )
        .handle();
    let access = g
        .step(Aws, "fargate-access", &role, compute_access::for_fargate)
        .after([base.cluster.id], "it is part of the cluster")
        .id();
    let profile = g
        .step(
            Aws,
            "fargate-profile",
            // In an existing VPC a preview knows all else before there is a cluster to look in.
            ((&role, subnets), &base.cluster),
            |cx, (inputs, _)| fargate_profile::ensure(cx, inputs),
        )
        .preview_fallback(PreviewFallback::Replaces)
        .after([access], "pods join by it")
        .after([base.settled], NOT_UPDATING)
        .after([base.private_routes], "pods pull images")
        .deadline(Duration::from_mins(35))
        .id();
    let router = g
        .step(K8s, "log-router", (kube, workload_logs), log_router::ensure)
        .id();
    let proxy = base.spec.has(Safeguard::KubeProxy).then(|| {
        g.step(Aws, "kube-proxy", &base.cluster, addons::kube_proxy)
            .deadline(Duration::from_mins(20))
            .id()
    });
    g.step(K8s, "stranded-pods", kube, stranded_pods::replace)
        .after(proxy, "pods reach Services by it")
        .preview_fallback(PreviewFallback::Idle)
        .after([profile, router], "a pod picks them up only as it is made")
        .id()
}

fn managed_nodes(g: &mut Steps, base: &Base, images: &CustomImages, is_new: bool) -> Pods {
    let Base {
        identity,
        issuer,
        cluster,
        subnets,
        machines,
        ..
    } = base;
    let inputs = (identity, issuer, Given(base.spec.ip_family));
    let cni_role = g
        .step(Aws, "cni-role", inputs, |cx, (id, issuer, family)| {
            let role = addons::cni_role(&id, &cx.aws.region, &issuer, family);
            iam_role::ensure(cx, role)
        })
        .handle();
    // With IPv6, a new group's limit of pods follows from how the CNI is set up by then.
    let overlap = is_new && base.spec.ip_family == IpFamily::Ipv4;
    let inputs = || (cluster, &cni_role, base.spec());
    let cni = add_before_nodes(g, "vpc-cni", inputs, addons::cni, overlap);
    let proxy = add_before_nodes(g, "kube-proxy", || cluster, addons::kube_proxy, overlap);
    let role = g
        .step(Aws, "node-role", identity, |cx, id| {
            iam_role::ensure(cx, node_group::role(&id))
        })
        .handle();
    let access = g
        .step(Aws, "node-access", &role, compute_access::for_nodes)
        .after([cluster.id], "it is part of the cluster")
        .id();
    let mut add_pool = |pool: &NodePool| {
        let own = images.get(&pool.name).map(|disks| (disks, cluster));
        let name = step_name("launch-template", pool);
        let inputs = (Given(pool.clone()), own);
        let template = g.step(Aws, &name, inputs, launch_template::ensure).handle();
        let name = step_name("node-group", pool);
        let inputs = (
            &role,
            subnets,
            &template,
            machines,
            Given(pool.clone()),
            base.spec(),
        );
        g.step(Aws, &name, (inputs, cluster), |cx, (inputs, _)| {
            node_group::ensure(cx, inputs)
        })
        .preview_fallback(PreviewFallback::Replaces)
        .after([cni, proxy], "a node is not ready without them")
        .after([access], "nodes join by it")
        .after([base.settled], NOT_UPDATING)
        .after([base.private_routes], "nodes pull images")
        .deadline(Duration::from_mins(35))
        .id()
    };
    let awaited = node_group::for_system_pods(&base.spec.compute);
    let mut for_system_pods = None;
    for pool in base.spec.compute.pools() {
        let group = add_pool(&pool);
        if awaited.as_ref() == Some(&pool) {
            for_system_pods = Some(group);
        }
    }
    let pods = Pods {
        can_run: for_system_pods.unwrap_or(access),
        can_wait: is_new,
        node_role: Some(role),
    };
    g.step(Aws, "node-monitoring", cluster, addons::node_monitoring)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    pods
}

/// Returns the step that node groups wait for. A first node boots for longer than the add-on
/// takes, so with `overlap` that step only asks for it, and another sees it through.
fn add_before_nodes<I: Inputs, F: Future<Output = Observed<()>> + Send + 'static>(
    g: &mut Steps,
    name: &str,
    inputs: impl Fn() -> I,
    ensure: impl Fn(StepContext, I::Value) -> F + Copy + Send + Sync + 'static,
    overlap: bool,
) -> StepId {
    if !overlap {
        return g
            .step(Aws, name, inputs(), ensure)
            .deadline(Duration::from_mins(20))
            .id();
    }
    let ask = move |cx, inputs| ensure(cx, inputs).map_ok(Seen::once_begun);
    let asked = g.step(Aws, name, inputs(), ask).id();
    g.step(Aws, &format!("{name}-active"), inputs(), ensure)
        .after([asked], "it sees that through")
        .preview_fallback(PreviewFallback::Idle)
        .deadline(Duration::from_mins(20));
    asked
}

/// The one pool of a plan without `node_pools` has no name to add.
pub(crate) fn step_name(step: &str, pool: &NodePool) -> String {
    pool.name
        .as_ref()
        .map_or(step.to_owned(), |name| format!("{step}:{name}"))
}
