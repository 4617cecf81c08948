//! `status`.

use std::process::ExitCode;

use anyhow::Context;
use hotrow::domain::{ItemId, StoreName};
use hotrow::migrator::{MoveState, MoveStatus};
use hotrow::store::{Store, Stores, Wanted};
use hotrow::terminal::{print, print_json, table};
use serde::Serialize;

#[derive(Serialize)]
struct StatusReport {
    stores: Vec<StoreStatus>,
    /// Items that are not listed are in `normal`, and not pinned.
    placements: Vec<ItemPlacement>,
    moves: Vec<UnfinishedMove>,
}

#[derive(Serialize)]
struct StoreStatus {
    name: StoreName,
    engine: String,
    up: bool,
}

#[derive(Serialize)]
struct ItemPlacement {
    item: ItemId,
    store: StoreName,
    pinned: bool,
}

#[derive(Serialize)]
struct UnfinishedMove {
    #[serde(flatten)]
    status: MoveStatus,
    /// The command that mends a stuck move.
    mend: Option<String>,
}

pub async fn run(stores: &Stores, json: bool) -> anyhow::Result<ExitCode> {
    let report = StatusReport::read(stores).await?;
    if json {
        print_json(&report)?;
    } else {
        report.print_stores()?;
        report.print_placements()?;
        report.print_moves()?;
    }
    let all_stores_are_up = report.stores.iter().all(|store| store.up);
    let no_move_is_stuck = report.moves.iter().all(|unfinished| unfinished.mend.is_none());
    Ok(if all_stores_are_up && no_move_is_stuck { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl StatusReport {
    async fn read(stores: &Stores) -> anyhow::Result<Self> {
        let placements = read_placements(stores).await?;
        let moves = MoveStatus::settled(stores).await?;
        Ok(Self {
            stores: stores.all().iter().map(|store| StoreStatus::of(store)).collect(),
            placements,
            moves: moves.into_iter().map(|status| UnfinishedMove { mend: mend(&status), status }).collect(),
        })
    }

    fn print_stores(&self) -> std::io::Result<()> {
        let rows = self.stores.iter().map(|store| {
            let state = if store.up { "up" } else { "DOWN" };
            [store.name.to_string(), store.engine.clone(), state.to_owned()]
        });
        print(table(["STORE", "ENGINE", "STATE"], rows))
    }

    fn print_placements(&self) -> std::io::Result<()> {
        if self.placements.is_empty() {
            return print("\nEvery item is in `normal`.");
        }
        let rows = self.placements.iter().map(|placement| {
            let pinned = if placement.pinned { "pinned" } else { "" };
            [placement.item.to_string(), placement.store.to_string(), pinned.to_owned()]
        });
        print(format_args!("\n{}", table(["ITEM", "STORE", ""], rows)))
    }

    fn print_moves(&self) -> std::io::Result<()> {
        if self.moves.is_empty() {
            return print("\nNo move is in flight.");
        }
        let rows = self.moves.iter().map(|UnfinishedMove { status, mend }| {
            let MoveStatus { item, from, to, stage, .. } = status;
            let copied = format!("{} of {}", status.ledger_rows_copied, status.ledger_rows);
            let state = if mend.is_some() { "STUCK" } else { "running" };
            [item.to_string(), from.to_string(), to.to_string(), stage.to_string(), copied, state.to_owned()]
        });
        print(format_args!("\n{}", table(["MOVING", "FROM", "TO", "STAGE", "LEDGER ROWS", "STATE"], rows)))?;
        for command in self.moves.iter().filter_map(|unfinished| unfinished.mend.as_ref()) {
            print(format_args!("\nTo mend: {command}"))?;
        }
        Ok(())
    }
}

impl StoreStatus {
    fn of(store: &Store) -> Self {
        Self { name: store.name().clone(), engine: store.dialect().to_string(), up: store.is_healthy() }
    }
}

/// The items of the hot stores, and those that are pinned in `normal`.
async fn read_placements(stores: &Stores) -> anyhow::Result<Vec<ItemPlacement>> {
    let normal = stores.normal();
    let pins = normal.registry().pins().await.context("store `normal`")?;
    let mut placements = vec![];
    for store in stores.hot().iter().filter(|store| store.is_healthy()) {
        let items = store.items().owned().await.with_context(|| format!("store `{}`", store.name()))?;
        for item in items {
            let pinned = pins.binary_search(&item).is_ok();
            placements.push(ItemPlacement { item, store: store.name().clone(), pinned });
        }
    }
    for item in pins {
        let row = normal.read(&item, &Wanted::item()).await?;
        if row.is_some_and(|row| row.item.placement.owns()) {
            placements.push(ItemPlacement { item, store: normal.name().clone(), pinned: true });
        }
    }
    Ok(placements)
}

fn mend(status: &MoveStatus) -> Option<String> {
    if status.running {
        return None;
    }
    let item = shell_quote(status.item.as_str());
    let to = shell_quote(status.to.as_str());
    Some(match status.stage {
        MoveState::Unclear => format!("hotspot-migrator verify -- {item}"),
        MoveState::Revoked => format!("hotspot-migrator abort -- {item}"),
        _ => format!("hotspot-migrator move --to={to} -- {item}"),
    })
}

/// An id can be any text, and the command that holds it is made to be pasted into a shell.
fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
