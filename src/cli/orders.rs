//! `hotrow orders`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use hotrow::catalogue::OrderExport;
use hotrow::config::ConfigOption;
use hotrow::domain::{ItemId, Timestamp};
use hotrow::store::{Wanted, walk_item, walk_orders};
use hotrow::terminal::{count, progress_bar};

const INCOMPLETE: &str = "the export is incomplete";
const ORDERS_PER_MESSAGE: u64 = 1000;

#[derive(clap::Subcommand)]
pub enum OrdersCommand {
    /// Write orders to standard output, a row for each of their lines
    Export(Export),
}

#[derive(clap::Args)]
pub struct Export {
    /// Only this item's
    #[arg(long, value_name = "ID")]
    item: Option<ItemId>,
    /// Only those placed at this time or later, such as 2030-11-29T00:00:00+01:00
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Only those placed before this time
    #[arg(long, value_name = "TIME")]
    to: Option<Timestamp>,
    /// Start with a byte-order mark, which Excel needs to open UTF-8
    #[arg(long)]
    bom: bool,
}

impl OrdersCommand {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        let Self::Export(Export { item, from, to, bom }) = self;
        ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "--from must be before --to");
        let stores = option.load()?.open_stores().await?;
        let mut only = None;
        if let Some(id) = item {
            let owned = stores.read(&id, &Wanted::item()).await?;
            only = Some(owned.with_context(|| format!("there is no item {:?}", id.as_str()))?.snapshot.item);
        }
        let items = if only.is_some() { 1 } else { stores.normal().items().count().await? };
        if bom {
            std::io::stdout().write_all("\u{feff}".as_bytes())?;
        }
        let bar = progress_bar(items, "items");
        let show = |items: u64, orders: u64| {
            bar.set_position(items - 1);
            if orders > 0 && orders.is_multiple_of(ORDERS_PER_MESSAGE) {
                bar.set_message(count(orders, "order"));
            }
        };
        let mut export = OrderExport::start(std::io::stdout(), from, to, show)?;
        match &only {
            Some(item) => {
                ensure!(walk_item(&stores, item, &mut export).await.context(INCOMPLETE)?, "the item was deleted")
            }
            None => walk_orders(&stores, &mut export).await.context(INCOMPLETE)?,
        }
        let orders = export.finish().context(INCOMPLETE)?;
        bar.finish_and_clear();
        eprintln!("Exported {}.", count(orders, "order"));
        Ok(ExitCode::SUCCESS)
    }
}
