//! The load generator. It may share its cores with the servers, so its cost per request caps
//! every result: each thread is one event loop over raw sockets, and allocates nothing per request.

mod event_loop;
pub mod tally;
pub mod traffic;

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use url::Url;

use self::event_loop::{EventLoop, LoadPhase};
use self::tally::LoadTally;
use self::traffic::RequestSource;

/// A server to send requests to.
#[derive(Clone)]
pub struct HttpEndpoint {
    pub address: SocketAddr,
    pub host: String,
}

impl HttpEndpoint {
    pub fn resolve(url: &Url) -> Result<Self> {
        ensure!(
            url.scheme() == "http" && url.path() == "/",
            "give the service's address as http://HOST:PORT; the generator speaks no TLS and adds its own paths"
        );
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let name = &url[url::Position::BeforeHost..url::Position::AfterHost];
        let addresses = format!("{name}:{}", url.port().unwrap_or(80)).to_socket_addrs();
        // `localhost` may name ::1 first, while the service listens on 127.0.0.1 by default.
        let address = addresses.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        Ok(Self { address: address.with_context(|| format!("could not resolve {name}"))?, host: host.to_owned() })
    }
}

/// When a phase sends, and when it stops sending. It then waits for the answers still due.
#[derive(Clone, Copy)]
pub struct LoadPace<'a> {
    /// Requests a second in an open loop. Without it, each connection sends as soon as it is answered.
    pub rate: Option<f64>,
    pub duration: Duration,
    pub requests: u64,
    pub stop: Option<&'a AtomicBool>,
}

impl LoadPace<'_> {
    /// Bounds the phases that end by their count or by a signal.
    pub const DURATION_MAX: Duration = Duration::from_secs(3600);

    pub fn lasting(duration: Duration) -> Self {
        Self { rate: None, duration, requests: u64::MAX, stop: None }
    }

    pub fn counting(requests: u64) -> Self {
        Self { requests, ..Self::lasting(Self::DURATION_MAX) }
    }

    pub fn at(self, rate: Option<f64>) -> Self {
        Self { rate, ..self }
    }
}

/// Connections that stay open from one phase to the next, so that no measurement includes connecting.
pub struct Generator {
    loops: Vec<EventLoop>,
}

impl Generator {
    /// Deals the connections out evenly to the endpoints and to the threads.
    pub fn connect(endpoints: &[HttpEndpoint], connections: usize, threads: usize) -> Result<Self> {
        let threads = threads.min(connections);
        let mut loops = Vec::new();
        for thread in 0..threads {
            let indexes = (thread..connections).step_by(threads);
            loops.push(EventLoop::connect(indexes.map(|index| &endpoints[index % endpoints.len()]))?);
        }
        Ok(Self { loops })
    }

    pub fn run(&mut self, traffic: &dyn RequestSource, pace: LoadPace) -> Result<LoadTally> {
        let phase = LoadPhase { traffic, pace, start: Instant::now(), sent: AtomicU64::new(0) };
        let tallies = std::thread::scope(|scope| {
            let threads: Vec<_> = self.loops.iter_mut().map(|each| scope.spawn(|| each.run(&phase))).collect();
            threads.into_iter().map(join).collect::<Result<Vec<_>>>()
        })?;
        let elapsed = tallies.iter().map(|tally| tally.elapsed).max().unwrap_or_default();
        let mut total = LoadTally::default();
        tallies.into_iter().for_each(|tally| total.merge(tally));
        total.elapsed = elapsed;
        phase.count_unsent(&mut total);
        Ok(total)
    }
}

pub fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Leaves most of the machine to the servers.
pub fn default_threads() -> NonZeroUsize {
    NonZeroUsize::new(core_count() / 4).unwrap_or(NonZeroUsize::MIN)
}
