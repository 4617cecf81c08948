//! A bug in one round costs that round, and no more.

use std::num::NonZeroUsize;

use super::run::SimulatedInstance;
use super::scenario::{ITEMS, SCARCE_STOCK, new_item};
use crate::domain::{Adjust, Caller, Command, ItemId, Purchase, Quantity, StockChange};
use crate::queue::Failure;
use crate::store::create_items;
use crate::store::simulated::SimulatedServer;

pub fn purchase(buyer: &str) -> Command {
    let buyer = buyer.parse().unwrap();
    let key = "k".parse().unwrap();
    Command::Place(Purchase {
        buyer,
        key,
        quantity: Quantity::ONE,
        lines: vec![],
        reference: None,
        caller: Caller::Shop,
    })
}

#[tokio::test(start_paused = true)]
async fn a_panic_answers_its_waiters_and_every_lane_goes_on() {
    let server = SimulatedServer::new(0, "", Box::new(|_| {}));
    let queue = SimulatedInstance::start(&server, 0, NonZeroUsize::MIN, Default::default()).await.queue;
    create_items(&queue.stores, &ITEMS.map(|id| new_item(id, SCARCE_STOCK))).await.unwrap();
    let [struck, other] = ITEMS.map(|item| item.parse::<ItemId>().unwrap());
    let change = StockChange::By(1.try_into().unwrap());
    let restock = Command::Adjust(Adjust { key: "k".parse().unwrap(), variant: None, change, reason: None });

    // This statement runs in the lane's own task.
    *server.panic_at.lock() = Some("adjustments_by_key");
    let victim = queue.submit(&struck, restock.clone());
    let behind = queue.submit(&struck, purchase("ann"));
    let beside = queue.submit(&other, purchase("ann"));
    assert_eq!(victim.await, Err(Failure::OutcomeUnknown));
    assert_eq!((behind.await.err(), beside.await.err()), (None, None));
    assert_eq!(queue.metrics.lane_panics.get(), 1);
    assert!(!queue.submit(&struck, restock).await.unwrap().replayed);

    // These may run in a task that lanes share. There are fewer of those than panics here.
    for (round, statement) in ["read", "commit"].repeat(8).into_iter().enumerate() {
        *server.panic_at.lock() = Some(statement);
        let buyer = if statement == "read" { "ann".into() } else { round.to_string() };
        let command = purchase(&buyer);
        let answer = queue.submit(&struck, command.clone()).await;
        assert!(matches!(answer, Ok(_) | Err(Failure::OutcomeUnknown)), "{answer:?}");
        assert_eq!(*server.panic_at.lock(), None);
        queue.submit(&struck, command.clone()).await.unwrap();
        queue.submit(&other, command).await.unwrap();
    }
    assert!(queue.capacities.iter().all(|capacity| capacity.used() == 0));
}
