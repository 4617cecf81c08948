//! `top`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use hotrow::migrator::hottest;
use hotrow::store::{Heat, Stores};
use hotrow::terminal::{count, print, table};
use serde_json::json;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Top {
    /// How many items to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print one table and exit, as with --json or when the output is not a terminal
    #[arg(long)]
    once: bool,
}

impl Top {
    pub async fn run(self, stores: &Stores, json: bool) -> anyhow::Result<ExitCode> {
        let prints_once = self.once || json || !std::io::stdout().is_terminal();
        if prints_once {
            print(self.frame(stores, json).await?)?;
            return Ok(ExitCode::SUCCESS);
        }
        loop {
            let frame = self.frame(stores, false).await.unwrap_or_else(|error| format!("{error:#}"));
            print(format_args!("{CLEAR_SCREEN}{frame}"))?;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn frame(&self, stores: &Stores, json: bool) -> anyhow::Result<String> {
        let reports = stores.normal().registry().reports().await.context("store `normal`")?;
        let mut items = hottest(&reports);
        items.truncate(self.limit);
        if json {
            return Ok(json!({ "instances": reports.len(), "items": items }).to_string());
        }
        let row = |Heat { item, store, requests_per_second, lane_depth, batch_size, .. }: &Heat| {
            [
                item.to_string(),
                format!("{requests_per_second:.0}"),
                lane_depth.to_string(),
                format!("{batch_size:.1}"),
                store.to_string(),
            ]
        };
        let table = table(["ITEM", "REQUESTS/S", "LANE DEPTH", "BATCH SIZE", "STORE"], items.iter().map(row));
        Ok(format!("{} running\n\n{table}", count(reports.len() as u64, "instance")))
    }
}
