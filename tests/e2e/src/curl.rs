//! Requests to a sandbox that has containers, through its DNS and its load balancers.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::sandbox::sandbox_command;
use crate::{Finished, run, wait_for};

/// `eks-sandbox curl`.
pub struct Curl {
    pub(crate) dir: PathBuf,
}

/// Also when its test fails, which would otherwise wait for ever.
struct RaiseAtEnd<'a>(&'a AtomicBool);

impl Drop for RaiseAtEnd<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Curl {
    /// `line` is split at white space, with no quoting.
    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        run(sandbox_command("curl", &self.dir)
            .args(["--silent", "--show-error", "--max-time", "200"])
            .args(line.split_whitespace()))
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        self.run(line).succeeds().stdout
    }

    /// That of each request, with 000 for one that got no answer.
    #[track_caller]
    pub fn statuses(&self, line: &str) -> Vec<String> {
        let done = self.run(&format!(r"-o /dev/null -w %{{http_code}}\n {line}"));
        done.stdout.lines().map(str::to_owned).collect()
    }

    /// Waits until it is the answer ten times in a row, and so most likely from each ingress pod.
    #[track_caller]
    pub fn wait_for_status(&self, status: &str, line: &str) {
        wait_for(line, || {
            let seen = self.statuses(&format!("-H Connection:close {line}?[1-10]"));
            (seen == [status; 10]).then_some(()).ok_or(seen.join(" "))
        });
    }

    /// Asks for `url` all through `work`, on new connections and on kept ones.
    #[track_caller]
    pub fn assert_no_request_fails(&self, url: &str, work: impl FnOnce()) {
        let is_over = AtomicBool::new(false);
        let keep_asking = |connection: &str| {
            let batch = format!("--rate 5/s -m 20 -H Connection:{connection} {url}?[1-25]");
            let mut seen = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                seen.extend(self.statuses(&batch));
            }
            seen
        };
        let clients = thread::scope(|scope| {
            let clients = ["close", "keep-alive"].map(|it| scope.spawn(|| keep_asking(it)));
            let end = RaiseAtEnd(&is_over);
            work();
            drop(end);
            clients.map(|client| client.join().unwrap())
        });
        for seen in clients {
            let failed = Vec::from_iter(seen.iter().filter(|status| *status != "200"));
            assert!(!seen.is_empty());
            assert!(failed.is_empty(), "of {}: {failed:?}", seen.len());
        }
    }
}
