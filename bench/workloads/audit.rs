//! The time and memory of `hotrow audit`.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::Trial;
use crate::contenders::hotrow::Hotrow;
use crate::items::{AMPLE_STOCK, ItemSet};
use crate::sample::{Figure, Sample};
use crate::terminal;

const CATALOGUE_ITEMS: u64 = 1_000_000;

#[derive(Deserialize)]
struct AuditReport {
    orders: u64,
    seconds: f64,
}

/// The audit must find nothing wrong with these many orders.
pub fn measure(hotrow: &Hotrow, orders: u64, sample: &mut Sample) -> Result<()> {
    terminal::show_step("auditing");
    let (report, peak_memory_mb): (AuditReport, _) = hotrow.run_to_end("hotrow", &["audit"])?;
    if report.orders != orders {
        sample.add_fault(format!("the audit saw {} of {orders} orders", report.orders));
    }
    sample.set(Figure::AuditSeconds, report.seconds);
    if let Some(peak) = peak_memory_mb {
        sample.set(Figure::AuditPeakMb, peak);
    }
    Ok(())
}

/// The sample's rate is that of the orders, which go to the items evenly before the audit.
pub fn large_catalogue(trial: &Trial) -> Result<Sample> {
    let hotrow = trial.running.hotrow()?;
    let items = ItemSet::catalogue(trial.scaled(CATALOGUE_ITEMS) as u32);
    terminal::show_step("importing items");
    let file = NamedTempFile::new()?;
    let mut rows = BufWriter::new(&file);
    writeln!(rows, "id,stock")?;
    items.ids().try_for_each(|id| writeln!(rows, "{id},{AMPLE_STOCK}"))?;
    rows.flush()?;
    let path = file.path().to_str().context("TMPDIR is not UTF-8")?;
    hotrow.run_to_end::<serde::de::IgnoredAny>("hotrow", &["items", "import", path])?;

    let (mut sample, all) = trial.measure(&mut trial.connect()?, &trial.orders(&items), trial.pace())?;
    measure(hotrow, all.outcomes.accepted, &mut sample)?;
    trial.reconcile(sample, &items, all)
}
