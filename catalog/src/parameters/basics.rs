//! The settings that are read when a plan is loaded, and so are not among its terms.

use super::{Constant, Derived, Entry, Parameter};
use crate::plan_settings::compute::ComputeKind;
use crate::plan_settings::costs::WholeDollars;
use crate::values::kinds::{Choice, Count, List, MinorVersion, Text};
use crate::values::location::{ACCOUNT_NAME, BROKER_ACCOUNT};
use crate::values::structured::Structured;

pub(crate) const BASICS: &[&dyn Entry] =
    &[&COMPUTE, &ACCOUNTS, &MINIMUM_KUBERNETES_VERSION, &WARM_POOL, &MAX_MONTHLY_COST];

pub(crate) const COMPUTE: Parameter<Choice<ComputeKind>, Constant<ComputeKind>> = Parameter {
    name: "compute",
    details: "Where the cluster's pods run. An instance cannot move from one kind to the other.",
    only: None,
    kind: Choice(&[ComputeKind::ManagedNodes, ComputeKind::Fargate]),
    default: Constant(ComputeKind::default),
};

pub(crate) const ACCOUNTS: Parameter<List<Text<String>>, Constant<Vec<String>>> = Parameter {
    name: "accounts",
    details: "The AWS accounts that a new cluster may go to. It goes to the first that has room, and stays there.",
    only: None,
    kind: List { item: ACCOUNT_NAME, min: 1, max: 100 },
    default: Constant(|| vec![BROKER_ACCOUNT.to_owned()]),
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

pub(crate) const MAX_MONTHLY_COST: Parameter<Structured<WholeDollars>, Derived> = Parameter {
    name: "max_monthly_cost",
    details: "Refuses a create or an update that could cost more than this in a month, with its most nodes and its quotas full.",
    only: None,
    kind: Structured::KIND,
    default: Derived("no limit"),
};
