//! `status`.

use std::process::ExitCode;

use anyhow::Context;
use hotrow::domain::{ItemId, StoreName};
use hotrow::migrator::{MoveState, MoveStatus};
use hotrow::store::{Stores, Wanted};
use hotrow::terminal::{print, print_json, table};
use serde::Serialize;

#[derive(Serialize)]
struct Status {
    stores: Vec<StoreStatus>,
    /// Items that are not listed are in `normal`, and not pinned.
    placements: Vec<Placed>,
    moves: Vec<Underway>,
}

#[derive(Serialize)]
struct StoreStatus {
    name: StoreName,
    engine: String,
    up: bool,
}

#[derive(Serialize)]
struct Placed {
    item: ItemId,
    store: StoreName,
    pinned: bool,
}

#[derive(Serialize)]
struct Underway {
    #[serde(flatten)]
    flight: MoveStatus,
    /// The command that mends a stuck move.
    mend: Option<String>,
}

pub async fn run(stores: &Stores, json: bool) -> anyhow::Result<ExitCode> {
    let status = Status::read(stores).await?;
    if json { print_json(&status) } else { status.print() }?;
    let is_well =
        status.stores.iter().all(|store| store.up) && status.moves.iter().all(|underway| underway.mend.is_none());
    Ok(u8::from(!is_well).into())
}

impl Status {
    async fn read(stores: &Stores) -> anyhow::Result<Self> {
        let (pins, mut placements) = (stores.normal().registry().pins().await.context("store `normal`")?, vec![]);
        for store in stores.hot().iter().filter(|store| store.is_healthy()) {
            let items = store.items().owned().await.with_context(|| format!("store `{}`", store.name()))?;
            let place = |item| Placed { pinned: pins.binary_search(&item).is_ok(), item, store: store.name().clone() };
            placements.extend(items.into_iter().map(place));
        }
        for item in pins {
            if stores.normal().read(&item, &Wanted::item()).await?.is_some_and(|row| row.item.placement.owns()) {
                placements.push(Placed { item, store: stores.normal().name().clone(), pinned: true });
            }
        }
        let moves =
            MoveStatus::settled(stores).await?.into_iter().map(|flight| Underway { mend: mend(&flight), flight });
        let all = stores.all().iter();
        Ok(Self {
            stores: all
                .map(|it| StoreStatus {
                    name: it.name().clone(),
                    engine: it.dialect().to_string(),
                    up: it.is_healthy(),
                })
                .collect(),
            placements,
            moves: moves.collect(),
        })
    }

    fn print(&self) -> std::io::Result<()> {
        let state = |up| if up { "up" } else { "DOWN" }.to_owned();
        print(table(
            ["STORE", "ENGINE", "STATE"],
            self.stores.iter().map(|it| [it.name.to_string(), it.engine.clone(), state(it.up)]),
        ))?;
        let placed =
            |it: &Placed| [it.item.to_string(), it.store.to_string(), if it.pinned { "pinned" } else { "" }.into()];
        match self.placements.is_empty() {
            true => print("\nEvery item is in `normal`.")?,
            false => print(format_args!("\n{}", table(["ITEM", "STORE", ""], self.placements.iter().map(placed))))?,
        }
        if self.moves.is_empty() {
            return print("\nNo move is in flight.");
        }
        let row = |Underway { flight, mend }: &Underway| {
            let copied = format!("{} of {}", flight.ledger_rows_copied, flight.ledger_rows);
            let state = if mend.is_some() { "STUCK" } else { "running" }.into();
            [
                flight.item.to_string(),
                flight.from.to_string(),
                flight.to.to_string(),
                flight.stage.to_string(),
                copied,
                state,
            ]
        };
        print(format_args!(
            "\n{}",
            table(["MOVING", "FROM", "TO", "STAGE", "LEDGER ROWS", "STATE"], self.moves.iter().map(row))
        ))?;
        self.moves
            .iter()
            .filter_map(|it| it.mend.as_ref())
            .try_for_each(|command| print(format_args!("\nTo mend: {command}")))
    }
}

fn mend(flight: &MoveStatus) -> Option<String> {
    // An id is anybody's text, and this line is made to be pasted into a shell.
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let (item, to) = (quote(flight.item.as_str()), quote(flight.to.as_str()));
    (!flight.running).then(|| match flight.stage {
        MoveState::Unclear => format!("hotspot-migrator verify -- {item}"),
        MoveState::Revoked => format!("hotspot-migrator abort -- {item}"),
        _ => format!("hotspot-migrator move --to={to} -- {item}"),
    })
}
