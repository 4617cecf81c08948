//! The checker passes sound evidence, and names the promise that each planted fault breaks.

use hotrow::domain::{Counters, Entry, Event, OrderEvent, Status, Timestamp};

use super::checker::check;
use super::history::{Ask, Evidence, OrderRow, ParsedReply, Record};

fn entry(version: i64, event: OrderEvent, first: i64, count: u32) -> Entry {
    Entry { version, at: Timestamp(0), delta: Counters::default(), events: vec![Event::Orders(event, first, count)] }
}

fn record(sent: u64, ask: Ask, reply: ParsedReply) -> Record {
    Record { sent, answered: sent + 5, ask, reply, follows: false }
}

fn order(buyer: u64) -> Ask {
    Ask::Order { buyer, key: 0 }
}

fn done(id: i64) -> ParsedReply {
    ParsedReply::Done { id, replayed: false }
}

/// Two units go in one bulk request, a third buyer is too late, and one order is confirmed and one cancelled.
fn sound() -> Evidence {
    let row = |id, buyer, status| OrderRow { id, buyer, key: 0, status };
    Evidence {
        records: vec![
            record(10, order(1), done(101)),
            Record { follows: true, ..record(10, order(2), done(102)) },
            record(20, order(3), ParsedReply::SoldOut),
            record(30, Ask::Confirm(101), done(101)),
            record(40, Ask::Cancel(102), done(102)),
        ],
        bystander: vec![5..18, 0..50],
        calm_versions: vec![1..=1, 3..=3],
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
    let plants: [(u8, &str, Plant); 21] = [
        (1, "more orders than units", |evidence| {
            evidence.first_stock = 1;
            evidence.counters.available = 0;
        }),
        (1, "a unit from nowhere", |evidence| evidence.counters.available += 1),
        (2, "a lost order", |evidence| evidence.records.push(record(50, order(4), done(103)))),
        (2, "a lost row", |evidence| evidence.orders.truncate(1)),
        (2, "a lost confirm", |evidence| evidence.records.push(record(35, Ask::Confirm(102), done(102)))),
        (2, "a lost restock", |evidence| evidence.records.push(record(50, Ask::Restock(7), done(0)))),
        (3, "two orders for a key", |evidence| evidence.orders[1].buyer = 1),
        (3, "a replay with another id", |evidence| evidence.records.push(record(50, order(1), done(102)))),
        (3, "a refused retry", |evidence| evidence.records.push(record(20, order(1), ParsedReply::SoldOut))),
        (4, "sold out before the sale", |evidence| evidence.records.push(record(0, order(4), ParsedReply::SoldOut))),
        (4, "sold out from a stale read", |evidence| evidence.records.push(record(50, order(4), ParsedReply::SoldOut))),
        (4, "a limit not reached", |evidence| evidence.records[2].reply = ParsedReply::LimitReached),
        (4, "a refusal that took stock", |evidence| evidence.records[0].reply = ParsedReply::NothingWritten),
        (4, "a false state", |evidence| {
            evidence.records.push(record(50, Ask::Cancel(101), ParsedReply::OrderIs(Status::Expired)))
        }),
        (5, "a paid order expires", |evidence| evidence.ledger[2] = entry(3, OrderEvent::Expired, 101, 1)),
        (6, "two owners", |evidence| evidence.owners = 2),
        (6, "a write left behind in a move", |evidence| evidence.version += 1),
        (7, "a stalled bystander", |evidence| evidence.bystander.push(20..50)),
        (7, "a hold that expires late", |evidence| {
            evidence.ledger[2] = Entry { at: Timestamp(3_000_001), ..entry(3, OrderEvent::Expired, 102, 1) };
        }),
        (7, "a hold that never expires", |evidence| evidence.ledger.truncate(2)),
        (8, "overtaking", |evidence| {
            evidence.records[0] = record(10, order(2), done(102));
            evidence.records[1].ask = order(1);
            evidence.records[1].reply = done(101);
        }),
    ];
    for (promise, fault, plant) in plants {
        let mut evidence = sound();
        plant(&mut evidence);
        let findings = check(&evidence).0;
        assert!(findings.iter().any(|finding| finding.0 == promise), "{fault} gave {findings:?}");
    }
}
