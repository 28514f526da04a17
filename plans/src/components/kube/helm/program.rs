//! Running the `helm` program, and the one place where its failures are classified.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use eks_broker_engine::ErrorKind;
use itertools::Itertools;
use secrecy::ExposeSecret;
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, SemaphorePermit};
use uuid::Uuid;

use crate::components::kube::connection::Kube;
use crate::scope::{Result, StepError};

/// One `helm` can take several times the memory of the broker itself.
static TURNS: Semaphore = Semaphore::const_new(2);
/// No run waits for a pod but a hook's, so only one that hangs comes near this.
const TIME_LIMIT: Duration = Duration::from_mins(3);
const INSTALL_HELM: &str = "Put Helm 4 on the broker's PATH.";
/// What Helm says when a chart cannot be rendered, however often it is tried.
const BAD_CHART: [&str; 6] = [
    "parse error",
    "execution error",
    "executing \"",
    "don't meet the specifications",
    "chart requires kubeVersion",
    "missing in charts/ directory",
];

/// Waits for the broker's end of its input to close, which even `kill -9` does. Each `helm` is in
/// its process group, and is ended first, or it would fill the home while that is being removed.
const JANITOR: &str =
    r#"trap '' QUIT; read -r _; kill -s QUIT 0; command -p rm -rf -- "$1"; kill -s KILL 0"#;

/// A turn to run `helm`, with a home of its own. Neither outlasts this value, or the broker.
pub(super) struct Helm {
    home: PathBuf,
    janitor: Child,
    _turn: SemaphorePermit<'static>,
}

impl Helm {
    pub async fn take_turn() -> Result<Self> {
        let turn = TURNS.acquire().await;
        let home = std::env::temp_dir().join(format!("eks-broker-helm-{}", Uuid::new_v4()));
        let home = std::path::absolute(home).map_err(no_room)?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", JANITOR, "eks-broker-janitor"])
            .arg(&home)
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let janitor = janitor.map_err(|error| {
            StepError::needs_operator(format!(
                "/bin/sh, which cleans up after helm, cannot be started ({error})."
            ))
        })?;
        let made = DirBuilder::new().mode(0o700).create(&home);
        made.map_err(no_room)?;
        Ok(Self {
            home,
            janitor,
            _turn: turn.map_err(|closed| StepError::fatal(closed.to_string()))?,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub async fn write(&self, name: &str, data: &impl serde::Serialize) -> Result<PathBuf> {
        let json = serde_json::to_vec(data).map_err(|error| StepError::fatal(error.to_string()))?;
        let path = self.path(name);
        tokio::fs::write(&path, json).await.map_err(no_room)?;
        Ok(path)
    }

    /// It sees none of the broker's credentials, and none of its user's Helm plugins or settings.
    pub fn command(&self) -> Command {
        let mut command = Command::new("helm");
        command
            .env_clear()
            .envs(inherited(&["PATH"]))
            .env("HOME", &self.home)
            .env("TMPDIR", &self.home)
            .current_dir(&self.home)
            .process_group(self.janitor.id().map_or(0, u32::cast_signed))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// The token goes by the environment: anyone can read flags, and a file would outlive a power cut.
    pub async fn command_for(&self, kube: &Kube) -> Result<Command> {
        let mut kubeconfig = kube.own_kubeconfig().await?;
        let mut command = self.command();
        let mut logins = kubeconfig.auth_infos.iter_mut();
        if let Some(token) = logins.find_map(|login| login.auth_info.as_mut()?.token.take()) {
            command.env("HELM_KUBETOKEN", token.expose_secret());
        }
        command.env("KUBECONFIG", self.write("kubeconfig", &kubeconfig).await?);
        Ok(command)
    }
}

/// Fails unless it is one that the broker can use.
pub(crate) async fn version() -> Result<String> {
    let helm = Helm::take_turn().await?;
    let unfit = |said: &str| {
        StepError::needs_operator(format!("`helm version` says {said}. {INSTALL_HELM}"))
    };
    let said = run(helm.command().args(["version", "--short"]), unfit).await?;
    match said.trim() {
        version if version.trim_start_matches('v').starts_with("4.") => Ok(version.to_owned()),
        other => Err(unfit(other)),
    }
}

pub(super) fn inherited(names: &[&str]) -> impl Iterator<Item = (String, std::ffi::OsString)> {
    let value = |name: &&str| Some((name.to_string(), std::env::var_os(name)?));
    names.iter().filter_map(value)
}

/// Gives its output. If it fails, `explain` is given what it said.
pub(super) async fn run(
    command: &mut Command,
    explain: impl FnOnce(&str) -> StepError,
) -> Result<String> {
    let Ok(output) = tokio::time::timeout(TIME_LIMIT, command.output()).await else {
        return Err(explain(&format!("no result within {TIME_LIMIT:?}")));
    };
    let output = output.map_err(|error| {
        StepError::needs_operator(format!("helm cannot be started ({error}). {INSTALL_HELM}"))
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = complaint(&String::from_utf8_lossy(&output.stderr));
    Err(match &*said {
        "" => explain(&output.status.to_string()),
        old if old.starts_with("unknown flag") => {
            StepError::needs_operator(format!("helm is too old ({old}). {INSTALL_HELM}"))
        }
        said => explain(said),
    })
}

/// The error on one line, without the warnings before it.
fn complaint(stderr: &str) -> String {
    let error = stderr.split_once("Error: ").map_or(stderr, |(_, rest)| rest);
    format!("{:.500}", error.split_whitespace().join(" "))
}

pub(super) fn install_failure(chart: &str, said: &str) -> StepError {
    if BAD_CHART.iter().any(|sign| said.contains(sign)) {
        return StepError::needs_operator(format!(
            "the chart {chart} cannot be rendered ({said}). Supply it as it was published, with \
             values that suit it."
        ));
    }
    if said.contains("invalid ownership metadata") {
        return StepError::needs_operator(format!(
            "the chart {chart} would replace an object that something else made ({said}). Have the \
             chart give its own another name, or delete that one, which destroys what it holds."
        ));
    }
    // The cluster was away or not ready, and may have taken some of the objects.
    let message = format!("helm did not finish installing {chart} ({said})");
    StepError::new(ErrorKind::OutcomeUnknown, message)
}

pub(super) fn no_room(error: io::Error) -> StepError {
    StepError::needs_operator(format!(
        "helm's files cannot be written ({error}). Give the broker a TMPDIR with room in it."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn failure(program: &str, script: &str) -> StepError {
        let mut command = Command::new(program);
        let explain = |said: &str| install_failure("solr", said);
        run(command.args(["-c", script]), explain).await.unwrap_err()
    }

    #[tokio::test]
    async fn only_what_an_operator_must_fix_blocks() {
        use ErrorKind::{NeedsOperator, OutcomeUnknown};
        let missing = failure("/no/such/helm", "").await;
        assert_eq!(missing.kind, NeedsOperator);
        assert!(missing.message.ends_with(INSTALL_HELM));
        for (stderr, kind, words) in [
            ("Error: unknown flag: --force-conflicts", NeedsOperator, "too old"),
            ("Error: parse error at (x:1)", NeedsOperator, "cannot be rendered"),
            ("WARN x\nError: cluster\n unreachable", OutcomeUnknown, "(cluster unreachable)"),
            ("", OutcomeUnknown, "(exit status: 1)"),
        ] {
            let error = failure("sh", &format!("echo '{stderr}' >&2; exit 1")).await;
            assert_eq!(error.kind, kind, "{error}");
            assert!(error.message.contains(words), "{error}");
        }
    }
}
