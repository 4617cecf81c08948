//! `hotrow audit`

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, ensure};
use hotrow::config::ConfigOption;
use hotrow::domain::ItemId;
use hotrow::store::{Auditor, Finding};
use hotrow::terminal::{count, print, print_json, progress_bar, show_audit, summary_of_audit};
use serde::Serialize;

#[derive(clap::Args)]
pub struct AuditCommand {
    /// The items to check [default: all]
    #[arg(value_name = "ITEM")]
    items: Vec<ItemId>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct AuditReport {
    items: u64,
    orders: u64,
    seconds: f64,
    findings: Vec<Finding>,
    unlisted_findings: u64,
}

impl AuditCommand {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        let stores = option.load()?.open_stores().await?;
        let started = Instant::now();
        let bar = progress_bar(0, "steps").with_message("Checking");
        let mut auditor = Auditor::new(&stores, show_audit(&bar));
        if self.items.is_empty() {
            auditor.check_everything().await.context("cannot check the items")?;
        }
        for item in &self.items {
            let exists = auditor.check_item(item).await.with_context(|| format!("cannot check {:?}", item.as_str()))?;
            ensure!(exists, "there is no item {:?}", item.as_str());
        }
        bar.finish_and_clear();

        let Auditor { items, orders, findings, unlisted_findings, .. } = auditor;
        let report =
            AuditReport { items, orders, seconds: started.elapsed().as_secs_f64(), findings, unlisted_findings };
        if self.json { print_json(&report) } else { report.print() }?;
        Ok(if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl AuditReport {
    fn print(&self) -> std::io::Result<()> {
        for Finding { item, finding } in &self.findings {
            match item {
                Some(item) => print(format_args!("{item}: {finding}"))?,
                None => print(finding)?,
            }
        }
        let checked = summary_of_audit(self.items, self.orders, self.seconds);
        match self.findings.len() as u64 + self.unlisted_findings {
            0 => print(format_args!("{checked}. The rows keep every promise.")),
            found => print(format_args!("{checked}: {}.", count(found, "finding"))),
        }
    }
}
