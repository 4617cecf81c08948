//! The peers that keep everything in the SQL database.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::{OrderAttempt, PeerOrder, PerItem, SellOutcome, Seller};
use crate::database::statements::{
    INSERT_ORDER, LOCK_ITEM, READ_ITEM, READ_PARTS, READ_UNITS, SELL, SELL_IF_UNCHANGED, SELL_PART, SELL_UNIT,
    SET_STOCK,
};
use crate::database::{SqlConflict, SqlParam, SqlPool, SqlSession, borrow};

/// The rows over which the `split-stock` peer spreads an item's stock.
pub const STOCK_PARTS: i64 = 16;
const RETRY_TIME_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Technique {
    Unguarded,
    ForUpdate,
    Optimistic,
    Conditional,
    SkipLocked,
    SplitStock,
}

pub struct SqlSeller {
    technique: Technique,
    pool: SqlPool,
    /// How many of one item's orders may hold a connection, if that is limited.
    permits: Option<usize>,
    items: PerItem<PeerItemState>,
}

struct PeerItemState {
    permits: Option<Semaphore>,
    /// Once set, requests read before they write, so that the refusals after a sale take no lock.
    seen_sold_out: AtomicBool,
    /// Counts from 1, so that concurrent orders start at different units, or different parts of the stock.
    next_row: AtomicI64,
}

/// The item's row, as read without a lock.
#[derive(Clone, Copy)]
struct ItemRead {
    available: i64,
    /// The row's version, or where the stock is split, the number of its fullest part.
    version_or_part: i64,
}

impl SqlSeller {
    pub fn new(technique: Technique, pool: SqlPool, permits: Option<usize>) -> Self {
        Self { technique, pool, permits, items: PerItem::new() }
    }

    fn state(&self, item: &str) -> std::sync::Arc<PeerItemState> {
        let permits = || self.permits.map(Semaphore::new);
        self.items.get(item, || PeerItemState { permits: permits(), seen_sold_out: false.into(), next_row: 1.into() })
    }

    pub fn has_seen_sold_out(&self, item: &str) -> bool {
        self.state(item).seen_sold_out.load(Relaxed)
    }

    /// Returns the outcome, if a read is enough to reach it.
    async fn read(
        &self,
        session: &mut dyn SqlSession,
        attempt: &OrderAttempt<'_>,
    ) -> Result<ControlFlow<SellOutcome, ItemRead>> {
        let statement = match self.technique {
            Technique::SkipLocked => &READ_UNITS,
            Technique::SplitStock => &READ_PARTS,
            _ => &READ_ITEM,
        };
        let rows = session.query(statement, &[SqlParam::Text(attempt.buyer), SqlParam::Text(attempt.item)]).await?;
        let row = rows.first().context("no such item")?;
        if !row.is_null(2) {
            let earlier = PeerOrder { id: row.integer(2)?, key: row.text(3)?.into(), created_micros: row.integer(4)? };
            return Ok(Break(SellOutcome::Earlier(earlier)));
        }
        let seen = ItemRead { available: row.integer(0)?, version_or_part: row.integer(1)? };
        Ok(if seen.available < 1 { Break(SellOutcome::SoldOut) } else { Continue(seen) })
    }

    /// Returns whether the order is now stored.
    async fn write(
        &self,
        session: &mut dyn SqlSession,
        attempt: &OrderAttempt<'_>,
        item: &PeerItemState,
        seen: Option<ItemRead>,
    ) -> Result<bool> {
        let (statement, last_param) = match (self.technique, seen) {
            (Technique::Unguarded, Some(seen)) => return transaction(session, attempt, Some(seen.available)).await,
            (Technique::Optimistic, Some(seen)) => (&SELL_IF_UNCHANGED, Some(seen.version_or_part)),
            // These two cannot write before they have read.
            (Technique::Unguarded | Technique::Optimistic, None) => return Ok(false),
            (Technique::ForUpdate, _) => return transaction(session, attempt, None).await,
            (Technique::Conditional, _) => (&SELL, None),
            (Technique::SkipLocked, None) => (&SELL_UNIT, Some(item.next_row.fetch_add(1, Relaxed))),
            (Technique::SkipLocked, Some(_)) => (&SELL_UNIT, Some(1)),
            (Technique::SplitStock, None) => (&SELL_PART, Some(item.next_row.fetch_add(1, Relaxed) % STOCK_PARTS)),
            (Technique::SplitStock, Some(seen)) => (&SELL_PART, Some(seen.version_or_part)),
        };
        let mut params = attempt.row();
        params.extend(last_param.map(SqlParam::Integer));
        Ok(!session.query(statement, &params).await?.is_empty())
    }
}

/// Stores the order and then writes the stock: one less than `unlocked_stock`, or else than the
/// stock read `FOR UPDATE`. The hot row comes last, to be locked for as short a time as possible.
async fn transaction(
    session: &mut dyn SqlSession,
    attempt: &OrderAttempt<'_>,
    unlocked_stock: Option<i64>,
) -> Result<bool> {
    let item = SqlParam::Text(attempt.item);
    session.script("BEGIN").await?;
    let written = async {
        session.query(&INSERT_ORDER, &attempt.row()).await?;
        let available = match unlocked_stock {
            Some(available) => available,
            None => session.query(&LOCK_ITEM, &[item]).await?.first().context("no such item")?.integer(0)?,
        };
        if available >= 1 {
            session.query(&SET_STOCK, &[SqlParam::Integer(available - 1), item]).await?;
        }
        Ok(available >= 1)
    }
    .await;
    session.script(if matches!(written, Ok(true)) { "COMMIT" } else { "ROLLBACK" }).await?;
    written
}

#[async_trait]
impl Seller for SqlSeller {
    async fn sell(&self, attempt: &OrderAttempt<'_>) -> Result<SellOutcome> {
        let item = self.state(attempt.item);
        let _permit = match &item.permits {
            Some(permits) if !item.seen_sold_out.load(Relaxed) => Some(permits.acquire().await?),
            _ => None,
        };
        let mut session = borrow(&self.pool).await?;
        let start = Instant::now();
        let mut seen = None;
        while start.elapsed() < RETRY_TIME_MAX {
            if seen.is_some() || !item.seen_sold_out.load(Relaxed) {
                match self.write(&mut **session, attempt, &item, seen).await {
                    Ok(true) => return Ok(SellOutcome::Placed),
                    Err(error) if !error.is::<SqlConflict>() => return Err(error),
                    _ => {}
                }
            }
            match self.read(&mut **session, attempt).await? {
                Break(outcome) => {
                    if matches!(outcome, SellOutcome::SoldOut) {
                        item.seen_sold_out.store(true, Relaxed);
                    }
                    return Ok(outcome);
                }
                Continue(row) => seen = Some(row),
            }
        }
        bail!("an order still met conflicts after {RETRY_TIME_MAX:?}")
    }
}
