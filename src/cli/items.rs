//! `hotrow items`

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use hotrow::catalogue::{self, FILE_BYTES_MAX, Fault, ImportError, ImportPlan, Sheet};
use hotrow::config::{Config, ConfigOption, EMBEDDED_FOLDER};
use hotrow::metrics::Metrics;
use hotrow::queue::Queue;
use hotrow::store::{Migrate, Stores};
use hotrow::terminal::{count, print, print_json, progress_bar};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum ItemsCommand {
    /// Create the file's new items and update the rules of the others
    ///
    /// The whole file is checked first. The stock of an existing item is never overwritten. Exits 1 if
    /// the file has faults, and then nothing was written.
    Import(Import),
    /// Write every item to standard output
    Export {
        /// Start with a byte-order mark, which Excel needs to open UTF-8
        #[arg(long)]
        bom: bool,
    },
}

#[derive(clap::Args)]
pub struct Import {
    /// CSV whose columns are named like the item's fields
    file: PathBuf,
    /// Check the file and say what would change
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl ItemsCommand {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        match self {
            Self::Import(import) => import.run(option).await,
            Self::Export { bom } => export(option, bom).await,
        }
    }
}

async fn export(option: &ConfigOption, bom: bool) -> anyhow::Result<ExitCode> {
    let stores = option.load()?.open_stores().await?;
    if bom {
        std::io::stdout().write_all("\u{feff}".as_bytes())?;
    }
    let exported = catalogue::export(&stores, std::io::stdout()).await.context("the export is incomplete")?;
    eprintln!("Exported {}.", count(exported.items, "item"));
    if exported.items_with_variants > 0 {
        eprintln!("The file lacks the stock and the variants of {}.", count(exported.items_with_variants, "item"));
    }
    Ok(ExitCode::SUCCESS)
}

impl Import {
    async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        let sheet = Sheet::read(&self.bytes().with_context(|| format!("cannot read {}", self.file.display()))?);
        // A dry run leaves no trace: no schema, and no folder for the embedded default.
        let scratch = tempfile::tempdir()?;
        let uses_scratch = self.dry_run && !option.exists();
        let config = if uses_scratch { Config::embedded(scratch.path()) } else { option.load_or_create() }?;
        let migrate = if self.dry_run && !uses_scratch { Migrate::Never } else { config.migrations() };
        if option.config.is_none() {
            eprintln!("No configuration was given, so the embedded default in ./{EMBEDDED_FOLDER} is in use.");
        }
        config.log.install();
        let metrics = Arc::new(Metrics::default());
        let stores = Stores::open(&config.stores, migrate, &metrics).await?;

        let bar = progress_bar(sheet.rows() as u64, "rows").with_message("Checking");
        let plan = ImportPlan::make(sheet, &stores, |rows| bar.inc(rows as u64)).await;
        bar.finish_and_clear();
        let plan = match plan {
            Err(ImportError::Faults(faults)) => return self.report_faults(&faults),
            other => other?,
        };
        if !self.dry_run {
            let bar = progress_bar((plan.creates.len() + plan.updates.len()) as u64, "items").with_message("Writing");
            let queue = Queue::new(config.queue, stores.clone(), metrics);
            let applied = plan.apply(&stores, &queue, |rows| bar.inc(rows as u64)).await;
            bar.finish_and_clear();
            applied?;
        }
        self.report(&plan)?;
        Ok(ExitCode::SUCCESS)
    }

    fn bytes(&self) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![];
        File::open(&self.file)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= FILE_BYTES_MAX, "it is over {} MiB; split it", FILE_BYTES_MAX >> 20);
        Ok(bytes)
    }

    fn report_faults(&self, faults: &[Fault]) -> anyhow::Result<ExitCode> {
        if self.json {
            print_json(&json!({ "faults": faults }))?;
        } else {
            faults.iter().for_each(|fault| eprintln!("{fault}"));
            eprintln!("{} has {}. Nothing was imported.", self.file.display(), count(faults.len() as u64, "fault"));
        }
        Ok(ExitCode::FAILURE)
    }

    fn report(&self, plan: &ImportPlan) -> std::io::Result<()> {
        let created = plan.creates.len();
        let updated = plan.updates.len();
        let ImportPlan { unchanged, stock_kept, store_kept, .. } = *plan;
        if self.json {
            return print_json(&json!({
                "dry_run": self.dry_run, "created": created, "updated": updated, "unchanged": unchanged,
                "stock_kept": stock_kept, "store_kept": store_kept,
            }));
        }
        let new_items = count(created as u64, "item");
        if self.dry_run {
            print(format_args!("Would create {new_items}, update {updated}, leave {unchanged} unchanged."))?;
        } else {
            print(format_args!("Created {new_items}, updated {updated}, left {unchanged} unchanged."))?;
        }
        report_kept(stock_kept, "stock", "an adjustment")?;
        report_kept(store_kept, "store", "`hotspot-migrator move`")
    }
}

fn report_kept(items: usize, field: &str, changed_by: &str) -> std::io::Result<()> {
    if items == 0 {
        return Ok(());
    }
    let items = count(items as u64, "existing item");
    print(format_args!("The {field} of {items} differs from the file's, and changes only by {changed_by}."))
}
