//! `watch`: looks at the deployment every second, and runs the moves that the policy calls for.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use hotrow::domain::moves::Goal;
use hotrow::domain::{ItemId, StoreName};
use hotrow::instance::HOTTEST_MAX;
use hotrow::migrator::{
    MoveError, MoveState, MoveStatus, Mover, PlannedMove, Policy, Situation, Watcher, hottest, preview,
};
use hotrow::service::shutdown_signal;
use hotrow::store::{InstanceReport, Stores};
use hotrow::terminal::print_json;
use humantime_serde::re::humantime::parse_duration;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::moving::RateLimit;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Finding sales that are about to start scans the items.
const SCAN_EVERY: Duration = Duration::from_secs(5);
/// After a move that failed, or that a DBA revoked, the item is left alone this long. A dry run repeats
/// a decision no more often.
const LEAVE_ALONE_FOR: Duration = Duration::from_secs(300);
/// A move that has had no migrator for this long is taken up.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Watch {
    /// Promote an item that gets this many requests a second, refusals included
    #[arg(long, value_name = "RATE", default_value_t = 200)]
    promote_above: u32,
    /// ... for this long
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    promote_after: Duration,
    /// Demote an item that gets fewer requests a second than this
    #[arg(long, value_name = "RATE", default_value_t = 20)]
    demote_below: u32,
    /// ... for this long
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    demote_after: Duration,
    /// Promote an item this long before its sale starts
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    lead: Duration,
    /// The most moves in flight, those of other migrators included
    #[arg(long, value_name = "N", default_value_t = 2)]
    max_moves: usize,
    /// Promote no more items to a store that has this many
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_items_per_store: usize,
    /// Log the decisions, but move nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    limit: RateLimit,
}

struct WatchLoop {
    settings: Watch,
    stores: Arc<Stores>,
    watcher: Watcher,
    started: Instant,
    last_scan: Option<UpcomingSales>,
    moves: BTreeMap<ItemId, OwnMove>,
    left_alone_since: BTreeMap<ItemId, Instant>,
    /// The unfinished moves that no migrator is working on.
    unattended_since: BTreeMap<ItemId, Instant>,
}

struct UpcomingSales {
    scanned_at: Instant,
    items: Vec<ItemId>,
}

/// A move that this watcher runs.
struct OwnMove {
    to: StoreName,
    /// Tells whether the move succeeded.
    task: JoinHandle<bool>,
}

impl Watch {
    pub async fn run(self, stores: Arc<Stores>, json: bool) -> anyhow::Result<ExitCode> {
        ensure!(self.demote_below < self.promote_above, "--demote-below must be less than --promote-above");
        ensure!(stores.all().len() > 1, "the configuration has no store but `normal` to promote items to");
        let policy = Policy {
            promote_above: self.promote_above.into(),
            demote_below: self.demote_below.into(),
            promote_after: self.promote_after,
            demote_after: self.demote_after,
            moves_max: self.max_moves,
            items_per_store_max: self.max_items_per_store,
        };
        let stop = shutdown_signal()?;
        let mut watch = WatchLoop {
            settings: self,
            watcher: Watcher::new(policy, stores.normal().name().clone()),
            stores,
            started: Instant::now(),
            last_scan: None,
            moves: BTreeMap::new(),
            left_alone_since: BTreeMap::new(),
            unattended_since: BTreeMap::new(),
        };
        tracing::info!(dry_run = watch.settings.dry_run, "watching");
        while let Some(decided) = stop.run_until_cancelled(watch.decide()).await {
            match decided {
                Ok(planned) => {
                    for planned_move in planned {
                        watch.begin(planned_move, &stop, json)?;
                    }
                }
                Err(error) => tracing::warn!("cannot look: {error:#}"),
            }
            stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
        }
        join_all(watch.moves.into_values().map(|own| own.task)).await;
        Ok(ExitCode::SUCCESS)
    }
}

impl WatchLoop {
    async fn decide(&mut self) -> anyhow::Result<Vec<PlannedMove>> {
        self.collect_finished_moves().await?;
        self.left_alone_since.retain(|_, since| since.elapsed() < LEAVE_ALONE_FOR);

        let mut situation = self.look().await?;
        let unfinished = MoveStatus::all(&self.stores).await?;
        self.note_unattended(&unfinished);
        let mut planned = self.account_for(unfinished, &mut situation);
        planned.extend(self.watcher.decide(self.started.elapsed(), &situation));
        Ok(planned)
    }

    async fn collect_finished_moves(&mut self) -> anyhow::Result<()> {
        let finished: Vec<_> = self.moves.extract_if(.., |_, own| own.task.is_finished()).collect();
        for (item, own) in finished {
            let succeeded = own.task.await?;
            if !succeeded {
                self.left_alone_since.insert(item, Instant::now());
            }
        }
        Ok(())
    }

    fn note_unattended(&mut self, unfinished: &[MoveStatus]) {
        let earlier = std::mem::take(&mut self.unattended_since);
        for MoveStatus { item, running, .. } in unfinished {
            if !running && !self.moves.contains_key(item) {
                let since = earlier.get(item).copied().unwrap_or_else(Instant::now);
                self.unattended_since.insert(item.clone(), since);
            }
        }
    }

    /// Adds the unfinished moves to the situation, and returns the abandoned ones that this watcher takes up.
    fn account_for(&self, unfinished: Vec<MoveStatus>, situation: &mut Situation) -> Vec<PlannedMove> {
        let mut resumed = vec![];
        for MoveStatus { item, to, stage, .. } in unfinished {
            let is_abandoned = self.unattended_since.get(&item).is_some_and(|since| since.elapsed() > ABANDONED_AFTER);
            if !is_abandoned {
                situation.moving.insert(item, to);
                continue;
            }
            let needs_a_person = matches!(stage, MoveState::Revoked | MoveState::Unclear);
            let may_resume = !needs_a_person && !situation.pinned.contains(&item);
            let has_capacity = self.moves.len() + resumed.len() < self.settings.max_moves;
            if may_resume && has_capacity {
                resumed.push(PlannedMove { item: item.clone(), to: to.clone(), reason: "its migrator is gone".into() });
                situation.moving.insert(item, to);
            } else {
                // As a pin, it keeps the policy from the item without counting as a running move.
                situation.pinned.insert(item);
            }
        }
        resumed
    }

    async fn look(&mut self) -> anyhow::Result<Situation> {
        let stores = &self.stores;
        let normal = stores.normal();
        let clocks = join_all(stores.all().iter().map(|store| stores.probe(store))).await;
        let reports = normal.registry().reports().await.context("store `normal`")?;
        if self.last_scan.as_ref().is_some_and(|scan| scan.scanned_at.elapsed() > SCAN_EVERY) {
            self.last_scan = None;
        }

        let mut hot_stores = BTreeMap::new();
        let mut starting = vec![];
        for (store, clock) in stores.all().iter().zip(clocks) {
            let Ok(now) = clock else { continue };
            if self.last_scan.is_none() {
                starting.extend(store.items().starting(now, now + self.settings.lead).await?);
            }
            if !Arc::ptr_eq(store, normal) {
                let owned = store.items().owned().await?;
                hot_stores.insert(store.name().clone(), owned.into_iter().collect());
            }
        }
        let scan = self.last_scan.get_or_insert(UpcomingSales { scanned_at: Instant::now(), items: starting });
        let pins = normal.registry().pins().await?;
        Ok(Situation {
            heat: hottest(&reports),
            unlisted_rate: unlisted_rate(&reports),
            hot_stores,
            starting: scan.items.clone(),
            pinned: pins.into_iter().chain(self.left_alone_since.keys().cloned()).collect(),
            moving: self.moves.iter().map(|(item, own)| (item.clone(), own.to.clone())).collect(),
        })
    }

    fn begin(&mut self, planned: PlannedMove, stop: &CancellationToken, json: bool) -> std::io::Result<()> {
        let PlannedMove { item, to, reason } = planned;
        let dry_run = self.settings.dry_run;
        let message = if dry_run { "would move" } else { "moving" };
        tracing::info!(item = item.as_str(), to = to.as_str(), reason, "{message}");
        if json {
            print_json(&json!({ "item": item, "to": to, "reason": reason, "dry_run": dry_run }))?;
        }
        if dry_run {
            self.left_alone_since.insert(item, Instant::now());
        } else {
            let task = carry_out(self.stores.clone(), item.clone(), to.clone(), self.settings.limit, stop.clone());
            self.moves.insert(item, OwnMove { to, task: tokio::spawn(task) });
        }
        Ok(())
    }
}

/// An instance lists only its hottest items, so one that it leaves out may get as much as the last on its list.
fn unlisted_rate(reports: &[(InstanceReport, Duration)]) -> f64 {
    if reports.is_empty() {
        return f64::INFINITY;
    }
    let last_of_full_lists = reports.iter().filter_map(|(report, _)| report.hottest.get(HOTTEST_MAX - 1));
    last_of_full_lists.map(|heat| heat.requests_per_second).sum()
}

/// Returns whether the move succeeded.
async fn carry_out(
    stores: Arc<Stores>,
    item: ItemId,
    to: StoreName,
    limit: RateLimit,
    stop: CancellationToken,
) -> bool {
    let mut mover = Mover::new(stores.clone(), item.clone(), Goal::MoveTo(to.clone()), limit.rate_limit);
    let moved = match preview(&stores, &item, &to).await {
        Ok(_) => mover.run(&stop, |_| ()).await,
        Err(error) => Err(error),
    };
    let item = item.as_str();
    let to = to.as_str();
    match &moved {
        Ok(_) => tracing::info!(item, to, orders = mover.summary.orders, pause_ms = mover.summary.pause_ms, "moved"),
        Err(error) => tracing::warn!(item, to, %error, "not moved"),
    }
    // `Busy` means that another watcher chose another store first, which is as good.
    matches!(moved, Ok(_) | Err(MoveError::Busy(_)))
}
