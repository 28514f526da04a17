//! How long a cluster's backups are kept.

use super::ClusterSpec;
use super::safeguards::Safeguard;

pub(crate) const MAX_DAYS: u16 = 3650;

pub(crate) fn default_retention_days() -> u16 {
    14
}

/// Also for a cluster of which no spec is known.
pub fn default_final_days() -> u16 {
    30
}

impl ClusterSpec {
    /// `None` if it has no daily backups.
    pub fn daily_backup_days(&self) -> Option<u16> {
        let is_on = self.has(Safeguard::DailyBackups) && self.backup_retention_days > 0;
        is_on.then_some(self.backup_retention_days)
    }
}
