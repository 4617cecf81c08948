//! The peers that keep everything in the SQL database.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::{Attempt, PerItem, Record, Seller, Verdict};
use crate::database::statements::{INSERT_ORDER, LOCK_ITEM, LOOK, LOOK_AT_UNITS, SELL, SELL_UNIT, SET_STOCK};
use crate::database::{Conflict, Param, Pool, Session, borrow};

const RETRY_TIME_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Technique {
    Unguarded,
    ForUpdate,
    Optimistic,
    Conditional,
    SkipLocked,
}

pub struct SqlSeller {
    technique: Technique,
    pool: Pool,
    /// How many of one item's orders may hold a connection, if that is limited.
    permits: Option<usize>,
    items: PerItem<ItemState>,
}

struct ItemState {
    turns: Option<Semaphore>,
    /// Once set, requests read before they write, so that the storm after a sale takes no lock.
    seen_sold_out: AtomicBool,
    /// Spreads the `SKIP LOCKED` searches, which would all start at the same dead rows.
    next_unit: AtomicI64,
}

/// The item's row, as read without a lock.
#[derive(Clone, Copy)]
struct Seen {
    available: i64,
    version: i64,
}

impl SqlSeller {
    pub fn new(technique: Technique, pool: Pool, permits: Option<usize>) -> Self {
        Self { technique, pool, permits, items: PerItem::new() }
    }

    fn state(&self, item: &str) -> std::sync::Arc<ItemState> {
        let turns = || self.permits.map(Semaphore::new);
        self.items.get(item, || ItemState { turns: turns(), seen_sold_out: false.into(), next_unit: 1.into() })
    }

    pub fn has_seen_sold_out(&self, item: &str) -> bool {
        self.state(item).seen_sold_out.load(Relaxed)
    }

    /// Returns the verdict, if a read is enough to reach it.
    async fn look(&self, session: &mut dyn Session, attempt: &Attempt<'_>) -> Result<ControlFlow<Verdict, Seen>> {
        let statement = if self.technique == Technique::SkipLocked { &LOOK_AT_UNITS } else { &LOOK };
        let rows = session.query(statement, &[Param::Text(attempt.buyer), Param::Text(attempt.item)]).await?;
        let row = rows.first().context("no such item")?;
        if !row.is_null(2) {
            let earlier = Record { id: row.integer(2)?, key: row.text(3)?.into(), created_micros: row.integer(4)? };
            return Ok(Break(Verdict::Earlier(earlier)));
        }
        let seen = Seen { available: row.integer(0)?, version: row.integer(1)? };
        Ok(if seen.available < 1 { Break(Verdict::SoldOut) } else { Continue(seen) })
    }

    /// Returns whether the order is now stored.
    async fn write(
        &self,
        session: &mut dyn Session,
        attempt: &Attempt<'_>,
        item: &ItemState,
        seen: Option<Seen>,
    ) -> Result<bool> {
        let (statement, last) = match (self.technique, seen) {
            (Technique::Unguarded, Some(seen)) => return transaction(session, attempt, Some(seen.available)).await,
            (Technique::Optimistic, Some(seen)) => (&SELL, Param::Integer(seen.version)),
            // These two cannot write before they have read.
            (Technique::Unguarded | Technique::Optimistic, None) => return Ok(false),
            (Technique::ForUpdate, _) => return transaction(session, attempt, None).await,
            (Technique::Conditional, _) => (&SELL, Param::Null),
            (Technique::SkipLocked, None) => (&SELL_UNIT, Param::Integer(item.next_unit.fetch_add(1, Relaxed))),
            (Technique::SkipLocked, Some(_)) => (&SELL_UNIT, Param::Integer(1)),
        };
        let mut params = attempt.row();
        params.push(last);
        Ok(!session.query(statement, &params).await?.is_empty())
    }
}

/// Stores the order and then writes the stock: one less than `unlocked_stock`, or else than the
/// stock read `FOR UPDATE`. The hot row comes last, to be locked for as short a time as possible.
async fn transaction(session: &mut dyn Session, attempt: &Attempt<'_>, unlocked_stock: Option<i64>) -> Result<bool> {
    let item = Param::Text(attempt.item);
    session.script("BEGIN").await?;
    let written = async {
        session.query(&INSERT_ORDER, &attempt.row()).await?;
        let available = match unlocked_stock {
            Some(available) => available,
            None => session.query(&LOCK_ITEM, &[item]).await?.first().context("no such item")?.integer(0)?,
        };
        if available >= 1 {
            session.query(&SET_STOCK, &[Param::Integer(available - 1), item]).await?;
        }
        Ok(available >= 1)
    }
    .await;
    session.script(if matches!(written, Ok(true)) { "COMMIT" } else { "ROLLBACK" }).await?;
    written
}

#[async_trait]
impl Seller for SqlSeller {
    async fn sell(&self, attempt: &Attempt<'_>) -> Result<Verdict> {
        let item = self.state(attempt.item);
        let _turn = match &item.turns {
            Some(turns) if !item.seen_sold_out.load(Relaxed) => Some(turns.acquire().await?),
            _ => None,
        };
        let mut session = borrow(&self.pool).await?;
        let (start, mut seen) = (Instant::now(), None);
        while start.elapsed() < RETRY_TIME_MAX {
            if seen.is_some() || !item.seen_sold_out.load(Relaxed) {
                match self.write(&mut **session, attempt, &item, seen).await {
                    Ok(true) => return Ok(Verdict::Placed),
                    Err(error) if !error.is::<Conflict>() => return Err(error),
                    _ => {}
                }
            }
            match self.look(&mut **session, attempt).await? {
                Break(verdict) => {
                    item.seen_sold_out.fetch_or(matches!(verdict, Verdict::SoldOut), Relaxed);
                    return Ok(verdict);
                }
                Continue(row) => seen = Some(row),
            }
        }
        bail!("an order still met conflicts after {RETRY_TIME_MAX:?}")
    }
}
