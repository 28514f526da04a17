//! A service binding, and the credentials that it gives.

use std::collections::BTreeMap;

use eks_broker_catalog::{BindingSpec, Parameters};
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{BindingId, OperationId, State};

/// What two bind requests must share to be the same request.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BindingAttributes {
    pub service_id: String,
    pub plan_id: String,
    pub app_guid: Option<String>,
    pub parameters: Parameters,
    pub predecessor_id: Option<BindingId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    /// The latest bind, whose `state` this is.
    pub operation_id: OperationId,
    pub state: State,
    /// The platform was told to poll, so the bind goes on without its request.
    pub promised: bool,
    pub unbound: bool,
    pub created_at: Timestamp,
    pub attributes: BindingAttributes,
    pub spec: BindingSpec,
}

/// Who is given access, and to what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BindingTarget {
    pub binding_id: BindingId,
    pub spec: BindingSpec,
}

/// What a binding's holder gets. Never stored.
pub(crate) struct Credentials {
    pub kubeconfig: SecretString,
    pub argocd_cluster_secret: Option<SecretString>,
    pub token: SecretString,
    pub certificate_authority_data: String,
    pub server: String,
    pub namespace: String,
    pub domain_name: String,
    pub cluster_name: String,
    pub oidc_issuer: String,
    pub egress_ips: Vec<String>,
    pub workload_roles: BTreeMap<String, String>,
    pub expiry: Option<Expiry>,
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub at: Timestamp,
    pub renew_before: Timestamp,
}

impl Expiry {
    /// Renewal is due after four fifths of a token's life, as the kubelet has it for a pod's.
    pub(crate) fn of(binding: &BindingSpec, at: Option<Timestamp>) -> Option<Self> {
        let margin = SignedDuration::from_secs((binding.expires_in? / 5).into());
        Some(Self { at: at?, renew_before: at?.checked_sub(margin).ok()? })
    }
}
