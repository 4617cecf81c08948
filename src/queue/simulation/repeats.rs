//! A click that is repeated on another instance is skipped, and takes nobody's place.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures_util::future::join_all;

use super::run::SimulatedInstance;
use super::scenario::new_item;
use crate::domain::{Caller, Command, Purchase};
use crate::queue::{Answer, Queue};
use crate::store::create_items;
use crate::store::simulated::SimulatedServer;

async fn buy(queue: &Arc<Queue>, orders: &[(&str, i64)]) -> Vec<Answer> {
    let submit = |&(buyer, quantity): &(&str, i64)| {
        let purchase = Purchase {
            buyer: buyer.parse().unwrap(),
            key: "k".parse().unwrap(),
            quantity: quantity.try_into().unwrap(),
            lines: vec![],
            reference: None,
            caller: Caller::Shop,
        };
        queue.submit(&"lamp".parse().unwrap(), Command::Place(purchase))
    };
    join_all(orders.iter().map(submit)).await
}

/// One batch on a lane that expects repeats: a crowd that leaves three units, and then `last`.
/// Ann has an order that the lane does not know of. Returns the answers to `last`, and the repeats skipped.
async fn batch_ending_in(last: &[(&str, i64)]) -> (Vec<Answer>, u64) {
    let server = SimulatedServer::new(0, "", Box::new(|_| {}));
    let other = SimulatedInstance::start(&server, 0, NonZeroUsize::MIN, Default::default()).await.queue;
    let queue = SimulatedInstance::start(&server, 1, NonZeroUsize::MIN, Default::default()).await.queue;
    create_items(&queue.stores, &[new_item("lamp", 26)]).await.unwrap();
    buy(&other, &[("ann", 1), ("bob", 1)]).await;
    buy(&queue, &[("cat", 1)]).await;
    buy(&queue, &[("bob", 1)]).await;

    let names: Vec<_> = (0..20).map(|number| format!("buyer{number}")).collect();
    let crowd = names.iter().map(|name| (name.as_str(), 1));
    let mut answers = buy(&queue, &crowd.chain(last.iter().copied()).collect::<Vec<_>>()).await;
    (answers.split_off(names.len()), queue.metrics.repeats_skipped.get())
}

#[tokio::test(start_paused = true)]
async fn a_skipped_repeat_is_answered_as_a_replay() {
    let (answers, skipped) = batch_ending_in(&[("ann", 1)]).await;
    assert!(answers[0].as_ref().unwrap().replayed);
    assert_eq!(skipped, 1);
}

#[tokio::test(start_paused = true)]
async fn the_units_of_a_repeat_go_to_the_next_in_line() {
    let (answers, _) = batch_ending_in(&[("ann", 1), ("early", 3), ("late", 1)]).await;
    assert_eq!(answers.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false]);
}
