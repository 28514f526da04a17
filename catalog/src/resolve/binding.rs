//! From a binding's parameters to its spec.

use itertools::Itertools;

use crate::message::quoted;
use crate::message::refusal::Refusal;
use crate::parameters::plan_table::ALLOW_CLUSTER_ADMIN;
use crate::parameters::reader::Reader;
use crate::parameters::table::{self, ROLE};
use crate::parameters::{Constant, Entry, Parameter};
use crate::spec::ClusterSpec;
use crate::spec::binding::{BindingSpec, Role};
use crate::values::Parameters;
use crate::values::kinds::Choice;

const IN_NAMESPACE: Parameter<Choice<Role>, Constant<Role>> =
    Parameter { kind: Choice(&[Role::Admin, Role::Edit, Role::View]), ..ROLE };

impl BindingSpec {
    /// Checks a binding's parameters against the cluster alone, since its plan may have left the catalog.
    pub fn resolve(parameters: &Parameters, cluster: &ClusterSpec) -> Result<Self, Refusal> {
        let mut reader = Reader::for_bind(parameters, cluster);
        let namespace = reader.value(&table::NAMESPACE);
        if !cluster.namespaces.contains(&namespace) {
            let allowed = cluster.namespaces.iter().join(", ");
            let problem =
                format!("the instance has no namespace {}. Allowed: {allowed}", quoted(&namespace));
            reader.refuse(table::NAMESPACE.name, problem);
        }
        let role = role(&mut reader, parameters, cluster);
        let expires_in = reader.named(&table::EXPIRES_IN);
        let argocd = reader.value(&table::ARGOCD);
        reader.finish(Self { namespace, role, expires_in, argocd })
    }
}

/// The choices depend on the plan.
fn role(reader: &mut Reader, given: &Parameters, cluster: &ClusterSpec) -> Role {
    if cluster.allow_cluster_admin {
        return reader.value(&ROLE);
    }
    if given.get(ROLE.name) != Some(&Role::ClusterAdmin.to_string().into()) {
        return reader.value(&IN_NAMESPACE);
    }
    let problem = format!(
        "\"{}\" needs a plan with {}, and the instance was not created or last updated on one. \
         Allowed: {}",
        Role::ClusterAdmin,
        ALLOW_CLUSTER_ADMIN.name,
        IN_NAMESPACE.allowed()
    );
    reader.refuse(ROLE.name, problem);
    ROLE.default()
}
