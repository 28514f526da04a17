//! Asking before a change.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};

use super::progress::note;

/// Asks only at a terminal.
pub(super) fn confirm(question: &str, done: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Ok(());
    }
    note(&format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("cancelled: nothing was {done}");
    }
    Ok(())
}
