//! Writes every item as a row that imports unchanged.

use std::io::Write;

use super::columns::{self, COLUMNS};
use crate::store::{ROWS_PER_PAGE, Stores};

/// `stock` is what is available now. Returns how many items there were.
pub async fn export(stores: &Stores, output: impl Write) -> std::io::Result<usize> {
    // Quoted throughout, so that no text starts a new cell in a spreadsheet that splits at semicolons.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(output);
    writer.write_record(columns::names()).map_err(into_io)?;
    let mut after = None;
    let mut count = 0;
    loop {
        let page = stores.items(after.as_ref(), ROWS_PER_PAGE).await.map_err(std::io::Error::other)?;
        let Some(last) = page.last() else {
            writer.flush()?;
            return Ok(count);
        };
        for item in &page {
            writer.write_record(COLUMNS.iter().map(|column| (column.write)(item))).map_err(into_io)?;
        }
        after = Some(last.snapshot.item.id.clone());
        count += page.len();
    }
}

fn into_io(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => unreachable!("rows of equal length fail only on output: {other:?}"),
    }
}
