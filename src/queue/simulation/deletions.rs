//! An item is deleted and created again, over and over, while the same buyers keep asking two instances for it.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::auditor::StoreConnection;
use super::run::SimulatedInstance;
use super::scenario::{WITH_VARIANTS, new_items};
use crate::domain::{Caller, Command, Outcome, Purchase, Quantity, Refusal, VariantUnits};
use crate::queue::{Answer, Failure};
use crate::store::simulated::SimulatedServer;
use crate::store::{COMMIT_WINDOW, Wanted, create_items, delete_item};

const BUYERS: usize = 20;

fn rows_without_an_item(connection: &StoreConnection) -> i64 {
    let count = |table| {
        let sql = format!("SELECT count(*) FROM hotrow_{table} WHERE item NOT IN (SELECT number FROM hotrow_items)");
        connection.query_row(&sql, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    ["orders", "variants", "standings", "adjustments", "ledger"].map(count).iter().sum()
}

async fn buy(instance: &SimulatedInstance, buyer: usize, key: &str) -> Answer {
    let purchase = Purchase {
        buyer: buyer.to_string().parse().unwrap(),
        key: key.parse().unwrap(),
        quantity: Quantity::ONE,
        lines: vec![VariantUnits { variant: "b".parse().unwrap(), quantity: Quantity::ONE }],
        reference: None,
        caller: Caller::Shop,
    };
    instance.queue.submit(&"limited".parse().unwrap(), Command::Place(purchase)).await
}

#[tokio::test(start_paused = true)]
async fn nothing_of_a_deleted_item_reaches_the_next_with_its_id() {
    for seed in 0..8 {
        let strays = Arc::new(Mutex::new(0));
        let counter = strays.clone();
        let server = SimulatedServer::new(
            seed,
            "",
            Box::new(move |connection| *counter.lock() += rows_without_an_item(connection)),
        );
        let start = |number| SimulatedInstance::start(&server, number, NonZeroUsize::MIN, Arc::default());
        let instances = [start(0).await, start(1).await];
        let stores = &instances[0].queue.stores;
        let [mut item, _] = new_items(WITH_VARIANTS, 1000);
        item.rules = crate::domain::Rules { per_buyer_limit: 2.try_into().ok(), ..Default::default() };

        for generation in 0..6 {
            create_items(stores, std::slice::from_ref(&item)).await.unwrap();
            // The lanes still remember the last item, and some of its commits are still on their way.
            let first_orders = join_all((0..BUYERS).map(|buyer| buy(&instances[buyer % 2], buyer, "first"))).await;
            for answer in first_orders {
                let is_new = answer
                    .as_ref()
                    .is_ok_and(|success| !success.replayed && matches!(success.outcome, Outcome::Order(_)));
                assert!(is_new, "seed {seed}: {answer:?}");
            }
            if generation % 2 == 1 {
                sleep(2 * COMMIT_WINDOW).await;
            }
            let counters = stores.read(&item.id, &Wanted::item()).await.unwrap().unwrap().snapshot.item.counters;
            assert_eq!(counters.sold, BUYERS as i64, "seed {seed}");

            *server.fault_rate.lock() = 300;
            let later_order = async |buyer| {
                sleep(Duration::from_millis(2 * buyer as u64)).await;
                buy(&instances[buyer % 2], buyer, "second").await
            };
            let deletion = async { while delete_item(stores, &item.id, true).await.is_err() {} };
            let (answers, ()) = tokio::join!(join_all((0..BUYERS).map(later_order)), deletion);
            for answer in answers {
                assert!(
                    !matches!(&answer, Err(Failure::Refused(refusal)) if *refusal != Refusal::NoSuchItem),
                    "{answer:?}"
                );
            }
            *server.fault_rate.lock() = 0;
        }
        assert_eq!(*strays.lock(), 0, "seed {seed}");
    }
}
