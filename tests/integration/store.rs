//! The conformance suite: what every adapter must do, guard by guard.

use std::sync::Arc;

use hotrow::domain::*;
use hotrow::instance::IdLease;
use hotrow::queue::OrderIds;
use hotrow::store::{
    Auditor, COMMIT_WINDOW, CommitOptions, Committed, Contention, DueHold, DueHoldQuery, HoldPosition, InstanceReport,
    Store, StoreError, Stores, Wanted, create_items, declared_tables,
};

use crate::support::{Engine, Shop, eventually, on_every_engine};

on_every_engine!(
    each_table_has_the_columns_that_are_declared,
    a_batch_reads_back_as_it_was_decided,
    each_guard_rolls_the_whole_batch_back,
    stock_guards_commute,
    a_variants_guards_roll_the_whole_batch_back,
    a_limit_is_guarded_and_commutes_until_it_is_reached,
    colliding_hashes_give_no_wrong_answer,
    only_a_true_repeat_is_skipped,
    a_follower_commits_only_after_its_leader,
    a_failed_batch_does_not_fail_those_coalesced_with_it,
    only_due_holds_are_found,
    worker_numbers_are_never_shared,
);

struct Bench {
    shop: Shop,
    stores: Arc<Stores>,
    ids: Arc<OrderIds>,
    lease: IdLease,
    hasher: SlotHasher,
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
        lines: vec![],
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
    Command::Adjust(Adjust { key: name(key), variant: None, change, reason: Some(name("recount")) })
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
        Self { shop, hasher: stores.hasher().clone(), stores, ids, lease }
    }

    fn store(&self) -> &Store {
        self.stores.normal()
    }

    async fn item(&self, id: &str, stock: i64) -> ItemId {
        let hold_seconds = Some(number(60));
        let per_buyer_limit = Some(number(1000));
        let rules = Rules { hold_seconds, per_buyer_limit, currency: Some(name("EUR")), ..Rules::default() };
        let item = NewItem {
            id: name(id),
            stock: Some(number(stock)),
            variants: vec![],
            rules,
            details: Details::default(),
            store: None,
        };
        create_items(&self.stores, &[item]).await.unwrap();
        name(id)
    }

    async fn read(&self, item: &ItemId, commands: &[Command]) -> Snapshot {
        let mut wanted = Wanted { details: true, ..Wanted::default() };
        for command in commands {
            match command {
                Command::Place(purchase) => wanted.slots.push(self.hasher.key_range(&purchase.buyer, &purchase.key)),
                Command::Change(change) => wanted.orders.push(change.order),
                Command::Adjust(_) | Command::Revise(_) | Command::EditVariant(_) => {}
            }
        }
        self.store().read(item, &Arc::new(wanted)).await.unwrap().unwrap()
    }

    async fn plan(&self, item: &ItemId, commands: &[Command]) -> Arc<Batch> {
        let first_id = self.ids.take(commands.len()).unwrap();
        Arc::new(decide(&self.read(item, commands).await, commands.iter(), first_id, &self.hasher).batch)
    }

    async fn apply(&self, item: &ItemId, commands: &[Command]) -> Arc<Batch> {
        let batch = self.plan(item, commands).await;
        self.store().commit(&batch, &Contention::OtherWriters.into()).await.unwrap();
        batch
    }

    /// Both coalesced and in a transaction of its own, the batch fails and leaves no trace.
    async fn assert_conflict(&self, item: &ItemId, batch: &Arc<Batch>, guard: &str) {
        let rows = async || {
            let orders = self.store().orders().page(batch.item, OrderId(0), 99).await.unwrap();
            let adjustments = self.store().adjustments().page(batch.item, None).await.unwrap();
            (
                self.read(item, &[]).await.item,
                self.store().standings().page(batch.item, None).await.unwrap(),
                orders,
                adjustments,
                self.store().ledger().range(batch.item, 0, 99).await.unwrap(),
            )
        };
        let before = rows().await;
        for contention in [Contention::SoleWriter, Contention::RowLocked] {
            assert_eq!(self.store().commit(batch, &contention.into()).await, Err(StoreError::Conflict), "{guard}");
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

    let mut snapshot = bench.read(&item, &[purchases[1].clone(), changes[0].clone()]).await;
    snapshot.in_slots.sort_by_key(|order| order.id);
    assert_eq!(snapshot.standings, [Standing { buyer: name("ann"), held: 1, returned: 0 }]);
    assert_eq!((&snapshot.in_slots[..], &snapshot.orders), (&placed.placed[..2], &changed.changed));
    let (written, details) = &**revised.revised.as_ref().unwrap();
    assert_eq!((&snapshot.item.rules, &snapshot.details), (&written.rules, details));
    let Item { counters, version, rules_revision, number, .. } = snapshot.item;
    assert_eq!((counters, version, rules_revision), (Counters { available: 4, reserved: 4, sold: 3 }, 4, 2));
    assert_eq!(
        bench.store().adjustments().by_key(number, &[&name("K"), &name("k"), &name("k ")]).await.unwrap(),
        [None, Some(adjusted.adjustments[0].as_ref().clone()), None]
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
        ("a key's slot", vec![bystander(), buy("ann", "2", 1)], buy("ann", "2", 1)),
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

async fn a_variants_guards_roll_the_whole_batch_back(engine: Engine) {
    let bench = Bench::new(engine).await;
    let variant = |id: &str| NewVariant { id: name(id), stock: Some(number(5)), title: None, price: None };
    let item = NewItem {
        id: name("a"),
        stock: Some(number(99)),
        variants: vec![variant("S"), variant("M")],
        rules: Rules::default(),
        details: Details::default(),
        store: None,
    };
    let item = create_items(&bench.stores, &[item]).await.unwrap().remove(0).id;
    let buy_size = |buyer: &str, size: &str, quantity: i64| {
        let Command::Place(purchase) = buy(buyer, "1", quantity) else { unreachable!() };
        Command::Place(Purchase {
            lines: vec![VariantUnits { variant: name(size), quantity: number(quantity) }],
            ..purchase
        })
    };
    let change = StockChange::To { set: number(9), expected: number(5) };
    let set = Command::Adjust(Adjust { key: name("set"), variant: Some(name("M")), change, reason: None });
    let reprice = VariantEdit::Revise { id: name("M"), title: None, price: Some(Some(number(7))) };
    let races = [
        ("its stock", vec![buy_size("bystander", "M", 1), buy_size("ann", "S", 3)], buy_size("bob", "S", 3)),
        ("its expected stock", vec![set], buy_size("cat", "M", 1)),
        ("its price", vec![buy_size("dan", "M", 1)], Command::EditVariant(Box::new(reprice))),
    ];
    for (guard, commands, rival) in races {
        let stale = bench.plan(&item, &commands).await;
        bench.apply(&item, &[rival]).await;
        bench.assert_conflict(&item, &stale, guard).await;
    }
}

async fn stock_guards_commute(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 2).await;
    let first = bench.plan(&item, &[buy("ann", "1", 1)]).await;
    let second = bench.plan(&item, &[buy("bob", "1", 1)]).await;
    assert_eq!(bench.store().commit(&second, &Contention::OtherWriters.into()).await.unwrap().version, 1);
    assert_eq!(
        bench.store().commit(&first, &Contention::RowLocked.into()).await.unwrap().counters,
        Counters { available: 0, reserved: 2, sold: 0 }
    );
}

async fn a_limit_is_guarded_and_commutes_until_it_is_reached(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 9000).await;
    bench.apply(&item, &[buy("ann", "first", 400)]).await;
    let mut batches = vec![];
    for key in ["1", "2", "3", "4"] {
        batches.push(bench.plan(&item, &[buy("ann", key, 200)]).await);
    }
    for batch in &batches[..3] {
        bench.store().commit(batch, &Contention::OtherWriters.into()).await.unwrap();
    }
    bench.assert_conflict(&item, &batches[3], "the limit").await;
    bench.apply(&item, &[change(&batches[0].placed[0], Action::Cancel)]).await;
    bench.apply(&item, &[buy("ann", "4", 200)]).await;
    let standings = bench.store().standings().page(batches[0].item, None).await.unwrap();
    assert_eq!(standings, [Standing { buyer: name("ann"), held: 600, returned: 1 }]);
}

/// Forty buyers share sixteen hashes, and so do their keys.
async fn colliding_hashes_give_no_wrong_answer(engine: Engine) {
    let mut bench = Bench::new(engine).await;
    bench.hasher = bench.hasher.cut_to(4);
    let item = bench.item("a", 1_000_000).await;
    let with_key = |key: &str| (0..40).map(|buyer| buy(&buyer.to_string(), key, 100)).collect::<Vec<_>>();
    let mut orders = vec![];
    for key in 0..10 {
        for some in with_key(&key.to_string()).chunks(15) {
            orders.extend(bench.apply(&item, some).await.placed.clone());
        }
    }
    assert_eq!(orders.len(), 400);

    let verdict = async |command: Command| {
        let commands = [command];
        decide(&bench.read(&item, &commands).await, commands.iter(), OrderId(0), &bench.hasher).verdicts.remove(0)
    };
    for order in orders {
        let replay = verdict(buy(order.buyer.as_str(), order.key.as_str(), 100)).await;
        assert_eq!(replay, Verdict::Replayed(Outcome::Order(order)));
    }
    for one_more in with_key("more") {
        assert_eq!(
            verdict(one_more).await,
            Verdict::Refused(Refusal::LimitReached { limit: number(1000), held: 1000 })
        );
    }
}

/// Enough new buyers for a commit of their own.
fn crowd(prefix: &str) -> Vec<Command> {
    (0..20).map(|n| buy(&format!("{prefix}{n}"), "1", 2)).collect()
}

async fn only_a_true_repeat_is_skipped(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 1000).await;
    let skipping = CommitOptions { skips_repeats: true, ..Contention::OtherWriters.into() };
    let race = async |ours: Vec<Command>, theirs: &[Command]| {
        let batch = bench.plan(&item, &ours).await;
        bench.apply(&item, theirs).await;
        (bench.store().commit(&batch, &skipping).await, batch)
    };

    let (committed, batch) = race(crowd("a"), &[buy("a0", "1", 2), buy("a7", "1", 2)]).await;
    let Committed { version, counters, repeats, .. } = committed.unwrap();
    let mut repeats = repeats.unwrap();
    repeats.sort();
    assert_eq!(repeats, [batch.placed[0].id, batch.placed[7].id]);
    assert_eq!(counters, Counters { available: 960, reserved: 40, sold: 0 });
    let entry = bench.store().ledger().range(batch.item, version - 1, version).await.unwrap().remove(0);
    assert_eq!((entry.event_count(), entry.delta.reserved), (18, 36));

    let later = |key| [crowd("d"), vec![buy("a1", key, 2)]].concat();
    for (what, ours, theirs) in [
        ("another key", crowd("b"), vec![buy("b3", "2", 2)]),
        ("another quantity", crowd("c"), vec![buy("c3", "1", 1)]),
        ("a later order", later("2"), vec![buy("a1", "2", 2)]),
        ("nothing but repeats", crowd("e"), crowd("e")),
    ] {
        assert_eq!(race(ours, &theirs).await.0, Err(StoreError::Conflict), "{what}");
    }
    let mut auditor = Auditor::new(&bench.stores, |_| ());
    assert_eq!((auditor.check_item(&item).await, auditor.findings), (Ok(true), vec![]));
}

async fn a_follower_commits_only_after_its_leader(engine: Engine) {
    let bench = Bench::new(engine).await;
    let item = bench.item("a", 1000).await;
    let leader = bench.plan(&item, &crowd("a")).await;
    let follower = bench.plan(&item, &crowd("b")).await;
    let leading = Contention::SoleWriter.into();
    let following = CommitOptions { follows: leader.new_ids(), ..Contention::SoleWriter.into() };
    assert_eq!(bench.store().commit(&follower, &following).await, Err(StoreError::Conflict));
    if engine == Engine::Sqlite {
        bench.store().commit(&leader, &leading).await.unwrap();
        return assert_eq!(bench.store().commit(&follower, &following).await.unwrap().version, 2);
    }

    // The leader waits for the hot row, and the follower for the leader. A slow machine can outlast
    // their patience, and then both start again.
    let waiters = match engine {
        Engine::Postgres => {
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = current_schema() AND wait_event_type = 'Lock'"
        }
        _ => {
            "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND (info LIKE '%hotrow_items i FORCE%' OR info LIKE '%) leader%') AND id <> CONNECTION_ID()"
        }
    };
    let await_waiters =
        async |count| eventually("a commit waits", async || bench.shop.normal.number(waiters).await >= count).await;
    for attempt in 0..10 {
        let leader = bench.plan(&item, &crowd(&format!("c{attempt}-"))).await;
        let follower = bench.plan(&item, &crowd(&format!("d{attempt}-"))).await;
        let following = CommitOptions { follows: leader.new_ids(), ..Contention::SoleWriter.into() };
        let mut blocker = bench.shop.normal.lock_items("a").await;
        let mut led = std::pin::pin!(bench.store().commit(&leader, &leading));
        let mut followed = std::pin::pin!(async {
            await_waiters(1).await;
            bench.store().commit(&follower, &following).await
        });
        tokio::select! {
            _ = &mut led => continue,
            early = &mut followed => assert_eq!(early, Err(StoreError::Locked)),
            () = await_waiters(2) => {
                blocker.run("ROLLBACK").await;
                if let (Ok(first), Ok(second)) = tokio::join!(led, followed) {
                    return assert_eq!(second.version, first.version + 1);
                }
            }
        }
    }
    panic!("the follower never waited for its leader");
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
    let options = Contention::OtherWriters.into();
    let results =
        futures_util::future::join_all(batches.iter().map(|batch| bench.store().commit(batch, &options))).await;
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
    let number = bench.store().read(&item, &Wanted::item()).await.unwrap().unwrap().item.number;
    let other = ItemNumber(number.0 / 10);
    let holds =
        [0, 2].map(|n| DueHold { position: HoldPosition { expires_at: due, order: placed[n].id }, item: number });
    let after = HoldPosition { expires_at: Timestamp(0), order: OrderId(0) };
    let all = DueHoldQuery { after, through: due, only: None, except: vec![], limit: 9 };
    let cases = [
        (all.clone(), &holds[..]),
        (DueHoldQuery { through: Timestamp(due.0 - 1), ..all.clone() }, &[]),
        (DueHoldQuery { after: holds[0].position, ..all.clone() }, &holds[1..]),
        (DueHoldQuery { limit: 1, ..all.clone() }, &holds[..1]),
        (DueHoldQuery { only: Some(number), ..all.clone() }, &holds),
        (DueHoldQuery { only: Some(other), ..all.clone() }, &[]),
        (DueHoldQuery { except: vec![other], ..all.clone() }, &holds),
        (DueHoldQuery { except: vec![other, number], ..all.clone() }, &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(bench.store().holds().due(&query).await.unwrap().holds, expected, "{query:?}");
    }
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
