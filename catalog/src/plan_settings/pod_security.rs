//! `pod_security`: the Pod Security Standard of tenants' namespaces.

use serde::{Deserialize, Serialize};

/// `privileged` is left out, since a pod on the host's network could use the node's role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PodSecurity {
    #[default]
    Baseline,
    Restricted,
}
