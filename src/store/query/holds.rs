//! The holds that are due, and whether their items' rows can be written.

use std::sync::Arc;

use crate::domain::{ItemId, ItemNumber, OrderId, Role, Timestamp};
use crate::store::coalesce::{Coalescer, GroupStatement};
use crate::store::driver::{Param, Reply, SqlRunner, Statement};
use crate::store::rows::{Stored, TableBuilder, columns};
use crate::store::{Result, Store, StoreError, StoreSettings};

const COPIES_MAX: usize = 200;
/// The most holds that one statement passes over.
const WINDOW: usize = 50_000;

/// Holds come in the order of their deadlines, and then of their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HoldPosition {
    pub expires_at: Timestamp,
    pub order: OrderId,
}

columns!(HoldPosition { expires_at, order });

/// A reserved order whose time is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DueHold {
    pub position: HoldPosition,
    pub item: ItemNumber,
}

columns!(DueHold { position, item });

#[derive(Clone, Debug)]
pub struct DueHoldQuery {
    pub after: HoldPosition,
    pub through: Timestamp,
    /// If set, the holds of this item alone.
    pub only: Option<ItemNumber>,
    pub except: Vec<ItemNumber>,
    pub limit: usize,
}

/// It may be short, or empty, and still not be the last.
pub struct DueHoldPage {
    pub holds: Vec<DueHold>,
    pub next_after: Option<HoldPosition>,
}

/// An item's row, as a writer would find it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotRow {
    pub id: ItemId,
    pub role: Role,
    pub version: i64,
    pub is_unlocked: bool,
}

columns!(HotRow { id, role, version, is_unlocked });

pub struct Holds<'a>(pub(in crate::store) &'a Store);

impl Holds<'_> {
    pub async fn due(&self, query: &DueHoldQuery) -> Result<DueHoldPage> {
        let DueHoldQuery { after, through, only, ref except, limit } = *query;
        let mut window_end = None;
        if only.is_some() || !except.is_empty() {
            let params = [after.expires_at.0.into(), after.order.0.into(), through.0.into(), (WINDOW - 1).into()];
            window_end = self.run(query, Statement::NthDueHold, &params).await?.all::<HoldPosition>()?.pop();
        }
        let end = window_end.unwrap_or(HoldPosition { expires_at: through, order: OrderId(i64::MAX) });
        let params = [
            after.expires_at.0.into(),
            after.order.0.into(),
            end.expires_at.0.into(),
            end.order.0.into(),
            Param::Int(only.map(|item| item.0)),
            TableBuilder::of(except).with(|item| item).param(),
            limit.into(),
        ];
        let holds: Vec<DueHold> = self.run(query, Statement::DueHolds, &params).await?.all()?;
        let next_after = holds.get(limit - 1).map(|last| last.position).or(window_end);
        Ok(DueHoldPage { holds, next_after })
    }

    /// There are two sweeps, but any number of items may be paging through their own backlogs.
    async fn run(&self, query: &DueHoldQuery, statement: Statement, params: &[Param<'_>]) -> Result<Reply> {
        if query.only.is_none() {
            return self.0.query_for_sale(statement, params).await;
        }
        self.0.backlogs.run(statement, params).await.map_err(StoreError::of_a_read)
    }

    /// The items whose holds here are only copies: those that are arriving, or are being purged.
    pub async fn copies(&self) -> Result<Vec<ItemNumber>> {
        let mut items = self.0.query_for_sale(Statement::CopiedItems, &[COPIES_MAX.into()]).await?.all()?;
        items.sort_unstable();
        Ok(items)
    }

    /// Takes the row's lock for a moment, unless someone has it.
    pub async fn try_lock(&self, item: ItemNumber) -> Result<Option<HotRow>> {
        self.0.check_verified()?;
        self.0.hot_rows.0.submit(item).await.map_err(StoreError::of_a_read)?
    }
}

pub(in crate::store) struct HotRows(Arc<Coalescer<TryLock>>);

impl HotRows {
    pub fn new(database: &Arc<dyn SqlRunner>, settings: &StoreSettings) -> Self {
        Self(Coalescer::new(TryLock(database.clone()), settings))
    }
}

struct TryLock(Arc<dyn SqlRunner>);

impl GroupStatement for TryLock {
    type Request = ItemNumber;
    /// A row that cannot be decoded fails its own item and no other.
    type Answer = Result<Option<HotRow>>;

    async fn run(&self, items: &[ItemNumber]) -> Result<Vec<Self::Answer>> {
        let reply = self.0.run(Statement::TryLock, &[TableBuilder::of(items).with(|item| item).param()]).await?;
        let mut found = foldhash::HashMap::default();
        for mut row in reply.rows {
            found.insert(ItemNumber::decode(&mut row)?, HotRow::decode(&mut row));
        }
        Ok(items.iter().map(|item| found.get(item).cloned().transpose()).collect())
    }
}
