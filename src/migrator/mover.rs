//! Drives one item toward a goal: look at its rows, take the step that they call for, look again.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::follow::Follower;
use super::survey::Survey;
use super::{MoveError, Result, at};
use crate::domain::moves::{self, Goal, Link, Step, Turn};
use crate::domain::{ItemId, Placement, Role, StoreName, Transition};
use crate::store::{PurgeCursor, StoreError, Stores};

/// How long a store may fail, or the rows make no sense, before the mover gives up.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const ANOMALY_PATIENCE: Duration = Duration::from_secs(1);
const CONFLICTS_MAX: usize = 5;
/// Each costs buyers a whole lease.
const LAPSED_FREEZES_MAX: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
pub enum Stage {
    #[default]
    Starting,
    Copying,
    Comparing,
    #[strum(to_string = "Cutting over")]
    CuttingOver,
    Purging,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub stage: Stage,
    /// The orders dealt with in this stage, and how many there are thought to be. 0 if not known.
    pub done: u64,
    pub total: u64,
    /// The orders per second that the sale is being held to, over all instances.
    pub pace: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The order rows written. One that changed during the move counts again.
    pub orders: u64,
    pub copy_seconds: f64,
    pub compare_seconds: f64,
    /// The longest time from sending a freeze until the item could sell again. `None` if this run froze nothing.
    pub pause_ms: Option<f64>,
    pub slowed_sale: bool,
}

pub struct Mover {
    stores: Arc<Stores>,
    item: ItemId,
    goal: Goal,
    survey: Survey,
    /// Once known, only its two stores are asked until it ends, so that no third can lengthen the freeze.
    link: Option<Link>,
    follower: Follower,
    frozen_at: Option<Instant>,
    lapsed_freezes: u32,
    /// What the other stores looked like at each of the latest steps, if all ended in a conflict.
    conflicts: Vec<Vec<(Role, i64, i64)>>,
    purging: Option<(Transition, PurgeCursor)>,
    pub progress: Progress,
    pub summary: Summary,
    /// Whether this mover aborted a move.
    pub revoked: bool,
}

impl Mover {
    /// `rate_limit` is in orders a second, on top of those that the sale adds meanwhile.
    pub fn new(stores: Arc<Stores>, item: ItemId, goal: Goal, rate_limit: Option<u64>) -> Self {
        Self {
            follower: Follower::new(stores.clone(), rate_limit),
            stores,
            item,
            goal,
            survey: Survey::default(),
            link: None,
            frozen_at: None,
            lapsed_freezes: 0,
            conflicts: vec![],
            purging: None,
            progress: Progress::default(),
            summary: Summary::default(),
            revoked: false,
        }
    }

    /// Returns the store that owns the item in the end. However this ends, it leaves the item selling.
    pub async fn run(&mut self, stop: &CancellationToken, report: impl Fn(&Progress)) -> Result<StoreName> {
        let (mut failing_since, mut doubted) = (None, false);
        let error = loop {
            if stop.is_cancelled() {
                break MoveError::Interrupted;
            }
            let error = match self.advance().await {
                Ok(Some(owner)) => return Ok(owner),
                Ok(None) => {
                    failing_since = None;
                    report(&self.progress);
                    continue;
                }
                Err(error) => error,
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            let try_again = match &error {
                MoveError::Store(_, cause) if cause.is_passing() => failing_for < OUTAGE_PATIENCE,
                MoveError::Anomaly(_) => failing_for < ANOMALY_PATIENCE,
                // Once: another migrator may just have finished, and be purging the rows that this one reads.
                MoveError::Differs(_) | MoveError::Store(_, StoreError::Corrupt(_)) => {
                    !std::mem::replace(&mut doubted, true)
                }
                _ => false,
            };
            if !try_again {
                break error;
            }
            self.let_go().await;
            sleep(RETRY_PAUSE).await;
        };
        self.let_go().await;
        Err(error)
    }

    async fn advance(&mut self) -> Result<Option<StoreName>> {
        let step = self.plan().await?;
        self.take(step).await
    }

    /// Writes nothing.
    pub async fn plan(&mut self) -> Result<Step> {
        if let Some(link) = &self.link {
            let ends = [self.stores.named(&link.source)?, self.stores.named(&link.target)?];
            self.survey = Survey::of(&self.item, ends.into_iter()).await.complete()?;
            let (_, source) = self.survey.at(&link.source);
            match moves::next_step(&self.survey.rows, &self.goal, self.follower.verified_epoch(&self.survey.rows)) {
                Step::Turn { turn: Turn::Claim, .. } => return Err(MoveError::Revoked),
                step if source.item.placement.epoch == link.epoch && !matches!(step, Step::Unclear(_)) => {
                    return Ok(step);
                }
                _ => self.link = None,
            }
        }
        let is_goal = |name| self.goal == Goal::MoveTo(StoreName::clone(name));
        let asked = self.stores.all().iter().filter(|store| store.is_healthy() || is_goal(store.name()));
        self.survey = Survey::of(&self.item, asked).await.complete()?;
        let step = moves::next_step(&self.survey.rows, &self.goal, self.follower.verified_epoch(&self.survey.rows));
        // The owner may be a store that was down at the start.
        for store in self.stores.all().iter().filter(|store| !store.is_healthy() && matches!(step, Step::Unclear(_))) {
            self.stores
                .probe(store)
                .await
                .map_err(|error| MoveError::Store(error.store, StoreError::Unavailable(error.reason)))?;
        }
        Ok(step)
    }

    /// Takes the step that [`Self::plan`] gave last. Any time may have passed in between. Returns the owner at the end.
    pub async fn take(&mut self, step: Step) -> Result<Option<StoreName>> {
        let taken = match step {
            Step::Done { owner } => return Ok(Some(owner)),
            Step::Busy { target } => Err(MoveError::Busy(target)),
            Step::Unclear(anomaly) => Err(MoveError::Anomaly(anomaly)),
            Step::Turn { turn, store, transition } => self.turn(turn, &store, &transition).await,
            Step::Prepare(link) => {
                let target = self.stores.named(&link.target)?;
                target
                    .copies()
                    .prepare(self.survey.at(&link.source).1, &link.source, link.epoch)
                    .await
                    .map_err(at(target))
            }
            Step::Follow { link, .. } => {
                if self.survey.at(&link.source).1.item.placement.role == Role::Active {
                    self.end_pause();
                }
                let link = self.link.insert(link);
                self.follower.follow(&self.survey, link, &mut self.progress, &mut self.summary).await
            }
            Step::Purge { store, finish } => self.purge(&store, finish).await,
        };
        if !matches!(taken, Err(MoveError::Store(_, StoreError::Conflict))) {
            self.conflicts.clear();
            return taken.map(|()| None);
        }
        // Someone else took this step or a later one, and the next look shows it. If it shows no change,
        // the conflict was with rows that should not be there.
        let others = self.survey.rows.iter().filter(|row| !row.placement.owns());
        self.conflicts.push(others.map(|row| (row.placement.role, row.placement.epoch, row.version)).collect());
        match self.conflicts.last_chunk::<CONFLICTS_MAX>() {
            Some(last) if last.iter().all(|rows| *rows == last[0]) => {
                Err(MoveError::Differs("the target holds other rows with the same keys".into()))
            }
            _ => Ok(None),
        }
    }

    async fn turn(&mut self, turn: Turn, store: &StoreName, transition: &Transition) -> Result<()> {
        let (store, row) = self.survey.at(store);
        let (store, number) = (store.clone(), row.item.number);
        match (turn, &transition.to.peer) {
            // The last freeze lapsed, and the sale has run on since.
            (Turn::Freeze, _) if self.frozen_at.is_some() => {
                self.end_pause();
                return Ok(());
            }
            (Turn::Freeze, _) if self.lapsed_freezes >= LAPSED_FREEZES_MAX => return Err(MoveError::TooSlow),
            (Turn::Freeze, _) => (self.frozen_at, self.progress.stage) = (Some(Instant::now()), Stage::CuttingOver),
            (Turn::HandOver, Some(target)) => super::compare::items(row, self.survey.at(target).1)?,
            _ => {}
        }
        let applied = store.placements().apply(number, transition).await.map_err(at(&store))?;
        if let Some(target) = transition.to.peer.clone().filter(|_| applied && turn == Turn::Claim) {
            self.link = Some(Link { source: store.name().clone(), target, epoch: transition.to.epoch });
        }
        self.revoked |= applied && turn == Turn::Abort;
        // The activation is known now, so the pause need not wait for another look.
        let activation = transition.version.and_then(|version| transition.to.activation(version));
        if let Some((target, activation)) = activation.filter(|_| applied && turn == Turn::HandOver) {
            let target = self.stores.named(target)?;
            target.placements().apply(number, &activation).await.map_err(at(target))?;
            self.end_pause();
        }
        Ok(())
    }

    fn end_pause(&mut self) {
        if let Some(frozen_at) = self.frozen_at.take() {
            self.lapsed_freezes += u32::from(frozen_at.elapsed() >= Placement::FREEZE_LEASE);
            let pause = frozen_at.elapsed().as_secs_f64() * 1000.0;
            self.summary.pause_ms = Some(self.summary.pause_ms.map_or(pause, |longest| longest.max(pause)));
            self.follower.fell_behind();
        }
    }

    async fn purge(&mut self, store: &StoreName, finish: Transition) -> Result<()> {
        self.end_pause();
        self.link.take_if(|link| link.epoch == finish.epoch);
        let (store, row) = self.survey.at(store);
        if self.purging.take_if(|(of, _)| *of != finish).is_some() || self.purging.is_none() {
            let total = store.orders().count(row.item.number).await.map_err(at(store))?;
            self.progress = Progress { stage: Stage::Purging, done: 0, total, pace: None };
        }
        let (_, cursor) = self.purging.get_or_insert((finish.clone(), PurgeCursor::default()));
        let (started, placement) = (Instant::now(), &row.item.placement);
        if !placement.lease_holds(row.now + Placement::FREEZE_LEASE / 2) {
            store.placements().apply(row.item.number, &placement.heartbeat(row.now, None)).await.map_err(at(store))?;
        }
        if self.follower.rest().await {
            return Ok(());
        }
        if let Some(orders) = store.copies().purge_page(&row.item, cursor).await.map_err(at(store))? {
            self.progress.done += orders;
            self.follower.charge(started, orders);
            return Ok(());
        }
        self.purging = None;
        store.placements().apply(row.item.number, &finish).await.map(drop).map_err(at(store))
    }

    /// Lifts this move's freeze and pace, or completes its hand-over. If a store is down, the leases
    /// lapse and the instances do the same.
    async fn let_go(&mut self) {
        let Some(link) = self.link.clone() else { return };
        let ends = self.stores.all().iter().filter(|store| [&link.source, &link.target].contains(&store.name()));
        self.survey = Survey::of(&self.item, ends).await;
        let source = self.survey.rows.iter().find(|row| row.store == link.source && row.placement.epoch == link.epoch);
        let release = match (source.filter(|row| row.placement.owns()), moves::finish_hand_over(&self.survey.rows)) {
            (Some(source), _) => Some((link.source, source.placement.thaw())),
            (None, Some(Step::Turn { store, transition, .. })) => Some((store, transition)),
            (None, _) => None,
        };
        if let Some((store, transition)) = release {
            let (store, row) = self.survey.at(&store);
            drop(store.placements().apply(row.item.number, &transition).await);
        }
        self.end_pause();
    }
}
