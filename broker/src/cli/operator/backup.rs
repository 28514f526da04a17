//! `eks-broker backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::cli::output::Output;
use crate::settings::DatabaseArgs;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The copy to write. It must not exist
    file: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Args {
    pub(super) async fn run(self) -> Result<ExitCode> {
        self.database.locate()?.back_up(&self.file).await?;
        let file = self.file.display().to_string();
        self.output.show(&json!({ "file": file }), &format!("Wrote {file}"))?;
        Ok(ExitCode::SUCCESS)
    }
}
