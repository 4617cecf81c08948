//! The holder of one of a lane's permits: runs rounds until the lane is empty, and tries failed ones again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::buyer_filter::FilterProgress;
use super::cache::LaneCache;
use super::lane::{BATCH_MAX, Lane, Permit};
use super::pace::PaceKeeper;
use super::pipeline::{self, Written};
use super::round::Round;
use super::ticket::Ticket;
use super::{Failure, Queue};
use crate::store::{StoreError, Wanted};

const OUTAGE_PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn work(queue: Arc<Queue>, lane: Arc<Lane>, permit: Permit) {
    let mut next = lane.take(permit, BATCH_MAX);
    let mut pace_keeper = PaceKeeper::default();
    while let Some((permit, tickets)) = next {
        let admission = lane.admit_batch(&tickets).await;
        let started = Instant::now();
        let mut purchase_limit = BATCH_MAX;
        let written = AssertUnwindSafe(run_with_retries(&queue, &lane, tickets)).catch_unwind().await;
        drop(admission);
        match written {
            Ok(Written { writes, pace: Some(pace) }) => {
                let next_round = pace_keeper.after_round(writes, pace.unsigned_abs() as usize / queue.settings.width);
                sleep_until(started + next_round.not_before).await;
                purchase_limit = next_round.purchase_limit;
            }
            Ok(Written { writes, pace: None }) => {
                if let Some(page) = lane.cache.lock().start_filter_page() {
                    tokio::spawn(page.load(lane.clone()));
                }
                // Other writers' commits keep the row busy meanwhile, and refusals are in no hurry.
                let gains_by_waiting = writes == 0 || !lane.cache.lock().is_sole_writer();
                if gains_by_waiting && queue.settings.width.get() == 1 {
                    lane.linger().await;
                }
            }
            // The unwinding dropped the batch's tickets, which tells their clients that the outcome is unknown.
            Err(_panic) => {
                queue.metrics.lane_panics.inc();
                *lane.cache.lock() = LaneCache::default();
            }
        }
        next = lane.take(permit, purchase_limit);
    }
    queue.retire_if_crowded(lane);
}

/// Runs rounds for one batch until one succeeds or no ticket is left. A retry admits no newcomers,
/// and a batch that fails again is halved, so that a bad request ends up failing alone.
async fn run_with_retries(queue: &Queue, lane: &Lane, tickets: Vec<Ticket>) -> Written {
    let mut round = Round::new(queue, lane, tickets);
    loop {
        let error = match pipeline::run(queue, lane, &mut round).await {
            Ok(written) => {
                lane.put_back(round.tickets);
                return written;
            }
            Err(error) => error,
        };
        queue.metrics.retried((&error).into());
        // The store that comes back may have been restored, and use its versions again.
        lane.cache.lock().filter = FilterProgress::default();
        if round.last_error.is_none() {
            match error {
                StoreError::Conflict => lane.cache.lock().note_conflict(),
                _ => queue.stores.log_failure(Some(&lane.item), &error),
            }
        }
        prepare_retry(queue, lane, &mut round, &error).await;
        round.last_error = Some(error);
    }
}

async fn prepare_retry(queue: &Queue, lane: &Lane, round: &mut Round<'_>, error: &StoreError) {
    let failed_before = round.last_error.is_some();
    if let StoreError::Unavailable(_) = error {
        // No use in keeping clients waiting for a store that is known to be down.
        let is_down = queue.stores.route(&lane.item).is_none_or(|store| !store.is_healthy());
        if failed_before && is_down {
            round.fail(&Failure::Unavailable, |ticket| !ticket.in_doubt);
        }
        sleep(OUTAGE_PAUSE).await;
    } else if let StoreError::Full(_) = error {
        round.fail(&Failure::Unavailable, |_| true);
        sleep(OUTAGE_PAUSE).await;
    } else if matches!(error, StoreError::Corrupt(_)) && (round.tickets.len() == 1 || is_damaged(queue, lane).await) {
        round.fail(&Failure::Damaged, |_| true);
    } else if round.tickets.len() == 1 && !error.is_passing() {
        round.fail(&Failure::Unavailable, |_| true);
        // If every request fails, as after a revoked grant, this keeps the lane from hammering the store.
        sleep(OUTAGE_PAUSE).await;
    } else if failed_before {
        let second_half = round.tickets.split_off(round.tickets.len().div_ceil(2));
        lane.put_back(second_half);
        // A lone ticket that keeps failing must not spin.
        if round.tickets.len() == 1 {
            sleep(Duration::from_millis(1)).await;
        }
    }
}

/// Whether the item's own row cannot be read, so that no smaller batch would fare better.
async fn is_damaged(queue: &Queue, lane: &Lane) -> bool {
    matches!(queue.stores.read(&lane.item, &Wanted::item_for_sale()).await, Err(StoreError::Corrupt(_)))
}
