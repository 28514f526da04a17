//! Watches stored operations while a broker carries them out.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::view::Operation;
use crate::cli::output::{Output, escaped};
use crate::cli::progress::Progress;
use crate::model::{Event, OperationId, State};
use crate::store::Store;

const PAUSE: Duration = Duration::from_millis(250);
/// Brokers look for work each second.
const UNCLAIMED_NOTICE: Duration = Duration::from_secs(5);
/// Long enough for a broker or its database to be restarted.
const LONGEST_OUTAGE: Duration = Duration::from_mins(5);

const UNCLAIMED: &str = "no broker has taken the work. Is `eks-broker serve` running on this \
    database? The work stays stored, and is done once a broker runs";

/// An operation, and what the operator calls its subject.
pub(super) struct Job {
    pub subject: String,
    pub operation_id: OperationId,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Wait {
    /// Return as soon as the work is stored
    #[arg(long)]
    pub no_wait: bool,
}

impl Wait {
    /// Each job's operation, once all have ended or have been put off to be tried again.
    pub(super) async fn follow(self, store: &Store, jobs: &[Job]) -> Result<Vec<Event>> {
        let mut progress = Progress::new();
        let mut last_attended = Instant::now();
        let mut first_setbacks = HashMap::new();
        loop {
            let trouble = match poll(store, jobs, &mut first_setbacks).await {
                Ok(poll) if self.no_wait || poll.activities.is_empty() => return Ok(poll.events),
                Ok(poll) => {
                    if poll.attended {
                        last_attended = Instant::now();
                    }
                    if last_attended.elapsed() < UNCLAIMED_NOTICE {
                        progress.show(&poll.activities.iter().join("\n"));
                        None
                    } else {
                        Some(UNCLAIMED.to_owned())
                    }
                }
                Err(error) => Some(format!("{error:#}. The work stays stored")),
            };
            match trouble {
                Some(why) if last_attended.elapsed() > LONGEST_OUTAGE => {
                    bail!("gave up waiting: {why}")
                }
                Some(why) => progress.show(&why),
                None => {}
            }
            sleep(PAUSE).await;
        }
    }

    /// Follows one job, and prints what became of it.
    pub(super) async fn report(self, store: &Store, job: Job, output: Output) -> Result<ExitCode> {
        let events = self.follow(store, std::slice::from_ref(&job)).await?;
        for operation in events.iter().map(Operation::from) {
            output.show(&operation, &operation.outcome(&job.subject))?;
        }
        Ok(self.status(&events))
    }

    /// Work that is merely stored is a success only if the operator would not wait for more.
    pub(super) fn status(self, events: &[Event]) -> ExitCode {
        let is_good = |event: &Event| match event.status.state {
            State::Succeeded => true,
            State::Running => self.no_wait,
            State::Failed => false,
        };
        if events.iter().all(is_good) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

#[derive(Default)]
struct Poll {
    events: Vec<Event>,
    /// A line for each job that is still waited for.
    activities: Vec<String>,
    attended: bool,
}

async fn poll<'a>(
    store: &Store,
    jobs: &'a [Job],
    first_setbacks: &mut HashMap<&'a OperationId, i64>,
) -> Result<Poll> {
    let mut session = store.session().await?;
    let mut poll = Poll::default();
    for job in jobs {
        let lease_status = session.lease_status(&job.operation_id).await?;
        let event = session.event(&job.operation_id).await?;
        // With a short poll interval, a delay can pass between two looks.
        let first = first_setbacks.entry(&job.operation_id).or_insert(lease_status.setbacks);
        let went_wrong = lease_status.put_off || lease_status.setbacks > *first;
        if event.status.state == State::Running && !went_wrong {
            let activity = format!("{}: {}", job.subject, event.status.describe());
            poll.activities.push(escaped(&activity));
            poll.attended |= lease_status.leased;
        }
        poll.events.push(event);
    }
    Ok(poll)
}
