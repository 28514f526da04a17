//! Named checks on a cluster that is too costly to build for each.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, thread};

/// Runs a call as a check, named after its function. If it fails, the test goes on, and fails when
/// its sandbox stops. `ci/test --check WORDS` runs only the checks whose names hold those words, so
/// nothing after a check may rely on it.
#[macro_export]
macro_rules! check {
    ($call:expr) => {
        $crate::check::run(stringify!($call), || $call)
    };
}

#[derive(Default)]
struct Tally {
    ran: Vec<String>,
    failed: Vec<String>,
}

thread_local! {
    static TALLY: RefCell<Tally> = RefCell::default();
}

fn selection() -> Option<String> {
    env::var("EKS_E2E_CHECK").ok()
}

pub fn run<T>(call: &str, check: impl FnOnce() -> T) {
    let function = call.split('(').next().unwrap_or(call);
    let name = function.replace("assert_", "");
    if selection().is_some_and(|words| !name.contains(&words)) {
        return;
    }
    let passed = catch_unwind(AssertUnwindSafe(check)).is_ok();
    println!("check {name}: {}", if passed { "ok" } else { "FAILED" });
    TALLY.with_borrow_mut(|tally| {
        if !passed {
            tally.failed.push(name.clone());
        }
        tally.ran.push(name);
    });
}

/// Whether the test is going to fail, and so should keep its logs.
pub(crate) fn is_failing() -> bool {
    thread::panicking() || TALLY.with_borrow(|tally| !tally.failed.is_empty())
}

/// Fails the test if a check has failed, or if the selection named none of its checks.
pub(crate) fn conclude() {
    TALLY.with_borrow(|Tally { ran, failed }| {
        assert!(failed.is_empty(), "these checks failed: {failed:#?}");
        if let Some(words) = selection() {
            assert!(!ran.is_empty(), "this test has no check with {words:?} in its name");
        }
    });
}

#[test]
fn a_failed_check_masks_no_other_and_fails_its_test() {
    let assert_first = || panic!("it is broken");
    let assert_second = || ();
    check!(assert_first());
    check!(assert_second());
    assert_eq!(TALLY.with_borrow(|tally| tally.ran.clone()), ["first", "second"]);
    let report = catch_unwind(conclude).unwrap_err().downcast::<String>().unwrap();
    assert!(report.contains("first") && !report.contains("second"), "{report}");
}
