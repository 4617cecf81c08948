//! Holds what clients were told against every state that the database passed through. It reads the
//! tables with SQL of its own, and calls nothing that `decide` calls.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::{ITEMS, LIMIT, STOCK};
use crate::domain::{Command, OrderId, Outcome, Purchase, Refusal};
use crate::queue::{Answer, Failure, Success};

#[derive(Default)]
pub struct History {
    /// After each commit, for each item.
    states: Vec<BTreeMap<String, State>>,
    requests: Vec<Request>,
}

#[derive(Default)]
struct State {
    counters: [i64; 3],
    adjusted: i64,
    orders: BTreeMap<i64, StoredOrder>,
}

struct StoredOrder {
    buyer: String,
    key: String,
    quantity: i64,
    status: String,
}

#[derive(Debug)]
struct Request {
    instance: usize,
    item: &'static str,
    command: Command,
    /// The states that were current when it was sent and when it was answered.
    sent: usize,
    answer: Option<(usize, Answer)>,
}

fn ensure(holds: bool, finding: impl FnOnce() -> String) -> Result<(), String> {
    holds.then_some(()).ok_or_else(finding)
}

impl State {
    fn units(&self, buyer: Option<&str>, statuses: &[&str]) -> i64 {
        let counts =
            |row: &&StoredOrder| buyer.is_none_or(|buyer| buyer == row.buyer) && statuses.contains(&&*row.status);
        self.orders.values().filter(counts).map(|row| row.quantity).sum()
    }

    fn with_key(&self, buyer: &str, key: &str) -> impl Iterator<Item = &StoredOrder> {
        self.orders.values().filter(move |row| row.buyer == buyer && row.key == key)
    }

    fn order_of(&self, purchase: &Purchase) -> Option<&StoredOrder> {
        self.with_key(purchase.buyer.as_str(), purchase.key.as_str()).next()
    }

    fn justifies(&self, item: &str, command: &Command, refusal: &Refusal) -> bool {
        let available = self.counters[0];
        match (command, refusal) {
            (Command::Place(purchase), _) => {
                let wanted = purchase.quantity.get();
                let held = self.units(Some(purchase.buyer.as_str()), &["reserved", "confirmed"]);
                match (self.order_of(purchase), refusal) {
                    (Some(row), Refusal::KeyReused) => row.quantity != wanted,
                    (None, Refusal::SoldOut) => available == 0,
                    (None, Refusal::InsufficientStock { .. }) => (1..wanted).contains(&available),
                    (None, Refusal::LimitReached { .. }) => item == ITEMS[0] && held + wanted > LIMIT,
                    _ => false,
                }
            }
            (Command::Change(change), Refusal::NoSuchOrder) => !self.orders.contains_key(&change.order.0),
            (Command::Change(change), Refusal::OrderIs(status)) => {
                self.orders.get(&change.order.0).is_some_and(|row| row.status == status.to_string())
            }
            (Command::Adjust(adjust), Refusal::InsufficientStock { .. }) => available + adjust.change.delta() < 0,
            _ => false,
        }
    }
}

impl History {
    pub fn record_state(&mut self, connection: &Connection) {
        let items = "SELECT id, available, reserved, sold, (SELECT total(delta) FROM hotrow_adjustments WHERE item = number) FROM hotrow_items";
        let orders = "SELECT i.id, o.id, buyer, idempotency_key, quantity, status FROM hotrow_orders o JOIN hotrow_items i ON number = item";
        let mut states = BTreeMap::<String, State>::new();
        let mut read = || {
            let (mut items, mut orders) = (connection.prepare_cached(items)?, connection.prepare_cached(orders)?);
            let (mut items, mut orders) = (items.query([])?, orders.query([])?);
            while let Some(row) = items.next()? {
                let (counters, adjusted) = ([row.get(1)?, row.get(2)?, row.get(3)?], row.get::<_, f64>(4)? as i64);
                states.insert(row.get(0)?, State { counters, adjusted, orders: BTreeMap::new() });
            }
            while let Some(row) = orders.next()? {
                let order =
                    StoredOrder { buyer: row.get(2)?, key: row.get(3)?, quantity: row.get(4)?, status: row.get(5)? };
                states.entry(row.get(0)?).or_default().orders.insert(row.get(1)?, order);
            }
            Ok::<_, rusqlite::Error>(())
        };
        read().unwrap();
        self.states.push(states);
    }

    pub fn record_request(&mut self, instance: usize, item: &'static str, command: Command) -> usize {
        self.requests.push(Request { instance, item, command, sent: self.states.len() - 1, answer: None });
        self.requests.len() - 1
    }

    pub fn record_answer(&mut self, request: usize, answer: Answer) {
        self.requests[request].answer = Some((self.states.len() - 1, answer));
    }

    /// In an order that does not depend on the ids, which come from the real clock.
    pub fn orders_of(&self, item: &str) -> Vec<OrderId> {
        let mut orders: Vec<_> = self.states[self.states.len() - 1][item].orders.iter().collect();
        orders.sort_by_key(|(_, row)| (&row.buyer, &row.key));
        orders.into_iter().map(|(id, _)| OrderId(*id)).collect()
    }

    pub fn outcomes(&self) -> Vec<String> {
        let outcome = |request: &Request| match &request.answer {
            None => "unanswered".into(),
            Some((_, Ok(success))) => if success.replayed { "replayed" } else { "new" }.into(),
            Some((_, Err(failure))) => format!("{failure:?}"),
        };
        self.requests.iter().map(outcome).collect()
    }

    pub fn audit(&self) -> Result<(), String> {
        for item in ITEMS {
            self.states.windows(2).try_for_each(|pair| check_commit(item, &pair[0][item], &pair[1][item]))?;
        }
        self.requests.iter().try_for_each(|request| self.check_answer(request))?;
        self.check_order_of_service()
    }

    fn check_answer(&self, request: &Request) -> Result<(), String> {
        let Some((answered, answer)) = &request.answer else { return Ok(()) };
        let mut meanwhile = self.states[request.sent..=*answered].iter().map(|states| &states[request.item]);
        match answer {
            Ok(Success { outcome: Outcome::Order(order), .. }) => {
                let is_stored =
                    |row: &StoredOrder| (&*row.key, &row.status) == (order.key.as_str(), &order.status.to_string());
                let stored = meanwhile.any(|state| state.orders.get(&order.id.0).is_some_and(is_stored));
                ensure(stored, || format!("promise 2: acknowledged but not stored: {request:?}"))
            }
            Ok(_) | Err(Failure::OutcomeUnknown) => Ok(()),
            Err(failure) => {
                if let Failure::Refused(refusal) = failure {
                    let justified = meanwhile.any(|state| state.justifies(request.item, &request.command, refusal));
                    ensure(justified, || format!("promise 4: no committed state justifies {request:?}"))?;
                }
                let stored = newcomer(request).and_then(|purchase| self.stored_at(request.item, purchase));
                ensure(stored.is_none(), || format!("promise 4: turned away, and yet it took stock: {request:?}"))
            }
        }
    }

    fn stored_at(&self, item: &str, purchase: &Purchase) -> Option<usize> {
        let first = self.states.partition_point(|states| states[item].order_of(purchase).is_none());
        (first < self.states.len()).then_some(first)
    }

    /// Nobody is served while someone who came earlier to that instance, and wants no more, still waits.
    fn check_order_of_service(&self) -> Result<(), String> {
        let with_commit =
            |request| newcomer(request).map(|purchase| (request, purchase, self.stored_at(request.item, purchase)));
        let newcomers: Vec<_> = self.requests.iter().filter_map(with_commit).collect();
        for (index, (late, late_purchase, late_commit)) in newcomers.iter().enumerate() {
            let Some(late_commit) = *late_commit else { continue };
            for (early, purchase, commit) in &newcomers[..index] {
                let rivals = (early.instance, early.item) == (late.instance, late.item)
                    && purchase.quantity <= late_purchase.quantity;
                let waited = early.answer.as_ref().is_some_and(|(answered, _)| *answered >= late_commit);
                let was_served = commit.is_some_and(|commit| commit <= late_commit);
                ensure(!rivals || !waited || was_served, || format!("promise 8: {late:?} overtook {early:?}"))?;
            }
        }
        Ok(())
    }
}

/// A newcomer sends one request, ever, so whatever is stored under that name is this request's doing.
fn newcomer(request: &Request) -> Option<&Purchase> {
    match &request.command {
        Command::Place(purchase) if purchase.buyer.as_str().starts_with("newcomer") => Some(purchase),
        _ => None,
    }
}

fn check_commit(item: &str, before: &State, after: &State) -> Result<(), String> {
    let (reserved, sold) = (after.units(None, &["reserved"]), after.units(None, &["confirmed"]));
    let expected = [STOCK + after.adjusted - reserved - sold, reserved, sold];
    ensure(after.counters == expected && expected[0] >= 0, || {
        format!("promise 1: {:?} for {expected:?}", after.counters)
    })?;
    ensure(before.orders.keys().all(|id| after.orders.contains_key(id)), || "promise 2: an order vanished".into())?;
    for (id, row) in &after.orders {
        match (before.orders.get(id).map(|row| &*row.status), &*row.status) {
            (None, "reserved") => {
                ensure(after.with_key(&row.buyer, &row.key).count() == 1, || {
                    format!("promise 3: {} has a key twice", row.buyer)
                })?;
                let held = after.units(Some(&row.buyer), &["reserved", "confirmed"]);
                ensure(item != ITEMS[0] || held <= LIMIT, || format!("{} is over the limit", row.buyer))?;
            }
            (Some("reserved"), "confirmed" | "cancelled" | "expired") | (Some("confirmed"), "refunded") => {}
            (was, is) => ensure(was == Some(is), || format!("promise 5: order {id} went from {was:?} to {is}"))?,
        }
    }
    Ok(())
}
