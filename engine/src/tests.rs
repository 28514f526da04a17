//! The engine against a pretend service whose replies the test chooses.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    Attempt, Change, ChangeKey, ClassifiedError, Destruction, DryRun, ErrorKind, Given, Graph,
    Journal, JournalError, Phase, RunOptions, Scope, Seen, StepContext, Stopped,
};

type Progress = crate::Progress<Stage>;
type Observed<O> = crate::Observed<O, StepError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Stage {
    Check,
    Build,
    Finish,
}

impl crate::Stage for Stage {
    fn phase(self) -> Phase {
        match self {
            Self::Check => Phase::Check,
            Self::Build | Self::Finish => Phase::Apply,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct StepError(ErrorKind, String);

impl From<JournalError> for StepError {
    fn from(error: JournalError) -> Self {
        Self(ErrorKind::Journal, error.0)
    }
}

impl ClassifiedError for StepError {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self(kind, message)
    }

    fn kind(&self) -> ErrorKind {
        self.0
    }

    fn is_inconclusive(&self) -> bool {
        false
    }
}

impl Scope for Service {
    type Error = StepError;
    type Stage = Stage;
}

const SETTLE_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Service {
    /// For each coming call: whether it takes effect, and the error that it answers with.
    script: Mutex<VecDeque<(bool, Option<ErrorKind>)>>,
    tokens: Mutex<Vec<String>>,
    made: Mutex<u32>,
    /// How many reads after a create still miss it.
    stale_reads: Mutex<u32>,
    call_takes: Mutex<Duration>,
}

#[derive(Default)]
struct Notebook {
    attempts: Mutex<Vec<Attempt>>,
    reports: Mutex<Vec<Progress>>,
    lease_lost: bool,
}

#[async_trait]
impl Journal<Stage> for Notebook {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        Ok(self.attempts.lock().unwrap().clone())
    }

    async fn record(&self, attempt: &Attempt) -> Result<(), JournalError> {
        if self.lease_lost {
            return Err(JournalError("the lease is lost".to_owned()));
        }
        self.attempts.lock().unwrap().push(attempt.clone());
        Ok(())
    }

    async fn report(&self, progress: &Progress) -> Result<(), JournalError> {
        self.reports.lock().unwrap().push(progress.clone());
        Ok(())
    }
}

async fn thing(cx: StepContext<Service>, guarded: bool) -> Observed<u32> {
    let made = *cx.made.lock().unwrap();
    if made > 0 {
        let mut stale_reads = cx.stale_reads.lock().unwrap();
        match stale_reads.checked_sub(1) {
            Some(left) => *stale_reads = left,
            None => return Ok(Seen::InSync(made)),
        }
    }
    let create = Change::with_token(ChangeKey::create(""), "creating it", |token| async move {
        cx.tokens.lock().unwrap().push(token);
        let takes = *cx.call_takes.lock().unwrap();
        tokio::time::sleep(takes).await;
        let (acts, error) = cx.script.lock().unwrap().pop_front().unwrap_or((true, None));
        *cx.made.lock().unwrap() += u32::from(acts);
        error.map_or(Ok(()), |kind| Err(StepError::new(kind, "it said no.".to_owned())))
    });
    Seen::needs(if guarded { create } else { create.not_idempotent() })
}

fn options() -> RunOptions {
    RunOptions {
        poll_interval: Duration::from_millis(4),
        settle_time: SETTLE_TIME,
        requested_at: Timestamp::now(),
        blocked_limit: Duration::from_hours(1),
        begun: false,
        destruction: Destruction::Allowed,
    }
}

struct Trial {
    service: Arc<Service>,
    notebook: Arc<Notebook>,
    graph: Graph<Service>,
}

impl Trial {
    fn new(stage: Stage, guarded: bool, script: &[(bool, Option<ErrorKind>)]) -> Self {
        let mut graph = Graph::new();
        graph.step(stage, "thing", Given(guarded), thing);
        let service =
            Service { script: Mutex::new(script.iter().copied().collect()), ..Service::default() };
        Self { service: Arc::new(service), notebook: Arc::default(), graph }
    }

    async fn run(&self, options: RunOptions) -> Result<(), Stopped> {
        self.graph.run(self.service.clone(), self.notebook.clone(), options).await
    }

    fn tokens(&self) -> Vec<String> {
        self.service.tokens.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn a_stale_read_after_a_lost_reply_makes_no_duplicate() {
    let trial = Trial::new(Stage::Build, false, &[(true, Some(ErrorKind::OutcomeUnknown))]);
    *trial.service.stale_reads.lock().unwrap() = 3;
    let patient = RunOptions { settle_time: Duration::from_hours(1), ..options() };
    trial.run(patient).await.unwrap();
    assert_eq!(trial.tokens().len(), 1);
}

#[tokio::test]
async fn a_look_that_outlasts_the_settling_time_makes_no_duplicate() {
    let mut trial = Trial::new(Stage::Build, false, &[(true, Some(ErrorKind::OutcomeUnknown))]);
    *trial.service.stale_reads.lock().unwrap() = 1;
    trial.graph = Graph::new();
    trial.graph.step(Stage::Build, "thing", (), |cx, ()| async {
        let seen = thing(cx, false).await;
        tokio::time::sleep(SETTLE_TIME * 5).await;
        seen
    });
    let hasty = RunOptions { settle_time: SETTLE_TIME * 5, ..options() };
    trial.run(hasty).await.unwrap();
    assert_eq!(trial.tokens().len(), 1);
}

#[tokio::test]
async fn a_call_that_outlasts_the_settling_time_makes_no_duplicate() {
    for (guarded, reply) in [(true, None), (false, Some(ErrorKind::OutcomeUnknown))] {
        let trial = Trial::new(Stage::Build, guarded, &[(true, reply)]);
        *trial.service.stale_reads.lock().unwrap() = 1;
        *trial.service.call_takes.lock().unwrap() = SETTLE_TIME * 5;
        let hasty = RunOptions { settle_time: SETTLE_TIME * 5, ..options() };
        trial.run(hasty).await.unwrap();
        assert_eq!(trial.tokens().len(), 1, "{reply:?}");
    }
}

#[tokio::test]
async fn the_token_stays_while_the_outcome_is_unknown_even_through_a_refusal() {
    let script = [(false, Some(ErrorKind::OutcomeUnknown)), (false, Some(ErrorKind::NotYet))];
    let trial = Trial::new(Stage::Build, true, &script);
    trial.run(options()).await.unwrap();
    let tokens = trial.tokens();
    assert_eq!(tokens, [&*tokens[0]; 3]);
}

#[tokio::test]
async fn the_token_is_renewed_once_the_outcome_is_known() {
    let trial = Trial::new(Stage::Build, true, &[(false, None)]);
    trial.run(options()).await.unwrap();
    let tokens = trial.tokens();
    assert_ne!(tokens[0], tokens[1]);
}

#[tokio::test]
async fn a_second_run_changes_nothing() {
    let trial = Trial::new(Stage::Build, false, &[]);
    trial.run(options()).await.unwrap();
    trial.run(options()).await.unwrap();
    assert_eq!(trial.tokens().len(), 1);
}

#[tokio::test]
async fn no_change_is_made_without_the_lease() {
    let mut trial = Trial::new(Stage::Build, true, &[]);
    trial.notebook = Arc::new(Notebook { lease_lost: true, ..Notebook::default() });
    assert!(matches!(trial.run(options()).await, Err(Stopped::Journal(_))));
    assert!(trial.tokens().is_empty());
}

#[tokio::test]
async fn a_fixable_fault_blocks_until_it_is_fixed() {
    let trial = Trial::new(Stage::Build, true, &[(false, Some(ErrorKind::NeedsOperator)); 5]);
    trial.run(options()).await.unwrap();
    let reports = trial.notebook.reports.lock().unwrap();
    let blocked = reports.iter().find(|report| report.blocked).unwrap();
    assert_eq!(
        blocked.describe(blocked.since + Duration::from_secs(250)),
        "build 0/1: blocked (4m10s): it said no. It goes on by itself once that is fixed."
    );
    assert_eq!(blocked.describe_as_ended(blocked.since), "build 0/1: blocked (0s): it said no.");
}

#[tokio::test]
async fn a_blocked_step_fails_at_the_limit() {
    let trial = Trial::new(Stage::Build, true, &[(false, Some(ErrorKind::NeedsOperator)); 100]);
    let limited = RunOptions { blocked_limit: Duration::from_millis(30), ..options() };
    let failure = trial.run(limited).await.unwrap_err().to_string();
    assert_eq!(failure, "build failed at step thing: it stayed blocked for too long: it said no.");
}

#[tokio::test]
async fn a_check_fails_at_once_and_alone_unless_work_has_begun() {
    let mut trial = Trial::new(Stage::Check, true, &[(false, Some(ErrorKind::NeedsOperator)); 2]);
    let later =
        trial.graph.step(Stage::Build, "later", (), async |_, ()| Ok(Seen::InSync(()))).handle();
    assert!(matches!(trial.run(options()).await, Err(Stopped::Failed(_))));
    assert!(later.output.get().is_none());

    trial.run(RunOptions { begun: true, ..options() }).await.unwrap();
    assert!(later.output.get().is_some());
}

#[tokio::test]
async fn a_change_that_never_lasts_is_not_made_for_ever() {
    let trial = Trial::new(Stage::Check, true, &[(false, None); 100]);
    let hasty = RunOptions { settle_time: Duration::from_millis(100), ..options() };
    let failure = trial.run(hasty).await.unwrap_err().to_string();
    assert!(failure.contains("without lasting effect"), "{failure}");
}

#[tokio::test]
async fn a_step_gets_the_output_of_the_one_whose_handle_it_takes() {
    let mut trial = Trial::new(Stage::Build, true, &[]);
    let first = trial.graph.step(Stage::Build, "first", Given(true), thing).handle();
    let sum = async |_, (made, more): (u32, u32)| Ok(Seen::InSync(made + more));
    let second = trial.graph.step(Stage::Finish, "second", (&first, Given(40)), sum).handle();
    trial.run(options()).await.unwrap();
    assert_eq!(second.output.get().copied(), first.output.get().map(|made| made + 40));
    assert!(second.output.get().is_some());
}

#[tokio::test]
async fn a_survey_goes_on_past_a_step_in_flux_but_guesses_nothing_from_it() {
    let mut graph = Graph::new();
    let flux = graph.step(Stage::Build, "flux", (), async |_, ()| Seen::waiting("it")).handle();
    graph.step(Stage::Build, "needs-it", &flux, thing);
    let later = graph
        .step(Stage::Build, "later", Given(true), thing)
        .after([flux.id], "it comes later")
        .id();
    graph.cleanup(|graph| {
        graph.step(Stage::Build, "sweep", Given(true), thing).after([later], "it comes last");
    });
    let service = Arc::new(Service::default());
    let survey = DryRun {
        attempts: Vec::new(),
        built_by: None,
        destruction: Destruction::Allowed,
        pause: Duration::ZERO,
    };
    let preview = graph.dry_run(service.clone(), survey).await;
    let changing: Vec<_> = preview.changes.iter().map(|change| &change.step).collect();
    assert_eq!(changing, ["later"]);
    assert_eq!(preview.problems.len(), 1);
    assert_eq!(*service.made.lock().unwrap(), 0);
}

#[tokio::test]
async fn a_step_with_a_head_start_acts_before_its_source_and_ends_after_it() {
    let mut trial = Trial::new(Stage::Build, true, &[]);
    let mut graph = Graph::<Service>::new();
    // It ends only once the other has acted, so without the head start neither would.
    let source = graph.step(Stage::Build, "source", (), |cx, ()| async move {
        match *cx.made.lock().unwrap() {
            0 => Seen::waiting("the thing"),
            _ => Ok(Seen::InSync(())),
        }
    });
    let source = source.id();
    graph.step(Stage::Build, "thing", Given(true), thing).head_start_on(source, "a reason");
    trial.graph = graph;
    tokio::time::timeout(Duration::from_secs(60), trial.run(options())).await.unwrap().unwrap();

    assert_eq!(trial.tokens().len(), 1);
    let last = trial.notebook.reports.lock().unwrap().pop().unwrap();
    assert_eq!(last.done, 2);
    assert!(last.steps[1].finished_at >= last.steps[0].finished_at);
}

#[tokio::test]
async fn a_probe_stands_in_for_most_looks_and_cannot_hide_the_end_of_a_wait() {
    let mut trial = Trial::new(Stage::Build, true, &[]);
    trial.graph = Graph::new();
    trial.graph.step(Stage::Build, "slow", (), |cx, ()| async move {
        *cx.made.lock().unwrap() += 1;
        if *cx.made.lock().unwrap() == 3 {
            return Ok(Seen::InSync(()));
        }
        Seen::waiting_while("it", cx, |cx| async move {
            *cx.stale_reads.lock().unwrap() += 1;
            Ok(true)
        })
    });
    trial.run(options()).await.unwrap();
    assert!(*trial.service.stale_reads.lock().unwrap() > 40);
}

#[tokio::test]
async fn an_unknown_refusal_is_retried_quietly_and_then_blocks() {
    let unknown = (false, Some(ErrorKind::Unexpected));
    let shown_as_blocked = async |times, settle_time| {
        let trial = Trial::new(Stage::Build, true, &vec![unknown; times]);
        trial.run(RunOptions { settle_time, ..options() }).await.unwrap();
        let reports = trial.notebook.reports.lock().unwrap();
        reports.iter().any(|report| report.blocked)
    };
    assert!(!shown_as_blocked(3, Duration::from_hours(1)).await);
    assert!(shown_as_blocked(10, Duration::from_millis(1)).await);
}

#[tokio::test]
async fn a_check_fails_only_at_an_unknown_refusal_that_lasts() {
    let meeting = async |refusals: [&'static str; 4]| {
        let mut trial = Trial::new(Stage::Check, true, &[]);
        trial.graph = Graph::new();
        trial.graph.step(Stage::Check, "reads", Given(refusals), |cx, refusals| async move {
            tokio::time::sleep(SETTLE_TIME).await;
            let mut looks = cx.stale_reads.lock().unwrap();
            let refusal = refusals.get(*looks as usize);
            *looks += 1;
            refusal.map_or(Ok(Seen::InSync(())), |words| {
                Err(StepError::new(ErrorKind::Unexpected, words.to_string()))
            })
        });
        trial.run(RunOptions { poll_interval: SETTLE_TIME, ..options() }).await
    };
    meeting(["ListJobs", "ListPoints", "GetObject", "DescribeSnapshots"]).await.unwrap();
    meeting(["No (id: 1f)", "No (id: a7)", "No (id: 03)", "No (id: ce)"]).await.unwrap_err();
}

#[tokio::test]
async fn the_blocked_limit_counts_blocked_time_alone_and_across_restarts() {
    let two_days_ago = Timestamp::now() - Duration::from_hours(48);
    let old = RunOptions { requested_at: two_days_ago, ..options() };
    let refusals = [(false, Some(ErrorKind::NeedsOperator)); 3];
    Trial::new(Stage::Build, true, &refusals).run(old).await.unwrap();

    for (receipt, survives) in [("0", true), ("0+", false), ("7200000", false)] {
        let trial = Trial::new(Stage::Build, true, &refusals);
        trial.notebook.attempts.lock().unwrap().push(Attempt {
            at: two_days_ago,
            receipt: Some(receipt.to_owned()),
            ..Attempt::noted("thing", "blocked", two_days_ago)
        });
        assert_eq!(trial.run(old).await.is_ok(), survives, "{receipt}");
    }
}

/// As a database does, it carries out a write that its caller has stopped waiting for.
struct SlowAtFirst {
    notebook: Arc<Notebook>,
    writes: Mutex<Vec<tokio::sync::oneshot::Receiver<()>>>,
}

#[async_trait]
impl Journal<Stage> for SlowAtFirst {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        Ok(Vec::new())
    }

    async fn record(&self, _: &Attempt) -> Result<(), JournalError> {
        Ok(())
    }

    async fn report(&self, progress: &Progress) -> Result<(), JournalError> {
        let (landed, write) = tokio::sync::oneshot::channel();
        let is_first = self.writes.lock().unwrap().is_empty();
        self.writes.lock().unwrap().push(write);
        let (notebook, progress) = (self.notebook.clone(), progress.clone());
        let writing = tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(if is_first { 200 } else { 0 })).await;
            notebook.reports.lock().unwrap().push(progress);
            landed.send(())
        });
        writing.await.unwrap().unwrap();
        Ok(())
    }
}

#[tokio::test]
async fn the_last_report_is_not_overtaken_by_an_earlier_one() {
    let journal = Arc::new(SlowAtFirst { notebook: Arc::default(), writes: Mutex::default() });
    let mut graph = Graph::<Service>::new();
    graph.step(Stage::Build, "brief", (), |cx, ()| async move {
        match std::mem::replace(&mut *cx.made.lock().unwrap(), 1) {
            0 => Seen::waiting("a moment"),
            _ => Ok(Seen::InSync(())),
        }
    });
    graph.run(Arc::default(), journal.clone(), options()).await.unwrap();
    let writes = std::mem::take(&mut *journal.writes.lock().unwrap());
    futures::future::try_join_all(writes).await.unwrap();
    let last = journal.notebook.reports.lock().unwrap().pop().unwrap();
    assert!(last.steps[0].finished_at.is_some(), "{last:?}");
}
