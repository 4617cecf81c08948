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
use crate::domain::moves::Link;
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
}

impl Follower {
    pub fn new(stores: Arc<Stores>, rate_limit: Option<u64>) -> Self {
        let comparison = Comparison::default();
        Self { rate_limit, pacer: Pacer::new(stores), epoch: None, comparison, tails: vec![], is_close: false }
    }

    pub fn verified_epoch(&self) -> Option<i64> {
        self.epoch.filter(|_| self.is_close)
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
        let ((source, original), (target, copy)) = (survey.at(&link.source), survey.at(&link.target));
        if self.epoch != Some(link.epoch) {
            let count = async |store: &Store| store.count_orders(copy.item.number).await.map_err(at(store));
            *progress =
                Progress { stage: Stage::Copying, done: count(target).await?, total: count(source).await?, pace: None };
            (self.epoch, self.comparison, self.is_close) = (Some(link.epoch), Comparison::default(), false);
        }
        let is_selling = original.item.placement.role == Role::Active;
        if is_selling {
            let added = self.pacer.steer(source, original).await?;
            progress.total += added * u64::from(progress.stage == Stage::Copying);
            progress.pace = self.pacer.pace();
            summary.slowed_sale |= progress.pace.is_some();
        }

        let started = Instant::now();
        let caught_up = self.copy(source, target, original, copy, progress, summary).await?;
        summary.copy_seconds += started.elapsed().as_secs_f64();
        if self.comparison.is_done() {
            self.is_close |= caught_up && self.is_short(started.elapsed());
        } else if caught_up {
            if progress.stage != Stage::Comparing {
                (progress.stage, progress.done) = (Stage::Comparing, 0);
            }
            let started = Instant::now();
            let compared = self.comparison.advance(source, target, original).await?;
            summary.compare_seconds += started.elapsed().as_secs_f64();
            progress.done += compared;
            self.keep_to_limit(started, compared).await;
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
        let read = async |after| source.copy_page(item, after, item.version).await.map_err(at(source));
        let (mut started, mut version) = (Instant::now(), copy.item.version);
        let mut page = read(version).await?;
        while let Some(last) = page.entries.last() {
            version = last.version;
            let write = async {
                target.apply_page(original, copy.item.placement.epoch, &page).await.map_err(at(target))?;
                // The comparison of the bulk has passed these rows by, or will not reach them.
                if self.comparison.has_begun() { compare::page(target, item, &page).await } else { Ok(()) }
            };
            // The source reads the next page while the target writes this one.
            let ahead = async { if Instant::now() < until { read(version).await } else { Ok(CopyPage::default()) } };
            let (written, next) = tokio::join!(write, ahead);
            written?;
            let orders = page.orders.len() as u64;
            self.pacer.note_copied(page.entries.iter().map(Entry::event_count).sum(), started.elapsed());
            summary.orders += orders;
            if progress.stage == Stage::Copying {
                progress.done = (progress.done + orders).min(progress.total);
                self.keep_to_limit(started, orders).await;
            }
            (page, started) = (next?, Instant::now());
        }
        Ok(version >= item.version)
    }

    /// The limit is on top of the sale's own rate, or a low one could never catch up.
    pub async fn keep_to_limit(&self, started: Instant, orders: u64) {
        if let Some(limit) = self.rate_limit {
            sleep_until(started + Duration::from_secs_f64(orders as f64 / (limit as f64 + self.pacer.sale_rate())))
                .await;
        }
    }
}
