//! The values that parameters and settings are made of, and how each is read.

pub(crate) mod cidr;
pub(crate) mod digest;
pub(crate) mod host_name;
pub(crate) mod instance_type;
pub(crate) mod kinds;
pub(crate) mod lifetime;
pub(crate) mod location;
pub(crate) mod names;
pub(crate) mod number;
pub(crate) mod principal;
pub(crate) mod structured;
pub(crate) mod template;
pub(crate) mod version;
pub(crate) mod weekly;
pub(crate) mod window;

use serde_json::{Map, Value};

/// The `parameters` of a request. A null value counts as left out.
pub type Parameters = Map<String, Value>;
