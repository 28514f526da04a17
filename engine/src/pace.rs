//! How long a step pauses before it looks again.

use std::time::Duration;

use tokio::time::Instant;

/// These are in poll intervals.
const QUIET_PAUSE: u32 = 4;
const BLOCKED_PAUSE: u32 = 6;
const TIMED_PAUSE: u32 = 12;
const EAGER_SPELL: u32 = 24;
const EAGER_PAUSE: Duration = Duration::from_secs(1);
/// The end of a long wait may be seen late by one part in this many.
const LATENESS: u32 = 80;

pub(crate) struct Pace {
    poll: Duration,
    eager: bool,
    next: Duration,
    /// The step's start, or its last accepted change.
    since: Instant,
    /// How long after that nothing is expected to have come of it.
    quiet: Duration,
}

impl Pace {
    pub fn new(poll: Duration, eager: bool) -> Self {
        Self { poll, eager, next: poll / 4, since: Instant::now(), quiet: Duration::ZERO }
    }

    pub fn changed(&mut self, takes_at_least: Duration) {
        *self = Self { quiet: takes_at_least, ..Self::new(self.poll, self.eager) };
    }

    /// `lasts` is the rest of a wait whose end is known.
    pub fn waiting(&mut self, lasts: Option<Duration>) -> Duration {
        if let Some(rest) = lasts {
            return rest.min(self.poll * TIMED_PAUSE);
        }
        let waited = self.since.elapsed();
        let quiet = self.quiet.saturating_sub(waited);
        if quiet > self.poll {
            self.next = self.poll;
            // It still looks now and then, since a failure can come early and the service can get faster.
            return waited.clamp(self.poll, self.poll * QUIET_PAUSE).min(quiet);
        }
        if self.eager && waited < self.poll * EAGER_SPELL {
            self.doubling_up_to(self.poll.min(EAGER_PAUSE))
        } else {
            self.doubling_up_to((waited / LATENESS).clamp(self.poll, self.poll * QUIET_PAUSE))
        }
    }

    pub fn failing(&mut self, blocked: bool) -> Duration {
        self.doubling_up_to(self.poll * if blocked { BLOCKED_PAUSE } else { 2 })
    }

    fn doubling_up_to(&mut self, longest: Duration) -> Duration {
        let pause = self.next.min(longest);
        self.next = pause * 2;
        pause.mul_f64(rand::random_range(0.8..1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLL: Duration = Duration::from_secs(5);

    /// How many looks it takes to see the end of a wait of `seconds`, and how late that is seen.
    async fn watch(mut pace: Pace, seconds: u64) -> (u32, Duration) {
        let end = Instant::now() + Duration::from_secs(seconds);
        let mut looks = 0;
        while Instant::now() < end {
            tokio::time::advance(pace.waiting(None)).await;
            looks += 1;
        }
        (looks, end.elapsed())
    }

    fn after_a_change_of(least_seconds: u64) -> Pace {
        let mut pace = Pace::new(POLL, false);
        pace.changed(Duration::from_secs(least_seconds));
        pace
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_change_is_seldom_looked_at_until_it_can_have_ended() {
        let (looks, late) = watch(after_a_change_of(300), 320).await;
        assert!(looks < 30 && late <= POLL, "{looks} looks, {late:?} late");
        let (_, late) = watch(after_a_change_of(400), 100).await;
        assert!(late <= POLL * QUIET_PAUSE, "{late:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn an_eager_step_is_quick_only_for_a_while() {
        let (_, late) = watch(Pace::new(POLL, true), 61).await;
        assert!(late <= EAGER_PAUSE, "{late:?}");
        let (looks, _) = watch(Pace::new(POLL, true), 3600).await;
        assert!(looks < 1100, "{looks}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_looked_at_less_and_less_but_seen_to_end_soon_for_its_length() {
        let (looks, late) = watch(Pace::new(POLL, false), 1200).await;
        assert!(looks < 200 && late <= Duration::from_secs(15), "{looks} looks, {late:?} late");
    }

    #[test]
    fn a_wait_with_a_known_end_is_slept_through() {
        let rest = Duration::from_secs(42);
        assert_eq!(Pace::new(POLL, false).waiting(Some(rest)), rest);
    }
}
