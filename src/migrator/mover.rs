//! Drives one item toward a goal: look at its rows, take the step that they call for, look again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::follow::Follower;
use super::survey::Survey;
use super::{MoveError, Progress, Result, Stage, Summary, at, compare};
use crate::domain::moves::{self, Goal, Link, PlacementRow, Step, Turn};
use crate::domain::{ItemId, ItemNumber, Placement, Role, Snapshot, StoreName, Transition};
use crate::store::{PurgeCursor, Store, StoreError, Stores};

/// How long a store may fail, or the rows make no sense, before the mover gives up.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const ANOMALY_PATIENCE: Duration = Duration::from_secs(1);
/// This many conflicts in a row, with no change in the rows, cannot be the work of another migrator.
const CONFLICTS_MAX: usize = 5;
/// A freeze that lapses has stopped the sale for a whole lease, so only a few are tried.
const LAPSED_FREEZES_MAX: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Mover {
    stores: Arc<Stores>,
    item: ItemId,
    /// Once known. An item that takes the id after a deletion is not the one to move.
    number: Option<ItemNumber>,
    goal: Goal,
    survey: Survey,
    /// Once known, only its two stores are asked until it ends, so that no third can lengthen the freeze.
    link: Option<Link>,
    follower: Follower,
    frozen_at: Option<Instant>,
    lapsed_freezes: u32,
    /// For each of the latest steps, if all ended in a conflict, the rows of the stores that do not own the item.
    conflicts: Vec<Vec<RowPosition>>,
    purging: Option<RunningPurge>,
    pub progress: Progress,
    pub summary: Summary,
    /// Whether this mover aborted a move.
    pub revoked: bool,
}

/// The parts of a row that change when a move gets further.
#[derive(PartialEq)]
struct RowPosition {
    role: Role,
    epoch: i64,
    version: i64,
}

struct RunningPurge {
    /// The transition that ends this purge, which also tells it from any other.
    finish: Transition,
    cursor: PurgeCursor,
}

impl Mover {
    /// `rate_limit` is in orders a second, on top of those that the sale adds meanwhile.
    pub fn new(stores: Arc<Stores>, item: ItemId, goal: Goal, rate_limit: Option<u64>) -> Self {
        Self {
            follower: Follower::new(stores.clone(), rate_limit),
            stores,
            item,
            number: None,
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
        let mut failing_since = None;
        let mut mismatches = 0;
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
                    mismatches += 1;
                    mismatches == 1
                }
                _ => false,
            };
            if !try_again {
                break error;
            }
            self.release_sale().await;
            sleep(RETRY_PAUSE).await;
        };
        self.release_sale().await;
        Err(error)
    }

    async fn advance(&mut self) -> Result<Option<StoreName>> {
        let step = self.plan().await?;
        self.take(step).await
    }

    /// Reads the item's rows and returns the step that they call for. Writes nothing.
    pub async fn plan(&mut self) -> Result<Step> {
        if let Some(step) = self.plan_current_move().await? {
            return Ok(step);
        }
        let is_goal = |store: &Store| matches!(&self.goal, Goal::MoveTo(goal) if goal == store.name());
        let asked = self.stores.all().iter().filter(|store| store.is_healthy() || is_goal(store));
        self.adopt(Survey::of(&self.item, asked).await)?;
        let step = self.next_step();
        if matches!(step, Step::Unclear(_)) {
            // The owner may be a store that was down at the start.
            self.probe_unhealthy_stores().await?;
        }
        Ok(step)
    }

    /// Asks only the two stores of the move under way. `None` if there is no such move, or they cannot tell.
    async fn plan_current_move(&mut self) -> Result<Option<Step>> {
        let Some(link) = self.link.clone() else { return Ok(None) };
        let ends = [self.stores.named(&link.source)?, self.stores.named(&link.target)?];
        self.adopt(Survey::of(&self.item, ends.into_iter()).await)?;
        let is_same_move =
            self.survey.rows.iter().any(|row| row.store == link.source && row.placement.epoch == link.epoch);
        let step = self.next_step();
        // This move was claimed already, so a second claim means that someone has aborted it.
        if matches!(step, Step::Turn { turn: Turn::Claim, .. }) {
            return Err(MoveError::Revoked);
        }
        if is_same_move && !matches!(step, Step::Unclear(_)) {
            return Ok(Some(step));
        }
        self.link = None;
        Ok(None)
    }

    fn adopt(&mut self, survey: Survey) -> Result<()> {
        self.survey = survey.complete()?;
        self.number = self.number.or(self.survey.number());
        if self.number != self.survey.number() {
            return Err(MoveError::NoSuchItem);
        }
        Ok(())
    }

    fn next_step(&self) -> Step {
        let verified_epoch = self.follower.verified_epoch(&self.survey.rows);
        moves::next_step(&self.survey.rows, &self.goal, verified_epoch)
    }

    async fn probe_unhealthy_stores(&self) -> Result<()> {
        for store in self.stores.all().iter().filter(|store| !store.is_healthy()) {
            if let Err(error) = self.stores.probe(store).await {
                return Err(MoveError::Store(error.store, StoreError::Unavailable(error.reason)));
            }
        }
        Ok(())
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
                let original = self.survey.snapshot(&link.source);
                target.copies().prepare(original, &link.source, link.epoch).await.map_err(at(target))
            }
            Step::Follow { link, .. } => self.follow(link).await,
            Step::Purge { store, finish } => self.purge(&store, finish).await,
        };
        if matches!(taken, Err(MoveError::Store(_, StoreError::Conflict))) {
            self.note_conflict()?;
        } else {
            self.conflicts.clear();
            taken?;
        }
        Ok(None)
    }

    /// A conflict usually means that someone else took this step or a later one, and the next look shows it.
    /// If several looks show no change, the conflict was with rows that should not be there.
    fn note_conflict(&mut self) -> Result<()> {
        let others = self.survey.rows.iter().filter(|row| !row.placement.owns());
        let positions = others.map(|row| RowPosition {
            role: row.placement.role,
            epoch: row.placement.epoch,
            version: row.version,
        });
        self.conflicts.push(positions.collect());

        let Some(latest) = self.conflicts.last_chunk::<CONFLICTS_MAX>() else { return Ok(()) };
        if latest.iter().all(|rows| *rows == latest[0]) {
            return Err(MoveError::Differs("the target holds other rows with the same keys".into()));
        }
        Ok(())
    }

    async fn follow(&mut self, link: Link) -> Result<()> {
        if self.survey.snapshot(&link.source).item.placement.role == Role::Active {
            self.end_pause();
        }
        let link = self.link.insert(link);
        self.follower.follow(&self.survey, link, &mut self.progress, &mut self.summary).await
    }

    async fn turn(&mut self, turn: Turn, name: &StoreName, transition: &Transition) -> Result<()> {
        let store = self.survey.store(name).clone();
        let number = self.survey.snapshot(name).item.number;
        if turn == Turn::Freeze {
            if self.frozen_at.is_some() {
                // The last freeze lapsed and the sale has run on since, so the copy must catch up first.
                self.end_pause();
                return Ok(());
            }
            self.begin_pause()?;
        }
        if turn == Turn::HandOver
            && let Some(target) = &transition.to.peer
        {
            compare::items(self.survey.snapshot(name), self.survey.snapshot(target))?;
        }

        let applied = store.placements().apply(number, transition).await.map_err(at(&store))?;
        if !applied {
            return Ok(());
        }
        match turn {
            Turn::Claim => {
                if let Some(target) = &transition.to.peer {
                    self.link = Some(Link { source: name.clone(), target: target.clone(), epoch: transition.to.epoch });
                }
            }
            Turn::Abort => self.revoked = true,
            Turn::HandOver => self.activate_target(number, transition).await?,
            Turn::Freeze | Turn::Activate | Turn::Retire => {}
        }
        Ok(())
    }

    /// The activation follows from the hand-over, so buyers need not wait for another look at the rows.
    async fn activate_target(&mut self, number: ItemNumber, hand_over: &Transition) -> Result<()> {
        let Some(version) = hand_over.version else { return Ok(()) };
        let Some((target, activation)) = hand_over.to.activation(version) else { return Ok(()) };
        let target = self.stores.named(target)?;
        target.placements().apply(number, &activation).await.map_err(at(target))?;
        self.end_pause();
        Ok(())
    }

    fn begin_pause(&mut self) -> Result<()> {
        if self.lapsed_freezes >= LAPSED_FREEZES_MAX {
            return Err(MoveError::TooSlow);
        }
        self.frozen_at = Some(Instant::now());
        self.progress.stage = Stage::CuttingOver;
        Ok(())
    }

    fn end_pause(&mut self) {
        let Some(frozen_at) = self.frozen_at.take() else { return };
        let pause = frozen_at.elapsed();
        if pause >= Placement::FREEZE_LEASE {
            self.lapsed_freezes += 1;
        }
        let pause_ms = pause.as_secs_f64() * 1000.0;
        let longest_ms = self.summary.pause_ms.unwrap_or(0.0);
        self.summary.pause_ms = Some(longest_ms.max(pause_ms));
        self.follower.fell_behind();
    }

    /// Deletes one page of the rows that a move left behind, or applies `finish` if there are no more.
    async fn purge(&mut self, name: &StoreName, finish: Transition) -> Result<()> {
        self.end_pause();
        if self.link.as_ref().is_some_and(|link| link.epoch == finish.epoch) {
            self.link = None;
        }
        let store = self.survey.store(name);
        let Snapshot { item, now, .. } = self.survey.snapshot(name);

        let is_resumed = self.purging.as_ref().is_some_and(|purging| purging.finish == finish);
        if !is_resumed {
            self.purging = None;
            let total = store.orders().count(item.number).await.map_err(at(store))?;
            self.progress = Progress { stage: Stage::Purging, done: 0, total, pace: None };
        }
        let purging =
            self.purging.get_or_insert(RunningPurge { finish: finish.clone(), cursor: PurgeCursor::default() });

        let started = Instant::now();
        let lease_ends_soon = !item.placement.lease_holds(*now + Placement::FREEZE_LEASE / 2);
        if lease_ends_soon {
            let heartbeat = item.placement.heartbeat(*now, None);
            store.placements().apply(item.number, &heartbeat).await.map_err(at(store))?;
        }
        if self.follower.wait_for_rate_limit().await {
            return Ok(());
        }
        if let Some(orders) = store.copies().purge_page(item, &mut purging.cursor).await.map_err(at(store))? {
            self.progress.done += orders;
            self.follower.count_toward_rate_limit(started, orders);
            return Ok(());
        }
        self.purging = None;
        store.placements().apply(item.number, &finish).await.map_err(at(store))?;
        Ok(())
    }

    /// Lifts this move's freeze and pace, or completes its hand-over. If a store is down, the leases
    /// lapse and the instances do the same.
    async fn release_sale(&mut self) {
        let Some(link) = self.link.clone() else { return };
        let ends = self.stores.all().iter().filter(|store| [&link.source, &link.target].contains(&store.name()));
        self.survey = Survey::of(&self.item, ends).await;
        if let Some(number) = self.number
            && let Some((name, transition)) = releasing_transition(&link, &self.survey.rows)
        {
            drop(self.survey.store(&name).placements().apply(number, &transition).await);
        }
        self.end_pause();
    }
}

/// What gets the item selling at full speed again, and the store to apply it to.
fn releasing_transition(link: &Link, rows: &[PlacementRow]) -> Option<(StoreName, Transition)> {
    let source = rows.iter().find(|row| row.store == link.source && row.placement.epoch == link.epoch);
    if let Some(source) = source
        && source.placement.owns()
    {
        return Some((link.source.clone(), source.placement.thaw()));
    }
    match moves::finish_hand_over(rows) {
        Some(Step::Turn { store, transition, .. }) => Some((store, transition)),
        _ => None,
    }
}
