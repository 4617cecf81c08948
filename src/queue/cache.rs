//! What a lane remembers between rounds, so that it can read less.
//!
//! A buyer whom the lane has never seen is assumed to be new. A write may rest on that, because the
//! unique index checks it. A refusal may only if the lane knows every buyer as of the snapshot's version.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::known_buyers::KnownBuyers;
use super::ticket::Ticket;
use crate::domain::{Item, Role, Snapshot, Timestamp};
use crate::store::{Committed, Owned, Store};

/// A lane that has been quiet for longer assumes nothing: its one lookup is cheap, and a wrong guess
/// would fail the commit that it shares with other items.
const WARM_FOR: Duration = Duration::from_millis(100);
/// A READ now and then keeps the clock and the pace current.
const GUESSES_MAX: u32 = 32;
/// How many rounds must find no unknown buyer with an order before the lane assumes again.
const WARY_ROUNDS: u32 = 8;
const SOLE_WRITER_COMMITS: u32 = 16;

pub(super) struct LaneCache {
    pub buyers: KnownBuyers,
    wary_rounds: u32,
    last_commit_version: i64,
    /// How many of this lane's commits have followed each other with no other writer's between.
    commits_in_a_row: u32,
    item: Option<CachedItem>,
}

struct CachedItem {
    store: Arc<Store>,
    item: Item,
    /// The store's clock at the last READ, and this process's when that reading arrived.
    store_time: Timestamp,
    read_at: Instant,
    /// By a READ or a commit.
    updated_at: Instant,
    guesses_left: u32,
}

/// Which of a batch's buyers to look up.
pub(super) struct Assumptions {
    /// For each ticket, whether it is a purchase whose buyer is assumed to be new.
    pub is_new: Vec<bool>,
    buyers_complete_through: Option<i64>,
    version_seen: i64,
}

impl Assumptions {
    pub fn are_facts_in(&self, snapshot: &Snapshot) -> bool {
        self.buyers_complete_through == Some(snapshot.item.version)
    }
}

impl Default for LaneCache {
    fn default() -> Self {
        Self {
            buyers: KnownBuyers::default(),
            wary_rounds: WARY_ROUNDS,
            last_commit_version: 0,
            commits_in_a_row: 0,
            item: None,
        }
    }
}

impl LaneCache {
    pub fn assume(&self, tickets: &[Ticket], is_retry: bool) -> Assumptions {
        let version_seen = self.item.as_ref().map_or(0, |cached| cached.item.version);
        let is_warm = self.item.as_ref().is_some_and(|cached| cached.updated_at.elapsed() < WARM_FOR);
        let is_confident = self.wary_rounds == 0 || self.buyers.complete_through() == Some(version_seen);
        let may_assume = is_warm && is_confident && !is_retry;
        let is_unknown = |ticket: &Ticket| ticket.is_purchase() && !self.buyers.contains(ticket.buyer_hash);
        Assumptions {
            is_new: tickets.iter().map(|ticket| may_assume && is_unknown(ticket)).collect(),
            buyers_complete_through: self.buyers.complete_through(),
            version_seen,
        }
    }

    /// A snapshot from the cache, if there is nothing to look up and the stock seems to last.
    pub fn guess(&mut self, assumptions: &Assumptions) -> Option<Owned> {
        let cached = self.item.as_mut()?;
        let Item { placement, counters, .. } = &cached.item;
        let is_steady = placement.role == Role::Active && placement.pace.is_none();
        let has_stock = counters.available >= assumptions.is_new.len() as i64;
        let needs_read = assumptions.is_new.contains(&false) || cached.guesses_left == 0;
        if needs_read || !is_steady || !has_stock {
            return None;
        }
        cached.guesses_left -= 1;
        let now = cached.store_time + cached.read_at.elapsed();
        Some(Owned { store: cached.store.clone(), snapshot: Snapshot::of(cached.item.clone(), now) })
    }

    /// `buyers` are those whose orders the snapshot holds.
    pub fn note_read(&mut self, assumptions: &Assumptions, owned: &Owned, buyers: impl Iterator<Item = u32>) {
        let item = &owned.snapshot.item;
        let was_replaced = self.item.as_ref().is_some_and(|cached| cached.item.number != item.number);
        if was_replaced || item.version < assumptions.version_seen {
            // The store was restored from a backup, and its versions will be used again.
            *self = Self::default();
        }
        match self.buyers.learn(buyers) {
            0 => self.wary_rounds = self.wary_rounds.saturating_sub(1),
            _ => self.be_wary(),
        }
        let now = Instant::now();
        self.item = Some(CachedItem {
            store: owned.store.clone(),
            item: item.clone(),
            store_time: owned.snapshot.now,
            read_at: now,
            updated_at: now,
            guesses_left: GUESSES_MAX,
        });
    }

    pub fn note_commit(&mut self, committed: Committed, revised: bool, buyers: impl Iterator<Item = u32>) {
        if committed.version != self.last_commit_version + 1 {
            self.commits_in_a_row = 0;
        }
        self.commits_in_a_row = self.commits_in_a_row.saturating_add(1);
        self.last_commit_version = committed.version;
        self.buyers.learn_versions(committed.version - 1, committed.version, buyers);

        if let Some(cached) = &mut self.item
            && cached.item.version < committed.version
        {
            cached.item.version = committed.version;
            cached.item.counters = committed.counters;
            cached.updated_at = Instant::now();
            if revised {
                cached.guesses_left = 0;
            }
        }
    }

    /// A guess. If it is wrong, the worst case is one deadlock, which the database breaks.
    pub fn is_sole_writer(&self) -> bool {
        self.commits_in_a_row >= SOLE_WRITER_COMMITS
    }

    pub fn be_wary(&mut self) {
        self.wary_rounds = WARY_ROUNDS;
    }

    pub fn store(&self) -> Option<&Arc<Store>> {
        self.item.as_ref().map(|cached| &cached.store)
    }
}
