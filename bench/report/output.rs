//! Where a report goes.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{RunResults, html, plot, tables};
use crate::terminal;

#[derive(clap::Args)]
pub struct ReportFiles {
    /// Write every sample as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a self-contained page with the tables and plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the plot of throughput against connections
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl ReportFiles {
    /// Runs, prints the tables and writes the files. Returns whether all checks held.
    pub fn publish(&self, run: impl FnOnce() -> Result<RunResults>) -> Result<bool> {
        let cannot_write = |path: &Path| format!("could not write {}", path.display());
        // A mistyped path should not come to light after ten minutes.
        for path in [&self.json, &self.html, &self.svg].into_iter().flatten() {
            OpenOptions::new().create(true).append(true).open(path).with_context(|| cannot_write(path))?;
        }
        let report = run()?;
        terminal::clear_progress();

        let save = |path: &Option<PathBuf>, render: fn(&RunResults) -> Result<String>| match path {
            Some(path) => std::fs::write(path, render(&report)?).with_context(|| cannot_write(path)),
            None => Ok(()),
        };
        let printed = std::io::stdout().write_all(tables::markdown(&report).as_bytes());
        save(&self.json, |report| Ok(serde_json::to_string_pretty(report)? + "\n"))?;
        save(&self.html, html::page)?;
        save(&self.svg, plot::throughput)?;
        printed?;
        Ok(report.failures().next().is_none())
    }
}
