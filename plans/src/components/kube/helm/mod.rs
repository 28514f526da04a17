//! Third-party controllers, from their Helm charts: one step for all, and a file for each chart.

mod crds;
mod program;
mod record;
pub(crate) mod release;
mod source;
pub(crate) mod values;

pub(crate) use self::program::version;
pub(crate) use self::record::is_of_release;
pub(crate) use self::release::{releases_in, remove};
pub use self::source::fetch_chart;
