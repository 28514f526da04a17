//! What a plan gives to tenants' pods, and what it holds them to.

use std::collections::BTreeMap;

use eks_broker_catalog::{ClusterSpec, References, WorkloadIdentity};
use eks_broker_engine::{Given, Handle, StepId};

use super::{google_identity, pod_sizes, registries, workload_accounts, workload_role};
use crate::aws::{Identity, RoleArn, iam_role};
use crate::components::kube::{ApiVersion, Base, Object, add_objects, objects};
use crate::scope::Stage::{Aws, K8s, Preflight};
use crate::scope::{Present, Seen, StepError, Steps};

/// By namespace and service account. Only those of tenants' namespaces have their accounts yet.
pub(crate) type Roles = BTreeMap<(String, String), Handle<RoleArn>>;

pub(crate) fn preflight(
    g: &mut Steps,
    spec: &ClusterSpec,
    identity: &Handle<Identity>,
    version: &Handle<String>,
) {
    if spec.mutates_pods() {
        let inputs = (version, Given(spec.clone()));
        g.step(Preflight, "mutating-policies", inputs, |_, (version, spec)| async move {
            let version = version.parse().ok().present("a readable version")?;
            spec.check_mutation_on(version).map_err(StepError::fatal)?;
            Ok(Seen::InSync(()))
        });
    }
    if !spec.workload_identities.is_empty() {
        let inputs = (identity, Given(spec.workload_identities.clone()));
        g.step(Preflight, "workload-policies", inputs, workload_role::check_policies);
    }
}

pub(crate) fn add(g: &mut Steps, base: &Base) -> Roles {
    let mut roles = Roles::new();
    if !base.spec.allowed_registries.0.is_empty() {
        let policy = registries::policy(&base.spec.allowed_registries);
        add_objects(g, base, "allowed-registries", Vec::from(policy));
    }
    if base.spec.mutates_pods() {
        let inputs = (&base.kube, base.spec());
        g.step(K8s, "pod-mutations", inputs, |cx, (kube, spec)| async move {
            // In a preview, the upgrade that brings them may be yet to come.
            let served = ApiVersion::discover(&kube.client().await?).await?;
            let version = served.unwrap_or(ApiVersion::STABLE);
            let all = mutations(&spec, &cx.references(&spec), version);
            objects::ensure(kube, all).await
        })
        .after([base.cluster.id], "it may be upgraded first");
    }
    for identity in &base.spec.workload_identities {
        let role = add_role(g, base, identity);
        let namespace = &identity.namespace;
        let name = &identity.service_account;
        if base.spec.namespaces.contains(namespace) {
            add_account(g, base, identity, &role, base.namespaces);
        }
        roles.insert((namespace.clone(), name.clone()), role);
    }
    roles
}

fn mutations(spec: &ClusterSpec, references: &References, version: ApiVersion) -> Vec<Object> {
    let sizes = spec.pod_sizes.iter().flat_map(|sizes| pod_sizes::all(sizes, version));
    let google = spec
        .gcp_workload_identity
        .iter()
        .flat_map(|google| google_identity::policy(google, references, version));
    sizes.chain(google).collect()
}

fn step_name(step: &str, identity: &WorkloadIdentity) -> String {
    format!("{step}:{}.{}", identity.namespace, identity.service_account)
}

fn add_role(g: &mut Steps, base: &Base, identity: &WorkloadIdentity) -> Handle<RoleArn> {
    let name = step_name("workload-role", identity);
    let inputs = (&base.issuer, base.spec(), Given(identity.clone()));
    g.step(Aws, &name, inputs, |cx, (issuer, spec, identity)| {
        let role = workload_role::role(&cx, &spec, &issuer, &identity);
        iam_role::keep(cx, role)
    })
    .handle()
}

pub(crate) fn add_account(
    g: &mut Steps,
    base: &Base,
    identity: &WorkloadIdentity,
    role: &Handle<RoleArn>,
    namespace: StepId,
) {
    let name = step_name("workload-account", identity);
    let inputs = (&base.kube, role, Given(identity.clone()));
    g.step(K8s, &name, inputs, |_, (kube, role, of)| {
        let account = workload_accounts::account(&of.namespace, &of.service_account, &role);
        objects::ensure(kube, vec![account])
    })
    .after([namespace], "it lives in one");
}
