//! What a snapshot says of some buyers, and what a batch adds to that.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Snapshot, StandingChange};
use crate::domain::{Buyer, Key, Order, Purchase, Quantity, Slot, SlotHasher, Standing};

/// One buyer's orders of the item, summed up.
#[derive(Clone, Copy, Default)]
pub(super) struct Account<'a> {
    /// The units that the buyer's first order holds, committed or not. `None` for a new buyer.
    first_order_units: Option<i64>,
    pub committed_units: i64,
    pub returned_orders: i64,
    /// What this batch adds.
    pub new_units: i64,
    /// The key of the buyer's first order, if that is in this batch.
    new_first_key: Option<&'a Key>,
}

pub(super) struct Buyers<'a> {
    hasher: &'a SlotHasher,
    accounts: HashMap<&'a Buyer, Account<'a>>,
    committed: HashMap<(&'a Buyer, &'a Key), &'a Arc<Order>>,
    new_later_keys: HashSet<(&'a Buyer, &'a Key)>,
    /// For each range that is not empty, the number of its lowest free slot.
    free_slots: HashMap<Slot, i64>,
    /// Sorted, so that all writers lock these rows in one order.
    standing_changes: BTreeMap<&'a Buyer, StandingChange>,
}

impl<'a> Buyers<'a> {
    pub fn of(snapshot: &'a Snapshot, hasher: &'a SlotHasher, commands: usize) -> Self {
        let mut buyers = Self {
            hasher,
            accounts: HashMap::default(),
            committed: HashMap::default(),
            new_later_keys: HashSet::default(),
            free_slots: HashMap::default(),
            standing_changes: BTreeMap::new(),
        };
        buyers.accounts.reserve(commands);
        buyers.free_slots.reserve(commands);
        for order in &snapshot.in_slots {
            buyers.committed.insert((&order.buyer, &order.key), order);
            let free = buyers.free_slots.entry(order.slot.range()).or_default();
            *free = (*free).max(order.slot.number + 1);
            if order.slot.is_for_first_order() {
                let account = Account {
                    first_order_units: Some(order.units_held()),
                    committed_units: order.units_held(),
                    returned_orders: i64::from(!order.status.holds_units()),
                    ..Account::default()
                };
                buyers.accounts.insert(&order.buyer, account);
            }
        }
        for standing in &snapshot.standings {
            let account = buyers.accounts.entry(&standing.buyer).or_default();
            account.committed_units += standing.held;
            account.returned_orders += standing.returned;
        }
        buyers
    }

    pub fn account(&self, buyer: &Buyer) -> Account<'a> {
        self.accounts.get(buyer).copied().unwrap_or_default()
    }

    /// The order that this purchase's key has placed before.
    pub fn committed_order(&self, purchase: &'a Purchase) -> Option<&'a Arc<Order>> {
        self.committed.get(&(&purchase.buyer, &purchase.key)).copied()
    }

    /// Whether this batch has an order with the purchase's key already.
    pub fn is_repeat(&self, account: &Account, purchase: &'a Purchase) -> bool {
        account.new_first_key == Some(&purchase.key) || self.new_later_keys.contains(&(&purchase.buyer, &purchase.key))
    }

    /// Counts a new order, and returns its slot. A first order takes range 0 under any rules, so "this
    /// buyer is new" is always guarded.
    pub fn add_order(&mut self, purchase: &'a Purchase, limit: Option<Quantity>) -> Slot {
        let Purchase { buyer, key, quantity, .. } = purchase;
        let account = self.accounts.entry(buyer).or_default();
        account.new_units += quantity.get();
        let range = if let Some(first_order_units) = account.first_order_units {
            self.new_later_keys.insert((buyer, key));
            let change = self.standing_change(buyer);
            change.by.held += quantity.get();
            // A first order never gains units, so this stays enough whatever happens to that order.
            change.held_max = limit.map(|limit| limit.get() - first_order_units);
            self.hasher.key_range(buyer, key)
        } else {
            account.first_order_units = Some(quantity.get());
            account.new_first_key = Some(key);
            self.hasher.first_range(buyer)
        };
        let free = self.free_slots.entry(range).or_insert(range.number);
        let slot = Slot { number: *free, ..range };
        *free += 1;
        assert_eq!(slot.range(), range, "more hashes collide than a range has slots");
        slot
    }

    /// Counts the units that an order gives back. The buyer can use them again once that has committed.
    pub fn change_order(&mut self, before: &'a Order, after: &Order) {
        let units = before.units_held() - after.units_held();
        if units > 0 && !before.slot.is_for_first_order() {
            let change = self.standing_change(&before.buyer);
            change.by.held -= units;
            change.by.returned += i64::from(!after.status.holds_units());
        }
    }

    fn standing_change(&mut self, buyer: &'a Buyer) -> &mut StandingChange {
        let nothing = || StandingChange { by: Standing { buyer: buyer.clone(), held: 0, returned: 0 }, held_max: None };
        self.standing_changes.entry(buyer).or_insert_with(nothing)
    }

    pub fn into_standing_changes(self) -> Vec<StandingChange> {
        self.standing_changes.into_values().collect()
    }
}
