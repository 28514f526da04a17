//! The pause before a deletion's first listing.

use crate::scope::{Observed, Seen, StepContext};

/// A deletion that interrupts a provision must not trust a list until its last create shows.
pub(crate) async fn wait(cx: StepContext, (): ()) -> Observed<()> {
    let last = cx.history().into_iter().rfind(|attempt| attempt.is_create());
    match last.and_then(|last| cx.settings.pacing.settle_time.checked_sub(last.age())) {
        Some(rest) => Seen::waiting_out("AWS to show all that was just created", rest),
        None => Ok(Seen::InSync(())),
    }
}
