//! A deployment's zones.

use super::zone;
use crate::aws::ResourceKind;
use crate::aws::inventory::{Found, Listing, Search};
use crate::scope::cluster::is_cluster_name;

/// A zone's caller reference proves whose it is, but being a hash it cannot tell. Its comment
/// can, and so can the cluster's other resources if someone has rewritten that.
pub(crate) async fn list(search: Search<'_>, known: &[String]) -> Listing {
    let mut found = Vec::new();
    for hosted in zone::all(search.aws).await? {
        let domain = hosted.name.trim_end_matches('.');
        let comment = hosted.config().and_then(|config| config.comment());
        let named = comment.and_then(|comment| comment.rsplit(' ').next());
        let mut candidates = named.into_iter().chain(known.iter().map(String::as_str));
        let owner = candidates.find(|name| zone::belongs_to(&hosted, search.deployment, name));
        found.extend(owner.map(|name| Found::untagged(name, ResourceKind::Zone, domain)));
    }
    found.retain(|found| is_cluster_name(&found.cluster));
    Ok(found)
}
