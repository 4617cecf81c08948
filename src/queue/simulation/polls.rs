//! A poll is not refused while a commit of its earlier try can still land.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::run::SimulatedInstance;
use super::scenario::new_item;
use crate::domain::{Caller, Purchase, Quantity, Refusal, Timestamp};
use crate::queue::{Answer, Failure, Queue};
use crate::store::simulated::SimulatedServer;
use crate::store::{COMMIT_WINDOW, create_items};

const SALE_LENGTH: Duration = Duration::from_secs(1);
const ENDS_AT: Timestamp = Timestamp(SALE_LENGTH.as_micros() as i64);
const ENDED: Answer = Err(Failure::Refused(Refusal::Ended { ends_at: ENDS_AT }));

async fn poll_once(queue: &Arc<Queue>) -> Option<Answer> {
    let buyer = "ann".parse().unwrap();
    let key = "k".parse().unwrap();
    let purchase =
        Purchase { buyer, key, quantity: Quantity::ONE, lines: vec![], reference: None, caller: Caller::Shop };
    queue.place(&"lamp".parse().unwrap(), purchase, Some(Duration::ZERO)).await
}

async fn poll_until_answered(queue: &Arc<Queue>) -> Answer {
    loop {
        if let Some(answer) = poll_once(queue).await {
            return answer;
        }
        sleep(Duration::from_millis(1)).await;
    }
}

/// Queues a purchase in the sale's last moment, and loses its commit. `None` if, with this seed's
/// delays, the sale did not end between the read before that commit and the read after it.
async fn lose_the_last_commit(seed: u64) -> Option<Arc<Queue>> {
    let started = Instant::now();
    let server = SimulatedServer::new(seed, "", Box::new(|_| {}));
    let queue = SimulatedInstance::start(&server, 0, NonZeroUsize::MIN, Default::default()).await.queue;
    let mut item = new_item("lamp", 1);
    item.rules.ends_at = Some(ENDS_AT);
    create_items(&queue.stores, &[item]).await.unwrap();

    sleep_until(started + SALE_LENGTH - Duration::from_millis(5)).await;
    *server.panic_at.lock() = Some("commit");
    assert_eq!(poll_once(&queue).await, None);
    sleep(Duration::from_millis(100)).await;
    let was_lost = server.panic_at.lock().is_none();
    (was_lost && queue.metrics.orders_placed.get() == 0).then_some(queue)
}

async fn queue_with_a_lost_commit() -> Arc<Queue> {
    for seed in 0..20 {
        if let Some(queue) = lose_the_last_commit(seed).await {
            return queue;
        }
    }
    panic!("no seed lost the last commit");
}

#[tokio::test(start_paused = true)]
async fn polls_stay_in_doubt_until_the_commit_can_no_longer_land() {
    let queue = queue_with_a_lost_commit().await;
    let first_poll = Instant::now();
    while first_poll.elapsed() < COMMIT_WINDOW {
        assert_eq!(poll_until_answered(&queue).await, Err(Failure::OutcomeUnknown));
        sleep(Duration::from_millis(100)).await;
    }
    // Those polls have not made the doubt last longer.
    sleep(Duration::from_millis(1100)).await;
    assert_eq!(poll_until_answered(&queue).await, ENDED);
}

#[tokio::test(start_paused = true)]
async fn a_poll_long_after_the_lost_commit_is_refused_at_once() {
    let queue = queue_with_a_lost_commit().await;
    sleep(Duration::from_secs(8)).await;
    assert_eq!(poll_once(&queue).await, Some(ENDED));
}
