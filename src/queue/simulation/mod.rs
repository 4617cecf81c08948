//! Real lanes on several instances take random commands, while commits fail, acknowledgements are lost,
//! ghosts arrive late and instances restart. `SIMULATION_SEED=N` replays one run.

mod auditor;
mod panics;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Queue, QueueSettings};
use crate::domain::snowflake::Snowflakes;
use crate::domain::*;
use crate::store::create_items;
use crate::store::simulated::SimulatedServer;
use auditor::History;

const ITEMS: [&str; 2] = ["limited", "unlimited"];
const LIMIT: i64 = 3;
const STOCK: i64 = 25;
const COMMANDS: usize = 400;

struct Instance {
    number: usize,
    queue: Arc<Queue>,
    killed: CancellationToken,
}

async fn start(server: &Arc<SimulatedServer>, number: usize) -> Instance {
    let killed = CancellationToken::new();
    let queue = Queue::new(QueueSettings::default(), server.connect(killed.clone()).await, Arc::default());
    queue.ids.replace(Some(Snowflakes::new(number as i64, Timestamp(0), Timestamp(i64::MAX))));
    Instance { number, queue, killed }
}

fn new_item(id: &str) -> NewItem {
    let per_buyer_limit = (id == ITEMS[0]).then(|| LIMIT.try_into().unwrap());
    let rules = Rules { per_buyer_limit, hold_seconds: Some(1.try_into().unwrap()), ..Rules::default() };
    NewItem {
        id: id.parse().unwrap(),
        stock: STOCK.try_into().unwrap(),
        rules,
        details: Details::default(),
        store: None,
    }
}

fn random_command(random: &mut StdRng, serial: usize, orders: &[OrderId]) -> Command {
    let (order, quantity) = (orders.choose(random).copied().unwrap_or_default(), random.random_range(1..=2));
    let place = |buyer: String, key: String| {
        let (buyer, key, quantity) = (buyer.parse().unwrap(), key.parse().unwrap(), quantity.try_into().unwrap());
        Command::Place(Purchase { buyer, key, quantity, reference: None, caller: Caller::Shop })
    };
    let change = |action| Command::Change(Change { order, action, by: None });
    match random.random_range(0..20) {
        0..6 => place(format!("newcomer{serial}"), "k".into()),
        6..11 => place(format!("regular{}", random.random_range(0..6)), format!("k{}", random.random_range(0..6))),
        11..13 => change(Action::Confirm { reference: None }),
        13..15 => change(Action::Cancel),
        15..16 => change(Action::Refund),
        16..19 => change(Action::Expire),
        _ => {
            let key = random.random_range(0..12_i64);
            let change = StockChange::By((key - 4).try_into().unwrap());
            Command::Adjust(Adjust { key: key.to_string().parse().unwrap(), change, reason: None })
        }
    }
}

async fn simulate(seed: u64, sabotage: &str) -> History {
    let (mut random, history) = (StdRng::seed_from_u64(seed), Arc::new(Mutex::new(History::default())));
    let recorder = history.clone();
    let server =
        SimulatedServer::new(seed, sabotage, Box::new(move |connection| recorder.lock().record_state(connection)));
    let mut instances = vec![];
    for number in 0..random.random_range(1..=3) {
        instances.push(start(&server, number).await);
    }
    create_items(&instances[0].queue.stores, &ITEMS.map(new_item)).await.unwrap();
    *server.fault_rate.lock() = random.random_range(0..300);

    let mut clients = JoinSet::new();
    for serial in 0..COMMANDS {
        let (slot, item) = (random.random_range(0..instances.len()), *ITEMS.choose(&mut random).unwrap());
        if random.random_ratio(1, 100) {
            instances[slot].killed.cancel();
            instances[slot] = start(&server, COMMANDS + serial).await;
        }
        let Instance { number, queue, killed } = &instances[slot];
        let command = random_command(&mut random, serial, &history.lock().orders_of(item));
        let request = history.lock().record_request(*number, item, command.clone());
        let (receipt, killed, history) =
            (queue.submit(&item.parse().unwrap(), command), killed.clone(), history.clone());
        clients.spawn(async move {
            if let Some(answer) = killed.run_until_cancelled(receipt).await {
                history.lock().record_answer(request, answer);
            }
        });
        if random.random_ratio(1, 4) {
            tokio::time::sleep(Duration::from_millis(random.random_range(0..50))).await;
        }
    }
    clients.join_all().await;
    // The last ghosts land.
    tokio::time::sleep(Duration::from_secs(5)).await;
    std::mem::take(&mut history.lock())
}

fn run(seed: u64, sabotage: &str) -> History {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(simulate(seed, sabotage))
}

#[test]
fn the_promises_hold() {
    let seeds = std::env::var("SIMULATION_SEED").map_or(0..=39, |seed| seed.parse().map(|seed| seed..=seed).unwrap());
    for seed in seeds {
        let outcome = std::panic::catch_unwind(|| run(seed, "").audit()).unwrap_or(Err("a panic".into()));
        assert_eq!(outcome, Ok(()), "SIMULATION_SEED={seed}");
    }
}

#[test]
fn a_seed_always_tells_the_same_story_and_a_varied_one() {
    let story = run(7, "").outcomes();
    assert_eq!(story, run(7, "").outcomes());
    let stories = (0..8).flat_map(|seed| run(seed, "").outcomes()).collect::<String>();
    for outcome in
        ["new", "replayed", "SoldOut", "LimitReached", "KeyReused", "OrderIs(Expired)", "OutcomeUnknown", "unanswered"]
    {
        assert!(stories.contains(outcome), "no request ended as {outcome}");
    }
}

#[test]
fn the_auditor_notices_a_broken_store() {
    let trigger = |event: &str, action: &str| format!("CREATE TRIGGER sabotage {event} BEGIN {action}; END;");
    let sabotages = [
        (
            "DROP INDEX hotrow_orders_slot; CREATE INDEX hotrow_orders_slot ON hotrow_orders (item, buyer);".into(),
            "promise 3",
        ),
        (trigger("BEFORE INSERT ON hotrow_orders WHEN NEW.buyer = 'regular1'", "SELECT RAISE(IGNORE)"), "promise 1"),
        (
            trigger(
                "AFTER UPDATE ON hotrow_orders WHEN NEW.status = 'refunded'",
                "UPDATE hotrow_orders SET status = 'expired' WHERE id = NEW.id",
            ),
            "promise 5",
        ),
        (
            trigger(
                "AFTER INSERT ON hotrow_orders WHEN NEW.buyer LIKE 'new%'",
                "UPDATE hotrow_orders SET id = -id WHERE id = NEW.id",
            ),
            "promise 2",
        ),
        (trigger("AFTER INSERT ON hotrow_orders", "UPDATE hotrow_items SET per_buyer_limit = 1"), "promise 4"),
    ];
    for (sabotage, promise) in sabotages {
        let caught = (0..20).any(|seed| run(seed, &sabotage).audit().is_err_and(|finding| finding.contains(promise)));
        assert!(caught, "{promise} survived {sabotage}");
    }
}
