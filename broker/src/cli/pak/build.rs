//! `pak build`: gathers the charts, and writes the built pak in one step.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use eks_broker_catalog::{ChartArchive, ChartOrigin, Digest, Pak};
use eks_broker_plans::fetch_chart;
use itertools::Itertools;
use serde_json::json;
use tempfile::NamedTempFile;

use super::{Location, plain_name, sizes};
use crate::cli::output::Output;
use crate::cli::progress::{Progress, note};
use crate::settings::check_polling_durations;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    location: Location,
    /// The file to write [default: NAME-VERSION.pak, in the current folder]
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// A folder that holds the charts, in place of their repositories
    // Never from the environment: a folder that is set for a running broker may hold stand-ins.
    #[arg(long, value_name = "FOLDER")]
    charts_dir: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) async fn run(self) -> Result<()> {
        // With no `GSB_*` variable: those belong to a deployment, and are read at its start.
        let pak = self.location.or_refuse(Pak::load(&self.location.pak))?;
        check_polling_durations(&pak.catalog, Duration::ZERO)?;
        let named = plain_name(&format!("{}-{}", pak.name, pak.version)) + ".pak";
        let file = match &self.file {
            Some(folder) if folder.is_dir() => folder.join(named),
            Some(file) => file.clone(),
            None => named.into(),
        };
        let name = file.display();
        ensure!(
            !file.exists() || is_replaceable(&file),
            "{name} exists and is not a built pak: give --output another name"
        );
        let unwritable = || format!("cannot write {name}");
        let mut draft = NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))
            .with_context(unwritable)?;

        let origin = match self.charts_dir {
            Some(_) => ChartOrigin::ChartsDir,
            None => ChartOrigin::Repository,
        };
        if origin == ChartOrigin::Repository && std::env::var_os("EKS_BROKER_CHARTS_DIR").is_some()
        {
            note(
                "A build does not read EKS_BROKER_CHARTS_DIR. To pack a folder's charts, give --charts-dir.",
            );
        }
        let bytes = pak.build(&self.charts(&pak).await?, origin)?;
        write_readable(draft.as_file_mut(), &bytes).with_context(unwritable)?;
        Pak::load(draft.path()).context("the broker would not load what was built")?;
        draft.persist(&file).with_context(unwritable)?;

        let digest = Digest::of(&bytes);
        let result = json!({"file": name.to_string(), "digest": digest});
        let text = format!("Built {name}: {}\n{digest}", sizes(&pak));
        self.output.show(&result, &text)
    }

    async fn charts(&self, pak: &Pak) -> Result<BTreeMap<String, ChartArchive>> {
        let mut charts = BTreeMap::new();
        let mut missing = vec![];
        let mut progress = Progress::new();
        for (name, pin) in &pak.pins.charts {
            progress.show(&format!("packing {name} {}", pin.version));
            match fetch_chart(&pak.charts, self.charts_dir.as_deref(), name, pin).await {
                Ok(chart) => {
                    charts.insert(name.clone(), chart);
                }
                // With no way out, each further download would wait just as long.
                Err(why) if self.charts_dir.is_none() => bail!(why),
                Err(why) => missing.push(why),
            }
        }
        ensure!(missing.is_empty(), "{}", missing.iter().join("\n"));
        Ok(charts)
    }
}

fn write_readable(file: &mut File, bytes: &[u8]) -> std::io::Result<()> {
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.sync_all()
}

fn is_replaceable(file: &Path) -> bool {
    file.is_file()
        && (file.extension().is_some_and(|ending| ending == "pak")
            || file.metadata().is_ok_and(|metadata| metadata.len() == 0)
            || Pak::load(file).is_ok_and(|pak| pak.built.is_some()))
}
