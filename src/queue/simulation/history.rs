//! All that the checks get to see: each request with its answer, and each state of the database.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::time::Instant;

use super::auditor::{self, ItemRecord, StoreConnection};
use super::scenario::ITEMS;
use crate::domain::{Command, Timestamp};
use crate::metrics::Metrics;
use crate::queue::Answer;

#[derive(Clone)]
pub struct RunHistory {
    pub width: NonZeroUsize,
    /// The first is from when the items were created, and each commit adds one.
    pub states: Vec<DatabaseState>,
    /// In the order of their arrival.
    pub requests: Vec<SentRequest>,
    /// What the instances have counted, together.
    pub metrics: Arc<Metrics>,
    /// When the store's clock read zero.
    started: Instant,
}

#[derive(Clone)]
pub struct DatabaseState {
    pub committed_at: Timestamp,
    pub items: BTreeMap<&'static str, Arc<ItemRecord>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The position of the state that was current.
    pub state: usize,
    /// By the store's clock.
    pub time: Timestamp,
}

/// All the polls for one purchase count as one request.
#[derive(Clone, Debug)]
pub struct SentRequest {
    pub instance: usize,
    pub item: &'static str,
    pub command: Command,
    pub sent: Moment,
    /// When its client was last told "queued".
    pub queued: Option<Moment>,
    /// When its client last polled.
    pub polled: Option<Moment>,
    /// `None` if its instance was killed first.
    pub answer: Option<(Moment, Answer)>,
}

/// A state of an item, and a span of the store's time in which it was current.
pub struct Period<'a> {
    pub item: &'a ItemRecord,
    pub from: Timestamp,
    pub until: Timestamp,
}

impl RunHistory {
    /// Must be made at the same instant of tokio's paused clock as the store.
    pub fn new(width: NonZeroUsize) -> Self {
        Self { width, states: vec![], requests: vec![], metrics: Arc::default(), started: Instant::now() }
    }

    pub fn now(&self) -> Moment {
        Moment { state: self.states.len() - 1, time: Timestamp(0) + self.started.elapsed() }
    }

    pub fn latest(&self, item: &str) -> Arc<ItemRecord> {
        self.states[self.states.len() - 1].items[item].clone()
    }

    pub fn record_state(&mut self, connection: &StoreConnection) {
        if self.states.is_empty() {
            auditor::watch_orders(connection).unwrap();
        }
        let mut items = BTreeMap::new();
        for item in ITEMS {
            let earlier = self.states.last().map_or(&[][..], |state| &state.items[item].orders);
            items.insert(item, Arc::new(auditor::read_item(connection, item, earlier).unwrap()));
        }
        let committed_at = auditor::read_clock(connection).unwrap();
        self.states.push(DatabaseState { committed_at, items });
        assert_eq!(self.now().time, committed_at, "requests are timed by another clock than the store's");
    }

    /// Returns the request's position.
    pub fn record_request(&mut self, instance: usize, item: &'static str, command: Command) -> usize {
        let sent = self.now();
        self.requests.push(SentRequest { instance, item, command, sent, queued: None, polled: None, answer: None });
        self.requests.len() - 1
    }

    pub fn record_queued(&mut self, request: usize) {
        self.requests[request].queued = Some(self.now());
    }

    pub fn record_poll(&mut self, request: usize) {
        self.requests[request].polled = Some(self.now());
    }

    pub fn record_answer(&mut self, request: usize, answer: Answer) {
        self.requests[request].answer = Some((self.now(), answer));
    }

    /// What the item went through from one moment to another.
    pub fn periods(&self, item: &str, start: Moment, end: Moment) -> impl Iterator<Item = Period<'_>> {
        (start.state..=end.state).map(move |position| {
            let state = &self.states[position];
            let until = if position == end.state { end.time } else { self.states[position + 1].committed_at };
            Period { item: &state.items[item], from: state.committed_at.max(start.time), until }
        })
    }
}
