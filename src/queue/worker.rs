//! The holder of one of a lane's permits: runs rounds until the lane is empty, and tries failed ones again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::lane::{BATCH_MAX, Lane, Permit};
use super::round::{Progress, Round};
use super::ticket::Ticket;
use super::{Failure, Queue};
use crate::store::StoreError;

const OUTAGE_PAUSE: Duration = Duration::from_millis(50);
/// A paced lane commits this often, so that it slows down without stopping.
const PACED_ROUNDS_PER_SECOND: i64 = 50;

pub(super) async fn work(queue: Arc<Queue>, lane: Arc<Lane>, permit: Permit) {
    let mut next = lane.take(permit, BATCH_MAX);
    while let Some((permit, tickets)) = next {
        let started = Instant::now();
        let progress = AssertUnwindSafe(see_through(&queue, &lane, tickets)).catch_unwind().await;
        // The unwinding dropped the batch's tickets, which tells their clients that the outcome is unknown.
        let Progress { writes, pace } = progress.unwrap_or_else(|_| {
            queue.metrics.lane_panics.inc();
            *lane.memory.lock() = Default::default();
            Progress::default()
        });
        let mut limit = BATCH_MAX;
        if let Some(pace) = pace.map(|pace| (pace / queue.settings.width.get() as i64).max(PACED_ROUNDS_PER_SECOND)) {
            limit = limit.min((pace / PACED_ROUNDS_PER_SECOND) as usize);
            // A batch holds up to `limit` changes and as many purchases. One taken before the pace was known is forgiven.
            sleep_until(started + Duration::from_secs_f64(writes.min(2 * limit) as f64 / pace as f64)).await;
        }
        next = lane.take(permit, limit);
    }
    queue.retire_if_crowded(lane);
}

/// Runs rounds for one batch until one succeeds or no ticket is left. A retry admits no newcomers,
/// and a batch that fails again is halved, so that a bad request ends up failing alone.
async fn see_through(queue: &Queue, lane: &Lane, mut tickets: Vec<Ticket>) -> Progress {
    let mut last_error: Option<StoreError> = None;
    loop {
        // A round needs time to read. Without this margin, the head of a backlog would always be too late to commit.
        let soon = Instant::now() + queue.settings.request_timeout / 10;
        let late = if last_error.is_some() { Failure::Unavailable } else { Failure::Overloaded };
        fail(&mut tickets, &late, |ticket| ticket.deadline <= soon);
        if tickets.is_empty() {
            return Progress::default();
        }

        let error = match (Round { queue, lane, tickets: &mut tickets, after: last_error.as_ref() }).run().await {
            Ok(progress) => {
                lane.put_back(tickets);
                return progress;
            }
            Err(error) => error,
        };
        queue.metrics.retried((&error).into());
        lane.memory.lock().be_wary();
        if last_error.is_none() && error != StoreError::Conflict {
            queue.log_failure(Some(&lane.item), &error);
        }
        match &error {
            StoreError::Unavailable(_) => {
                // No use in keeping clients waiting for a store that is known to be down.
                let store = queue.stores.route(&lane.item);
                if last_error.is_some() && store.is_none_or(|store| !store.is_healthy()) {
                    fail(&mut tickets, &Failure::Unavailable, |ticket| !ticket.in_doubt);
                }
                sleep(OUTAGE_PAUSE).await;
            }
            _ if tickets.len() == 1 && !error.is_passing() => {
                fail(&mut tickets, &Failure::Unavailable, |_| true);
                // If every request fails, as after a revoked grant, this keeps the lane from hammering the store.
                sleep(OUTAGE_PAUSE).await;
            }
            _ if last_error.is_some() => {
                lane.put_back(tickets.split_off(tickets.len().div_ceil(2)));
                // A lone ticket that keeps failing must not spin.
                if tickets.len() == 1 {
                    sleep(Duration::from_millis(1)).await;
                }
            }
            _ => {}
        }
        last_error = Some(error);
    }
}

fn fail(tickets: &mut Vec<Ticket>, failure: &Failure, chosen: impl Fn(&Ticket) -> bool) {
    tickets.extract_if(.., |ticket| chosen(ticket)).for_each(|ticket| ticket.answer(Err(failure.clone())));
}
