//! The faults. Each target has a seeded schedule of its own, and all schedules run at once.

use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use strum::{IntoStaticStr, VariantArray};
use tokio::time::{sleep, timeout};

use super::history::seconds;
use super::machines::{Clock, Server};
use super::{Campaign, INSTANCES, ITEMS, STEADY_ITEMS, STORES};
use crate::support::{Cut, Database, Instance, LinkState, Output, Proxy, Shop, eventually};

/// In the ledger entry of a commit that sells.
const COMMIT: &str = "confirmed";
/// Longer than a statement's time-out and a commit's deadline.
const LONG: Duration = Duration::from_millis(3300);

#[derive(Clone, Copy, Debug, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum StoreFault {
    DatabaseKilled,
    DatabaseFrozen,
    DatabaseClockStepped,
    ConnectionsExhausted,
    HotRowLocked,
    CutBeforeCommit,
    CutAfterCommit,
    CommitArrivesLate,
    LinkDown,
    LinkSlow,
    LinkSilent,
}

fn milliseconds(random: &mut StdRng, range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(random.random_range(range))
}

/// A store, with all that can break around it. `index` is also that of the item that never leaves it.
pub struct Site<'a> {
    pub index: usize,
    pub server: &'a mut Server,
    pub proxy: &'a Proxy,
    pub database: &'a Database,
}

impl Site<'_> {
    /// Deals the faults like cards, so that even a short run meets each.
    pub async fn inject_faults(&mut self, campaign: &Campaign, mut random: StdRng) {
        let mut deck = StoreFault::VARIANTS.to_vec();
        for round in 0.. {
            deck.shuffle(&mut random);
            for &fault in &deck {
                if round > 0 && campaign.has_had_enough() {
                    return;
                }
                let length = if random.random_ratio(1, 16) { LONG } else { milliseconds(&mut random, 50..500) };
                self.inflict(campaign, fault, length, sleep(length)).await;
                sleep(milliseconds(&mut random, 100..500)).await;
            }
        }
    }

    /// Breaks something for as long as `meanwhile` lasts, mends it, and times the return of sales.
    pub async fn inflict(&mut self, campaign: &Campaign, fault: StoreFault, length: Duration, meanwhile: impl Future) {
        match fault {
            StoreFault::DatabaseKilled => {
                self.server.tell("kill").await;
                meanwhile.await;
                self.server.revive().await;
            }
            StoreFault::DatabaseFrozen => {
                self.server.tell("freeze").await;
                meanwhile.await;
                self.server.tell("thaw").await;
            }
            StoreFault::DatabaseClockStepped => self.step_clock(length).await,
            StoreFault::ConnectionsExhausted => {
                // The pools lose their connections, and the server has none to spare.
                self.proxy.set(LinkState::Down);
                let sessions = [self.server.exhaust().await, self.server.exhaust().await];
                self.proxy.set(LinkState::Up);
                meanwhile.await;
                drop(sessions);
                self.server.revive().await;
            }
            StoreFault::HotRowLocked => {
                let _lock = self.database.lock_items(ITEMS[self.index]).await;
                meanwhile.await;
            }
            StoreFault::CutBeforeCommit => self.cut(Cut::BeforeSending).await,
            StoreFault::CutAfterCommit => self.cut(Cut::BeforeAnswering).await,
            StoreFault::CommitArrivesLate => self.cut(Cut::Ghost(length)).await,
            StoreFault::LinkDown => self.spoil(LinkState::Down, meanwhile).await,
            StoreFault::LinkSlow => self.spoil(LinkState::Slow(length / 10), meanwhile).await,
            StoreFault::LinkSilent => self.spoil(LinkState::Silent, meanwhile).await,
        }
        let mended = campaign.now();
        campaign.await_sale(self.index, mended).await;
        campaign.note(fault.into(), Some(campaign.now() - mended));
    }

    async fn spoil(&self, link: LinkState, meanwhile: impl Future) {
        self.proxy.set(link);
        meanwhile.await;
        self.proxy.set(LinkState::Up);
    }

    async fn cut(&self, cut: Cut) {
        self.proxy.cut_at(COMMIT, cut);
        eventually("a commit is cut", async || self.proxy.has_sprung()).await;
    }

    /// From behind the true time to ahead of it or back, by more than a commit's deadline and a freeze's lease.
    async fn step_clock(&self, length: Duration) {
        let mut session = self.database.session().await;
        let mut is_ahead = async || {
            session.number("SELECT now FROM hotrow_clock").await > jiff::Timestamp::now().as_microsecond() + 1_000_000
        };
        let was_ahead = is_ahead().await;
        let offset = 2 + length.as_secs() as i64;
        self.server.clock.set(if was_ahead { -offset } else { offset });
        eventually("the database's clock steps", async || is_ahead().await != was_ahead).await;
    }
}

/// The instances, which share one clock.
pub struct Fleet<'a> {
    pub shop: &'a Shop,
    pub clock: &'a Clock,
    pub instances: [Option<Instance>; INSTANCES],
}

impl Fleet<'_> {
    /// An instance does not start while `normal` is away, so this tries again as a supervisor would.
    pub async fn start(&mut self, campaign: &Campaign, slot: usize) {
        let mut command = self.shop.command(&campaign.size.program("hotrow"));
        command.args(["serve", "--listen", "127.0.0.1:0"]);
        // One instance keeps the true time, so that clocks also disagree.
        if slot > 0 {
            command.envs(self.clock.environment());
        }
        eventually("an instance starts", async || {
            self.instances[slot] = Instance::try_start(&mut command).await.ok();
            self.instances[slot].is_some()
        })
        .await;
        campaign.addresses.lock()[slot] = self.instances[slot].as_ref().map(|instance| instance.address);
    }

    pub async fn kill(&mut self, campaign: &Campaign, slot: usize) {
        campaign.addresses.lock()[slot] = None;
        let mut instance = self.instances[slot].take().unwrap();
        let log = instance.log();
        assert!(instance.process.try_wait().unwrap().is_none() && !log.contains("panicked"), "it crashed:\n{log}");
        let process = instance.process.id().unwrap();
        instance.process.kill().await.unwrap();
        Clock::tidy_up_after(process);
    }

    pub async fn inject_faults(&mut self, campaign: &Campaign, mut random: StdRng) {
        while !campaign.has_had_enough() {
            sleep(milliseconds(&mut random, 300..1200)).await;
            let slot = random.random_range(0..INSTANCES);
            self.kill(campaign, slot).await;
            self.start(campaign, slot).await;
            campaign.note("instance_killed", None);
        }
    }
}

pub async fn step_instances_clock(campaign: &Campaign, clock: &Clock, mut random: StdRng) {
    while !campaign.has_had_enough() {
        clock.set(random.random_range(-3600..3600));
        campaign.note("instance_clock_stepped", None);
        sleep(milliseconds(&mut random, 1100..2000)).await;
    }
}

/// Sends the scarce items back and forth, and kills most migrators on the way.
pub async fn move_items(campaign: &Campaign, shop: &Shop, mut random: StdRng) {
    let migrator = |item: usize, store: usize| {
        let mut command = shop.command(&campaign.size.program("hotspot-migrator"));
        command.args(["move", ITEMS[item], "--to", STORES[store]]);
        command
    };
    let mut targets: Vec<_> = (0..ITEMS.len()).map(|item| (item + 1) % 2).collect();
    let mut unfinished = [false; ITEMS.len()];
    while !campaign.has_had_enough() {
        let item = random.random_range(STEADY_ITEMS..ITEMS.len());
        let life = if random.random_ratio(1, 4) { 2 * LONG } else { milliseconds(&mut random, 20..600) };
        let mut process = migrator(item, targets[item]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        unfinished[item] = true;
        match timeout(life, process.wait()).await {
            Ok(status) if status.as_ref().unwrap().success() => {
                targets[item] = 1 - targets[item];
                unfinished[item] = false;
                campaign.moves.fetch_add(1, Relaxed);
            }
            Ok(_) => {}
            Err(_) => {
                process.kill().await.unwrap();
                campaign.note("migrator_killed", None);
            }
        }
        sleep(milliseconds(&mut random, 100..600)).await;
    }
    for item in (0..ITEMS.len()).filter(|item| unfinished[*item]) {
        let began = campaign.now();
        let finish = async || {
            let Output { code, stdout, stderr } = Output::of(&mut migrator(item, targets[item])).await;
            print!("{stderr}{stdout}");
            code == Some(0)
        };
        eventually("an interrupted move is finished", finish).await;
        println!("The interrupted move of {} took {:.1} s to finish.", ITEMS[item], seconds(campaign.now() - began));
        campaign.moves.fetch_add(1, Relaxed);
    }
}
