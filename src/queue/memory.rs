//! What a lane remembers between rounds, so that it can read less.
//!
//! A buyer whom the lane has never seen is assumed to be new. A write may rest on that, because the
//! unique index checks it. A refusal may only if the lane knows every buyer as of the snapshot's version.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::ticket::Ticket;
use crate::domain::{Item, Role, Snapshot, Timestamp};
use crate::store::{Committed, Owned, Store};

/// Just under a size at which the set would double.
const BUYERS_MAX: usize = 450_000;
/// A lane that has been quiet for longer assumes nothing: its one lookup is cheap, and a wrong guess
/// would break up the convoy that it rides in.
const WARM_FOR: Duration = Duration::from_millis(100);
/// A READ now and then keeps the clock and the pace current.
const GUESSES_MAX: u32 = 32;
/// How many rounds must find no unknown buyer with an order before the lane assumes again.
const WARY_ROUNDS: u32 = 8;
const SOLE_WRITER_COMMITS: i64 = 16;

pub(super) struct Memory {
    /// Hashes of buyers who have an order. A collision costs one needless lookup.
    buyers: HashSet<u32>,
    /// The version as of which `buyers` has them all.
    complete_through: Option<i64>,
    wary_rounds: u32,
    /// The versions of this lane's latest commits, for as far back as they leave no gap.
    own_versions: Range<i64>,
    last: Option<Sighting>,
}

struct Sighting {
    store: Arc<Store>,
    item: Item,
    /// The store's clock, and this process's when that reading arrived.
    clock: (Timestamp, Instant),
    touched: Instant,
    guesses: u32,
}

/// Which of a batch's buyers to look up.
pub(super) struct Plan {
    /// For each ticket, whether it is a purchase whose buyer is assumed to be new.
    pub assumed: Vec<bool>,
    complete_through: Option<i64>,
    version_seen: i64,
}

impl Plan {
    /// Whether the assumptions are facts in this snapshot.
    pub fn is_certain(&self, snapshot: &Snapshot) -> bool {
        self.complete_through == Some(snapshot.item.version)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            buyers: HashSet::default(),
            complete_through: Some(0),
            wary_rounds: WARY_ROUNDS,
            own_versions: 0..0,
            last: None,
        }
    }
}

impl Memory {
    pub fn plan(&self, tickets: &[Ticket], thorough: bool) -> Plan {
        let version_seen = self.last.as_ref().map_or(0, |last| last.item.version);
        let warm = self.last.as_ref().is_some_and(|last| last.touched.elapsed() < WARM_FOR);
        let assume = warm && !thorough && (self.wary_rounds == 0 || self.complete_through == Some(version_seen));
        let assumed = |ticket: &Ticket| assume && ticket.is_purchase() && !self.buyers.contains(&ticket.buyer_hash);
        Plan { assumed: tickets.iter().map(assumed).collect(), complete_through: self.complete_through, version_seen }
    }

    /// A snapshot from memory, if the plan leaves nothing to look up and the stock seems to last.
    pub fn guess(&mut self, plan: &Plan) -> Option<Owned> {
        let last = self.last.as_mut().filter(|_| plan.assumed.iter().all(|assumed| *assumed))?;
        let Item { placement, counters, .. } = &last.item;
        let steady = placement.role == Role::Active && placement.pace.is_none();
        (steady && last.guesses < GUESSES_MAX && counters.available >= plan.assumed.len() as i64).then(|| {
            last.guesses += 1;
            let now = last.clock.0 + last.clock.1.elapsed();
            Owned { store: last.store.clone(), snapshot: Snapshot::of(last.item.clone(), now) }
        })
    }

    /// `buyers` are those whose orders the snapshot holds.
    pub fn note_read(&mut self, plan: &Plan, owned: &Owned, buyers: impl Iterator<Item = u32>) {
        let item = &owned.snapshot.item;
        let replaced = self.last.as_ref().is_some_and(|last| last.item.number != item.number);
        if replaced || item.version < plan.version_seen {
            // The store was restored from a backup, and its versions will be used again.
            *self = Self::default();
        }
        match self.learn(buyers) {
            0 => self.wary_rounds = self.wary_rounds.saturating_sub(1),
            _ => self.be_wary(),
        }
        let (store, now) = (owned.store.clone(), Instant::now());
        let clock = (owned.snapshot.now, now);
        self.last = Some(Sighting { store, item: item.clone(), clock, touched: now, guesses: 0 });
    }

    pub fn note_commit(&mut self, committed: Committed, revised: bool, buyers: impl Iterator<Item = u32>) {
        let Range { start, end } = self.own_versions;
        self.own_versions = (if committed.version == end { start } else { committed.version })..committed.version + 1;
        self.learn_through(committed.version - 1, committed.version, buyers);
        if let Some(last) = self.last.as_mut().filter(|last| last.item.version < committed.version) {
            (last.item.version, last.item.counters, last.touched) =
                (committed.version, committed.counters, Instant::now());
            if revised {
                last.guesses = GUESSES_MAX;
            }
        }
    }

    /// `buyers` placed all the orders of the versions after `after`, through `through`.
    pub fn learn_through(&mut self, after: i64, through: i64, buyers: impl Iterator<Item = u32>) {
        self.learn(buyers);
        if self.complete_through == Some(after) {
            self.complete_through = Some(through);
        }
    }

    /// Returns how many were not known.
    fn learn(&mut self, buyers: impl Iterator<Item = u32>) -> usize {
        if self.buyers.len() > BUYERS_MAX {
            self.forget_buyers();
        }
        buyers.filter(|buyer| self.buyers.insert(*buyer)).count()
    }

    /// A guess. If it is wrong, the worst case is one deadlock, which the database breaks.
    pub fn is_sole_writer(&self) -> bool {
        self.own_versions.end - self.own_versions.start >= SOLE_WRITER_COMMITS
    }

    pub fn be_wary(&mut self) {
        self.wary_rounds = WARY_ROUNDS;
    }

    pub fn forget_buyers(&mut self) {
        (self.buyers, self.complete_through) = (HashSet::default(), None);
    }

    pub fn buyer_count(&self) -> usize {
        self.buyers.len()
    }

    pub fn complete_through(&self) -> Option<i64> {
        self.complete_through
    }

    pub fn store(&self) -> Option<&Arc<Store>> {
        self.last.as_ref().map(|last| &last.store)
    }
}
