//! `hotrow audit`

use std::process::ExitCode;

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use hotrow::config::ConfigOption;
use hotrow::domain::ItemId;
use hotrow::store::{ROWS_PER_PAGE, Stores, audit_item, find_strays};
use hotrow::terminal::{count, print, print_json};
use serde::Serialize;

/// Items checked at once. Kept low, since a sale may be running.
const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub struct AuditCommand {
    /// The items to check [default: all]
    #[arg(value_name = "ITEM")]
    items: Vec<ItemId>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct AuditReport {
    items: u64,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    item: Option<ItemId>,
    finding: String,
}

impl AuditCommand {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        let stores = option.load()?.open_stores().await?;
        let mut report = AuditReport::default();
        if self.items.is_empty() {
            let mut ids = stores.normal().items().page(None, ROWS_PER_PAGE).await.context("cannot list the items")?;
            while let Some(last) = ids.last() {
                report.check(&stores, &ids).await?;
                ids = stores.normal().items().page(Some(last), ROWS_PER_PAGE).await.context("cannot list the items")?;
            }
            let strays = find_strays(&stores).await.context("cannot look for stray rows")?;
            report.findings.extend(strays.into_iter().map(|finding| Finding { item: None, finding }));
        } else {
            report.check(&stores, &self.items).await?;
        }
        if self.json { print_json(&report) } else { report.print() }?;
        Ok(if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl AuditReport {
    async fn check(&mut self, stores: &Stores, items: &[ItemId]) -> anyhow::Result<()> {
        let audit = async |item: &ItemId| {
            let findings =
                audit_item(stores, item).await.with_context(|| format!("cannot check {:?}", item.as_str()))?;
            let findings = findings.with_context(|| format!("there is no item {:?}", item.as_str()))?;
            anyhow::Ok((item.clone(), findings))
        };
        let mut audits = stream::iter(items).map(audit).buffered(CONCURRENCY);
        while let Some((item, findings)) = audits.try_next().await? {
            self.items += 1;
            self.findings.extend(findings.into_iter().map(|finding| Finding { item: Some(item.clone()), finding }));
        }
        Ok(())
    }

    fn print(&self) -> std::io::Result<()> {
        for Finding { item, finding } in &self.findings {
            match item {
                Some(item) => print(format_args!("{item}: {finding}"))?,
                None => print(finding)?,
            }
        }
        match self.findings.len() as u64 {
            0 => print(format_args!("Checked {}. The rows keep every promise.", count(self.items, "item"))),
            found => print(format_args!("Checked {}: {}.", count(self.items, "item"), count(found, "finding"))),
        }
    }
}
