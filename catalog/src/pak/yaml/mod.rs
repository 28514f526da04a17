//! Reads YAML as a schema directs, and reports each mistake with its line.

pub(crate) mod conform;
pub(crate) mod field;
pub(crate) mod source;
pub(crate) mod tree;
