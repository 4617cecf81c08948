//! A filter of buyers spares lookups, and never turns a replay into a refusal.

use std::num::NonZeroUsize;

use futures_util::future::join_all;

use super::panics::purchase;
use super::run::SimulatedInstance;
use super::scenario::new_item;
use crate::domain::{Adjust, Command, Refusal, StockChange};
use crate::queue::{Failure, Queue};
use crate::store::create_items;
use crate::store::simulated::SimulatedServer;

const STOCK: usize = 500;

#[tokio::test(start_paused = true)]
async fn every_buyer_gets_a_replay_before_and_after_another_instance_sells_more() {
    // The odd seed's hashes collide.
    for seed in [0, 1] {
        let server = SimulatedServer::new(seed, "", Box::new(|_| {}));
        let start =
            async |number| SimulatedInstance::start(&server, number, NonZeroUsize::MIN, Default::default()).await;
        let seller = start(0).await.queue;
        let refuser = start(1).await.queue;
        let item = new_item("a", STOCK as i64);
        create_items(&seller.stores, std::slice::from_ref(&item)).await.unwrap();
        let crowd = async |queue: &std::sync::Arc<Queue>, prefix: &str, count: usize| {
            join_all((0..count).map(|n| queue.submit(&item.id, purchase(&format!("{prefix}{n}"))))).await
        };
        let has_filter = || refuser.lane(&item.id).cache.lock().filter.complete.is_some();

        for prefix in ["first", "second"] {
            assert!(crowd(&seller, prefix, STOCK).await.iter().all(Result::is_ok));
            // The second time, the filter is that of the first sale.
            assert!(crowd(&refuser, prefix, 5).await.iter().all(|answer| answer.as_ref().unwrap().replayed));
            assert!(!has_filter());
            for wave in 0..20 {
                let answers = crowd(&refuser, &format!("late{wave}-"), 40).await;
                assert!(answers.iter().all(|answer| *answer == Err(Failure::Refused(Refusal::SoldOut))));
            }
            assert!(has_filter());
            assert!(crowd(&refuser, prefix, STOCK).await.iter().all(|answer| answer.as_ref().unwrap().replayed));

            let change = StockChange::By((STOCK as i64).try_into().unwrap());
            let restock = Adjust { key: prefix.parse().unwrap(), variant: None, change, reason: None };
            seller.submit(&item.id, Command::Adjust(restock)).await.unwrap();
        }
    }
}
