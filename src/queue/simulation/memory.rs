//! What a lane remembers spares it lookups, and never changes an answer.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures_util::future::join_all;

use super::panics::purchase;
use super::run::SimulatedInstance;
use super::scenario::new_item;
use crate::domain::{Adjust, Command, Purchase, Refusal, StockChange};
use crate::queue::buyer_filter::BuyerFilter;
use crate::queue::{Answer, Failure, Queue};
use crate::store::simulated::SimulatedServer;
use crate::store::{Wanted, create_items};

const STOCK: usize = 500;

/// Two instances, and the item `a`.
async fn open(seed: u64) -> [Arc<Queue>; 2] {
    let server = SimulatedServer::new(seed, "", Box::new(|_| {}));
    let start = async |number| SimulatedInstance::start(&server, number, NonZeroUsize::MIN, Default::default()).await;
    let queues = [start(0).await.queue, start(1).await.queue];
    create_items(&queues[0].stores, &[new_item("a", STOCK as i64)]).await.unwrap();
    queues
}

async fn submit_all(queue: &Arc<Queue>, commands: impl IntoIterator<Item = Command>) -> Vec<Answer> {
    join_all(commands.into_iter().map(|command| queue.submit(&"a".parse().unwrap(), command))).await
}

async fn crowd(queue: &Arc<Queue>, prefix: &str, count: usize) -> Vec<Answer> {
    submit_all(queue, (0..count).map(|n| purchase(&format!("{prefix}{n}")))).await
}

async fn assert_replays(queue: &Arc<Queue>, prefix: &str, count: usize) {
    assert!(crowd(queue, prefix, count).await.iter().all(|answer| answer.as_ref().unwrap().replayed));
}

async fn storm(queue: &Arc<Queue>) {
    for wave in 0..30 {
        let answers = crowd(queue, &format!("late{wave}-"), 40).await;
        assert!(answers.iter().all(|answer| *answer == Err(Failure::Refused(Refusal::SoldOut))));
    }
}

async fn restock(queue: &Arc<Queue>, key: &str, units: usize) {
    let change = StockChange::By((units as i64).try_into().unwrap());
    let adjust = Adjust { key: key.parse().unwrap(), variant: None, change, reason: None };
    submit_all(queue, [Command::Adjust(adjust)]).await.remove(0).unwrap();
}

fn filter_of(queue: &Queue) -> Option<BuyerFilter> {
    queue.lane(&"a".parse().unwrap()).cache.lock().filter.complete()
}

#[tokio::test(start_paused = true)]
async fn every_buyer_gets_a_replay_before_and_after_another_instance_sells_more() {
    // The odd seed's hashes collide.
    for seed in [0, 1] {
        let [seller, refuser] = open(seed).await;
        for prefix in ["first", "second"] {
            assert!(crowd(&seller, prefix, STOCK).await.iter().all(Result::is_ok));
            // The second time, the filter is that of the first sale.
            assert_replays(&refuser, prefix, 5).await;
            assert!(filter_of(&refuser).is_none());
            storm(&refuser).await;
            assert!(filter_of(&refuser).is_some());
            assert_replays(&refuser, prefix, STOCK).await;
            restock(&seller, prefix, STOCK).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_filter_takes_in_the_lanes_own_buyers_and_no_others() {
    let [queue, other] = open(0).await;
    crowd(&queue, "first", STOCK).await;
    storm(&queue).await;
    restock(&queue, "one", 50).await;
    crowd(&queue, "own", 50).await;
    assert_replays(&queue, "own", 50).await;
    assert!(filter_of(&queue).is_some());

    // The lane's next commit needs no READ, so only its version tells of the other instance's.
    restock(&queue, "two", 2).await;
    crowd(&other, "foreign", 1).await;
    crowd(&queue, "last", 1).await;
    assert_replays(&queue, "foreign", 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_filter_from_a_moves_source_does_not_speak_for_its_target() {
    let [queue, _] = open(0).await;
    crowd(&queue, "first", STOCK).await;
    storm(&queue).await;
    let filter = filter_of(&queue).unwrap();
    let source = queue.stores.read(&"a".parse().unwrap(), &Wanted::item()).await.unwrap().unwrap();
    assert!(filter.covers(source.store.name(), &source.snapshot.item));
    assert!(!filter.covers(&"hot".parse().unwrap(), &source.snapshot.item));
}

#[tokio::test(start_paused = true)]
async fn nobody_is_passed_over_for_stock_that_the_lane_has_not_heard_of() {
    let [queue, other] = open(0).await;
    crowd(&queue, "first", STOCK - 10).await;
    restock(&other, "more", 2).await;
    let order = |(buyer, quantity): (&str, i64)| {
        let Command::Place(one) = purchase(buyer) else { unreachable!() };
        Command::Place(Purchase { quantity: quantity.try_into().unwrap(), ..one })
    };
    let answers = submit_all(&queue, [("ann", 6), ("bob", 6), ("cat", 1)].map(order)).await;
    assert_eq!(answers.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false]);
}
