//! The checker passes a sound story, and names the promise that each planted fault breaks.

use hotrow::domain::{Counters, Entry, Event, OrderEvent, Status, Timestamp};

use super::checker::check;
use super::history::{Ask, Evidence, OrderRow, Record, Reply};

fn entry(version: i64, event: OrderEvent, first: i64, count: u32) -> Entry {
    Entry { version, at: Timestamp(0), delta: Counters::default(), events: vec![Event::Orders(event, first, count)] }
}

fn record(sent: u64, ask: Ask, reply: Reply) -> Record {
    Record { sent, answered: sent + 5, ask, reply, follows: false }
}

fn order(buyer: u64) -> Ask {
    Ask::Order { buyer, key: 0 }
}

fn done(id: i64) -> Reply {
    Reply::Done { id, replayed: false }
}

/// Two units go in one bulk request, a third buyer is too late, and one order is confirmed and one cancelled.
fn sound() -> Evidence {
    let row = |id, buyer, status| OrderRow { id, buyer, key: 0, status };
    Evidence {
        records: vec![
            record(10, order(1), done(101)),
            Record { follows: true, ..record(10, order(2), done(102)) },
            record(20, order(3), Reply::SoldOut),
            record(30, Ask::Confirm(101), done(101)),
            record(40, Ask::Cancel(102), done(102)),
        ],
        bystander: vec![5..18, 0..50],
        owners: 1,
        first_stock: 2,
        counters: Counters { available: 1, reserved: 0, sold: 1 },
        version: 3,
        orders: vec![row(101, 1, Status::Confirmed), row(102, 2, Status::Cancelled)],
        restocks: vec![],
        ledger: vec![
            entry(1, OrderEvent::Reserved, 101, 2),
            entry(2, OrderEvent::Confirmed, 101, 1),
            entry(3, OrderEvent::Cancelled, 102, 1),
        ],
    }
}

#[test]
fn the_checker_finds_each_planted_fault() {
    assert_eq!(check(&sound()).0, []);
    type Plant = fn(&mut Evidence);
    let plants: [(u8, &str, Plant); 19] = [
        (1, "more orders than units", |it| (it.first_stock, it.counters.available) = (1, 0)),
        (1, "a unit from nowhere", |it| it.counters.available += 1),
        (2, "a lost order", |it| it.records.push(record(50, order(4), done(103)))),
        (2, "a lost row", |it| it.orders.truncate(1)),
        (2, "a lost confirm", |it| it.records.push(record(35, Ask::Confirm(102), done(102)))),
        (2, "a lost restock", |it| it.records.push(record(50, Ask::Restock(7), done(0)))),
        (3, "two orders for a key", |it| it.orders[1].buyer = 1),
        (3, "a replay with another id", |it| it.records.push(record(50, order(1), done(102)))),
        (3, "a refused retry", |it| it.records.push(record(20, order(1), Reply::SoldOut))),
        (4, "sold out before the sale", |it| it.records.push(record(0, order(4), Reply::SoldOut))),
        (4, "sold out from a stale read", |it| it.records.push(record(50, order(4), Reply::SoldOut))),
        (4, "a limit not reached", |it| it.records[2].reply = Reply::LimitReached),
        (4, "a refusal that took stock", |it| it.records[0].reply = Reply::NothingWritten),
        (4, "a false state", |it| it.records.push(record(50, Ask::Cancel(101), Reply::OrderIs(Status::Expired)))),
        (5, "a paid order expires", |it| it.ledger[2] = entry(3, OrderEvent::Expired, 101, 1)),
        (6, "two owners", |it| it.owners = 2),
        (6, "a write left behind in a move", |it| it.version += 1),
        (7, "a stalled bystander", |it| it.bystander.push(20..50)),
        (8, "overtaking", |it| {
            (it.records[0], it.records[1].ask, it.records[1].reply) =
                (record(10, order(2), done(102)), order(1), done(101))
        }),
    ];
    for (promise, fault, plant) in plants {
        let mut evidence = sound();
        plant(&mut evidence);
        let findings = check(&evidence).0;
        assert!(findings.iter().any(|finding| finding.0 == promise), "{fault} gave {findings:?}");
    }
}
