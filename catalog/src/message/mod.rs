//! How a mistake is put into words.

pub(crate) mod problem;
pub(crate) mod refusal;
