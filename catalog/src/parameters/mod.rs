//! One table of typed parameters gives the schemas, the checks and the reference in the docs.
//!
//! To add a parameter: declare and list it in `table.rs`, read it in `resolve/`, and run the
//! catalog's tests with `EKS_BROKER_REGENERATE=1`, which rewrites the references and `schemas/`.
//! List a flag that holds data in `DATA_FLAGS` too.

pub(crate) mod availability;
pub(crate) mod basics;
mod losses;
pub(crate) mod plan_table;
pub(crate) mod reader;
pub(crate) mod table;

use serde::Serialize;
use serde_json::{Value, json};

use crate::message::problem::Problems;
use crate::plan_settings::compute::ComputeKind;
use crate::spec::ClusterSpec;
use crate::values::kinds::Kind;

pub(crate) struct Parameter<K, D> {
    pub(crate) name: &'static str,
    pub(crate) details: &'static str,
    /// The one compute kind whose plans have this parameter, if not all do.
    pub(crate) only: Option<ComputeKind>,
    pub(crate) kind: K,
    pub(crate) default: D,
}

/// A flag that holds or guards data. Only an update that names it turns it off, and advice to drop
/// it warns of the loss. An unused cluster has no data, so a warm one serves either value.
pub(crate) struct DataFlag {
    pub(crate) name: &'static str,
    /// Completes "Dropping it can ...".
    loss: &'static str,
    pub(crate) is_on: fn(&ClusterSpec) -> bool,
    pub(crate) set: fn(&mut ClusterSpec, bool),
}

/// A default that is the same for every request.
pub(crate) struct Constant<T>(fn() -> T);

/// A default that depends on the request, in words.
pub(crate) struct Derived(&'static str);

impl<K: Kind, D> Parameter<K, D> {
    pub(crate) fn read(&self, value: &Value) -> Result<K::Value, Problems> {
        self.kind.read(value)
    }
}

impl<K: Kind> Parameter<K, Constant<K::Value>> {
    pub(crate) fn default(&self) -> K::Value {
        (self.default.0)()
    }
}

/// A default, as the schema and the docs show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShownDefault {
    Value(Value),
    Words(&'static str),
}

pub(crate) trait ShowDefault {
    fn show(&self) -> ShownDefault;
}

impl<T: Serialize> ShowDefault for Constant<T> {
    fn show(&self) -> ShownDefault {
        ShownDefault::Value(json!((self.0)()))
    }
}

impl ShowDefault for Derived {
    fn show(&self) -> ShownDefault {
        ShownDefault::Words(self.0)
    }
}

/// A parameter of any type, so that they can be listed together.
pub(crate) trait Entry {
    fn name(&self) -> &'static str;
    fn details(&self) -> &'static str;
    fn only(&self) -> Option<ComputeKind>;
    fn allowed(&self) -> String;
    fn shown_default(&self) -> ShownDefault;
    fn value_schema(&self) -> Value;
    fn check(&self, value: &Value) -> Problems;
    /// See [`Kind::check_items`].
    fn check_items(&self, value: &Value) -> Problems;
    fn measured(&self, value: &Value) -> Value;

    fn applies_to(&self, compute: ComputeKind) -> bool {
        self.only().is_none_or(|only| only == compute)
    }
}

impl<K: Kind, D: ShowDefault> Entry for Parameter<K, D> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn details(&self) -> &'static str {
        self.details
    }

    fn only(&self) -> Option<ComputeKind> {
        self.only
    }

    fn allowed(&self) -> String {
        self.kind.allowed()
    }

    fn shown_default(&self) -> ShownDefault {
        self.default.show()
    }

    fn value_schema(&self) -> Value {
        self.kind.schema()
    }

    fn check(&self, value: &Value) -> Problems {
        self.read(value).err().unwrap_or_default()
    }

    fn check_items(&self, value: &Value) -> Problems {
        self.kind.check_items(value)
    }

    fn measured(&self, value: &Value) -> Value {
        self.kind.measured(value)
    }
}

/// Who may give a value, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Provision,
    Bind,
    /// Only a plan.
    Plan,
}

impl Scope {
    pub(crate) fn entries(self) -> impl Iterator<Item = &'static dyn Entry> {
        let tables = match self {
            Self::Provision => [table::PROVISION, &[]],
            Self::Bind => [table::BIND, &[]],
            Self::Plan => [basics::BASICS, plan_table::SETTINGS],
        };
        tables.into_iter().flatten().copied()
    }

    pub(crate) fn all() -> impl Iterator<Item = (&'static dyn Entry, Self)> {
        let scopes = [Self::Provision, Self::Bind, Self::Plan].into_iter();
        scopes.flat_map(|scope| scope.entries().map(move |entry| (entry, scope)))
    }
}

/// No two tables share a name.
pub(crate) fn find(name: &str) -> Option<(&'static dyn Entry, Scope)> {
    Scope::all().find(|(entry, _)| entry.name() == name)
}
