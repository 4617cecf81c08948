//! Writes every item as a row that imports unchanged.

use std::io::Write;

use super::columns::{self, COLUMNS};
use crate::store::{ROWS_PER_PAGE, Stores};

#[derive(Default)]
pub struct Exported {
    pub items: u64,
    /// Their rows have their rules, but neither stock nor variants.
    pub items_with_variants: u64,
}

/// `stock` is what is available now.
pub async fn export(stores: &Stores, output: impl Write) -> std::io::Result<Exported> {
    let mut writer = writer_for(output);
    writer.write_record(columns::names()).map_err(into_io)?;
    let mut after = None;
    let mut exported = Exported::default();
    loop {
        let page = stores.items("", after.as_ref(), ROWS_PER_PAGE).await.map_err(std::io::Error::other)?;
        for item in &page.items {
            writer.write_record(COLUMNS.iter().map(|column| (column.write)(item))).map_err(into_io)?;
            exported.items += 1;
            exported.items_with_variants += u64::from(!item.snapshot.item.variants.is_empty());
        }
        after = page.next_after;
        if after.is_none() {
            writer.flush()?;
            return Ok(exported);
        }
    }
}

/// It quotes every text, so that none starts a new cell in a spreadsheet that splits at semicolons.
pub(super) fn writer_for<Output: Write>(output: Output) -> csv::Writer<Output> {
    csv::WriterBuilder::new().has_headers(false).quote_style(csv::QuoteStyle::NonNumeric).from_writer(output)
}

pub(super) fn into_io(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => unreachable!("rows of equal length fail only on output: {other:?}"),
    }
}
