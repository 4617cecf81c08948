//! `watch`: looks at the deployment every second, and runs the moves that the policy calls for.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use hotrow::domain::moves::Goal;
use hotrow::domain::{ItemId, StoreName};
use hotrow::instance::HOTTEST_MAX;
use hotrow::migrator::{
    MoveError, MoveState, MoveStatus, Mover, PlannedMove, Policy, Situation, Watcher, hottest, preview,
};
use hotrow::service::shutdown_signal;
use hotrow::store::Stores;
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
const REST: Duration = Duration::from_secs(300);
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

struct Running {
    settings: Watch,
    stores: Arc<Stores>,
    watcher: Watcher,
    started: Instant,
    starting: Option<(Instant, Vec<ItemId>)>,
    /// This watcher's own moves. Each task tells whether it succeeded.
    moves: BTreeMap<ItemId, (StoreName, JoinHandle<bool>)>,
    resting: BTreeMap<ItemId, Instant>,
    unattended: BTreeMap<ItemId, Instant>,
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
        let (watcher, stop) = (Watcher::new(policy, stores.normal().name().clone()), shutdown_signal()?);
        let (moves, resting, unattended) = Default::default();
        let mut running = Running {
            settings: self,
            stores,
            watcher,
            started: Instant::now(),
            starting: None,
            moves,
            resting,
            unattended,
        };
        tracing::info!(dry_run = running.settings.dry_run, "watching");
        while let Some(decisions) = stop.run_until_cancelled(running.decide()).await {
            for decision in decisions.inspect_err(|error| tracing::warn!("cannot look: {error:#}")).unwrap_or_default()
            {
                running.begin(decision, &stop, json)?;
            }
            stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
        }
        futures_util::future::join_all(running.moves.into_values().map(|(_, task)| task)).await;
        Ok(ExitCode::SUCCESS)
    }
}

impl Running {
    async fn decide(&mut self) -> anyhow::Result<Vec<PlannedMove>> {
        let finished: Vec<_> = self.moves.extract_if(.., |_, (_, task)| task.is_finished()).collect();
        for (item, (_, task)) in finished {
            if !task.await? {
                self.resting.insert(item, Instant::now());
            }
        }
        self.resting.retain(|_, since| since.elapsed() < REST);

        let mut situation = self.look().await?;
        let flights = MoveStatus::all(&self.stores).await?;
        let idle = flights.iter().filter(|flight| !flight.running && !self.moves.contains_key(&flight.item));
        let since = |item| self.unattended.get(item).copied().unwrap_or_else(Instant::now);
        self.unattended = idle.map(|flight| (flight.item.clone(), since(&flight.item))).collect();
        let mut decisions = vec![];
        for MoveStatus { item, to, stage, .. } in flights {
            let is_abandoned = self.unattended.get(&item).is_some_and(|since| since.elapsed() > ABANDONED_AFTER);
            let can_resume =
                !matches!(stage, MoveState::Revoked | MoveState::Unclear) && !situation.pinned.contains(&item);
            if is_abandoned && !(can_resume && self.moves.len() + decisions.len() < self.settings.max_moves) {
                situation.pinned.insert(item);
                continue;
            }
            decisions.extend(is_abandoned.then(|| PlannedMove {
                item: item.clone(),
                to: to.clone(),
                reason: "its migrator is gone".into(),
            }));
            situation.moving.insert(item, to);
        }
        decisions.extend(self.watcher.decide(self.started.elapsed(), &situation));
        Ok(decisions)
    }

    async fn look(&mut self) -> anyhow::Result<Situation> {
        let (stores, normal) = (&self.stores, self.stores.normal());
        let clocks = futures_util::future::join_all(stores.all().iter().map(|store| stores.probe(store))).await;
        let reports = normal.registry().reports().await.context("store `normal`")?;
        let rescan =
            self.starting.take_if(|(scanned, _)| scanned.elapsed() > SCAN_EVERY).is_some() || self.starting.is_none();
        let (mut hot_stores, mut starting) = (BTreeMap::new(), vec![]);
        for (store, now) in stores.all().iter().zip(clocks).filter_map(|(store, now)| Some((store, now.ok()?))) {
            if rescan {
                starting.extend(store.items().starting(now, now + self.settings.lead).await?);
            }
            if !Arc::ptr_eq(store, normal) {
                hot_stores.insert(store.name().clone(), store.items().owned().await?.into_iter().collect());
            }
        }
        // An instance lists only its hottest items, so one that it leaves out may get as much as the last.
        let cut_off = reports.iter().filter_map(|(report, _)| report.hottest.get(HOTTEST_MAX - 1));
        Ok(Situation {
            heat: hottest(&reports),
            unlisted_rate: if reports.is_empty() {
                f64::INFINITY
            } else {
                cut_off.map(|heat| heat.requests_per_second).sum()
            },
            hot_stores,
            starting: self.starting.get_or_insert((Instant::now(), starting)).1.clone(),
            pinned: normal.registry().pins().await?.into_iter().chain(self.resting.keys().cloned()).collect(),
            moving: self.moves.iter().map(|(item, (to, _))| (item.clone(), to.clone())).collect(),
        })
    }

    fn begin(
        &mut self,
        PlannedMove { item, to, reason }: PlannedMove,
        stop: &CancellationToken,
        json: bool,
    ) -> std::io::Result<()> {
        let dry_run = self.settings.dry_run;
        tracing::info!(
            item = item.as_str(),
            to = to.as_str(),
            reason,
            "{}",
            if dry_run { "would move" } else { "moving" }
        );
        if json {
            print_json(&json!({ "item": item, "to": to, "reason": reason, "dry_run": dry_run }))?;
        }
        if dry_run {
            self.resting.insert(item, Instant::now());
        } else {
            let task = carry_out(self.stores.clone(), item.clone(), to.clone(), self.settings.limit, stop.clone());
            self.moves.insert(item, (to, tokio::spawn(task)));
        }
        Ok(())
    }
}

async fn carry_out(
    stores: Arc<Stores>,
    item: ItemId,
    to: StoreName,
    limit: RateLimit,
    stop: CancellationToken,
) -> bool {
    let mut mover = Mover::new(stores.clone(), item.clone(), Goal::MoveTo(to.clone()), limit.rate_limit);
    let moved = async {
        preview(&stores, &item, &to).await?;
        mover.run(&stop, |_| ()).await
    }
    .await;
    let (item, to) = (item.as_str(), to.as_str());
    match &moved {
        Ok(_) => tracing::info!(item, to, orders = mover.summary.orders, pause_ms = mover.summary.pause_ms, "moved"),
        Err(error) => tracing::warn!(item, to, %error, "not moved"),
    }
    // Another watcher chose another store first, which is as good.
    matches!(moved, Ok(_) | Err(MoveError::Busy(_)))
}
