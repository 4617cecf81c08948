//! Brings a copy up to its source, compares the two, and says when a freeze would be short.
//!
//! The copy follows the ledger from its first entry, so there is one loop for the bulk and the tail,
//! and the copy's own version is where to resume.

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
/// Stores far apart never get there. After this many tries, a tail is short if it is no longer than usual.
const SHORT_TAIL_TRIES: u32 = 20;
/// How long one step copies before the mover looks at the rows again, and at Ctrl-C.
const STEP_TIME: Duration = Duration::from_millis(200);

pub(super) struct Follower {
    rate_limit: Option<u64>,
    pacer: Pacer,
    epoch: Option<i64>,
    comparison: Comparison,
    tails: Vec<Duration>,
    is_close: bool,
    /// Once the comparison has begun, the version up to which each page has been read back.
    checked_through: Option<i64>,
    /// When the rate limit next allows work.
    rested_at: Instant,
}

impl Follower {
    pub fn new(stores: Arc<Stores>, rate_limit: Option<u64>) -> Self {
        let comparison = Comparison::default();
        Self {
            rate_limit,
            pacer: Pacer::new(stores),
            epoch: None,
            comparison,
            tails: vec![],
            is_close: false,
            checked_through: None,
            rested_at: Instant::now(),
        }
    }

    /// A frozen item's copy counts as verified only up to the last page that this migrator read back.
    pub fn verified_epoch(&self, rows: &[PlacementRow]) -> Option<i64> {
        let is_frozen = rows.iter().any(|row| row.placement.role == Role::Frozen);
        let is_unchecked =
            |row: &PlacementRow| row.placement.role == Role::Incoming && Some(row.version) > self.checked_through;
        self.epoch.filter(|_| self.is_close && !(is_frozen && rows.iter().any(is_unchecked)))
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
        let (source, original) = survey.at(&link.source);
        // No heartbeat may lengthen a freeze.
        if original.item.placement.role != Role::Active {
            return self.work(survey, link, progress, summary).await;
        }
        let added = self.pacer.steer(source, original).await?;
        progress.total += added * u64::from(progress.stage == Stage::Copying);
        progress.pace = self.pacer.pace();
        summary.slowed_sale |= progress.pace.is_some();
        if self.rest().await {
            return Ok(());
        }
        let heartbeats = self.pacer.keep_alive(source, original);
        tokio::select! {
            worked = self.work(survey, link, progress, summary) => worked,
            never = heartbeats => match never {},
        }
    }

    async fn work(
        &mut self,
        survey: &Survey,
        link: &Link,
        progress: &mut Progress,
        summary: &mut Summary,
    ) -> Result<()> {
        let ((source, original), (target, copy)) = (survey.at(&link.source), survey.at(&link.target));
        if self.epoch != Some(link.epoch) {
            let count = async |store: &Store| store.orders().count(copy.item.number).await.map_err(at(store));
            (progress.stage, progress.done, progress.total) =
                (Stage::Copying, count(target).await?, count(source).await?);
            (self.epoch, self.comparison) = (Some(link.epoch), Comparison::default());
            (self.is_close, self.checked_through) = (false, None);
        }

        let started = Instant::now();
        self.check_pages_of_others(source, target, original, copy).await?;
        let caught_up = self.copy(source, target, original, copy, progress, summary).await?;
        summary.copy_seconds += started.elapsed().as_secs_f64();
        if self.comparison.is_done() {
            self.is_close |= caught_up && self.is_short(started.elapsed());
        } else if caught_up {
            if progress.stage != Stage::Comparing {
                (progress.stage, progress.done) = (Stage::Comparing, 0);
            }
            let started = Instant::now();
            self.checked_through.get_or_insert(original.item.version);
            let compared = self.comparison.advance(source, target, original).await?;
            summary.compare_seconds += started.elapsed().as_secs_f64();
            progress.done += compared;
            self.charge(started, compared);
        }
        Ok(())
    }

    /// Reads back the pages that another migrator wrote, or whose check failed or was cut short.
    async fn check_pages_of_others(
        &mut self,
        source: &Store,
        target: &Store,
        original: &Snapshot,
        copy: &Snapshot,
    ) -> Result<()> {
        while let Some(checked) = self.checked_through.filter(|checked| *checked < copy.item.version) {
            let page =
                source.copies().read_page(&original.item, checked, copy.item.version).await.map_err(at(source))?;
            compare::earlier_page(target, &original.item, &page).await?;
            self.checked_through = page.entries.last().map(|entry| entry.version);
        }
        Ok(())
    }

    fn is_short(&mut self, tail: Duration) -> bool {
        self.tails.push(tail);
        let usual = self.tails.iter().sum::<Duration>() / self.tails.len() as u32;
        tail <= SHORT_TAIL || (self.tails.len() as u32 >= SHORT_TAIL_TRIES && tail <= usual)
    }

    /// Returns whether the copy has reached the version at which the source was seen.
    async fn copy(
        &mut self,
        source: &Store,
        target: &Store,
        original: &Snapshot,
        copy: &Snapshot,
        progress: &mut Progress,
        summary: &mut Summary,
    ) -> Result<bool> {
        let (item, until) = (&original.item, Instant::now() + STEP_TIME);
        let read = async |after| source.copies().read_page(item, after, item.version).await.map_err(at(source));
        let (mut started, mut version) = (Instant::now(), copy.item.version);
        let mut page = read(version).await?;
        while let Some(last) = page.entries.last().filter(|_| self.rested_at <= started || self.comparison.is_done()) {
            version = last.version;
            let write = async {
                target.copies().write_page(original, copy.item.placement.epoch, &page).await.map_err(at(target))?;
                // The comparison of the bulk has passed these rows by, or will not reach them.
                if self.checked_through.is_some() { compare::page(target, item, &page).await } else { Ok(()) }
            };
            // The source reads the next page while the target writes this one.
            let ahead = async { if Instant::now() < until { read(version).await } else { Ok(CopyPage::default()) } };
            let (written, next) = tokio::join!(write, ahead);
            written?;
            self.checked_through = self.checked_through.and(Some(version));
            let orders = page.orders.len() as u64;
            self.pacer.note_copied(page.entries.iter().map(Entry::event_count).sum(), started.elapsed());
            summary.orders += orders;
            if progress.stage == Stage::Copying {
                progress.done = (progress.done + orders).min(progress.total);
                self.charge(started, orders);
            }
            (page, started) = (next?, Instant::now());
        }
        Ok(version >= item.version)
    }

    /// The limit is on top of the sale's own rate, or a low one could never catch up.
    pub fn charge(&mut self, started: Instant, orders: u64) {
        if let Some(limit) = self.rate_limit {
            let owed = Duration::from_secs_f64(orders as f64 / (limit as f64 + self.pacer.sale_rate()));
            self.rested_at = self.rested_at.max(started) + owed;
        }
    }

    /// Returns whether the rate limit took this step. It takes no more than one, so heartbeats go on.
    pub async fn rest(&self) -> bool {
        let now = Instant::now();
        if now < self.rested_at {
            sleep_until(self.rested_at.min(now + STEP_TIME)).await;
        }
        now < self.rested_at
    }
}
