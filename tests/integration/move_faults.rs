//! Moves between real databases under load, disturbed at every step. After each, every acknowledged
//! order exists exactly once, and the item has sold again with no help.

use std::sync::Arc;
use std::time::Duration;

use hotrow::domain::moves::{Goal, Step};
use hotrow::migrator::{MoveError, MoveStatus, Mover};
use hotrow::store::{Auditor, Stores};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{BackgroundSale, Engine, Instance, LinkState, Proxy, Shop, on_engines};

// The hot store's engine varies, and every move is made in both directions.
on_engines!(mysql Mysql; [
    a_migrator_dies_at_every_step,
    a_migrator_wakes_at_every_step_after_the_world_has_moved_on,
    a_move_is_aborted_at_every_step,
    each_store_is_cut_off_at_every_step,
    migrators_race,
    a_store_stays_cut_off_past_the_lease,
    a_tail_that_arrives_damaged_is_never_handed_over,
    a_sale_that_outruns_the_copy_is_slowed,
]);

const STEPS: [&str; 7] = ["Claim", "Prepare", "Follow", "Freeze", "Tail", "HandOver", "Purge"];

struct ProxiedSale {
    shop: Shop,
    stores: Arc<Stores>,
    proxies: [Proxy; 2],
    instances: [Instance; 2],
}

impl ProxiedSale {
    async fn open(engine: Engine) -> Self {
        let shop = Shop::across(Engine::Postgres, engine).await;
        let proxies = [Proxy::to(&shop.normal.url).await, Proxy::to(&shop.hot.url).await];
        shop.configure_urls(&proxies[0].url, &proxies[1].url, "[queue]\nrequest_timeout = '30s'");
        Self { stores: shop.stores().await, instances: [shop.start().await, shop.start().await], proxies, shop }
    }

    /// Each case has an item of its own, so that its moves stay small.
    async fn sell(&self, item: &str) -> BackgroundSale {
        self.instances[0].create(json!({"id": item, "stock": 1_000_000, "hold_seconds": 3600})).await;
        let traffic = BackgroundSale::start(item, &[&self.instances[0], &self.instances[1]]);
        traffic.await_sales().await;
        traffic
    }

    fn mover(&self, item: &str, to: Option<&str>) -> Mover {
        let goal = to.map_or(Goal::Abort, |store| Goal::MoveTo(store.parse().unwrap()));
        Mover::new(self.stores.clone(), item.parse().unwrap(), goal, None)
    }

    async fn run(&self, item: &str, to: Option<&str>) -> String {
        finish(&mut self.mover(item, to)).await.unwrap()
    }

    /// A migrator that has planned the named step and not yet taken it.
    async fn stop_before(&self, item: &str, to: &str, name: &str) -> (Mover, Step) {
        let mut mover = self.mover(item, Some(to));
        let mut frozen = false;
        loop {
            let step = mover.plan().await.unwrap();
            let text = format!("{step:?}");
            let is = |name: &str| text.starts_with(name) || text.contains(&format!("turn: {name}"));
            if is(name) || (name == "Tail" && frozen) {
                return (mover, step);
            }
            frozen = is("Freeze");
            assert_eq!(mover.take(step).await, Ok(None), "the move ended before {name}");
        }
    }

    async fn check(&self, item: &str, traffic: BackgroundSale) -> Vec<String> {
        let failures = traffic.finish(&self.instances[1]).await;
        let mut auditor = Auditor::new(&self.stores, |_| ());
        let (_, findings) = hotrow::migrator::verify(&self.stores, &mut auditor, &item.parse().unwrap()).await.unwrap();
        assert_eq!(findings, [""; 0], "{item}");
        failures
    }

    async fn assert_tidy(&self) {
        assert!(MoveStatus::all(&self.stores).await.unwrap().is_empty());
        for database in [&self.shop.normal, &self.shop.hot] {
            for table in ["orders", "ledger", "adjustments"] {
                let left = format!(
                    "SELECT count(*) FROM hotrow_{table} JOIN hotrow_items ON number = item WHERE placement <> 'active'"
                );
                assert_eq!(database.number(&left).await, 0, "{table}");
            }
        }
    }
}

async fn finish(mover: &mut Mover) -> Result<String, MoveError> {
    mover.run(&CancellationToken::new(), |_| ()).await.map(|owner| owner.to_string())
}

async fn a_migrator_dies_at_every_step(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    for name in STEPS.into_iter().chain(["Activate"]) {
        let traffic = sale.sell(name).await;
        for to in ["hot", "normal"] {
            let (_, step) = sale.stop_before(name, to, if name == "Activate" { "HandOver" } else { name }).await;
            // A live migrator activates at once, so this one's hand-over is sent for it.
            if let (Step::Turn { store, transition, .. }, "Activate") = (step, name) {
                let store = sale.stores.named(&store).unwrap();
                let row = store.read(&name.parse().unwrap(), &Default::default()).await.unwrap().unwrap();
                store.placements().apply(row.item.number, &transition).await.unwrap();
            }
            traffic.await_sales().await;
            assert_eq!(sale.run(name, Some(to)).await, to);
        }
        assert_eq!(sale.check(name, traffic).await, [""; 0], "{name}");
    }
    sale.assert_tidy().await;
}

async fn a_migrator_wakes_at_every_step_after_the_world_has_moved_on(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    for name in STEPS {
        let traffic = sale.sell(name).await;
        // It sleeps through a thaw, more sales and another migrator's freeze.
        let (mut sleeper, step) = sale.stop_before(name, "hot", name).await;
        traffic.await_sales().await;
        let _other = if name == "Purge" { None } else { Some(sale.stop_before(name, "hot", "Tail").await) };
        sleeper.take(step).await.unwrap();
        assert_eq!(finish(&mut sleeper).await.unwrap(), "hot");

        // It sleeps through its own move and the move back.
        let (mut sleeper, step) = sale.stop_before(name, "normal", name).await;
        for to in ["normal", "hot"] {
            sale.run(name, Some(to)).await;
        }
        drop(sleeper.take(step).await);
        traffic.await_sales().await;
        assert_eq!(sale.run(name, None).await, "hot");
        assert_eq!(sale.check(name, traffic).await, [""; 0], "{name}");
    }
    sale.assert_tidy().await;
}

async fn a_move_is_aborted_at_every_step(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    for name in &STEPS[1..] {
        let traffic = sale.sell(name).await;
        let (mut mover, step) = sale.stop_before(name, "hot", name).await;
        let owner = if *name == "Purge" { "hot" } else { "normal" };
        assert_eq!(sale.run(name, None).await, owner);
        drop(mover.take(step).await);
        assert_eq!(
            finish(&mut mover).await,
            if *name == "Purge" { Ok("hot".into()) } else { Err(MoveError::Revoked) },
            "{name}"
        );
        assert_eq!(sale.run(name, None).await, owner);
        assert_eq!(sale.check(name, traffic).await, [""; 0], "{name}");
    }
    sale.assert_tidy().await;
}

async fn each_store_is_cut_off_at_every_step(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    for name in STEPS {
        let traffic = sale.sell(name).await;
        for (to, cut) in [("hot", 0), ("normal", 0), ("hot", 1), ("normal", 1)] {
            let (mut mover, step) = sale.stop_before(name, to, name).await;
            sale.proxies[cut].set(LinkState::Down);
            drop(mover.take(step).await);
            let restore = async {
                tokio::time::sleep(Duration::from_millis(150)).await;
                sale.proxies[cut].set(LinkState::Up);
            };
            assert_eq!(tokio::join!(finish(&mut mover), restore).0.unwrap(), to);
            traffic.await_sales().await;
        }
        sale.check(name, traffic).await;
    }
    sale.assert_tidy().await;
}

async fn migrators_race(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    let traffic = sale.sell("a").await;
    for to in ["hot", "normal"].repeat(3) {
        assert_eq!(tokio::join!(sale.run("a", Some(to)), sale.run("a", Some(to))), (to.into(), to.into()));
    }
    assert_eq!(sale.check("a", traffic).await, [""; 0]);
    sale.assert_tidy().await;
}

async fn a_store_stays_cut_off_past_the_lease(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    let traffic = sale.sell("a").await;
    let (mut mover, step) = sale.stop_before("a", "hot", "Tail").await;
    sale.proxies[1].set(LinkState::Silent);
    let meanwhile = async {
        traffic.await_sales().await;
        sale.proxies[1].set(LinkState::Up);
    };
    let resume = async {
        drop(mover.take(step).await);
        finish(&mut mover).await
    };
    assert_eq!(tokio::join!(resume, meanwhile).0.unwrap(), "hot");
    assert_eq!(sale.check("a", traffic).await, [""; 0]);
}

async fn a_tail_that_arrives_damaged_is_never_handed_over(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    let traffic = sale.sell("a").await;
    let (mut mover, step) = sale.stop_before("a", "hot", "Freeze").await;
    let mangle = "CREATE TRIGGER mangle BEFORE INSERT ON hotrow_orders FOR EACH ROW SET NEW.quantity = IF(NEW.buyer = 'late', 2, 1)";
    sale.shop.hot.run(mangle).await;
    sale.instances[0].buy("a", "late").await.expect("201");
    mover.take(step).await.unwrap();
    assert!(matches!(finish(&mut mover).await, Err(MoveError::Differs(_))));
    assert_eq!(sale.run("a", None).await, "normal");

    // A row that is in the way stops a move too, and does not make it spin.
    let number = sale.shop.hot.number("SELECT number FROM hotrow_items").await;
    sale.shop
        .hot
        .run(&format!("DROP TRIGGER mangle; INSERT INTO hotrow_ledger VALUES ({number}, 1, 0, 0, 0, 0, '[]', '[]')"))
        .await;
    assert!(matches!(finish(&mut sale.mover("a", Some("hot"))).await, Err(MoveError::Differs(_))));
    assert_eq!(sale.check("a", traffic).await, [""; 0]);
}

async fn a_sale_that_outruns_the_copy_is_slowed(engine: Engine) {
    let sale = ProxiedSale::open(engine).await;
    let traffic = sale.sell("a").await;
    let api = &sale.instances[0];
    api.fill("a", "early", 4000).await;
    // The target now takes at most 2,000 orders a second.
    sale.shop
        .hot
        .run("CREATE TRIGGER slow BEFORE INSERT ON hotrow_orders FOR EACH ROW DO SLEEP(IF(NEW.id % 10 = 1, 0.005, 0))")
        .await;
    let flood = async {
        for round in 0.. {
            api.fill("a", &format!("flood{round}-"), 200).await;
        }
    };
    let mut mover = sale.mover("a", Some("hot"));
    tokio::select! { () = flood => unreachable!(), owner = finish(&mut mover) => assert_eq!(owner.unwrap(), "hot") }
    assert!(mover.summary.slowed_sale);
    assert_eq!(sale.check("a", traffic).await, [""; 0]);
}
