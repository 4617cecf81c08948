//! Checks one item's history against its rows. It shares no rule with the code under test.

use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hotrow::domain::{Counters, Event, Status};

use super::history::{
    Ask, Evidence, HOLD, HOLD_LAG_MAX, OrderRow, PER_BUYER_LIMIT, ParsedReply, RESTOCK_UNITS, Record, Time,
};

const EXAMPLES_MAX: usize = 5;

/// A few examples for each broken promise, with the promise's number.
#[derive(Debug, Default)]
pub struct Findings(pub Vec<(u8, String)>);

macro_rules! require {
    ($findings:expr, $promise:literal, $holds:expr, $($finding:tt)+) => {
        if !$holds && $findings.0.iter().filter(|(promise, _)| *promise == $promise).count() < EXAMPLES_MAX {
            $findings.0.push(($promise, format!($($finding)+)));
        }
    };
}

/// Where the ledger has a write.
#[derive(Clone, Copy)]
struct Write {
    version: usize,
    /// Counts the ledger's events.
    position: usize,
    order: Option<OrderRow>,
    /// When the first request that may have caused it was sent.
    asked: Time,
}

#[derive(Default)]
struct ReplayedLedger {
    writes: HashMap<Ask, Write>,
    /// For each buyer, the versions through which each order held its unit.
    holdings: HashMap<u64, Vec<RangeInclusive<usize>>>,
    /// The versions at which nothing was available.
    sold_out: Vec<usize>,
}

pub fn check(evidence: &Evidence) -> Findings {
    let mut findings = Findings::default();
    require!(findings, 6, evidence.owners == 1, "{} stores own the item", evidence.owners);
    let is_gapless = evidence.ledger.iter().map(|entry| entry.version).eq(1..=evidence.version);
    require!(findings, 6, is_gapless, "the ledger is not the versions 1 to {}", evidence.version);

    let rows: HashMap<_, _> = evidence.orders.iter().map(|order| (order.id, *order)).collect();
    check_counters(evidence, &mut findings);
    let mut ledger = replay(evidence, &rows, &mut findings);
    let timeline = check_successes(evidence, &rows, &mut ledger, &mut findings);
    for record in &evidence.records {
        check_refusal(record, &rows, &ledger, &timeline, &mut findings);
    }
    for span in &evidence.bystander {
        let is_during = |record: &Record| span.start <= record.sent && record.answered <= span.end;
        let is_within = |record: &Record| is_during(record) && record.is_sale();
        require!(findings, 7, evidence.records.iter().any(is_within), "no sale during another's fault at {span:?}");
    }
    for lag in lags_in_calm(evidence) {
        require!(findings, 7, lag <= HOLD_LAG_MAX, "a hold was still there {lag:?} after its deadline");
    }
    findings
}

/// For each hold of a calm version that was left unpaid, how long it outlived its deadline.
pub fn lags_in_calm(evidence: &Evidence) -> Vec<Duration> {
    let mut deadlines = HashMap::default();
    let mut lags = vec![];
    for entry in &evidence.ledger {
        let is_calm = evidence.calm_versions.iter().any(|versions| versions.contains(&entry.version));
        for (event, id) in entry.orders() {
            if event.status() == Status::Reserved && is_calm {
                deadlines.insert(id, entry.at + HOLD);
            } else if let Some(deadline) = deadlines.remove(&id)
                && event.status() == Status::Expired
            {
                lags.push(entry.at - deadline);
            }
        }
    }
    lags.extend(deadlines.values().map(|_never_ended| Duration::MAX));
    lags
}

fn check_counters(evidence: &Evidence, findings: &mut Findings) {
    let count = |status| evidence.orders.iter().filter(|order| order.status == status).count() as i64;
    let reserved = count(Status::Reserved);
    let sold = count(Status::Confirmed);
    let stock = evidence.first_stock + RESTOCK_UNITS * evidence.restocks.len() as i64;
    let due = Counters { available: stock - reserved - sold, reserved, sold };
    let stored = evidence.counters;
    require!(findings, 1, due == stored && due.available >= 0, "the rows make {due:?}, the item says {stored:?}");
}

fn replay(evidence: &Evidence, rows: &HashMap<i64, OrderRow>, findings: &mut Findings) -> ReplayedLedger {
    let mut ledger = ReplayedLedger::default();
    let mut available = evidence.first_stock;
    let mut position = 0;
    let mut lives = HashMap::<i64, (Status, RangeInclusive<usize>)>::default();
    for (entry, version) in evidence.ledger.iter().zip(1..) {
        let mut write = |ask, order, findings: &mut Findings| {
            position += 1;
            let is_new = ledger.writes.insert(ask, Write { version, position, order, asked: Time::MAX }).is_none();
            require!(findings, 3, is_new, "{ask:?} was written twice");
        };
        for event in &entry.events {
            if let Event::Adjusted { key, delta, .. } = event {
                available += delta.get();
                write(Ask::Restock(key.as_str().parse().unwrap()), None, findings);
            }
        }
        for (event, id) in entry.orders() {
            let id = id.0;
            let status = event.status();
            let row = rows.get(&id).copied();
            let Some((before, span)) = lives.get_mut(&id) else {
                lives.insert(id, (status, version..=usize::MAX));
                available -= 1;
                require!(findings, 2, row.is_some(), "order {id} is in the ledger and has no row");
                if let Some(row) = row {
                    write(Ask::Order { buyer: row.buyer, key: row.key }, Some(row), findings);
                }
                continue;
            };
            require!(findings, 5, *before == Status::Reserved, "order {id} went from {before} to {status}");
            *before = status;
            if matches!(status, Status::Cancelled | Status::Expired) {
                available += 1;
                *span = *span.start()..=version - 1;
            }
            match status {
                Status::Confirmed => write(Ask::Confirm(id), row, findings),
                Status::Cancelled => write(Ask::Cancel(id), row, findings),
                _ => {}
            }
        }
        require!(findings, 1, available >= 0, "{available} units were available at version {version}");
        if available == 0 {
            ledger.sold_out.push(version);
        }
    }
    require!(findings, 1, available == evidence.counters.available, "the ledger leaves {available} units");

    for row in &evidence.orders {
        let life = lives.get(&row.id);
        require!(findings, 5, life.is_some_and(|life| life.0 == row.status), "{row:?}, but the ledger has {life:?}");
        ledger.holdings.entry(row.buyer).or_default().extend(life.map(|life| life.1.clone()));
    }
    for (buyer, spans) in &ledger.holdings {
        let is_within = spans.iter().all(|span| held_at(spans, *span.start()) <= PER_BUYER_LIMIT);
        require!(findings, 1, is_within, "buyer {buyer} went past the limit");
    }
    ledger
}

fn held_at(spans: &[RangeInclusive<usize>], version: usize) -> usize {
    spans.iter().filter(|span| span.contains(&version)).count()
}

/// For each version, bounds on the moment of its commit. They come from the clients' clock, which no fault steps.
struct Timeline {
    not_before: Vec<Time>,
    not_after: Vec<Time>,
}

impl Timeline {
    /// The versions that may have been the latest while the request was in flight.
    fn during(&self, record: &Record) -> RangeInclusive<usize> {
        let first = self.not_after.partition_point(|time| *time < record.sent).saturating_sub(1);
        first..=self.not_before.partition_point(|time| *time <= record.answered) - 1
    }
}

fn check_successes(
    evidence: &Evidence,
    rows: &HashMap<i64, OrderRow>,
    ledger: &mut ReplayedLedger,
    findings: &mut Findings,
) -> Timeline {
    let versions = evidence.ledger.len() + 1;
    let mut not_before = vec![0; versions];
    let mut not_after = vec![Time::MAX; versions];
    let restocks: HashSet<_> = evidence.restocks.iter().collect();
    let mut ahead_in_bulk = 0;
    for record in &evidence.records {
        if !record.follows {
            ahead_in_bulk = 0;
        }
        if !matches!(record.reply, ParsedReply::Done { .. } | ParsedReply::Unknown) {
            continue;
        }
        let mut write = ledger.writes.get_mut(&record.ask);
        if let Some(write) = &mut write {
            write.asked = write.asked.min(record.sent);
        }
        let ParsedReply::Done { id, .. } = record.reply else { continue };
        let is_stored = match record.ask {
            Ask::Restock(key) => restocks.contains(&key),
            _ => rows.contains_key(&id),
        };
        require!(findings, 2, is_stored && write.is_some(), "{record:?} is not stored");
        let Some(write) = write else { continue };
        require!(findings, 3, write.order.is_none_or(|row| row.id == id), "{record:?} is stored as {:?}", write.order);
        require!(findings, 8, write.position > ahead_in_bulk, "{record:?} overtook the order before it");
        ahead_in_bulk = write.position;
        not_after[write.version] = not_after[write.version].min(record.answered);
    }
    for (ask, write) in &ledger.writes {
        require!(findings, 4, write.asked < Time::MAX, "{ask:?} is stored, though it was refused or never sent");
        not_before[write.version] = not_before[write.version].max(write.asked);
    }
    for version in 1..versions {
        not_before[version] = not_before[version].max(not_before[version - 1]);
        not_after[versions - version - 1] = not_after[versions - version - 1].min(not_after[versions - version]);
    }
    let crossed = (0..versions).find(|version| not_before[*version] > not_after[*version]);
    require!(findings, 2, crossed.is_none(), "version {crossed:?} was acknowledged before it can have been committed");
    Timeline { not_before, not_after }
}

/// A refusal is true if some version that the request may have met bears it out.
fn check_refusal(
    record: &Record,
    rows: &HashMap<i64, OrderRow>,
    ledger: &ReplayedLedger,
    timeline: &Timeline,
    findings: &mut Findings,
) {
    let is_true = match (record.ask, record.reply) {
        (_, ParsedReply::Done { .. } | ParsedReply::Unknown | ParsedReply::NothingWritten) => true,
        (Ask::Order { buyer, .. }, ParsedReply::SoldOut | ParsedReply::LimitReached) => {
            let (first, last) = timeline.during(record).into_inner();
            let existed = ledger.writes.get(&record.ask).is_some_and(|write| write.version <= first);
            require!(findings, 3, !existed, "{record:?} was refused, though its order existed");
            if record.reply == ParsedReply::SoldOut {
                let next = ledger.sold_out.get(ledger.sold_out.partition_point(|version| *version < first));
                next.is_some_and(|version| *version <= last)
            } else {
                let spans = ledger.holdings.get(&buyer).map_or(&[][..], Vec::as_slice);
                let mut peaks = spans.iter().map(|span| first.max(*span.start()));
                peaks.any(|version| version <= last && held_at(spans, version) >= PER_BUYER_LIMIT)
            }
        }
        // These clients refund nothing, so each of these states is final.
        (Ask::Confirm(id) | Ask::Cancel(id), ParsedReply::OrderIs(status)) => {
            rows.get(&id).is_some_and(|row| row.status == status)
        }
        _ => false,
    };
    require!(findings, 4, is_true, "nothing in versions {:?} bears out {record:?}", timeline.during(record));
}
