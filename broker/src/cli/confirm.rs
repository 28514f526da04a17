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

/// For what cannot be undone. It asks without a terminal too, so a script must give `--yes`.
pub(super) fn confirm_by_typing(warning: &str, expected: &str, done: &str) -> Result<()> {
    note(&format!("{warning}\nTo go on, type {expected}:"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if answer.trim() != expected {
        bail!("not confirmed, so nothing was {done}. Where you cannot type, give --yes");
    }
    Ok(())
}
