//! Child processes that end with their test, and leave their logs behind if it fails.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::check::is_failing;
use crate::wait_for;

const TAIL_LINES: usize = 40;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A binary of this workspace. Cargo puts them one folder above the test's own executable.
pub fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{path:?} is not built: run ci/test");
    path
}

/// A command that inherits no setting, key or proxy from whoever runs the tests.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null());
    command.env("PATH", env::var_os("PATH").unwrap());
    command
}

/// A temporary folder that is kept if the test fails.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        Self(TempDir::with_prefix(format!("eks-e2e-{purpose}-")).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.disable_cleanup(is_failing());
    }
}

/// A program that runs in the background. A failing test prints the end of its log.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap();
        Self { child, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Waits for `ready`, but not for a program that has ended.
    #[track_caller]
    pub fn wait_until<T>(&mut self, what: &str, ready: impl Fn(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            let ended = self.child.try_wait().unwrap();
            assert_eq!(ended, None, "it ended while we waited for {what}");
            ready(self).ok_or_else(|| "not yet".into())
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("a program to end", || {
            let ended = self.child.try_wait().unwrap();
            ended.ok_or_else(|| "it still runs".into())
        })
    }

    /// `kill -9`. Does nothing to a program that has ended.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if is_failing() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            eprintln!("---- the end of {} ----\n{tail}", self.log.display());
        }
    }
}

/// What a short command did.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let shown = words.collect::<Vec<_>>().join(OsStr::new(" "));
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {shown:?}: {error}. ci/test installs what the tests need"),
    };
    Finished {
        command: shown.to_string_lossy().into_owned(),
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let command = &self.command;
        let stdout = &self.stdout;
        let stderr = &self.stderr;
        assert_eq!(self.code, Some(code), "{command}\n{stdout}{stderr}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
