//! A sale on several instances and two engines while everything around it fails. See `docs/reliability.md`.

mod calm;
mod checker;
mod clients;
mod faults;
mod history;
mod machines;
mod planted;
mod seasons;

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;

use crate::support::{Client, Database, Engine, LinkState, Output, Proxy, Shop, eventually};
use faults::{Fleet, Site, StoreFault};
use history::{Evidence, HOLD, PER_BUYER_LIMIT, ParsedReply, Record, Time, seconds};
use machines::{Clock, Server};

const INSTANCES: usize = 3;
const STORES: [&str; 2] = ["normal", "hot"];
/// The steady items have ample stock and stay in one store each. The scarce ones have holds, sell out and move.
const ITEMS: [&str; 4] = ["steady-normal", "steady-hot", "scarce-a", "scarce-b"];
const STEADY_ITEMS: usize = STORES.len();
/// Clients that race, retry and restock. Those beyond them are crowds of new buyers.
const BUSY_CLIENTS: u64 = 5 * ITEMS.len() as u64;

struct Size {
    seed: u64,
    faults: u64,
    requests: u64,
    clients: u64,
}

impl Size {
    fn from_environment() -> Self {
        let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
        Self {
            seed: number("CAMPAIGN_SEED", 1),
            faults: number("CAMPAIGN_FAULTS", 50),
            requests: number("CAMPAIGN_REQUESTS", 5000),
            clients: number("CAMPAIGN_CLIENTS", 23),
        }
    }

    fn program(&self, name: &str) -> String {
        let built = Path::new(env!("CARGO_BIN_EXE_hotrow")).parent().unwrap();
        let folder =
            std::env::var_os("HOTROW_PROGRAMS").map_or(built.into(), |path| std::path::absolute(path).unwrap());
        folder.join(name).display().to_string()
    }

    /// Each schedule draws from its own stream, so that the timing of one does not change another.
    fn random(&self, stream: u64) -> StdRng {
        StdRng::seed_from_u64(!(self.seed << 16 | stream))
    }
}

/// What the clients and the faults share.
struct Campaign {
    size: Size,
    began: Instant,
    addresses: Mutex<[Option<SocketAddr>; INSTANCES]>,
    closed: AtomicBool,
    requests: AtomicU64,
    moves: AtomicU64,
    /// For each steady item, at each instance.
    last_sale_sent: [[AtomicU64; INSTANCES]; STEADY_ITEMS],
    /// By kind. A store's fault has the time from its end until every instance sells from it.
    faults: Mutex<BTreeMap<&'static str, Vec<Option<Time>>>>,
}

impl Campaign {
    fn now(&self) -> Time {
        self.began.elapsed().as_micros() as Time
    }

    fn note(&self, fault: &'static str, resumed_after: Option<Time>) {
        self.faults.lock().entry(fault).or_default().push(resumed_after);
        let count = self.fault_count();
        if count.is_multiple_of(50) {
            println!("{:.0} s: {count} faults, {} requests", seconds(self.now()), self.requests.load(Relaxed));
        }
    }

    fn fault_count(&self) -> u64 {
        self.faults.lock().values().map(|faults| faults.len() as u64).sum()
    }

    fn has_had_enough(&self) -> bool {
        self.fault_count() >= self.size.faults
            && self.requests.load(Relaxed) >= self.size.requests
            && self.faults.lock().contains_key("migrator_killed")
    }

    /// Returns once every instance has placed an order that was sent after this time. One that is killed
    /// meanwhile, or is not running, does not count.
    async fn await_sale(&self, item: usize, after: Time) {
        let what = format!("{} sells again", ITEMS[item]);
        let running = *self.addresses.lock();
        let has_sold = |slot: usize| {
            let is_gone = running[slot].is_none() || self.addresses.lock()[slot] != running[slot];
            is_gone || self.last_sale_sent[item][slot].load(Relaxed) > after
        };
        eventually(&what, async || (0..INSTANCES).all(has_sold)).await;
    }
}

/// Stops the clients, also when the campaign fails.
struct Closing(Arc<Campaign>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.closed.store(true, Relaxed);
    }
}

#[tokio::test]
async fn the_promises_hold_under_faults() {
    rlimit::increase_nofile_limit(16_384).unwrap();
    let (mut postgres, mut mariadb) = tokio::join!(Server::start("postgres"), Server::start("mariadb"));
    let shop = Shop {
        normal: Database::at(Engine::Postgres, &postgres.url).await,
        hot: Database::at(Engine::Mysql, &mariadb.url).await,
        folder: tempfile::TempDir::new().unwrap(),
    };
    let campaign = Arc::new(Campaign {
        size: Size::from_environment(),
        began: Instant::now(),
        addresses: Mutex::default(),
        closed: AtomicBool::default(),
        requests: AtomicU64::default(),
        moves: AtomicU64::default(),
        last_sale_sent: Default::default(),
        faults: Mutex::default(),
    });
    println!("CAMPAIGN_SEED={}", campaign.size.seed);
    let mut evidence = sell(&campaign, &shop, [&mut postgres, &mut mariadb]).await;

    shop.configure("");
    let stores = shop.stores().await;
    for (evidence, item) in evidence.iter_mut().zip(ITEMS) {
        evidence.add_rows(&stores, item).await;
    }
    report(&campaign, &evidence);
    let findings = std::thread::scope(|scope| {
        let checks = evidence.each_ref().map(|evidence| scope.spawn(|| checker::check(evidence)));
        checks.map(|check| check.join().unwrap().0)
    });
    assert!(findings.iter().all(Vec::is_empty), "broken promises, for {ITEMS:?}: {findings:#?}");
    let mut ids = HashSet::new();
    assert!(evidence.iter().flat_map(|it| &it.orders).all(|order| ids.insert(order.id)), "an order id was used twice");
    Output::of(shop.command(&campaign.size.program("hotrow")).arg("audit")).await.exits(0);
    seasons::assert_nothing_is_left(&shop).await;
    // A campaign in which these never happen proves little.
    for reply in [ParsedReply::SoldOut, ParsedReply::LimitReached, ParsedReply::NothingWritten, ParsedReply::Unknown] {
        assert!(evidence.iter().flat_map(|it| &it.records).any(|record| record.reply == reply), "no {reply:?}");
    }
    println!("The promises held. Checked after {:.0} s.", seconds(campaign.now()));
}

/// Returns the clients' side of the evidence, with nothing left running that could write.
async fn sell(campaign: &Arc<Campaign>, shop: &Shop, [postgres, mariadb]: [&mut Server; 2]) -> [Evidence; ITEMS.len()] {
    let proxies = [Proxy::to(&shop.normal.url).await, Proxy::to(&shop.hot.url).await];
    let clock = Clock::new();
    shop.configure_urls(&proxies[0].url, &proxies[1].url, "");
    let mut fleet = Fleet { shop, clock: &clock, instances: Default::default() };
    for slot in 0..INSTANCES {
        fleet.start(campaign, slot).await;
    }
    create_items(fleet.instances[0].as_ref().unwrap()).await;
    let closing = Closing(campaign.clone());
    let mut clients: Vec<_> = (0..campaign.size.clients).map(|number| start_client(campaign.clone(), number)).collect();
    for (item, slot) in (0..STEADY_ITEMS).flat_map(|item| (0..INSTANCES).map(move |slot| (item, slot))) {
        let campaign = campaign.clone();
        let number = clients.len() as u64;
        clients.push((item, std::thread::spawn(move || clients::probe(&campaign, number, item, slot))));
    }

    let mut evidence: [Evidence; ITEMS.len()] = Default::default();
    let mut normal = Site { index: 0, server: postgres, proxy: &proxies[0], database: &shop.normal };
    let mut hot = Site { index: 1, server: mariadb, proxy: &proxies[1], database: &shop.hot };
    for site in [&mut normal, &mut hot] {
        campaign.await_sale(1 - site.index, 0).await;
        let is_elsewhere = |item: usize| item % STORES.len() != site.index;
        let in_other_store: Vec<_> = (0..ITEMS.len()).filter(|item| is_elsewhere(*item)).collect();
        let on_other_rows: Vec<_> = (0..ITEMS.len()).filter(|item| *item != site.index).collect();
        for (fault, bystanders) in [(StoreFault::LinkSilent, in_other_store), (StoreFault::HotRowLocked, on_other_rows)]
        {
            let meanwhile = calm::watch(campaign, shop, &bystanders, &mut evidence);
            site.inflict(campaign, fault, Duration::ZERO, meanwhile).await;
        }
    }
    tokio::join!(
        normal.inject_faults(campaign, campaign.size.random(0)),
        hot.inject_faults(campaign, campaign.size.random(1)),
        fleet.inject_faults(campaign, campaign.size.random(2)),
        faults::step_instances_clock(campaign, &clock, campaign.size.random(3)),
        faults::move_items(campaign, shop, campaign.size.random(4)),
        seasons::run(campaign, shop, "season-a", campaign.size.random(5)),
        seasons::run(campaign, shop, "season-b", campaign.size.random(6)),
    );
    // What the last faults left in the lanes has had its time by then.
    tokio::time::sleep(Duration::from_secs(2)).await;
    calm::watch(campaign, shop, &Vec::from_iter(0..ITEMS.len()), &mut evidence).await;

    drop(closing);
    println!("The sale closed after {:.0} s.", seconds(campaign.now()));
    eventually("the clients have their answers", async || clients.iter().all(|(_, client)| client.is_finished())).await;
    for (item, client) in clients {
        evidence[item].records.append(&mut client.join().unwrap());
    }
    for slot in 0..INSTANCES {
        fleet.kill(campaign, slot).await;
    }
    // A commit that is under way outlives its connection, but not its server.
    proxies.iter().for_each(|proxy| proxy.set(LinkState::Down));
    tokio::time::sleep(Duration::from_millis(50)).await;
    let restart = async |server: &mut Server| {
        server.tell("kill").await;
        server.revive().await;
    };
    tokio::join!(restart(normal.server), restart(hot.server));
    evidence
}

/// Returns the item that the client shops for, and its thread.
fn start_client(campaign: Arc<Campaign>, number: u64) -> (usize, JoinHandle<Vec<Record>>) {
    let index = number as usize;
    let is_crowd = number >= BUSY_CLIENTS;
    // A tenth of the crowd may always buy, which keeps the rows to check in the hundreds of thousands.
    let first = if is_crowd && index % 5 != 4 { STEADY_ITEMS } else { 0 };
    let item = first + index % (ITEMS.len() - first);
    (item, std::thread::spawn(move || clients::shop(&campaign, number, item, is_crowd)))
}

async fn create_items(api: &Client) {
    for (index, id) in ITEMS.iter().enumerate() {
        let is_steady = index < STEADY_ITEMS;
        let stock = if is_steady { 1_000_000_000 } else { 20 };
        let hold_seconds = if is_steady { None } else { Some(HOLD.as_secs()) };
        let store = STORES[index % STORES.len()];
        api.create(json!({
            "id": id, "store": store, "stock": stock, "hold_seconds": hold_seconds, "per_buyer_limit": PER_BUYER_LIMIT
        }))
        .await;
    }
}

fn report(campaign: &Campaign, evidence: &[Evidence]) {
    println!("| Fault | Count | Sales resumed: median, s | Slowest, s | Over 2 s |\n|---|---|---|---|---|");
    for (fault, all) in campaign.faults.lock().iter() {
        let mut times: Vec<_> = all.iter().flatten().map(|time| seconds(*time)).collect();
        times.sort_by(f64::total_cmp);
        let late = times.iter().filter(|time| **time > 2.0).count();
        let resumed = times.last().map(|last| format!("{:.2} | {last:.2} | {late}", times[times.len() / 2]));
        println!("| {} | {} | {} |", fault.replace('_', " "), all.len(), resumed.as_deref().unwrap_or("| |"));
    }
    let lags: Vec<_> = evidence.iter().flat_map(checker::lags_in_calm).collect();
    let longest = lags.iter().max().expect("no hold expired in a calm span");
    println!("In the calm spans {} holds expired, the latest {longest:.2?} after its deadline.", lags.len());
    let count = |wanted: fn(ParsedReply) -> bool| {
        evidence.iter().flat_map(|item| &item.records).filter(|record| wanted(record.reply)).count()
    };
    println!(
        "{} faults, {} requests, {} moves and {} stored orders. Outcomes: {} successes, {} refusals, {} not taken, {} unknown.",
        campaign.fault_count(),
        campaign.requests.load(Relaxed),
        campaign.moves.load(Relaxed),
        evidence.iter().map(|item| item.orders.len()).sum::<usize>(),
        count(|reply| matches!(reply, ParsedReply::Done { .. })),
        count(|reply| matches!(reply, ParsedReply::SoldOut | ParsedReply::LimitReached | ParsedReply::OrderIs(_))),
        count(|reply| reply == ParsedReply::NothingWritten),
        count(|reply| reply == ParsedReply::Unknown),
    );
}
