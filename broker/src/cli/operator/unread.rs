//! An account and region that a command could not look at. It goes on with the others, and exits 1.

use eks_broker_catalog::Location;
use serde::Serialize;

use crate::cli::output::escaped;

#[derive(Serialize)]
pub(super) struct Unread {
    account_name: String,
    region: String,
    why: String,
}

impl From<(Location, String)> for Unread {
    fn from((at, why): (Location, String)) -> Self {
        Self { account_name: at.account, region: at.region, why }
    }
}

impl Unread {
    pub(super) fn text(&self) -> String {
        let Self { account_name, region, why } = self;
        escaped(&format!("NOT READ: {region} of the account {account_name}: {why}"))
    }
}
