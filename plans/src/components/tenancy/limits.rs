//! What a tenant may not do although its role allows it.
//!
//! The built-in roles already withhold TargetGroupBindings, SecurityGroupPolicies, Endpoints,
//! PersistentVolumes and the namespace's labels. Pod Security withholds privileged pods.

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use itertools::Itertools;

use super::restrictions;
use crate::components::kube::admission::{Policy, WRITE, pod_spec_of};
use crate::components::kube::namespaces::SECRETS_STORE;
use crate::components::kube::{Object, placement};

/// A tenant is always a service account: its binding's, or one of its namespace that it runs a
/// pod as or impersonates. Kubelets and the broker are none, and controllers' are in kube-system.
pub(crate) const BY_TENANT: &str = "request.userInfo.username.startsWith('system:serviceaccount:') \
    && !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')";

/// Every other kind names its storage directly, and so could name another namespace's.
const VOLUME_KINDS: [&str; 8] = [
    "persistentVolumeClaim",
    "ephemeral",
    "emptyDir",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "image",
];

pub(crate) fn all(spec: &ClusterSpec) -> Vec<Object> {
    let limits =
        [services(), token_secrets(), token_requests(spec), role_bindings(spec), pods(spec)];
    let mut objects: Vec<_> = limits.into_iter().flat_map(Policy::deny).collect();
    if spec.has(Safeguard::TenantFence) {
        objects.extend(restrictions::all());
    }
    if spec.compute == Compute::Fargate {
        objects.extend(unenforced_network_policies().warn());
    }
    if spec.compute.has_system_pool() {
        objects.extend(placement::system_pool_policy().deny());
    }
    objects
}

fn services() -> Policy {
    Policy::new("services")
        .on("", ["services"], WRITE)
        // A Service from before this policy must still be able to lose its finalizers.
        .only_if("new-spec", "oldObject == null || object.spec != oldObject.spec")
        .require(
            "object.spec.type in ['ClusterIP', 'ExternalName']",
            "LoadBalancer and NodePort Services are not allowed. Use type ClusterIP, and publish \
             it with an Ingress.",
        )
        .require(
            "size(object.spec.?externalIPs.orValue([])) == 0",
            "A Service may not have externalIPs. Remove them, and publish it with an Ingress.",
        )
}

fn token_secrets() -> Policy {
    Policy::new("token-secrets").on("", ["secrets"], WRITE).only_if("by-tenant", BY_TENANT).require(
        "object.type != 'kubernetes.io/service-account-token'",
        "A token Secret would outlive your binding. Use the token that is mounted in your \
             pod or, outside the cluster, a service key (cf create-service-key).",
    )
}

/// As [`BY_TENANT`], but for the controllers that the plan installs.
fn by_tenant_alone(spec: &ClusterSpec) -> String {
    let own = spec.additions.namespaces().into_keys();
    let store = spec.secrets_store.then_some(SECRETS_STORE);
    let others = own.chain(store).map(|namespace| {
        format!(" && !request.userInfo.username.startsWith('system:serviceaccount:{namespace}:')")
    });
    BY_TENANT.to_owned() + &others.format("").to_string()
}

fn token_requests(spec: &ClusterSpec) -> Policy {
    Policy::new("token-requests")
        .on("", ["serviceaccounts/token"], ["CREATE"])
        .only_if("by-tenant", by_tenant_alone(spec))
        .require(
            "false",
            "A requested token would outlive your binding. Use a projected volume in your pod \
             or, outside the cluster, a service key (cf create-service-key).",
        )
}

fn role_bindings(spec: &ClusterSpec) -> Policy {
    // A subject with no namespace is in the RoleBinding's.
    let is_local = |binding: &str| {
        format!(
            "{binding} == null || {binding}.?subjects.orValue([]).all(s, \
             s.kind == 'ServiceAccount' && s.?namespace.orValue('') in ['', request.namespace])"
        )
    };
    Policy::new("role-bindings")
        .on("rbac.authorization.k8s.io", ["rolebindings"], ["CREATE", "UPDATE", "DELETE"])
        .only_if("by-tenant", by_tenant_alone(spec))
        .require(
            is_local("oldObject"),
            "This RoleBinding belongs to the platform. To remove a binding's access, use cf \
             unbind-service or cf delete-service-key.",
        )
        .require(
            is_local("object"),
            "Roles may be granted only to service accounts of this namespace. Give anyone else \
             a service key (cf create-service-key).",
        )
        .require(
            "object == null || !object.metadata.name.startsWith('eks-broker')",
            "Names that start with eks-broker are kept for the platform. Choose another.",
        )
}

/// The check on pods is what holds. That on workloads tells the tenant when it applies them.
fn pods(spec: &ClusterSpec) -> Policy {
    let mut allowed_kind = VOLUME_KINDS.iter().map(|kind| format!("has(v.{kind})")).join(" || ");
    let mut kinds = VOLUME_KINDS.join(", ");
    if spec.secrets_store {
        allowed_kind += &format!(" || has(v.csi) && v.csi.driver == '{SECRETS_STORE_DRIVER}'");
        kinds += &format!(", csi with the driver {SECRETS_STORE_DRIVER}");
    }
    let policy = Policy::new("pods")
        .on("", ["pods"], ["CREATE"])
        .on("apps", ["deployments", "statefulsets", "daemonsets"], WRITE)
        .on("batch", ["jobs", "cronjobs"], WRITE)
        .only_if(
            "new-spec",
            "oldObject == null || object.spec != oldObject.spec",
        )
        .variable("spec", "dyn(object.spec)")
        .variable("pod", pod_spec_of("variables.spec"))
        .require(
            format!("variables.pod.?volumes.orValue([]).all(v, {allowed_kind})"),
            format!(
                "A volume must be one of: {kinds}. For storage that lasts, use a PersistentVolumeClaim."
            ),
        );
    // Fargate's webhook makes every pod system-node-critical before any policy sees it.
    if spec.compute == Compute::Fargate {
        return policy;
    }
    policy.require(
        "!variables.pod.?priorityClassName.orValue('').startsWith('system-')",
        "System priority classes are kept for the cluster's own pods. Remove priorityClassName.",
    )
}

fn unenforced_network_policies() -> Policy {
    Policy::new("network-policies").on("networking.k8s.io", ["networkpolicies"], WRITE).require(
        "false",
        "Fargate does not enforce NetworkPolicy, so this one has no effect. To let traffic \
             out, use the service's egress_cidrs parameter.",
    )
}

const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";
