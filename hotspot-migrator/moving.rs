//! `move` and `abort`.

use std::process::ExitCode;
use std::sync::Arc;

use hotrow::domain::moves::Goal;
use hotrow::domain::{ItemId, StoreName};
use hotrow::migrator::{MoveError, Mover, Preview, Progress, Summary, preview};
use hotrow::service::shutdown_signal;
use hotrow::store::Stores;
use hotrow::terminal::{count, print, print_json, progress_bar};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct MoveItems {
    #[arg(required = true, value_name = "ITEM")]
    items: Vec<ItemId>,
    /// The store to move them to
    #[arg(long, value_name = "STORE")]
    to: StoreName,
    /// Check everything and print the plan, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Also keep `watch` from moving them
    #[arg(long)]
    pin: bool,
    #[command(flatten)]
    limit: RateLimit,
}

#[derive(Clone, Copy, clap::Args)]
pub struct RateLimit {
    /// Copy, compare and purge at most this many orders a second, on top of those that the sale adds
    #[arg(long, value_name = "ORDERS", value_parser = clap::value_parser!(u64).range(1000..))]
    pub rate_limit: Option<u64>,
}

#[derive(Serialize)]
struct Moved<'a> {
    item: &'a ItemId,
    from: &'a StoreName,
    to: &'a StoreName,
    #[serde(flatten)]
    summary: &'a Summary,
}

impl MoveItems {
    pub async fn run(self, stores: Arc<Stores>, json: bool) -> anyhow::Result<ExitCode> {
        let stop = shutdown_signal()?;
        let mut plans = vec![];
        for item in &self.items {
            match preview(&stores, item, &self.to).await {
                Ok(plan) => plans.push(plan),
                Err(error) => return Ok(failed(item, &error)),
            }
        }
        for plan in &plans {
            let Preview { item, from, to, .. } = plan;
            if self.dry_run {
                if json {
                    print_json(plan)?;
                } else {
                    print(describe_plan(plan))?;
                }
                continue;
            }
            if self.pin {
                stores.normal().registry().set_pinned(item, true).await?;
            }
            let mut mover = Mover::new(stores.clone(), item.clone(), Goal::MoveTo(to.clone()), self.limit.rate_limit);
            if let Err(error) = with_progress(&mut mover, &stop).await {
                return Ok(failed(item, &error));
            }
            let moved = Moved { item, from, to, summary: &mover.summary };
            if json {
                print_json(&moved)?;
            } else {
                print(describe_move(&moved))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe_plan(plan: &Preview) -> String {
    let Preview { item, from, to, ledger_entries, ledger_entries_copied, .. } = plan;
    if from == to {
        return format!("{item} is in `{to}` already.");
    }
    let orders = count(plan.orders, "order");
    let adjustments = count(plan.adjustments, "adjustment");
    format!(
        "{item} would move from `{from}` to `{to}`: {orders}, {adjustments} and {}, {ledger_entries_copied} of them \
         copied already. Running instances that know `{to}`: all {}.",
        count(*ledger_entries, "ledger row"),
        plan.instances,
    )
}

fn describe_move(Moved { item, from, to, summary }: &Moved) -> String {
    let Summary { orders, copy_seconds, compare_seconds, pause_ms, slowed_sale } = summary;
    let Some(pause_ms) = pause_ms else { return format!("{item} is in `{to}`.") };
    format!(
        "Moved {item} from `{from}` to `{to}`: {} copied in {copy_seconds:.1} s and compared in {compare_seconds:.1} s. \
         Writes paused for {pause_ms:.1} ms.{}",
        count(*orders, "order"),
        if *slowed_sale { " The sale was slowed so that the copy could catch up." } else { "" },
    )
}

#[derive(clap::Args)]
pub struct AbortMove {
    item: ItemId,
    #[command(flatten)]
    limit: RateLimit,
}

impl AbortMove {
    pub async fn run(self, stores: Arc<Stores>, json: bool) -> anyhow::Result<ExitCode> {
        let mut mover = Mover::new(stores, self.item.clone(), Goal::Abort, self.limit.rate_limit);
        let item = &self.item;
        let store = match with_progress(&mut mover, &shutdown_signal()?).await {
            Ok(owner) => owner,
            Err(error) => return Ok(failed(item, &error)),
        };
        if json {
            print_json(&json!({ "item": item, "store": store, "revoked": mover.revoked }))?;
        } else if mover.revoked {
            print(format_args!("Revoked the move. {item} stays in `{store}`."))?;
        } else {
            print(format_args!("There was no move left to revoke. {item} is in `{store}`."))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn with_progress(mover: &mut Mover, stop: &CancellationToken) -> Result<StoreName, MoveError> {
    let bar = progress_bar(0, "orders");
    let show = |&Progress { stage, done, total, pace }: &Progress| {
        if done < bar.position() {
            bar.reset();
        }
        match pace {
            Some(pace) => bar.set_message(format!("{stage} (sale held to {pace}/s)")),
            None => bar.set_message(stage.to_string()),
        }
        bar.set_length(total.max(done));
        bar.set_position(done);
    };
    let owner = mover.run(stop, show).await;
    bar.finish_and_clear();
    owner
}

pub fn failed(item: &ItemId, error: &MoveError) -> ExitCode {
    eprintln!("error: {item}: {error}");
    ExitCode::from(match error {
        MoveError::Interrupted => 130,
        MoveError::Store(..) => 2,
        _ => 1,
    })
}
