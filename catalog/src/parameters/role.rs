//! A binding's `role`, whose choices depend on the plan.

use super::kinds::Choice;
use super::plan_table::ALLOW_CLUSTER_ADMIN;
use super::reader::Reader;
use super::table::ROLE;
use super::{Constant, Entry, Parameter, Parameters};
use crate::spec::{ClusterSpec, Role};

const IN_NAMESPACE: Parameter<Choice<Role>, Constant<Role>> = Parameter {
    kind: Choice(&[Role::Admin, Role::Edit, Role::View]),
    ..ROLE
};

pub(crate) fn read(reader: &mut Reader, given: &Parameters, cluster: &ClusterSpec) -> Role {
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
