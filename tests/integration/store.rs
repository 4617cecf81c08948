//! The conformance suite: what every adapter must do, guard by guard.

use std::sync::Arc;

use hotrow::domain::*;
use hotrow::instance::IdLease;
use hotrow::queue::OrderIds;
use hotrow::store::{
    COMMIT_WINDOW, Contention, DueHold, InstanceReport, Store, StoreError, Stores, Wanted, create_items,
    declared_tables,
};

use crate::support::{Engine, Shop, on_every_engine};

on_every_engine!(
    each_table_has_the_columns_that_are_declared,
    a_batch_reads_back_as_it_was_decided,
    each_guard_rolls_the_whole_batch_back,
    stock_guards_commute,
    a_failed_batch_does_not_fail_those_coalesced_with_it,
    only_due_holds_are_found,
    worker_numbers_are_never_shared,
);

struct Bench {
    _shop: Shop,
    stores: Arc<Stores>,
    ids: Arc<OrderIds>,
    lease: IdLease,
}

fn name<T: std::str::FromStr<Err = Invalid>>(text: &str) -> T {
    text.parse().unwrap()
}

fn number<T: TryFrom<i64, Error = Invalid>>(number: i64) -> T {
    number.try_into().unwrap()
}

fn buy(buyer: &str, key: &str, quantity: i64) -> Command {
    let reference = Some(name("cart \"7\""));
    Command::Place(Purchase {
        buyer: name(buyer),
        key: name(key),
        quantity: number(quantity),
        reference,
        caller: Caller::Shop,
    })
}

fn change(order: &Order, action: Action) -> Command {
    Command::Change(Change { order: order.id, action, by: None })
}

fn adjust(key: &str, change: StockChange) -> Command {
    Command::Adjust(Adjust { key: name(key), change, reason: Some(name("recount")) })
}

fn revise(price: i64) -> Command {
    Command::Revise(Box::new(Patch {
        price: Some(Some(number(price))),
        title: Some(Some(name("T"))),
        ..Patch::default()
    }))
}

async fn lease_ids(normal: &Store) -> (Arc<OrderIds>, IdLease) {
    let ids = Arc::<OrderIds>::default();
    let lease = IdLease::new(ids.clone());
    lease.renew(normal, &InstanceReport::default()).await.unwrap();
    (ids, lease)
}

impl Bench {
    async fn new(engine: Engine) -> Self {
        let shop = Shop::on(engine).await;
        let stores = shop.stores().await;
        let (ids, lease) = lease_ids(stores.normal()).await;
        Self { _shop: shop, stores, ids, lease }
    }

    fn store(&self) -> &Store {
        self.stores.normal()
    }

    async fn item(&self, id: &str, stock: i64) -> ItemId {
        let hold_seconds = Some(number(60));
        let per_buyer_limit = Some(number(1000));
        let rules = Rules { hold_seconds, per_buyer_limit, currency: Some(name("EUR")), ..Rules::default() };
        let item = NewItem { id: name(id), stock: number(stock), rules, details: Details::default(), store: None };
        create_items(&self.stores, &[item]).await.unwrap();
        name(id)
    }

    async fn read(&self, item: &ItemId, commands: &[Command]) -> Snapshot {
        let mut wanted = Wanted { details: true, ..Wanted::default() };
        for command in commands {
            match command {
                Command::Place(purchase) => wanted.buyers.push((purchase.buyer.clone(), purchase.key.clone())),
                Command::Change(change) => wanted.orders.push(change.order),
                Command::Adjust(_) | Command::Revise(_) => {}
            }
        }
        self.store().read(item, &Arc::new(wanted)).await.unwrap().unwrap()
    }

    async fn plan(&self, item: &ItemId, commands: &[Command]) -> Arc<Batch> {
        let first_id = self.ids.take(commands.len()).unwrap();
        Arc::new(decide(&self.read(item, commands).await, commands.iter(), first_id).batch)
    }

    async fn apply(&self, item: &ItemId, commands: &[Command]) -> Arc<Batch> {
        let batch = self.plan(item, commands).await;
        self.store().commit(&batch, Contention::OtherWriters).await.unwrap();
        batch
    }

    /// Both coalesced and in a transaction of its own, the batch fails and leaves no trace.
    async fn assert_conflict(&self, item: &ItemId, batch: &Arc<Batch>, guard: &str) {
        let rows = async || {
            let orders = self.store().orders().page(batch.item, &Default::default(), OrderId(0), 99).await.unwrap();
            let adjustments = self.store().adjustments().page(batch.item, None).await.unwrap();
            (
                self.read(item, &[]).await.item,
                orders,
                adjustments,
                self.store().ledger().range(batch.item, 0, 99).await.unwrap(),
            )
        };
        let before = rows().await;
        for contention in [Contention::SoleWriter, Contention::RowLocked] {
            assert_eq!(self.store().commit(batch, contention).await, Err(StoreError::Conflict), "{guard}");
            assert_eq!(rows().await, before, "{guard}");
        }
    }
}

async fn each_table_has_the_columns_that_are_declared(engine: Engine) {
    let shop = Shop::on(engine).await;
    shop.stores().await;
    let mut session = shop.normal.session().await;
    for (table, declared) in declared_tables() {
        let mut found = session.column_names(&format!("SELECT * FROM {table}")).await;
        // MySQL derives this last column itself, in place of a partial index.
        found.pop_if(|last| engine == Engine::Mysql && last == "due_at");
        assert_eq!(found, declared, "{table}");
    }
}

async fn a_batch_reads_back_as_it_was_decided(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", INTEGER_MAX - 5).await;
    let revised = bench.apply(&item, &[revise(INTEGER_MAX)]).await;
    let purchases = [buy("ann", "1", 2), buy("ann", "2", 1), buy("bob", "1", 3)];
    let placed = bench.apply(&item, &purchases).await;
    let changes = [change(&placed.placed[2], Action::Confirm { reference: Some(name("paid")) }), buy("cat", "1", 1)];
    let changed = bench.apply(&item, &changes).await;
    let set = StockChange::To { set: number(4), expected: number(INTEGER_MAX - 12) };
    let adjusted = bench.apply(&item, &[adjust("k", set)]).await;

    let mut snapshot = bench.read(&item, &[purchases[0].clone(), changes[0].clone()]).await;
    snapshot.histories.sort_by_key(|order| order.id);
    assert_eq!((&snapshot.histories[..], &snapshot.orders), (&placed.placed[..2], &changed.changed));
    let (written, details) = &**revised.revised.as_ref().unwrap();
    assert_eq!((&snapshot.item.rules, &snapshot.details), (&written.rules, details));
    let Item { counters, version, rules_revision, number, .. } = snapshot.item;
    assert_eq!((counters, version, rules_revision), (Counters { available: 4, reserved: 4, sold: 3 }, 4, 1));
    assert_eq!(
        bench.store().adjustments().by_key(number, &name("k")).await.unwrap().as_ref(),
        adjusted.adjustment.as_deref()
    );
    let entry = |(version, batch): (i64, Arc<Batch>)| Entry {
        version,
        at: batch.now,
        delta: batch.delta,
        events: batch.events.clone(),
    };
    let entries: Vec<_> = (1..).zip([revised, placed, changed, adjusted]).map(entry).collect();
    assert_eq!(bench.store().ledger().range(number, 0, 9).await.unwrap(), entries);
    assert_eq!(bench.store().read(&name("A"), &Wanted::item()).await, Ok(None));
}

async fn each_guard_rolls_the_whole_batch_back(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 20).await;
    let held = bench.apply(&item, &[buy("ann", "1", 1)]).await.placed[0].clone();
    let bystander = || buy("bystander", "1", 1);
    let by = |delta| StockChange::By(number(delta));
    let set = StockChange::To { set: number(50), expected: number(12) };
    // The guard, a batch that is decided first, and a rival that commits first.
    let races = [
        ("stock", vec![bystander(), buy("bob", "1", 15)], buy("cat", "1", 5)),
        ("rules", vec![bystander()], revise(1)),
        ("rules against rules", vec![revise(2)], revise(3)),
        ("a buyer's first slot", vec![bystander(), buy("dan", "1", 1)], buy("dan", "2", 1)),
        ("a buyer's next slot", vec![bystander(), buy("ann", "2", 1)], buy("ann", "3", 1)),
        ("expected stock", vec![adjust("set", set)], buy("eve", "1", 1)),
        (
            "an order's revision",
            vec![change(&held, Action::Cancel), bystander()],
            change(&held, Action::Confirm { reference: None }),
        ),
        ("an adjustment's key", vec![adjust("k", by(1))], adjust("k", by(1))),
        ("the most units", vec![adjust("much", by(INTEGER_MAX - 21))], adjust("more", by(1))),
    ];
    for (guard, commands, rival) in races {
        let stale = bench.plan(&item, &commands).await;
        bench.apply(&item, &[rival]).await;
        bench.assert_conflict(&item, &stale, guard).await;
    }

    let fresh = bench.plan(&item, &[bystander()]).await;
    let ghost = Batch { now: Timestamp(fresh.now.0 - COMMIT_WINDOW.as_micros() as i64), ..Batch::clone(&fresh) };
    bench.assert_conflict(&item, &Arc::new(ghost), "deadline").await;
    let mut role = Role::Active;
    for next in [Role::Frozen, Role::Moved, Role::Incoming, Role::Active] {
        let step = Transition { role, epoch: 0, version: None, to: Placement::new(next, 0, None) };
        assert_eq!(
            bench.store().placements().apply(fresh.item, &Transition { epoch: 1, ..step.clone() }).await,
            Ok(false)
        );
        assert_eq!(
            bench.store().placements().apply(fresh.item, &Transition { version: Some(0), ..step.clone() }).await,
            Ok(false)
        );
        assert_eq!(bench.store().placements().apply(fresh.item, &step).await, Ok(true));
        role = next;
        if next != Role::Active {
            bench.assert_conflict(&item, &bench.plan(&item, &[bystander()]).await, "placement").await;
        }
    }
    let last = bench.apply(&item, &[bystander()]).await;
    bench.assert_conflict(&item, &last, "a replay").await;
}

async fn stock_guards_commute(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 2).await;
    let first = bench.plan(&item, &[buy("ann", "1", 1)]).await;
    let second = bench.plan(&item, &[buy("bob", "1", 1)]).await;
    assert_eq!(bench.store().commit(&second, Contention::OtherWriters).await.unwrap().version, 1);
    assert_eq!(
        bench.store().commit(&first, Contention::RowLocked).await.unwrap().counters,
        Counters { available: 0, reserved: 2, sold: 0 }
    );
}

async fn a_failed_batch_does_not_fail_those_coalesced_with_it(engine: Engine) {
    let bench = Bench::new(engine).await;
    let mut items = vec![];
    for n in 0..30 {
        items.push(bench.item(&format!("item{n}"), 1).await);
    }
    let order = [buy("ann", "1", 1)];
    let batches = futures_util::future::join_all(items.iter().map(|item| bench.plan(item, &order))).await;
    bench.apply(&items[20], &[buy("bob", "1", 1)]).await;
    let results = futures_util::future::join_all(
        batches.iter().map(|batch| bench.store().commit(batch, Contention::OtherWriters)),
    )
    .await;
    for (n, result) in results.into_iter().enumerate() {
        assert_eq!(result.map(|committed| committed.version), if n == 20 { Err(StoreError::Conflict) } else { Ok(1) });
    }
}

async fn only_due_holds_are_found(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 9).await;
    let placed = bench.apply(&item, &["ann", "bob", "cat"].map(|buyer| buy(buyer, "1", 1))).await.placed.clone();
    bench.apply(&item, &[change(&placed[1], Action::Cancel)]).await;
    let due = placed[0].expires_at.unwrap();
    let holds = [0, 2].map(|n| DueHold { expires_at: due, order: placed[n].id, item: Some(item.clone()) });
    assert_eq!(bench.store().orders().due(Timestamp(due.0 - 1), &DueHold::default()).await.unwrap(), []);
    assert_eq!(bench.store().orders().due(due, &DueHold::default()).await.unwrap(), holds);
    assert_eq!(bench.store().orders().due(due, &holds[0]).await.unwrap(), holds[1..]);
}

async fn worker_numbers_are_never_shared(engine: Engine) {
    let bench = Bench::new(engine).await;
    let others = futures_util::future::join_all((0..8).map(|_| lease_ids(bench.store()))).await;
    let worker = |id: OrderId| (id.0 >> 12) % 1024;
    let workers: std::collections::HashSet<_> =
        others.iter().map(|(ids, _)| ids).chain([&bench.ids]).map(|ids| worker(ids.take(1).unwrap())).collect();
    assert_eq!(workers.len(), 9);

    // These run ahead of the clock, as after a step back.
    let last = (0..2000).map(|_| bench.ids.take(4096).unwrap()).max().unwrap();
    bench.lease.release(bench.store()).await.unwrap();
    assert_eq!(bench.ids.take(1), None);
    let (successor, _) = lease_ids(bench.store()).await;
    let next = successor.take(1).unwrap();
    assert!(worker(next) == worker(last) && next.0 > last.0 + 4095);
}
