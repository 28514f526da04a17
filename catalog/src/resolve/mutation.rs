//! The settings that change pods as they are made, and the Kubernetes that they need.

use itertools::Itertools;

use crate::parameters::{plan_table, table};
use crate::spec::ClusterSpec;
use crate::values::version::KubernetesVersion;

/// EKS has no feature gates, so it serves MutatingAdmissionPolicy only from its stable release.
const FIRST_VERSION: KubernetesVersion = KubernetesVersion { major: 1, minor: 36 };

impl ClusterSpec {
    /// Whether a cluster of this version can do what the spec asks to pods. The error is for users.
    pub fn check_mutation_on(&self, version: KubernetesVersion) -> Result<(), String> {
        if version >= FIRST_VERSION || !self.mutates_pods() {
            return Ok(());
        }
        let settings = [
            self.pod_sizes.as_ref().map(|_| plan_table::POD_SIZES.name),
            self.gcp_workload_identity.as_ref().map(|_| plan_table::GCP_WORKLOAD_IDENTITY.name),
        ];
        Err(format!(
            "{}: {version} is too old for this plan's {}, since EKS has mutating admission \
             policies only from {FIRST_VERSION}. Ask for {FIRST_VERSION} or later.",
            table::KUBERNETES_VERSION.name,
            settings.into_iter().flatten().join(" and ")
        ))
    }

    /// For a request that names the version. Otherwise only EKS can tell which it will be.
    pub(crate) fn check_mutation(&self) -> Result<(), String> {
        let named = self.kubernetes_version.and(self.version_floor());
        named.map_or(Ok(()), |version| self.check_mutation_on(version))
    }
}
