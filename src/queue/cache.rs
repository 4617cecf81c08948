//! What a lane remembers between rounds, so that it can read less.
//!
//! A buyer whom the lane does not know is assumed to be new. A write may rest on that, because the slot
//! index checks it. A refusal may not.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::buyer_filter::{FilterPage, FilterProgress};
use super::known_buyers::KnownBuyers;
use super::ticket::Ticket;
use crate::domain::{Command, Item, Purchase, Role, Snapshot, Timestamp, VariantChange};
use crate::store::{COALESCED_ORDERS_MAX, COMMIT_WINDOW, Committed, Owned, Store};

/// A lane that has been quiet for longer assumes nothing: its one lookup is cheap, and a wrong guess
/// would fail the commit that it shares with other items.
const WARM_FOR: Duration = Duration::from_millis(100);
/// A READ now and then keeps the clock and the pace current.
const GUESSES_MAX: u32 = 32;
/// After a wrong assumption, the lane looks every buyer up for this many rounds.
const WARY_ROUNDS: u32 = 32;
/// After a repeat that it did not see coming, the lane expects more for this many commits.
const REPEAT_COMMITS: u32 = 64;
const SOLE_WRITER_COMMITS: u32 = 16;

#[derive(Default)]
pub(super) struct LaneCache {
    pub buyers: KnownBuyers,
    pub filter: FilterProgress,
    wary_rounds_left: u32,
    repeat_commits_left: u32,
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

impl LaneCache {
    /// For each ticket, whether it is a purchase whose buyer is assumed to be new.
    pub fn assume_new(&self, tickets: &[Ticket]) -> Vec<bool> {
        let is_warm = self.item.as_ref().is_some_and(|cached| cached.updated_at.elapsed() < WARM_FOR);
        // A batch that shares its commit cannot skip a repeat.
        let would_fail_on_repeat = self.expects_repeats() && tickets.len() <= COALESCED_ORDERS_MAX;
        let may_assume = is_warm && self.wary_rounds_left == 0 && !would_fail_on_repeat;
        let needs_no_lookup = |ticket: &Ticket| match &ticket.command {
            Command::Place(purchase) => !self.buyers.contains(ticket.buyer_hash) && !self.lacks_variant_for(purchase),
            _ => false,
        };
        tickets.iter().map(|ticket| may_assume && needs_no_lookup(ticket)).collect()
    }

    /// A refusal needs its buyer looked up. Seeing it coming spares the buyers of the other variants their lookups.
    fn lacks_variant_for(&self, purchase: &Purchase) -> bool {
        let Some(CachedItem { item, .. }) = &self.item else { return false };
        purchase.lines.iter().any(|line| {
            let variant = item.variant(&line.variant);
            variant.is_none_or(|variant| variant.available.is_some_and(|available| available < line.quantity.get()))
        })
    }

    /// A snapshot from the cache for so many new buyers, if the stock seems to last.
    pub fn guess(&mut self, new_buyers: usize) -> Option<Owned> {
        let cached = self.item.as_mut()?;
        let Item { placement, counters, rules, .. } = &cached.item;
        let is_steady = placement.role == Role::Active && placement.pace.is_none();
        let has_stock = counters.available >= new_buyers as i64;
        // This lags behind the store's clock by a reading's way back, so it must not judge the sale's end.
        let now = cached.store_time + cached.read_at.elapsed();
        let ends_soon = rules.ends_at.is_some_and(|ends_at| ends_at <= now + COMMIT_WINDOW);
        if cached.guesses_left == 0 || !is_steady || !has_stock || ends_soon {
            return None;
        }
        cached.guesses_left -= 1;
        Some(Owned { store: cached.store.clone(), snapshot: Snapshot::of(cached.item.clone(), now) })
    }

    pub fn note_read(&mut self, owned: &Owned) {
        self.wary_rounds_left = self.wary_rounds_left.saturating_sub(1);
        self.filter.note_read(owned.store.name(), &owned.snapshot.item);
        let now = Instant::now();
        self.item = Some(CachedItem {
            store: owned.store.clone(),
            item: owned.snapshot.item.clone(),
            store_time: owned.snapshot.now,
            read_at: now,
            updated_at: now,
            guesses_left: GUESSES_MAX,
        });
    }

    pub fn note_commit(&mut self, committed: &Committed, variants: &[VariantChange], raises_revision: bool) {
        if committed.version != self.last_commit_version + 1 {
            self.commits_in_a_row = 0;
        }
        self.commits_in_a_row = self.commits_in_a_row.saturating_add(1);
        self.last_commit_version = committed.version;
        self.repeat_commits_left = match committed.repeats {
            Some(_) => REPEAT_COMMITS,
            None => self.repeat_commits_left.saturating_sub(1),
        };

        if let Some(cached) = &mut self.item
            && cached.item.number == committed.item
            && cached.item.version < committed.version
        {
            cached.item.version = committed.version;
            cached.item.counters = committed.counters;
            // Other writers' changes to the variants show only in the next READ.
            for change in variants {
                if let Some(variant) = cached.item.variants.get_mut(change.number) {
                    variant.shift(change.delta);
                }
            }
            cached.updated_at = Instant::now();
            if raises_revision {
                cached.guesses_left = 0;
            }
        }
    }

    /// The likeliest cause is a repeat of an order that another instance placed. If skipping those did
    /// not help, buyers are coming back with new keys, and only a lookup finds them.
    pub fn note_conflict(&mut self) {
        if self.expects_repeats() {
            self.be_wary();
        }
        self.repeat_commits_left = REPEAT_COMMITS;
    }

    pub fn be_wary(&mut self) {
        self.wary_rounds_left = WARY_ROUNDS;
    }

    pub fn expects_repeats(&self) -> bool {
        self.repeat_commits_left > 0
    }

    /// A guess. If it is wrong, the worst case is one deadlock, which the database breaks.
    pub fn is_sole_writer(&self) -> bool {
        self.commits_in_a_row >= SOLE_WRITER_COMMITS
    }

    pub fn store(&self) -> Option<&Arc<Store>> {
        self.item.as_ref().map(|cached| &cached.store)
    }

    pub fn start_filter_page(&mut self) -> Option<FilterPage> {
        let CachedItem { store, item, .. } = self.item.as_ref()?;
        self.filter.start_page(store, item)
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::domain::{Caller, Counters, Details, NewItem, OrderId, Quantity, Rules};
    use crate::store::simulated::SimulatedServer;
    use crate::store::{Wanted, create_items};

    const STOCK: usize = 100;

    /// A cache that has just read an item, as `edit` leaves it.
    async fn cache_of(edit: fn(&mut Snapshot)) -> LaneCache {
        let stores = SimulatedServer::new(0, "", Box::new(|_| ())).connect(CancellationToken::new()).await;
        let item = NewItem {
            id: "a".parse().unwrap(),
            stock: (STOCK as i64).try_into().ok(),
            variants: vec![],
            rules: Rules::default(),
            details: Details::default(),
            store: None,
        };
        create_items(&stores, std::slice::from_ref(&item)).await.unwrap();
        let mut owned = stores.read(&item.id, &Wanted::item()).await.unwrap().unwrap();
        edit(&mut owned.snapshot);
        let mut cache = LaneCache::default();
        cache.note_read(&owned);
        cache
    }

    fn committed(cache: &LaneCache, version: i64) -> Committed {
        let item = cache.item.as_ref().unwrap().item.number;
        Committed { item, version, counters: Counters { available: 50, reserved: 0, sold: 50 }, repeats: None }
    }

    /// How many of the buyers from 0 up to `buyers` are assumed to be new.
    fn assumed(cache: &LaneCache, buyers: u32) -> usize {
        let ticket = |buyer: u32| {
            let purchase = Purchase {
                buyer: buyer.to_string().parse().unwrap(),
                key: "k".parse().unwrap(),
                quantity: Quantity::ONE,
                lines: vec![],
                reference: None,
                caller: Caller::Shop,
            };
            Ticket::new(Command::Place(purchase), buyer, Duration::ZERO).0
        };
        let tickets: Vec<_> = (0..buyers).map(ticket).collect();
        cache.assume_new(&tickets).into_iter().filter(|is_new| *is_new).count()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_warm_lane_assumes_that_strangers_are_new() {
        let mut cache = cache_of(|_| ()).await;
        cache.buyers.learn(1);
        assert_eq!(assumed(&cache, 3), 2);
        tokio::time::sleep(WARM_FOR).await;
        assert_eq!(assumed(&cache, 3), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn one_conflict_expects_repeats_and_a_second_looks_everybody_up() {
        let mut cache = cache_of(|_| ()).await;
        cache.note_conflict();
        assert_eq!([assumed(&cache, 3), assumed(&cache, 40)], [0, 40]);
        cache.note_conflict();
        assert_eq!(assumed(&cache, 40), 0);

        for version in 1..=REPEAT_COMMITS {
            cache.note_commit(&committed(&cache, version.into()), &[], false);
        }
        assert!(!cache.expects_repeats());
        cache.note_commit(&Committed { repeats: Some(vec![OrderId(1)]), ..committed(&cache, 99) }, &[], false);
        assert!(cache.expects_repeats());
    }

    #[tokio::test(start_paused = true)]
    async fn a_guess_needs_a_steady_sale_with_stock_and_a_recent_read() {
        let unsteady: [fn(&mut Snapshot); 3] = [
            |snapshot| snapshot.item.placement.role = Role::Frozen,
            |snapshot| snapshot.item.placement.pace = Some(1000),
            |snapshot| snapshot.item.rules.ends_at = Some(snapshot.now + COMMIT_WINDOW),
        ];
        for edit in unsteady {
            assert!(cache_of(edit).await.guess(1).is_none());
        }
        let mut cache = cache_of(|_| ()).await;
        assert!(cache.guess(STOCK + 1).is_none());
        assert_eq!(std::iter::from_fn(|| cache.guess(STOCK)).count(), GUESSES_MAX as usize);

        let mut cache = cache_of(|_| ()).await;
        cache.note_commit(&committed(&cache, 1), &[], false);
        assert_eq!(cache.guess(1).unwrap().snapshot.item.counters.available, 50);
        cache.note_commit(&committed(&cache, 2), &[], true);
        assert!(cache.guess(1).is_none(), "the rules have changed");
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_another_wrote_ends_a_run_of_sole_commits() {
        let mut cache = cache_of(|_| ()).await;
        for version in 1..=SOLE_WRITER_COMMITS {
            assert!(!cache.is_sole_writer());
            cache.note_commit(&committed(&cache, version.into()), &[], false);
        }
        assert!(cache.is_sole_writer());
        cache.note_commit(&committed(&cache, i64::from(SOLE_WRITER_COMMITS) + 2), &[], false);
        assert!(!cache.is_sole_writer());
    }
}
