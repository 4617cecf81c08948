//! READ: an item and the orders in question, from one snapshot and under no lock.

use std::sync::Arc;

use compact_str::CompactString;

use crate::domain::{Details, Item, ItemId, ItemKind, Order, OrderId, Slot, Snapshot, Standing, Timestamp, Variant};
use crate::store::coalesce::{Coalescer, GroupStatement};
use crate::store::driver::{NestedTable, Param, PoolShare, Row, SqlRunner, Statement};
use crate::store::rows::{self, Stored, TableBuilder, columns};
use crate::store::{Result, StoreError, StoreSettings};

/// A read with more lookups than this is worth a statement of its own.
const COALESCED_LOOKUPS_MAX: usize = 16;

/// What a snapshot is to hold besides the item.
#[derive(Debug, Default)]
pub struct Wanted {
    /// A lane's reads never wait for those of other readers.
    pub is_for_sale: bool,
    pub details: bool,
    /// Ranges of keys. Each brings its buyer's first range and standing too.
    pub slots: Vec<Slot>,
    pub orders: Vec<OrderId>,
}

impl Wanted {
    pub fn item() -> Arc<Self> {
        Arc::default()
    }

    pub fn item_for_sale() -> Arc<Self> {
        Arc::new(Self { is_for_sale: true, ..Self::default() })
    }

    pub fn details() -> Arc<Self> {
        Arc::new(Self { details: true, ..Self::default() })
    }

    pub fn orders(orders: Vec<OrderId>) -> Arc<Self> {
        Arc::new(Self { orders, ..Self::default() })
    }
}

pub struct SnapshotReader {
    for_sale: Arc<Coalescer<SharedRead>>,
    for_readers: Arc<Coalescer<SharedRead>>,
    for_lists: SharedRead,
}

impl SnapshotReader {
    pub(in crate::store) fn new(database: &Arc<dyn SqlRunner>, lists: &PoolShare, settings: &StoreSettings) -> Self {
        let on_share = |parts| Coalescer::new(SharedRead(PoolShare::new(database, settings, parts)), settings);
        Self { for_sale: on_share(1), for_readers: on_share(8), for_lists: SharedRead(lists.clone()) }
    }

    pub async fn read(&self, item: &ItemId, wanted: &Arc<Wanted>) -> Result<Option<Snapshot>> {
        let request = (item.clone(), wanted.clone());
        let answer = if wanted.slots.len() + wanted.orders.len() <= COALESCED_LOOKUPS_MAX {
            let coalescer = if wanted.is_for_sale { &self.for_sale } else { &self.for_readers };
            coalescer.submit(request).await
        } else {
            let statement = if wanted.is_for_sale { &self.for_sale.statement } else { &self.for_lists };
            statement.run(&[request]).await.map(|mut answers| answers.swap_remove(0))
        };
        answer.map_err(StoreError::of_a_read)?
    }
}

struct SharedRead(PoolShare);

impl GroupStatement for SharedRead {
    type Request = (ItemId, Arc<Wanted>);
    /// A row that cannot be decoded fails its own item's read and no other.
    type Answer = Result<Option<Snapshot>>;

    async fn run(&self, requests: &[Self::Request]) -> Result<Vec<Self::Answer>> {
        let lookups = ReadLookups::of(requests);
        let reply = self.0.run(Statement::Read, &lookups.params()).await?;
        let mut rows_by_request: Vec<Vec<Row>> = requests.iter().map(|_| vec![]).collect();
        for mut row in reply.rows {
            let request = i64::decode(&mut row)? as usize;
            rows_by_request[request - 1].push(row);
        }
        Ok(rows_by_request.into_iter().map(assemble).collect())
    }
}

/// The statement's three tables. Each row starts with its request's position, from 1, and its item.
#[derive(Default)]
struct ReadLookups<'a> {
    items: Vec<(i64, &'a ItemId, bool)>,
    slots: LookupTable<'a, Slot>,
    orders: LookupTable<'a, OrderId>,
}

impl<'a> ReadLookups<'a> {
    fn of(requests: &'a [(ItemId, Arc<Wanted>)]) -> Self {
        let mut lookups = Self::default();
        for (request, (item, wanted)) in (1..).zip(requests) {
            lookups.items.push((request, item, wanted.details));
            lookups.slots.add(request, item, &wanted.slots);
            lookups.orders.add(request, item, &wanted.orders);
        }
        lookups
    }

    fn params(&self) -> [Param<'_>; 3] {
        let items = TableBuilder::of(&self.items)
            .with(|(request, _, _)| request)
            .with(|(_, item, _)| *item)
            .with(|(_, _, details)| details);
        [items.param(), self.slots.param(), self.orders.param()]
    }
}

/// The requests that look something up, each with its keys.
struct LookupTable<'a, Key> {
    requests: Vec<(i64, &'a ItemId)>,
    keys: Vec<Key>,
    sizes: Vec<usize>,
}

impl<Key> Default for LookupTable<'_, Key> {
    fn default() -> Self {
        Self { requests: vec![], keys: vec![], sizes: vec![] }
    }
}

impl<'a, Key: Stored + Ord + Copy> LookupTable<'a, Key> {
    fn add(&mut self, request: i64, item: &'a ItemId, keys: &[Key]) {
        if keys.is_empty() {
            return;
        }
        // In index order, and each only once.
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        keys.dedup();
        self.requests.push((request, item));
        self.sizes.push(keys.len());
        self.keys.extend(keys);
    }

    fn param(&self) -> Param<'_> {
        let outer = TableBuilder::of(&self.requests).with(|(request, _)| request).with(|(_, item)| *item).table();
        let inner = TableBuilder::of(&self.keys).with(|key| key).table();
        Param::Nested(NestedTable { outer, inner, sizes: self.sizes.clone() })
    }
}

/// The columns that are set in an item's own row of the result, and NULL in the rows of its orders.
struct ItemPart {
    now: Timestamp,
    item: Item,
    variants: Vec<Variant>,
    details: Details,
}

columns!(ItemPart { now, item, variants, details });

/// The columns that are set beside a first order whose buyer has later ones.
struct StandingPart {
    held: i64,
    returned: i64,
}

columns!(StandingPart { held, returned });

fn assemble(rows: Vec<Row>) -> Result<Option<Snapshot>> {
    let mut item_part = None;
    let mut in_slots = vec![];
    let mut standings = vec![];
    let mut orders = vec![];
    for mut row in rows {
        let part = CompactString::decode(&mut row)?;
        if let Some(found) = Option::<ItemPart>::decode(&mut row)? {
            item_part = Some(found);
            continue;
        }
        let standing = Option::<StandingPart>::decode(&mut row)?;
        let order: Order = rows::of_an_item(&mut row)?;
        if let Some(StandingPart { held, returned }) = standing {
            standings.push(Standing { buyer: order.buyer.clone(), held, returned });
        }
        let list = if part == "slot" { &mut in_slots } else { &mut orders };
        list.push(Arc::new(order));
    }
    // Each of a buyer's keys has brought their standing.
    standings.sort_unstable_by(|a, b| a.buyer.cmp(&b.buyer));
    standings.dedup();
    let Some(ItemPart { now, item, mut variants, details }) = item_part else { return Ok(None) };
    variants.sort_unstable_by_key(|variant| variant.number);
    let item = Item { variants, ..item };
    check_variants(&item, &orders)?;
    Ok(Some(Snapshot { details, in_slots, standings, orders, ..Snapshot::of(item, now) }))
}

/// `decide` relies on this.
fn check_variants(item: &Item, orders: &[Arc<Order>]) -> Result<()> {
    let has_no_gap = item.variants.iter().map(|variant| variant.number).eq(0..item.variants.len());
    let fit_the_kind = item.variants.is_empty() == (item.kind == ItemKind::Plain);
    let mut lines = orders.iter().flat_map(|order| &order.lines);
    if !has_no_gap || !fit_the_kind || lines.any(|line| item.variant(&line.variant).is_none()) {
        return Err(StoreError::Corrupt("a variant of the item has no row".into()));
    }
    Ok(())
}
