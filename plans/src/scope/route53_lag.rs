//! How slow Route 53 has been to serve one operation's changes.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::settings::Pacing;

/// In settling times. Waiting longer would cost more than a resolver's "no" does.
const LONGEST: u32 = 2;

/// The longest that a change may have taken.
#[derive(Default)]
pub(crate) struct Route53Lag(Mutex<Duration>);

impl Route53Lag {
    pub fn still_pending_after(&self, age: Duration, pacing: &Pacing) {
        let mut longest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // It may be in sync only at the next look.
        *longest = (age + pacing.poll_interval).max(*longest);
    }

    /// How long to allow a change whose id someone else has. AWS says that one is generally in
    /// sync within a minute.
    pub fn allowance(&self, pacing: &Pacing) -> Duration {
        let longest = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        longest.clamp(pacing.settle_time, pacing.settle_time * LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_allowed_as_long_as_the_slowest_took_within_bounds() {
        let (lag, pacing) = (Route53Lag::default(), Pacing::default());
        for (pending, allowed) in [(36, 60), (75, 80), (10, 80), (900, 120)] {
            lag.still_pending_after(Duration::from_secs(pending), &pacing);
            assert_eq!(lag.allowance(&pacing).as_secs(), allowed, "{pending}");
        }
    }
}
