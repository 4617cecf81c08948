//! Draws the commands that clients send.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::auditor::{ItemRecord, OrderRecord};
use crate::domain::{
    Action, Adjust, Caller, Change, Command, NewVariant, OrderId, Patch, Purchase, Quantity, RefundPart, RefundScope,
    Status, StockChange, Timestamp, VariantEdit, VariantUnits,
};

const REGULAR_BUYERS: u32 = 6;
const KEYS_PER_REGULAR: u32 = 8;

pub struct CommandSource {
    pub random: StdRng,
    /// How many names have been made up for buyers and keys.
    names: usize,
}

impl CommandSource {
    pub fn new(random: StdRng) -> Self {
        Self { random, names: 0 }
    }

    pub fn first_purchase(&mut self, item: &ItemRecord) -> Purchase {
        let buyer = self.new_name("newcomer");
        self.purchase(item, &buyer, "k")
    }

    pub fn regular_purchase(&mut self, item: &ItemRecord) -> Purchase {
        let buyer = self.regular_buyer();
        let key = format!("k{}", self.random.random_range(0..KEYS_PER_REGULAR));
        self.purchase(item, &buyer, &key)
    }

    fn purchase(&mut self, item: &ItemRecord, buyer: &str, key: &str) -> Purchase {
        let mut caller = Caller::Shop;
        if self.random.random_ratio(1, 5) {
            caller = Caller::Buyer { passed_challenge: self.random.random() };
        }
        let (lines, quantity) = self.units_among(item.variants.keys());
        Purchase { buyer: buyer.parse().unwrap(), key: key.parse().unwrap(), quantity, lines, reference: None, caller }
    }

    /// One or two, each of any of these variants if there are some.
    fn units_among<'a>(&mut self, variants: impl Iterator<Item = &'a String> + Clone) -> (Vec<VariantUnits>, Quantity) {
        let count = self.random.random_range(1..=2_i64);
        let chosen = (0..count).filter_map(|_| variants.clone().choose(&mut self.random));
        let lines = chosen.map(|id| VariantUnits { variant: id.parse().unwrap(), quantity: Quantity::ONE });
        VariantUnits::merge(lines.collect()).unwrap_or((vec![], count.try_into().unwrap()))
    }

    /// Of one of the latest confirmed orders, under one of a few keys.
    pub fn refund(&mut self, item: &ItemRecord) -> Option<Command> {
        let latest = item.orders.iter().rev().filter(|order| order.status == Status::Confirmed).take(2);
        let order = latest.choose(&mut self.random)?;
        let (lines, quantity) = self.units_among(order.lines.keys());
        let key = self.random.random_range(0..3).to_string().parse().unwrap();
        let is_partial = self.random.random_ratio(7, 8);
        let scope = if is_partial {
            RefundScope::Part(Box::new(RefundPart { key, quantity, lines }))
        } else {
            RefundScope::Rest(None)
        };
        let action = Action::Refund { scope, restock: self.random.random_ratio(2, 3) };
        Some(Command::Change(Change { order: OrderId(order.id), action, by: None }))
    }

    pub fn edit_variant(&mut self) -> Command {
        let id = ["a", "b", "c", "d"].choose(&mut self.random).unwrap().parse().unwrap();
        let price = self.number_or_none(100..200);
        Command::EditVariant(Box::new(if self.random.random() {
            VariantEdit::Add(NewVariant { id, stock: self.number_or_none(0..9), title: None, price })
        } else {
            VariantEdit::Revise { id, title: None, price: Some(price) }
        }))
    }

    pub fn pause_or_resume(&mut self) -> Command {
        Command::Revise(Box::new(Patch { paused: Some(self.random.random_ratio(1, 4)), ..Patch::default() }))
    }

    pub fn count_stock(&mut self, item: &ItemRecord) -> Command {
        let variant = self.choose_stock(item);
        let (_, reserved) = item.own_stock(variant.as_deref()).unwrap_or_default();
        let on_hand = (reserved + self.random.random_range(-1..12)).max(0);
        let key = self.new_name("count").parse().unwrap();
        let change = StockChange::OnHand(on_hand.try_into().unwrap());
        Command::Adjust(Adjust { key, variant: variant.map(|id| id.parse().unwrap()), change, reason: None })
    }

    /// A variant or, for `None`, the item. Not all of these have stock of their own.
    fn choose_stock(&mut self, item: &ItemRecord) -> Option<String> {
        item.variants.keys().choose(&mut self.random).filter(|_| self.random.random_ratio(3, 4)).cloned()
    }

    pub fn change_order(&mut self, item: &ItemRecord, now: Timestamp) -> Command {
        let action = match self.random.random_range(0..10) {
            0..2 => Action::Confirm { reference: None },
            2..4 => Action::Cancel,
            4..5 => Action::Refund { scope: RefundScope::Rest(None), restock: true },
            5..7 => Action::Extend { expires_at: self.time_around(now, -200..1200) },
            _ => Action::Expire,
        };
        let Some(order) = self.choose_order(item) else {
            return Command::Change(Change { order: OrderId::default(), action, by: None });
        };
        // A buyer's token can only cancel.
        let mut by = None;
        if action == Action::Cancel {
            by = match self.random.random_range(0..4) {
                0 => Some(order.buyer.parse().unwrap()),
                1 => Some(self.regular_buyer().parse().unwrap()),
                _ => None,
            };
        }
        Command::Change(Change { order: OrderId(order.id), action, by })
    }

    /// Often one of the oldest holds, so that expiries, extensions and confirms race for the same orders.
    fn choose_order<'a>(&mut self, item: &'a ItemRecord) -> Option<&'a OrderRecord> {
        let candidates: Vec<_> = if self.random.random() {
            item.orders.iter().filter(|order| order.status == Status::Reserved).take(3).collect()
        } else {
            item.orders.iter().collect()
        };
        candidates.choose(&mut self.random).copied().map(AsRef::as_ref)
    }

    pub fn adjust_stock(&mut self, item: &ItemRecord) -> Command {
        let number = self.random.random_range(0..12_i64);
        let mut key = number.to_string();
        let variant = self.choose_stock(item);
        let (available, _) = item.own_stock(variant.as_deref()).unwrap_or_default();
        let mut change = StockChange::By((number - 4).try_into().unwrap());
        if self.random.random() {
            let set = (available + number - 4).max(0);
            change = StockChange::To { set: set.try_into().unwrap(), expected: available.try_into().unwrap() };
            // The others take a key that a change by a delta may have used.
            if self.random.random_ratio(3, 4) {
                key = self.new_name("set");
            }
        }
        Command::Adjust(Adjust {
            key: key.parse().unwrap(),
            variant: variant.map(|id| id.parse().unwrap()),
            change,
            reason: None,
        })
    }

    /// Some are refused, since a public item needs a limit and a hold.
    pub fn change_rule(&mut self) -> Command {
        let mut patch = Patch::default();
        match self.random.random_range(0..10) {
            0..4 => patch.per_buyer_limit = Some(self.number_or_none(1..7)),
            4..6 => patch.hold_seconds = Some(self.number_or_none(1..3)),
            6..7 => patch.price = Some(self.number_or_none(100..200)),
            7..9 => patch.public = Some(self.random.random()),
            _ => patch.challenge = Some(self.random.random()),
        }
        Command::Revise(Box::new(patch))
    }

    /// Some are refused, since they end before they start.
    pub fn change_window(&mut self, now: Timestamp) -> Command {
        let mut patch = Patch { starts_at: Some(None), ends_at: Some(None), ..Patch::default() };
        if self.random.random() {
            patch.starts_at = Some(Some(self.time_around(now, -20..120)));
        }
        if self.random.random() {
            patch.ends_at = Some(Some(self.time_around(now, 0..250)));
        }
        Command::Revise(Box::new(patch))
    }

    pub fn open_briefly(&mut self, now: Timestamp) -> Command {
        let ends_at = self.time_around(now, 10..80);
        Command::Revise(Box::new(Patch { ends_at: Some(Some(ends_at)), ..Patch::default() }))
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn regular_buyer(&mut self) -> String {
        format!("regular{}", self.random.random_range(0..REGULAR_BUYERS))
    }

    fn time_around(&mut self, now: Timestamp, milliseconds: std::ops::Range<i64>) -> Timestamp {
        Timestamp(now.0 + 1000 * self.random.random_range(milliseconds))
    }

    fn number_or_none<T: TryFrom<i64, Error: std::fmt::Debug>>(&mut self, range: std::ops::Range<i64>) -> Option<T> {
        if self.random.random_ratio(1, 3) {
            return None;
        }
        Some(self.random.random_range(range).try_into().unwrap())
    }
}
