//! READ: an item and the orders in question, from one snapshot and under no lock.

use std::sync::Arc;

use compact_str::CompactString;

use super::convoy::Convoy;
use super::pool::Database;
use super::rows::ITEM_COLUMNS;
use super::sql::Statement;
use super::value::{Columns, Row};
use super::{Result, Store, StoreError, StoreSettings};
use crate::domain::{Buyer, Details, ItemId, Key, OrderId, Snapshot};

/// A read with more lookups than this is worth a statement of its own.
const CONVOY_LOOKUPS_MAX: usize = 16;

/// What a snapshot is to hold besides the item.
#[derive(Debug, Default)]
pub struct Wanted {
    pub details: bool,
    pub buyers: Vec<(Buyer, Key)>,
    pub orders: Vec<OrderId>,
}

impl Wanted {
    pub fn item() -> Arc<Self> {
        Arc::default()
    }

    pub fn details() -> Arc<Self> {
        Arc::new(Self { details: true, ..Self::default() })
    }

    pub fn orders(orders: Vec<OrderId>) -> Arc<Self> {
        Arc::new(Self { orders, ..Self::default() })
    }
}

type Request = (ItemId, Arc<Wanted>);
/// A row that cannot be decoded fails its own item's read and no other.
type Answer = Result<Option<Snapshot>>;

pub(super) struct Reads(Arc<Convoy<Request, Answer>>);

impl Reads {
    pub fn new(database: &Arc<dyn Database>, settings: &StoreSettings) -> Self {
        let database = database.clone();
        let carry = move |requests: Vec<Request>| {
            let database = database.clone();
            Box::pin(async move { read(&*database, &requests).await }) as _
        };
        Self(Convoy::new(settings, Box::new(carry)))
    }
}

impl Store {
    /// This store's row for the item, whatever its placement.
    pub async fn read(&self, item: &ItemId, wanted: &Arc<Wanted>) -> Result<Option<Snapshot>> {
        self.check_verified()?;
        let request = (item.clone(), wanted.clone());
        let answer = if wanted.buyers.len() + wanted.orders.len() <= CONVOY_LOOKUPS_MAX {
            self.reads.0.ride(request).await
        } else {
            read(&*self.database, &[request]).await.map(|mut answers| answers.swap_remove(0))
        };
        answer.map_err(StoreError::of_a_read)?
    }
}

async fn read(database: &dyn Database, requests: &[Request]) -> Result<Vec<Answer>> {
    let items: Vec<_> = (0..).zip(requests).map(|(request, (item, wanted))| (request, item.as_str(), wanted)).collect();
    let (mut slots, mut orders) = (vec![], vec![]);
    for &(request, item, wanted) in &items {
        for (buyer, key) in &wanted.buyers {
            slots.extend(["", key.as_str()].map(|slot_key| (request, item, buyer.as_str(), slot_key)));
        }
        orders.extend(wanted.orders.iter().map(|order| (request, item, order.0)));
    }
    // In index order, and each only once.
    slots.sort_unstable();
    slots.dedup();
    orders.sort_unstable();
    orders.dedup();

    let params = [
        Columns::of(&items).int(|item| item.0).text(|item| item.1).int(|item| i64::from(item.2.details)).param(),
        Columns::of(&slots).int(|slot| slot.0).text(|slot| slot.1).text(|slot| slot.2).text(|slot| slot.3).param(),
        Columns::of(&orders).int(|order| order.0).text(|order| order.1).int(|order| order.2).param(),
    ];
    let mut parts: Vec<Vec<(CompactString, Row)>> = requests.iter().map(|_| vec![]).collect();
    for mut row in database.run(Statement::Read, &params).await?.rows {
        let request = row.get::<i64>()? as usize;
        parts[request].push((row.get()?, row));
    }
    Ok(parts.into_iter().map(assemble).collect())
}

fn assemble(mut rows: Vec<(CompactString, Row)>) -> Answer {
    let Some(position) = rows.iter().position(|(part, _)| part == "item") else { return Ok(None) };
    let (_, mut row) = rows.swap_remove(position);
    let now = row.get()?;
    let mut snapshot = Snapshot::of(row.get()?, now);
    snapshot.details = Details { title: row.get()?, description: row.get()? };
    for (part, mut row) in rows {
        let order = Arc::new(row.skip(1 + ITEM_COLUMNS + 2).get()?);
        if part == "history" { &mut snapshot.histories } else { &mut snapshot.orders }.push(order);
    }
    Ok(Some(snapshot))
}
