//! Brings a copy up to its source, compares the two, and says when a freeze would be short.
//!
//! The copy follows the ledger from its first entry, so there is one loop for the bulk and the tail,
//! and the copy's own version is where to resume. The bulk is what the item had when the move began.
//! A tail is what the sale has added since the copy last caught up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::compare::{self, Comparison};
use super::pace::Pacer;
use super::survey::Survey;
use super::{Progress, Result, Stage, Summary, at};
use crate::domain::moves::{Link, PlacementRow};
use crate::domain::{Entry, Role, Snapshot};
use crate::store::{CopyPage, Store, Stores};

/// A tail that took no longer than this to copy predicts a freeze that buyers do not notice.
const SHORT_TAIL: Duration = Duration::from_millis(12);
/// Between stores that are far apart or busy, no tail is that short. After either of these, a tail is short if it is
/// no longer than usual.
const SHORT_TAIL_TRIES: u32 = 20;
const SHORT_TAIL_SEARCH: Duration = Duration::from_secs(1);
/// How long one step copies before the mover looks at the rows again, and at Ctrl-C.
const STEP_TIME: Duration = Duration::from_millis(200);

pub(super) struct Follower {
    rate_limit: Option<u64>,
    pacer: Pacer,
    /// The move that the fields below are about.
    epoch: Option<i64>,
    comparison: Comparison,
    /// How long each tail took to copy.
    tails: Vec<Duration>,
    /// Whether the bulk has been compared and a tail was short, so that a freeze would be short too.
    is_close: bool,
    /// Once the comparison has begun, the version up to which each page has been read back.
    checked_through: Option<i64>,
    /// When the rate limit next allows work.
    next_work_at: Instant,
}

/// The two stores of a move, and the item's row in each as the survey saw it.
#[derive(Clone, Copy)]
struct MoveEnds<'a> {
    source: &'a Store,
    original: &'a Snapshot,
    target: &'a Store,
    copy: &'a Snapshot,
}

impl<'a> MoveEnds<'a> {
    fn of(survey: &'a Survey, link: &Link) -> Self {
        Self {
            source: survey.store(&link.source),
            original: survey.snapshot(&link.source),
            target: survey.store(&link.target),
            copy: survey.snapshot(&link.target),
        }
    }
}

impl Follower {
    pub fn new(stores: Arc<Stores>, rate_limit: Option<u64>) -> Self {
        Self {
            rate_limit,
            pacer: Pacer::new(stores),
            epoch: None,
            comparison: Comparison::default(),
            tails: vec![],
            is_close: false,
            checked_through: None,
            next_work_at: Instant::now(),
        }
    }

    /// The move whose copy is ready for a cut-over, if any.
    pub fn verified_epoch(&self, rows: &[PlacementRow]) -> Option<i64> {
        if !self.is_close {
            return None;
        }
        // A frozen item's copy counts as verified only up to the last page that this migrator read back.
        let is_frozen = rows.iter().any(|row| row.placement.role == Role::Frozen);
        let mut copies = rows.iter().filter(|row| row.placement.role == Role::Incoming);
        let has_unchecked_pages = copies.any(|copy| self.checked_through.is_none_or(|checked| checked < copy.version));
        if is_frozen && has_unchecked_pages {
            return None;
        }
        self.epoch
    }

    pub fn fell_behind(&mut self) {
        self.is_close = false;
    }

    pub async fn follow(
        &mut self,
        survey: &Survey,
        link: &Link,
        progress: &mut Progress,
        summary: &mut Summary,
    ) -> Result<()> {
        let ends = MoveEnds::of(survey, link);
        // No heartbeat may lengthen a freeze.
        if ends.original.item.placement.role != Role::Active {
            return self.copy_and_compare(ends, link.epoch, progress, summary).await;
        }
        let added = self.pacer.heartbeat_if_due(ends.source, ends.original).await?;
        if progress.stage == Stage::Copying {
            progress.total += added;
        }
        progress.pace = self.pacer.pace();
        if progress.pace.is_some() {
            summary.slowed_sale = true;
        }
        if self.wait_for_rate_limit().await {
            return Ok(());
        }
        let heartbeats = self.pacer.keep_alive(ends.source, ends.original);
        tokio::select! {
            worked = self.copy_and_compare(ends, link.epoch, progress, summary) => worked,
            never = heartbeats => match never {},
        }
    }

    async fn copy_and_compare(
        &mut self,
        ends: MoveEnds<'_>,
        epoch: i64,
        progress: &mut Progress,
        summary: &mut Summary,
    ) -> Result<()> {
        if self.epoch != Some(epoch) {
            self.begin_move(ends, epoch, progress).await?;
        }

        let started = Instant::now();
        self.check_unchecked_pages(ends).await?;
        let caught_up = self.copy(ends, progress, summary).await?;
        summary.copy_seconds += started.elapsed().as_secs_f64();
        if !caught_up {
            return Ok(());
        }
        if !self.comparison.is_done() {
            return self.compare(ends, progress, summary).await;
        }
        self.tails.push(started.elapsed());
        if ends_in_short_tail(&self.tails) {
            self.is_close = true;
        }
        Ok(())
    }

    /// Forgets what was verified of any earlier move.
    async fn begin_move(&mut self, ends: MoveEnds<'_>, epoch: i64, progress: &mut Progress) -> Result<()> {
        let count_orders = async |store: &Store| store.orders().count(ends.copy.item.number).await.map_err(at(store));
        let copied = count_orders(ends.target).await?;
        let total = count_orders(ends.source).await?;
        progress.stage = Stage::Copying;
        progress.done = copied;
        progress.total = total;

        self.epoch = Some(epoch);
        self.comparison = Comparison::default();
        self.is_close = false;
        self.checked_through = None;
        Ok(())
    }

    /// Compares the next part of the bulk.
    async fn compare(&mut self, ends: MoveEnds<'_>, progress: &mut Progress, summary: &mut Summary) -> Result<()> {
        if progress.stage != Stage::Comparing {
            progress.stage = Stage::Comparing;
            progress.done = 0;
        }
        let started = Instant::now();
        if self.checked_through.is_none() {
            self.checked_through = Some(ends.original.item.version);
        }
        let compared = self.comparison.advance(ends.source, ends.target, ends.original).await?;
        summary.compare_seconds += started.elapsed().as_secs_f64();
        progress.done += compared;
        self.count_toward_rate_limit(started, compared);
        Ok(())
    }

    /// Reads back the pages that another migrator wrote, or whose check failed or was cut short.
    async fn check_unchecked_pages(&mut self, ends: MoveEnds<'_>) -> Result<()> {
        let MoveEnds { source, original, target, copy } = ends;
        while let Some(checked) = self.checked_through
            && checked < copy.item.version
        {
            let page =
                source.copies().read_page(&original.item, checked, copy.item.version).await.map_err(at(source))?;
            compare::earlier_page(target, &original.item, &page).await?;
            self.checked_through = page.entries.last().map(|entry| entry.version);
        }
        Ok(())
    }

    /// Returns whether the copy has reached the version at which the source was seen.
    async fn copy(&mut self, ends: MoveEnds<'_>, progress: &mut Progress, summary: &mut Summary) -> Result<bool> {
        let source = ends.source;
        let item = &ends.original.item;
        let read_after =
            async |version| source.copies().read_page(item, version, item.version).await.map_err(at(source));
        let deadline = Instant::now() + STEP_TIME;
        let mut started = Instant::now();
        let mut version = ends.copy.item.version;
        let mut page = read_after(version).await?;
        while let Some(last) = page.entries.last() {
            // Once the bulk is compared the limit stops no page, since the item may be frozen.
            let is_rate_limited = started < self.next_work_at && !self.comparison.is_done();
            if is_rate_limited {
                break;
            }
            version = last.version;
            // The source reads the next page while the target writes this one.
            let read_ahead =
                async { if Instant::now() < deadline { read_after(version).await } else { Ok(CopyPage::default()) } };
            let (written, next) = tokio::join!(self.write_page(ends, &page), read_ahead);
            written?;
            if self.checked_through.is_some() {
                self.checked_through = Some(version);
            }
            self.note_copied(&page, started, progress, summary);
            page = next?;
            started = Instant::now();
        }
        Ok(version >= item.version)
    }

    async fn write_page(&self, ends: MoveEnds<'_>, page: &CopyPage) -> Result<()> {
        let MoveEnds { original, target, copy, .. } = ends;
        target.copies().write_page(original, copy.item.placement.epoch, page).await.map_err(at(target))?;
        // Once the comparison of the bulk has begun, it may have passed these rows, or may never reach them.
        if self.checked_through.is_some() {
            compare::page(target, &original.item, page).await?;
        }
        Ok(())
    }

    fn note_copied(&mut self, page: &CopyPage, started: Instant, progress: &mut Progress, summary: &mut Summary) {
        let events = page.entries.iter().map(Entry::event_count).sum();
        self.pacer.note_copied(events, started.elapsed());
        let orders = page.orders.len() as u64;
        summary.orders += orders;
        if progress.stage == Stage::Copying {
            progress.done = (progress.done + orders).min(progress.total);
            self.count_toward_rate_limit(started, orders);
        }
    }

    /// The limit is on top of the sale's own rate, or a copy with a low limit could never catch up.
    pub fn count_toward_rate_limit(&mut self, started: Instant, orders: u64) {
        let Some(limit) = self.rate_limit else { return };
        let orders_per_second = limit as f64 + self.pacer.sale_rate();
        let allotted = Duration::from_secs_f64(orders as f64 / orders_per_second);
        self.next_work_at = self.next_work_at.max(started) + allotted;
    }

    /// Returns whether it waited, in which case the step is over. It waits no longer than a step, so that
    /// heartbeats go on.
    pub async fn wait_for_rate_limit(&self) -> bool {
        let now = Instant::now();
        if now >= self.next_work_at {
            return false;
        }
        sleep_until(self.next_work_at.min(now + STEP_TIME)).await;
        true
    }
}

fn ends_in_short_tail(tails: &[Duration]) -> bool {
    let Some(&last) = tails.last() else { return false };
    let tries = tails.len() as u32;
    let total: Duration = tails.iter().sum();
    let has_searched_enough = tries >= SHORT_TAIL_TRIES || (tries > 1 && total >= SHORT_TAIL_SEARCH);
    last <= SHORT_TAIL || (has_searched_enough && last <= total / tries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_a_short_tail_is_bounded_by_tries_and_by_time() {
        let cases: [(&[u64], bool); 7] = [
            (&[12], true),
            (&[400, 200, 100, 50], false),
            (&[30; 19], false),
            (&[30; 20], true),
            (&[2000], false),
            (&[400, 400, 400], true),
            (&[400, 400, 900], false),
        ];
        for (milliseconds, is_short) in cases {
            let tails: Vec<_> = milliseconds.iter().copied().map(Duration::from_millis).collect();
            assert_eq!(ends_in_short_tail(&tails), is_short, "{tails:?}");
        }
    }
}
