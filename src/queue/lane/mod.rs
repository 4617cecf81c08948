//! One item's queue: who waits, who gets in, and who goes next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::cache::LaneCache;
use super::capacity::Capacity;
use super::ticket::Ticket;
use super::{Failure, QueueSettings};
use crate::domain::{Action, Change, Command, ItemId};

/// The most purchases in a batch, and the most changes.
pub(super) const BATCH_MAX: usize = 2048;
/// Below this, the cost of one more commit outweighs what an even split gains.
const BATCH_WORTH_SPLITTING: usize = 192;
/// Larger followers would leave too few requests for the HTTP threads to work on meanwhile.
const FOLLOWERS_MAX: usize = BATCH_MAX / 2;
/// With fewer requests in play, a lane never lingers.
const LINGER_FROM: usize = 16;
const LINGER_MAX: Duration = Duration::from_millis(4);
/// A lane no deeper than this still gets in when deep lanes have filled their part of the store's capacity.
const SHALLOW: usize = 16;
/// A batch that has been out for this long, on a store that is down, hangs.
const HANGS_AFTER: Duration = Duration::from_millis(500);
const LARGE_EXPIRY_BATCH: usize = 256;
/// Purchases then get one batch. So holds come back faster than they are made, and buyers still get answers.
const EXPIRIES_IN_A_ROW_MAX: usize = 2 * BATCH_MAX;

/// Each kind has its own FIFO and its own bound, so a storm of orders cannot shut out a payment.
#[derive(Clone, Copy)]
enum CommandKind {
    Change,
    Purchase,
    Expiry,
    Admin,
}

/// What may share a batch. These take turns.
const TURNS: [&[CommandKind]; 3] =
    [&[CommandKind::Change, CommandKind::Purchase], &[CommandKind::Expiry], &[CommandKind::Admin]];

impl CommandKind {
    fn of(command: &Command) -> Self {
        match command {
            Command::Place(_) => Self::Purchase,
            Command::Change(Change { action: Action::Expire, .. }) => Self::Expiry,
            Command::Change(_) => Self::Change,
            Command::Adjust(_) | Command::Revise(_) | Command::EditVariant(_) => Self::Admin,
        }
    }
}

pub(super) struct Lane {
    pub item: ItemId,
    pub cache: Mutex<LaneCache>,
    /// One for each worker that the item may have.
    permits: Arc<Semaphore>,
    depth_max: usize,
    filled: Notify,
    state: Mutex<LaneState>,
}

struct LaneState {
    waiting: [VecDeque<Ticket>; 4],
    turn: usize,
    last_batch: usize,
    /// When a worker took the last batch. `None` once it has found no more.
    last_batch_at: Option<Instant>,
    /// Since purchases last had a turn.
    expiries_in_a_row: usize,
    /// How many tickets the worker is waiting for.
    depth_wanted: Option<usize>,
    capacity: Arc<Capacity>,
    /// The buyers in flight. Kept only where several batches can be.
    busy: Option<HashSet<u32>>,
    usage: Usage,
}

impl LaneState {
    fn depth(&self) -> usize {
        self.waiting.iter().map(VecDeque::len).sum()
    }

    /// Clients that were just answered are likely to come back, so they count too.
    fn in_play(&self) -> usize {
        self.depth() + self.last_batch
    }

    fn hangs(&self) -> bool {
        self.capacity.store_is_down() && self.last_batch_at.is_some_and(|taken| taken.elapsed() > HANGS_AFTER)
    }

    fn take_purchases(&mut self, limit: usize, permit: &mut Permit, batch: &mut Vec<Ticket>) {
        let has_expiries = !self.waiting[CommandKind::Expiry as usize].is_empty();
        if has_expiries && self.expiries_in_a_row < EXPIRIES_IN_A_ROW_MAX {
            return;
        }
        self.expiries_in_a_row = 0;
        let waiting = &mut self.waiting[CommandKind::Purchase as usize];
        let Some(busy) = &mut self.busy else { return batch.extend(waiting.drain(..limit.min(waiting.len()))) };
        let free = take_unless(waiting, limit, |ticket| busy.contains(&ticket.buyer_hash));
        permit.buyers.extend(free.iter().map(|ticket| ticket.buyer_hash));
        busy.extend(&permit.buyers);
        batch.extend(free);
    }

    /// A confirm that waits in this lane must not lose to an expiry because of whose turn it is.
    fn take_uncontested_expiries(&mut self, batch: &mut Vec<Ticket>) {
        if self.waiting[CommandKind::Expiry as usize].is_empty() {
            return;
        }
        let contested: HashSet<_> = self.waiting[CommandKind::Change as usize].iter().map(Ticket::order).collect();
        let waiting = &mut self.waiting[CommandKind::Expiry as usize];
        batch.extend(take_unless(waiting, BATCH_MAX, |ticket| contested.contains(&ticket.order())));
        self.expiries_in_a_row += batch.len();
    }
}

/// Since the last sample.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub requests: u64,
    pub commits: u64,
    pub writes: u64,
}

/// The right to run rounds, and the buyers that its current batch keeps from other batches.
pub(super) struct Permit {
    _permit: OwnedSemaphorePermit,
    buyers: Vec<u32>,
}

impl Lane {
    pub fn new(item: ItemId, capacity: Arc<Capacity>, settings: &QueueSettings) -> Arc<Self> {
        let busy = (settings.width.get() > 1).then(HashSet::default);
        Arc::new(Self {
            item,
            cache: Mutex::default(),
            permits: Arc::new(Semaphore::new(settings.width.get())),
            depth_max: settings.lane_depth.get(),
            filled: Notify::new(),
            state: Mutex::new(LaneState {
                waiting: Default::default(),
                turn: 0,
                last_batch: 0,
                last_batch_at: None,
                expiries_in_a_row: 0,
                depth_wanted: None,
                capacity,
                busy,
                usage: Usage::default(),
            }),
        })
    }

    /// Queues the ticket, or answers it if the lane or its store is full or hangs. With a permit, the caller starts a worker.
    pub fn admit(&self, mut ticket: Ticket) -> Option<Permit> {
        let kind = CommandKind::of(&ticket.command);
        let mut state = self.state.lock();
        state.usage.requests += 1;
        // It would only wait to be told the same. A confirm does wait, so that it still beats its hold's expiry.
        if matches!(kind, CommandKind::Purchase) && state.hangs() {
            drop(state);
            ticket.answer(Err(Failure::Unavailable));
            return None;
        }
        let depth = state.waiting[kind as usize].len();
        if depth < self.depth_max {
            let Capacity { requests, expiries, .. } = &*state.capacity;
            ticket.admission = match kind {
                CommandKind::Purchase => requests.admit(depth < SHALLOW),
                CommandKind::Change | CommandKind::Admin => requests.admit(true),
                CommandKind::Expiry => expiries.admit(depth < LARGE_EXPIRY_BATCH),
            };
        }
        if ticket.admission.is_none() {
            drop(state);
            ticket.answer(Err(Failure::Overloaded));
            return None;
        }
        state.waiting[kind as usize].push_back(ticket);
        if state.depth_wanted.is_some_and(|wanted| state.depth() >= wanted) {
            state.depth_wanted = None;
            self.filled.notify_one();
        }
        self.permits.clone().try_acquire_owned().ok().map(|permit| Permit { _permit: permit, buyers: vec![] })
    }

    /// The next batch. If there is none, the permit is given up under the same lock that `admit` takes,
    /// so no ticket is left without a worker.
    ///
    /// Returning units comes before taking new orders, and only purchases are held to `purchase_limit`.
    pub fn take(&self, mut permit: Permit, purchase_limit: usize) -> Option<(Permit, Vec<Ticket>)> {
        let state = &mut *self.state.lock();
        if let Some(busy) = &mut state.busy {
            for buyer in permit.buyers.drain(..) {
                busy.remove(&buyer);
            }
        }
        // If one batch took nearly all clients, the database and the HTTP threads would take turns to be
        // idle. Two even batches keep both at work.
        let limit = state.in_play().div_ceil(2).clamp(BATCH_WORTH_SPLITTING, BATCH_MAX);
        let mut batch = vec![];
        for _ in TURNS {
            state.turn = (state.turn + 1) % TURNS.len();
            for &kind in TURNS[state.turn] {
                let waiting = &mut state.waiting[kind as usize];
                match kind {
                    CommandKind::Change => batch.extend(waiting.drain(..limit.min(waiting.len()))),
                    CommandKind::Purchase => state.take_purchases(limit.min(purchase_limit), &mut permit, &mut batch),
                    CommandKind::Expiry => state.take_uncontested_expiries(&mut batch),
                    CommandKind::Admin => batch.extend(waiting.pop_front()),
                }
            }
            state.last_batch = batch.len();
            if !batch.is_empty() {
                state.last_batch_at = Some(Instant::now());
                return Some((permit, batch));
            }
        }
        state.last_batch_at = None;
        drop(permit);
        None
    }

    /// For a large batch of expiries, waits until its store has room for one more.
    pub async fn admit_batch(&self, batch: &[Ticket]) -> Option<OwnedSemaphorePermit> {
        let ticket = batch.get(LARGE_EXPIRY_BATCH)?;
        let CommandKind::Expiry = CommandKind::of(&ticket.command) else { return None };
        let batches = self.state.lock().capacity.large_expiry_batches.clone();
        batches.acquire_owned().await.ok()
    }

    /// Waits until so many tickets are waiting. Only a lane's one worker may call it.
    async fn fills_to(&self, depth: usize) {
        loop {
            {
                let mut state = self.state.lock();
                if state.depth() >= depth {
                    return;
                }
                state.depth_wanted = Some(depth);
            }
            self.filled.notified().await;
        }
    }

    /// Gives the clients that were just answered a moment to come back, so that the next batch is larger.
    /// A lane with little traffic goes on at once.
    pub async fn linger(&self) {
        let in_play = self.state.lock().in_play();
        if in_play >= LINGER_FROM {
            let _filled = timeout(LINGER_MAX, self.fills_to(in_play.min(BATCH_WORTH_SPLITTING))).await;
        }
    }

    /// Waits until there are enough purchases to follow the commit in flight. `None` if any other kind of
    /// command is waiting, which gets its turn first.
    pub async fn take_followers(&self, follower_min: usize) -> Option<Vec<Ticket>> {
        self.fills_to(follower_min).await;
        let mut state = self.state.lock();
        let depth = state.depth();
        if state.waiting[CommandKind::Purchase as usize].len() < depth {
            return None;
        }
        let count = depth.min(FOLLOWERS_MAX);
        state.last_batch = count;
        Some(state.waiting[CommandKind::Purchase as usize].drain(..count).collect())
    }

    /// Returns tickets to the head of the lane, in their order.
    pub fn put_back(&self, tickets: Vec<Ticket>) {
        let mut state = self.state.lock();
        state.last_batch = state.last_batch.saturating_sub(tickets.len());
        for ticket in tickets.into_iter().rev() {
            state.waiting[CommandKind::of(&ticket.command) as usize].push_front(ticket);
        }
    }

    pub fn move_to(&self, capacity: &Arc<Capacity>) {
        self.state.lock().capacity = capacity.clone();
    }

    pub fn note_commit(&self, writes: usize) {
        let usage = &mut self.state.lock().usage;
        usage.commits += 1;
        usage.writes += writes as u64;
    }

    pub fn is_cold(&self) -> bool {
        self.state.lock().usage.requests <= 2
    }

    /// The usage since the last sample, and the depth now.
    pub fn sample(&self) -> (Usage, usize) {
        let mut state = self.state.lock();
        (std::mem::take(&mut state.usage), state.depth())
    }
}

/// Of the first `limit` tickets, those that need not stay.
fn take_unless(waiting: &mut VecDeque<Ticket>, limit: usize, stays: impl Fn(&Ticket) -> bool) -> Vec<Ticket> {
    let (staying, going): (Vec<_>, _) = waiting.drain(..limit.min(waiting.len())).partition(stays);
    staying.into_iter().rev().for_each(|ticket| waiting.push_front(ticket));
    going
}

#[cfg(test)]
mod tests;
