//! `verify`.

use std::process::ExitCode;
use std::time::Instant;

use hotrow::domain::{ItemId, StoreName};
use hotrow::migrator::{MoveError, ever_moved, verify};
use hotrow::store::{Auditor, Stores};
use hotrow::terminal::{print, print_json, progress_bar, show_audit, summary_of_audit};
use serde_json::json;

#[derive(clap::Args)]
pub struct Verify {
    /// The items to check [default: all that have ever left `normal`]
    #[arg(value_name = "ITEM")]
    items: Vec<ItemId>,
}

impl Verify {
    pub async fn run(mut self, stores: &Stores, json: bool) -> anyhow::Result<ExitCode> {
        let are_named = !self.items.is_empty();
        if !are_named {
            self.items = ever_moved(stores).await?;
            if self.items.is_empty() {
                eprintln!("No item has ever left `normal`.");
            }
        }
        let started = Instant::now();
        let bar = progress_bar(self.items.len() as u64, "steps").with_message("Checking");
        let mut auditor = Auditor::new(stores, show_audit(&bar));
        let mut is_sound = true;
        for item in &self.items {
            let (owner, findings) = match verify(stores, &mut auditor, item).await {
                Ok(found) => found,
                // It has been deleted since it was listed.
                Err(MoveError::NoSuchItem) if !are_named => continue,
                Err(leftover @ MoveError::Leftover(_)) => (None, vec![leftover.to_string()]),
                Err(error) => return Ok(crate::moving::failed(item, &error)),
            };
            is_sound &= findings.is_empty();
            bar.inc(1);
            bar.suspend(|| report(item, owner, &findings, json))?;
        }
        bar.finish_and_clear();
        eprintln!("{}.", summary_of_audit(auditor.items, auditor.orders, started.elapsed().as_secs_f64()));
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn report(item: &ItemId, owner: Option<StoreName>, findings: &[String], json: bool) -> std::io::Result<()> {
    match owner {
        _ if json => print_json(&json!({ "item": item, "owner": owner, "findings": findings })),
        Some(owner) if findings.is_empty() => {
            print(format_args!("{item}: one owner, `{owner}`, and its rows are complete"))
        }
        _ => findings.iter().try_for_each(|finding| print(format_args!("{item}: {finding}"))),
    }
}
