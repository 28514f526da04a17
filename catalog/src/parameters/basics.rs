//! The settings that are read when a plan is loaded, and so are not among its terms.

use super::{Constant, Derived, Entry, Parameter};
use crate::plan_settings::compute::ComputeKind;
use crate::values::kinds::{Choice, Count, MinorVersion};

pub(crate) const BASICS: &[&dyn Entry] = &[&COMPUTE, &MINIMUM_KUBERNETES_VERSION, &WARM_POOL];

pub(crate) const COMPUTE: Parameter<Choice<ComputeKind>, Constant<ComputeKind>> = Parameter {
    name: "compute",
    details: "Where the cluster's pods run. An instance cannot move from one kind to the other.",
    only: None,
    kind: Choice(&[ComputeKind::ManagedNodes, ComputeKind::Fargate]),
    default: Constant(ComputeKind::default),
};

pub(crate) const MINIMUM_KUBERNETES_VERSION: Parameter<MinorVersion, Derived> = Parameter {
    name: "minimum_kubernetes_version",
    details: "The earliest Kubernetes that an instance can ask for. An upgrade takes an older cluster there.",
    only: None,
    kind: MinorVersion,
    default: Derived("none"),
};

pub(crate) const WARM_POOL: Parameter<Count, Constant<u16>> = Parameter {
    name: "warm_pool",
    details: "How many unused clusters are kept ready, so that a new instance need not wait for one. Each bills as an instance does.",
    only: None,
    kind: Count { min: 0, max: 50 },
    default: Constant(|| 0),
};
