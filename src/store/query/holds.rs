//! The holds that are due, and whether their items' rows can be written.

use std::sync::Arc;

use crate::domain::{ItemId, ItemNumber, OrderId, Role, Timestamp};
use crate::store::coalesce::{Coalescer, GroupStatement};
use crate::store::driver::{Param, SqlRunner, Statement};
use crate::store::rows::{Stored, TableBuilder, columns};
use crate::store::{Result, Store, StoreError, StoreSettings};

const COPIES_MAX: usize = 200;

/// A reserved order whose time is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DueHold {
    pub expires_at: Timestamp,
    pub order: OrderId,
    pub item: ItemNumber,
}

columns!(DueHold { expires_at, order, item });

/// Holds come in the order of their deadlines, and then of their ids.
#[derive(Clone, Debug)]
pub struct DueHoldQuery {
    pub after: (Timestamp, OrderId),
    pub through: Timestamp,
    /// If set, the holds of this item alone.
    pub only: Option<ItemNumber>,
    pub except: Vec<ItemNumber>,
    pub limit: usize,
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
    pub async fn due(&self, query: &DueHoldQuery) -> Result<Vec<DueHold>> {
        let (after_time, after_order) = query.after;
        let params = [
            query.through.0.into(),
            after_time.0.into(),
            after_order.0.into(),
            Param::Int(query.only.map(|item| item.0)),
            TableBuilder::of(&query.except).with(|item| item).param(),
            query.limit.into(),
        ];
        self.0.query_for_sale(Statement::DueHolds, &params).await?.all()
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
