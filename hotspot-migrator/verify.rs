//! `verify`.

use std::process::ExitCode;

use hotrow::domain::ItemId;
use hotrow::migrator::{ever_moved, verify};
use hotrow::store::Stores;
use hotrow::terminal::{print, print_json};
use serde_json::json;

#[derive(clap::Args)]
pub struct Verify {
    /// The items to check [default: all that have ever left `normal`]
    #[arg(value_name = "ITEM")]
    items: Vec<ItemId>,
}

impl Verify {
    pub async fn run(mut self, stores: &Stores, json: bool) -> anyhow::Result<ExitCode> {
        if self.items.is_empty() {
            self.items = ever_moved(stores).await?;
            if self.items.is_empty() {
                eprintln!("No item has ever left `normal`.");
            }
        }
        let mut is_sound = true;
        for item in &self.items {
            let (owner, findings) = match verify(stores, item).await {
                Ok(found) => found,
                Err(error) => return Ok(crate::moving::failed(item, &error)),
            };
            is_sound &= findings.is_empty();
            if json {
                print_json(&json!({ "item": item, "owner": owner, "findings": findings }))?;
            } else if let Some(owner) = owner
                && findings.is_empty()
            {
                print(format_args!("{item}: one owner, `{owner}`, and its rows are complete"))?;
            } else {
                for finding in &findings {
                    print(format_args!("{item}: {finding}"))?;
                }
            }
        }
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
