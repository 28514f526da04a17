//! Finding the chart that a pin stands for: in the pak, or else in the operator's folder, or,
//! if there is no such folder, in its repository.

use std::path::{Path, PathBuf};

use eks_broker_catalog::{ChartArchive, ChartPin, HeldCharts};
use serde::Deserialize;

use super::program::{Helm, inherited, no_room, run};
use crate::scope::{Result, Settings, StepError};

/// What a download may need of the broker's environment.
const NETWORK: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_DIR", "SSL_CERT_FILE"];

/// The folder that stands in for the repositories, if there is one.
#[derive(Clone, Copy)]
struct Folder<'a> {
    path: Option<&'a Path>,
    /// What a message calls it.
    setting: &'static str,
}

/// A path for `helm`, which lasts as long as its turn.
pub(super) async fn locate(
    helm: &Helm,
    settings: &Settings,
    name: &str,
    pin: &ChartPin,
) -> Result<PathBuf> {
    let folder = Folder { path: settings.charts_dir.as_deref(), setting: "EKS_BROKER_CHARTS_DIR" };
    let chart = find(helm, &settings.held_charts, folder, name, pin).await?;
    // A copy, so that Helm reads the very bytes that were checked.
    let path = helm.path("chart.tgz");
    tokio::fs::write(&path, chart.bytes()).await.map_err(no_room)?;
    Ok(path)
}

/// The chart that `pak build` is to pack. The error says what to do.
pub async fn fetch_chart(
    held: &HeldCharts,
    folder: Option<&Path>,
    name: &str,
    pin: &ChartPin,
) -> Result<ChartArchive> {
    let folder = Folder { path: folder, setting: "--charts-dir" };
    find(&Helm::take_turn().await?, held, folder, name, pin).await
}

async fn find(
    helm: &Helm,
    held: &HeldCharts,
    folder: Folder<'_>,
    name: &str,
    pin: &ChartPin,
) -> Result<ChartArchive> {
    let version = &pin.version;
    let setting = folder.setting;
    let own = (held.clone(), name.to_owned(), pin.clone());
    match unblocked(move || own.0.read(&own.1, &own.2)).await? {
        Some(Ok(chart)) => return Ok(chart),
        Some(Err(why)) => {
            return Err(StepError::needs_operator(format!(
                "the pak's chart {name} {version} {why}. Restart the broker, so that it reads the \
                 pak again."
            )));
        }
        None => {}
    }
    let (path, origin) = match folder.path {
        Some(path) => (in_folder(path, setting, name, pin).await?, setting),
        None if pin.is_local() => {
            return Err(StepError::needs_operator(format!(
                "the cluster has the chart {name} {version} as an earlier pak held it, and this \
                 pak holds no such chart. {}",
                supply(setting, name, pin)
            )));
        }
        None => (download(helm, setting, name, pin).await?, &*pin.repository),
    };
    let chart = unblocked(move || ChartArchive::read(&path)).await?;
    let chart = chart.and_then(|chart| {
        pin.verify(chart.digest())?;
        Ok(chart)
    });
    chart.map_err(|why| {
        let fix = supply(setting, name, pin);
        StepError::needs_operator(format!("the chart {name} {version} from {origin} {why}. {fix}"))
    })
}

/// How to give the broker a chart that it lacks.
fn supply(setting: &str, name: &str, pin: &ChartPin) -> String {
    let file = format!("{name}-{}.tgz", pin.version);
    if pin.is_local() || pin.packed.is_some() {
        format!(
            "Take it from the pak that the cluster was made from, with `tar -xf PAK charts/{file}`, \
             and put it in {setting}."
        )
    } else {
        format!("Put the pinned {file}, from `helm pull`, in {setting}.")
    }
}

async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| StepError::needs_operator(error.to_string()))
}

/// An archive, under the name that `helm pull` gives it, or the chart unpacked.
async fn in_folder(folder: &Path, setting: &str, name: &str, pin: &ChartPin) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Chart {
        version: String,
    }
    let version = &pin.version;
    let archive = folder.join(format!("{name}-{version}.tgz"));
    let unpacked = folder.join(name);
    if tokio::fs::try_exists(&archive).await.unwrap_or(false) {
        return Ok(archive);
    }
    let text = tokio::fs::read_to_string(unpacked.join("Chart.yaml")).await;
    let found = text.ok().and_then(|text| serde_saphyr::from_str::<Chart>(&text).ok());
    let instead = match found {
        Some(chart) if chart.version == *version => return Ok(unpacked),
        Some(chart) => format!(", only {:.64}", chart.version),
        None => String::new(),
    };
    Err(StepError::needs_operator(format!(
        "{setting} holds no chart {name} {version}{instead}. {}",
        supply(setting, name, pin)
    )))
}

async fn download(helm: &Helm, setting: &str, name: &str, pin: &ChartPin) -> Result<PathBuf> {
    let repository = pin.repository.trim_end_matches('/');
    let version = &pin.version;
    let failure = |said: &str| {
        StepError::needs_operator(format!(
            "the chart {name} {version} cannot be fetched from {repository} ({said}). Make that \
             repository reachable, or set {setting} to a folder of charts."
        ))
    };
    let pulled = helm.path("pulled");
    tokio::fs::create_dir(&pulled).await.map_err(no_room)?;
    let mut pull = helm.command();
    pull.envs(inherited(&NETWORK)).arg("pull");
    if repository.starts_with("oci://") {
        pull.arg(format!("{repository}/{name}"));
    } else {
        pull.args([name, "--repo", repository]);
    }
    pull.args(["--version", version, "--destination", "pulled"]);
    run(&mut pull, failure).await?;
    // The repository chooses the file's name.
    let mut files = tokio::fs::read_dir(pulled).await.map_err(no_room)?;
    let file = files.next_entry().await.map_err(no_room)?;
    Ok(file.ok_or_else(|| failure("helm wrote no file"))?.path())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use eks_broker_catalog::Digest;

    use super::*;

    fn pin(repository: &str, version: &str, digest: Option<Digest>) -> ChartPin {
        ChartPin { repository: repository.into(), version: version.into(), digest, packed: None }
    }

    #[tokio::test]
    async fn a_folder_must_hold_the_pinned_version_with_the_pinned_digest() {
        let folder = tempfile::tempdir().unwrap();
        let unpacked = folder.path().join("a");
        let archive = folder.path().join("a-2.0.0.tgz");
        fs::create_dir(&unpacked).unwrap();
        fs::write(unpacked.join("Chart.yaml"), "name: a\nversion: 1.0.0\n").unwrap();
        fs::write(&archive, "two").unwrap();

        let find = async |version, digest| {
            let pin = pin("https://127.0.0.1:1", version, digest);
            fetch_chart(&HeldCharts::default(), Some(folder.path()), "a", &pin).await
        };
        find("1.0.0", None).await.unwrap().check("1.0.0").unwrap();
        let two = find("2.0.0", Some(Digest::of(b"two"))).await.unwrap();
        assert_eq!(two.bytes(), b"two");
        for (version, digest, words) in [
            ("3.0.0", None, "no chart a 3.0.0, only 1.0.0. Put the pinned a-3.0.0.tgz"),
            ("2.0.0", Some(Digest::of(b"one")), "and is pinned at sha256:"),
        ] {
            let refusal = find(version, digest).await.err().unwrap();
            assert!(refusal.message.contains(words), "{refusal}");
        }
    }

    #[tokio::test]
    async fn a_chart_that_only_an_earlier_pak_held_is_asked_for() {
        let pin = pin("", "1.0.0", Some(Digest::of(b"one")));
        let refusal = fetch_chart(&HeldCharts::default(), None, "a", &pin).await.err().unwrap();
        assert!(refusal.message.contains("tar -xf PAK charts/a-1.0.0.tgz"), "{refusal}");
    }
}
