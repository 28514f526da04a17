//! Writes a binding's credentials to files that only their owner can read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use crate::cli::progress::note;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("files").multiple(true))]
pub(super) struct FileFlags {
    /// Write the kubeconfig to this file, with mode 0600, and print no credentials
    #[arg(long, value_name = "FILE", group = "files")]
    kubeconfig: Option<PathBuf>,
    /// The same for the Argo CD cluster Secret of a binding with {"argocd": true}
    #[arg(long, value_name = "FILE", group = "files")]
    argocd_secret: Option<PathBuf>,
    /// Replace such a file if it holds something else
    #[arg(short, long, requires = "files")]
    force: bool,
}

/// A credential that is the text of a file.
struct Kind {
    flag: &'static str,
    key: &'static str,
    /// What to do if a binding has none.
    advice: &'static str,
}

const KUBECONFIG: Kind =
    Kind { flag: "--kubeconfig", key: "kubeconfig", advice: "leave out --kubeconfig to see them" };
const ARGOCD_SECRET: Kind = Kind {
    flag: "--argocd-secret",
    key: "argocd_cluster_secret",
    advice: r#"make another binding with -c '{"argocd": true}'"#,
};

pub(super) struct CredentialFile {
    kind: Kind,
    path: PathBuf,
    force: bool,
}

impl FileFlags {
    /// Finds out that a file cannot be written before a binding is made for it.
    pub(super) fn prepare(&self) -> Result<Vec<CredentialFile>> {
        if self.kubeconfig.is_some() && self.kubeconfig == self.argocd_secret {
            bail!("--kubeconfig and --argocd-secret name the same file: give each its own");
        }
        let mut files = Vec::new();
        for (kind, path) in [(KUBECONFIG, &self.kubeconfig), (ARGOCD_SECRET, &self.argocd_secret)] {
            let Some(path) = path else { continue };
            if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
                bail!("{} is not a regular file: give {} a file's name", path.display(), kind.flag);
            }
            // A symbolic link stays one, and its target is replaced.
            let path = fs::canonicalize(path).unwrap_or_else(|_| path.clone());
            let force = self.force;
            let file = CredentialFile { kind, path, force };
            file.draft()?;
            files.push(file);
        }
        Ok(files)
    }
}

impl CredentialFile {
    pub(super) fn write(self, credentials: &Map<String, Value>) -> Result<()> {
        let Kind { key, advice, .. } = self.kind;
        let text = credentials
            .get(key)
            .and_then(Value::as_str)
            .with_context(|| format!("the binding's credentials hold no {key}: {advice}"))?;
        let name = self.path.display();
        // It may be ~/.kube/config, with every other cluster's credentials in it.
        let holds_other = self.path.exists()
            && !fs::read(&self.path).is_ok_and(|held| held.is_empty() || held == text.as_bytes());
        if holds_other && !self.force {
            bail!(
                "the binding is ready, but {name} holds something else: run this again with another file, or with --force to replace it"
            );
        }
        let mut draft = self.draft()?;
        draft
            .write_all(text.as_bytes())
            .and_then(|()| Ok(draft.persist(&self.path)?))
            .with_context(|| format!("cannot write {name}"))?;
        note(&format!("Wrote {name}"));
        Ok(())
    }

    /// Has mode 0600 from the start, and takes the file's place in one step.
    fn draft(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
