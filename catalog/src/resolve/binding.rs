//! A binding's `role`, whose choices depend on the plan.

use crate::parameters::plan_table::ALLOW_CLUSTER_ADMIN;
use crate::parameters::reader::Reader;
use crate::parameters::table::ROLE;
use crate::parameters::{Constant, Entry, Parameter, Parameters};
use crate::spec::{ClusterSpec, Role};
use crate::values::kinds::Choice;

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
