//! Live progress, on standard error.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::output::printable;

/// A spinner at a terminal; elsewhere, a line for each change of step.
pub(super) struct Progress {
    spinner: ProgressBar,
    /// One for each line on show.
    steps: Vec<String>,
}

impl Progress {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner =
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Self { spinner, steps: Vec::new() }
    }

    pub(super) fn show(&mut self, description: &str) {
        let description = printable(description);
        let steps = description.lines().map(without_durations).collect_vec();
        if self.spinner.is_hidden() {
            let lines = description.lines().zip(&steps);
            let new = lines.filter(|(_, step)| !self.steps.contains(step));
            new.for_each(|(line, _)| note(line));
        } else {
            self.spinner.set_message(description);
        }
        self.steps = steps;
    }
}

/// Tells the user something that is not the result. A closed standard error is no reason to stop.
pub(super) fn note(text: &str) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Descriptions carry clocks, such as "(4m10s)", that move while the step stays the same.
fn without_durations(description: &str) -> String {
    description
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty() && word.parse::<jiff::Span>().is_err())
        .join(" ")
}
