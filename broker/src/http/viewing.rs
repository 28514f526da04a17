//! Who may see the pages, and the links to dashboards.

use url::Url;

use super::logins::Login;

#[derive(Default)]
pub(crate) struct Viewing {
    /// Opens `/admin` and `/metrics`, and nothing else.
    pub viewer: Option<Login>,
    /// Without it there are no dashboards.
    pub public_url: Option<Url>,
}

impl Viewing {
    pub(crate) fn dashboard_url(&self, key: &str) -> Option<String> {
        Some(dashboard_url(self.public_url.as_ref()?, key))
    }
}

/// A cluster's first key is its id, so that must be shown nowhere but here.
pub(crate) fn dashboard_url(public_url: &Url, key: &str) -> String {
    let root = public_url.as_str().trim_end_matches('/');
    format!("{root}/dashboard/{key}")
}
