//! SQLite's own error for a full disk, which a limit on its pages brings about.

use std::num::NonZeroUsize;

use super::panics::purchase;
use super::run::SimulatedInstance;
use super::scenario::new_item;
use crate::queue::Failure;
use crate::store::create_items;
use crate::store::simulated::SimulatedServer;

#[tokio::test(start_paused = true)]
async fn an_order_that_finds_no_room_is_known_not_to_be_stored() {
    let server = SimulatedServer::new(0, "PRAGMA max_page_count = 1;", Box::new(|_| {}));
    let queue = SimulatedInstance::start(&server, 0, NonZeroUsize::MIN, Default::default()).await.queue;
    let item = new_item("a", 1000);
    create_items(&queue.stores, std::slice::from_ref(&item)).await.unwrap();
    for buyer in 0..1000 {
        if let Err(failure) = queue.submit(&item.id, purchase(&buyer.to_string())).await {
            assert_eq!(failure, Failure::Unavailable);
            queue.stores.probe(queue.stores.normal()).await.unwrap();
            assert!(!queue.stores.normal().is_up());
            return;
        }
    }
    panic!("the disk never filled");
}
