//! A fully resolved request for a binding.

use serde::{Deserialize, Serialize};

/// What one binding may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BindingSpec {
    pub namespace: String,
    pub role: Role,
    /// The token's life in seconds. `None` is until the unbind.
    #[serde(default)]
    pub expires_in: Option<u32>,
    /// The credentials also hold a cluster Secret for Argo CD.
    #[serde(default)]
    pub argocd: bool,
}

/// A built-in Kubernetes ClusterRole, by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Admin,
    Edit,
    View,
    /// In the whole cluster. The binding's namespace is only its kubeconfig's default.
    ClusterAdmin,
}
