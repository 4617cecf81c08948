//! What the followers of one item share: reads of the ledger, encoded events, and a bounded part of the time.
//!
//! An item has a [`Feed`] only while a request is using it. So a lone client always reads the store, and a
//! crowd reads it about as often as one client would.

mod cursor;
mod events;
mod segment;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep_until, timeout};

pub use cursor::Cursor;
pub use events::EventView;

use crate::domain::{ItemId, ItemNumber};
use crate::store::{Owned, Result, StoreError, Stores, Wanted};
use segment::Segment;

/// Another instance may write the next event, so the only way to learn of it is to look.
pub const POLL_EVERY: Duration = Duration::from_millis(100);
/// An event shows its order's reference, which a confirm can change.
pub const SEGMENT_LIFETIME: Duration = Duration::from_secs(1);
/// With other followers about, a read brings this many events, whatever its own request's limit.
const SHARED_READ_EVENTS: usize = 1000;

/// An item's followers take turns, and each page books time by these prices. That bounds the work for one
/// item at a million events sent in a second, or a tenth as many read, so that the sale keeps its CPU.
const PRICE_OF_A_PAGE: Duration = Duration::from_micros(100);
const PRICE_OF_AN_EVENT_SENT: Duration = Duration::from_nanos(900);
const PRICE_OF_A_READ: Duration = Duration::from_millis(2);
const PRICE_OF_AN_EVENT_READ: Duration = Duration::from_micros(5);
/// This much can be booked before anybody waits.
const BURST: Duration = Duration::from_millis(100);
const TURN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Feeds(Mutex<HashMap<ItemId, Arc<Feed>>>);

impl Feeds {
    pub fn join(&self, item: &ItemId) -> Follower<'_> {
        let feed = self.0.lock().entry(item.clone()).or_insert_with(|| Feed::new(item.clone())).clone();
        Follower { feeds: self, feed: Some(feed) }
    }
}

/// One request's use of a feed.
pub struct Follower<'a> {
    feeds: &'a Feeds,
    feed: Option<Arc<Feed>>,
}

impl Deref for Follower<'_> {
    type Target = Arc<Feed>;

    fn deref(&self) -> &Arc<Feed> {
        self.feed.as_ref().expect("it holds its feed until it is dropped")
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        let mut feeds = self.feeds.0.lock();
        if let Some(feed) = self.feed.take()
            && Arc::strong_count(&feed) == 2
        {
            feeds.remove(&feed.item);
        }
    }
}

pub struct Feed {
    item: ItemId,
    /// Held during a read, so that those behind it find its result.
    state: tokio::sync::Mutex<FeedState>,
}

struct FeedState {
    /// By their last cursors.
    segments: BTreeMap<Cursor, Segment>,
    end: Option<FeedEnd>,
    seen: Option<SeenItem>,
    /// A read that failed, and when. Those who waited for it share that too.
    failure: Option<(StoreError, Instant)>,
    booked_until: Instant,
}

#[derive(Clone, Copy)]
struct SeenItem {
    number: ItemNumber,
    version: i64,
    /// When the read began.
    read_at: Instant,
}

/// No event followed `cursor` when the item was at `version`.
#[derive(Clone, Copy)]
struct FeedEnd {
    cursor: Cursor,
    version: i64,
    read_at: Instant,
}

pub enum FeedPage {
    /// The JSON of a list.
    Events(Vec<u8>),
    /// No event followed the cursor when the item was at this version.
    Empty { version: i64 },
    /// The cursor is no place in the ledger, which is at this version.
    LostCursor { version: i64 },
}

impl Feed {
    fn new(item: ItemId) -> Arc<Self> {
        let state = FeedState {
            segments: BTreeMap::new(),
            end: None,
            seen: None,
            failure: None,
            booked_until: Instant::now() - BURST,
        };
        Arc::new(Self { item, state: state.into() })
    }

    /// A page with fewer than `limit` events has all that were committed before `complete_as_of`.
    /// `None` if there is no such item.
    pub async fn page(
        self: &Arc<Self>,
        stores: &Stores,
        after: Cursor,
        limit: usize,
        complete_as_of: Instant,
    ) -> Result<Option<FeedPage>> {
        // Without a cursor, nothing says which item of this id a client means, so it gets the present one.
        let exists_as_of = if after == Cursor::default() { Instant::now() } else { complete_as_of };
        let mut state = self.take_turn().await?;
        if state.booked_until > Instant::now() {
            sleep_until(state.booked_until).await;
        }
        if state.seen.is_some() {
            self.look_at_item(&mut state, stores, exists_as_of).await?;
        }

        let mut json = br#"{"data":["#.to_vec();
        let mut next = after;
        let mut count = 0;
        while count < limit {
            if let Some((segment, events)) = state.events_after(next, limit - count) {
                count += events.len();
                next = segment.copy_to(events, &mut json);
                continue;
            }
            match state.end.filter(|end| end.cursor == next && end.read_at >= complete_as_of) {
                Some(end) if count == 0 => return Ok(Some(FeedPage::Empty { version: end.version })),
                Some(_) => break,
                None => {}
            }
            let is_shared = Arc::strong_count(self) > 2;
            let wanted = if is_shared { SHARED_READ_EVENTS } else { limit - count };
            let read_at = Instant::now();
            let read = stores.page(&self.item, |store, item| events::read(store, item, next, wanted)).await;
            state.book(PRICE_OF_A_READ);
            let read = state.note(read)?;
            state.note_item(read.as_ref().map(|(owned, _)| owned), read_at);
            let Some((owned, events)) = read else { return Ok(None) };
            let version = owned.snapshot.item.version;
            let Some(events) = events else { return Ok(Some(FeedPage::LostCursor { version })) };
            let last = events.last().map_or(next, |event| event.id);
            if events.len() < wanted {
                state.end = Some(FeedEnd { cursor: last, version, read_at });
            }
            if !events.is_empty() {
                state.segments.insert(last, Segment::new(next, &events, read_at));
            }
            state.book(PRICE_OF_AN_EVENT_READ * events.len() as u32);
        }
        state.book(PRICE_OF_A_PAGE + PRICE_OF_AN_EVENT_SENT * count as u32);
        json.pop();
        json.extend(format!(r#"],"next":"{next}"}}"#).bytes());
        Ok(Some(FeedPage::Events(json)))
    }

    /// The item's version up to [`POLL_EVERY`] ago, and when that was. `None` if there is no such item.
    pub async fn version(&self, stores: &Stores) -> Result<Option<(i64, Instant)>> {
        let mut state = self.take_turn().await?;
        self.look_at_item(&mut state, stores, Instant::now() - POLL_EVERY).await?;
        Ok(state.seen.map(|seen| (seen.version, seen.read_at)))
    }

    /// Reads the item, unless that has been done since `as_of`.
    async fn look_at_item(&self, state: &mut FeedState, stores: &Stores, as_of: Instant) -> Result<()> {
        if state.seen.is_none_or(|seen| seen.read_at <= as_of) {
            let read_at = Instant::now();
            let owned = state.note(stores.read(&self.item, &Wanted::item()).await)?;
            state.note_item(owned.as_ref(), read_at);
        }
        Ok(())
    }

    async fn take_turn(&self) -> Result<MutexGuard<'_, FeedState>> {
        let arrived = Instant::now();
        let Ok(mut state) = timeout(TURN_TIMEOUT, self.state.lock()).await else {
            return Err(StoreError::Unavailable("the item has too many followers".into()));
        };
        state.segments.retain(|_, segment| segment.read_at.elapsed() < SEGMENT_LIFETIME);
        match &state.failure {
            Some((error, failed_at)) if *failed_at > arrived => Err(error.clone()),
            _ => Ok(state),
        }
    }
}

impl FeedState {
    /// The segment that has the next event, with the positions of up to `limit` in it.
    fn events_after(&self, cursor: Cursor, limit: usize) -> Option<(&Segment, Range<usize>)> {
        let mut later = self.segments.range((Excluded(cursor), Unbounded)).map(|(_, segment)| segment);
        later.find_map(|segment| Some((segment, segment.events_after(cursor, limit)?)))
    }

    /// Forgets the events of an item that has been deleted.
    fn note_item(&mut self, owned: Option<&Owned>, read_at: Instant) {
        let item = owned.map(|owned| &owned.snapshot.item);
        if item.map(|item| item.number) != self.seen.map(|seen| seen.number) {
            self.segments.clear();
            self.end = None;
        }
        self.seen = item.map(|item| SeenItem { number: item.number, version: item.version, read_at });
    }

    fn note<T>(&mut self, read: Result<T>) -> Result<T> {
        // A damaged row is the business only of those whose page has it.
        if let Err(error) = &read
            && error.is_passing()
        {
            self.failure = Some((error.clone(), Instant::now()));
        }
        read
    }

    fn book(&mut self, price: Duration) {
        self.booked_until = self.booked_until.max(Instant::now() - BURST) + price;
    }
}
