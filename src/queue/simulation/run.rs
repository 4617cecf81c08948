//! One run: starts the instances, plays their clients, and kills an instance now and then.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::auditor::ItemRecord;
use super::commands::CommandSource;
use super::history::RunHistory;
use super::scenario::{Deed, ITEMS, Scenario, new_items};
use crate::domain::snowflake::Snowflakes;
use crate::domain::{Command, ItemId, Purchase, Timestamp};
use crate::metrics::Metrics;
use crate::queue::{Answer, Queue, QueueSettings};
use crate::store::simulated::SimulatedServer;
use crate::store::{COMMIT_WINDOW, create_items};

/// A repeat is of one of this many latest purchases, so that the first try is often still in flight.
const RECENT_PURCHASES: usize = 8;

/// `sabotage` is SQL that runs after the schema.
pub fn run(seed: u64, sabotage: &str) -> RunHistory {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { Simulation::start(seed, sabotage).await.play().await })
}

#[derive(Clone)]
pub struct SimulatedInstance {
    /// A restarted instance gets a new one.
    number: usize,
    pub queue: Arc<Queue>,
    killed: CancellationToken,
}

impl SimulatedInstance {
    pub async fn start(
        server: &Arc<SimulatedServer>,
        number: usize,
        width: NonZeroUsize,
        metrics: Arc<Metrics>,
    ) -> Self {
        let killed = CancellationToken::new();
        let settings = QueueSettings { width, ..QueueSettings::default() };
        let queue = Queue::new(settings, server.connect(killed.clone()).await, metrics);
        queue.ids.replace(Some(Snowflakes::new(number as i64, Timestamp(0), Timestamp(i64::MAX))));
        Self { number, queue, killed }
    }
}

/// Where a command goes.
#[derive(Clone, Copy)]
struct Destination {
    /// A position among the running instances.
    instance: usize,
    item: &'static str,
}

#[derive(Clone, Copy)]
struct Polling {
    patience: Duration,
    pause: Duration,
}

struct Simulation {
    scenario: Scenario,
    commands: CommandSource,
    server: Arc<SimulatedServer>,
    instances: Vec<SimulatedInstance>,
    history: Arc<Mutex<RunHistory>>,
    clients: JoinSet<()>,
    purchases: Vec<(Destination, Purchase)>,
}

impl Simulation {
    async fn start(seed: u64, sabotage: &str) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let scenario = Scenario::of(seed, &mut random);
        let history = Arc::new(Mutex::new(RunHistory::new(scenario.width)));
        let metrics = history.lock().metrics.clone();
        let recorder = history.clone();
        let server =
            SimulatedServer::new(seed, sabotage, Box::new(move |connection| recorder.lock().record_state(connection)));
        let mut instances = vec![];
        for number in 0..scenario.instances {
            instances.push(SimulatedInstance::start(&server, number, scenario.width, metrics.clone()).await);
        }
        create_items(&instances[0].queue.stores, &new_items(seed, scenario.stock)).await.unwrap();
        *server.fault_rate.lock() = scenario.fault_rate;
        let commands = CommandSource::new(random);
        Self { scenario, commands, server, instances, history, clients: JoinSet::new(), purchases: vec![] }
    }

    async fn play(mut self) -> RunHistory {
        for step in 0..self.scenario.steps {
            let random = &mut self.commands.random;
            let instance = random.random_range(0..self.instances.len());
            let item = *ITEMS.choose(random).unwrap();
            let (deed, _) = *self.scenario.deeds.choose_weighted(random, |(_, weight)| *weight).unwrap();
            if random.random_ratio(1, 100) {
                self.instances[instance].killed.cancel();
                let number = self.instances.len() + step;
                let metrics = self.history.lock().metrics.clone();
                self.instances[instance] =
                    SimulatedInstance::start(&self.server, number, self.scenario.width, metrics).await;
            }
            self.act(deed, Destination { instance, item }).await;
            if self.commands.random.random_ratio(1, 4) {
                sleep(self.milliseconds_below(50)).await;
            }
        }
        timeout(Duration::from_secs(60), self.clients.join_all()).await.expect("a client never got its answer");
        // The last lost commits arrive.
        sleep(2 * COMMIT_WINDOW).await;
        std::mem::replace(&mut self.history.lock(), RunHistory::new(self.scenario.width))
    }

    async fn act(&mut self, deed: Deed, to: Destination) {
        let now = self.history.lock().now().time;
        let item = self.history.lock().latest(to.item);
        let command = match deed {
            Deed::FirstPurchase | Deed::PolledPurchase => Command::Place(self.commands.first_purchase(&item)),
            Deed::RegularPurchase => Command::Place(self.commands.regular_purchase(&item)),
            Deed::RepeatedPurchase => return self.repeat_a_purchase(),
            Deed::Burst => return self.send_burst(to, &item).await,
            Deed::Trickle => return self.send_trickle(to, &item).await,
            Deed::ChangeOrder => self.commands.change_order(&item, now),
            Deed::AdjustStock => self.commands.adjust_stock(&item),
            Deed::ChangeRule => self.commands.change_rule(),
            Deed::ChangeWindow => self.commands.change_window(now),
            Deed::OpenBriefly => self.commands.open_briefly(now),
            Deed::Refund => match self.commands.refund(&item) {
                Some(refund) => refund,
                None => return,
            },
            Deed::CountStock => self.commands.count_stock(&item),
            Deed::EditVariant => self.commands.edit_variant(),
            Deed::PauseOrResume => self.commands.pause_or_resume(),
        };
        let mut polling = None;
        if let Deed::PolledPurchase = deed {
            let pause = Duration::from_millis(1) + self.milliseconds_below(10);
            polling = Some(Polling { patience: self.milliseconds_below(8), pause });
        }
        self.send(to, command, polling);
    }

    fn repeat_a_purchase(&mut self) {
        let recent = &self.purchases[self.purchases.len().saturating_sub(RECENT_PURCHASES)..];
        let Some((first, purchase)) = recent.choose(&mut self.commands.random).cloned() else { return };
        let instance = (first.instance + 1) % self.instances.len();
        self.send(Destination { instance, ..first }, Command::Place(purchase), None);
    }

    async fn send_trickle(&mut self, to: Destination, item: &ItemRecord) {
        for _ in 0..16 {
            let purchase = self.commands.first_purchase(item);
            self.send(to, Command::Place(purchase), None);
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn send_burst(&mut self, to: Destination, item: &ItemRecord) {
        for _ in 0..self.commands.random.random_range(1..=3) {
            for _ in 0..self.commands.random.random_range(24..=48) {
                let purchase = self.commands.first_purchase(item);
                self.send(to, Command::Place(purchase), None);
            }
            sleep(self.milliseconds_below(5)).await;
        }
    }

    fn send(&mut self, to: Destination, command: Command, polling: Option<Polling>) {
        if let Command::Place(purchase) = &command {
            self.purchases.push((to, purchase.clone()));
        }
        let instance = self.instances[to.instance].clone();
        let killed = instance.killed.clone();
        let client = SimulatedClient { instance, item: to.item, history: self.history.clone() };
        self.clients.spawn(async move {
            killed.run_until_cancelled(client.ask(command, polling)).await;
        });
    }

    fn milliseconds_below(&mut self, bound: u64) -> Duration {
        Duration::from_millis(self.commands.random.random_range(0..bound))
    }
}

struct SimulatedClient {
    instance: SimulatedInstance,
    item: &'static str,
    history: Arc<Mutex<RunHistory>>,
}

impl SimulatedClient {
    async fn ask(&self, command: Command, polling: Option<Polling>) {
        let queue = &self.instance.queue;
        let item = self.item.parse().unwrap();
        // Nothing is awaited between this and the lane, so the history has the order of arrival.
        let request = self.history.lock().record_request(self.instance.number, self.item, command.clone());
        let answer = match (command, polling) {
            (Command::Place(purchase), Some(polling)) => self.poll(request, &item, purchase, polling).await,
            (Command::Place(purchase), None) => queue.place(&item, purchase, None).await.unwrap(),
            (command, _) => queue.submit(&item, command).await,
        };
        self.history.lock().record_answer(request, answer);
    }

    async fn poll(&self, request: usize, item: &ItemId, purchase: Purchase, polling: Polling) -> Answer {
        loop {
            match self.instance.queue.place(item, purchase.clone(), Some(polling.patience)).await {
                Some(answer) => return answer,
                None => self.history.lock().record_queued(request),
            }
            sleep(polling.pause).await;
            self.history.lock().record_poll(request);
        }
    }
}
