//! Consecutive events, encoded once and then copied into any number of pages.

use std::ops::Range;

use tokio::time::Instant;

use super::Cursor;
use super::events::EventView;

/// Without it, the end of a page would have all of the page copied to a larger buffer.
const ROOM_FOR_THE_CURSOR: usize = 64;

pub(super) struct Segment {
    /// The cursor before the first event, and then the one after each.
    cursors: Vec<Cursor>,
    /// For each cursor, where the next event starts in `json`.
    offsets: Vec<usize>,
    /// Each event is followed by a comma.
    json: Vec<u8>,
    /// When the read began.
    pub read_at: Instant,
}

impl Segment {
    pub fn new(after: Cursor, events: &[EventView], read_at: Instant) -> Self {
        let mut segment = Self { cursors: vec![after], offsets: vec![0], json: vec![], read_at };
        for event in events {
            serde_json::to_writer(&mut segment.json, event).expect("wire types always serialize");
            segment.json.push(b',');
            segment.cursors.push(event.id);
            segment.offsets.push(segment.json.len());
        }
        segment
    }

    /// The positions of up to `limit` events after the cursor. `None` if it is no place in this segment.
    pub fn events_after(&self, cursor: Cursor, limit: usize) -> Option<Range<usize>> {
        let start = self.cursors.binary_search(&cursor).ok()?;
        Some(start..(start + limit).min(self.cursors.len() - 1))
    }

    /// Returns the cursor after the last of them.
    pub fn copy_to(&self, events: Range<usize>, json: &mut Vec<u8>) -> Cursor {
        json.reserve(self.offsets[events.end] - self.offsets[events.start] + ROOM_FOR_THE_CURSOR);
        json.extend_from_slice(&self.json[self.offsets[events.start]..self.offsets[events.end]]);
        self.cursors[events.end]
    }
}
