//! Writes every item as a row that imports unchanged.

use std::io::Write;

use strum::VariantArray;

use super::{Column, cells};
use crate::store::{Owned, ROWS_PER_PAGE, Stores};

/// `stock` is what is available now. Returns how many items there were.
pub async fn export(stores: &Stores, output: impl Write) -> std::io::Result<usize> {
    // Quoted throughout, so that no text starts a new cell in a spreadsheet that splits at semicolons.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(output);
    writer.write_record(Column::VARIANTS.iter().map(<&str>::from)).map_err(into_io)?;
    let (mut after, mut count) = (None, 0);
    loop {
        let page = stores.items(after.as_ref(), ROWS_PER_PAGE).await.map_err(std::io::Error::other)?;
        let Some(last) = page.last() else { return writer.flush().map(|()| count) };
        for item in &page {
            writer.write_record(Column::VARIANTS.iter().map(|column| cell(item, *column))).map_err(into_io)?;
        }
        (after, count) = (Some(last.snapshot.item.id.clone()), count + page.len());
    }
}

fn into_io(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => unreachable!("rows of equal length fail only on output: {other:?}"),
    }
}

fn cell(Owned { store, snapshot }: &Owned, column: Column) -> String {
    fn shown(value: Option<impl ToString>) -> String {
        value.map_or_else(String::new, |value| cells::guard(&value.to_string()).into_owned())
    }
    let (item, rules, details) = (&snapshot.item, &snapshot.item.rules, &snapshot.details);
    match column {
        Column::Id => shown(Some(&item.id)),
        Column::Stock => shown(Some(item.counters.available)),
        Column::Title => shown(details.title.as_ref()),
        Column::Description => shown(details.description.as_ref()),
        Column::Price => shown(rules.price),
        Column::Currency => shown(rules.currency.as_ref()),
        Column::PerBuyerLimit => shown(rules.per_buyer_limit),
        Column::StartsAt => shown(rules.starts_at),
        Column::EndsAt => shown(rules.ends_at),
        Column::HoldSeconds => shown(rules.hold_seconds),
        Column::Public => shown(Some(rules.public)),
        Column::Challenge => shown(Some(rules.challenge)),
        Column::Store => shown(Some(store.name())),
    }
}
