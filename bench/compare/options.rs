//! The `compare` command's arguments, and the cases that they ask for.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::case::{Case, Contender, Workload, name_of};
use crate::database::DatabaseUrl;
use crate::load;
use crate::peers::Peer;
use crate::report::ReportFiles;
use crate::workloads::{BULK_CONNECTIONS, TrialSpec};

/// `--brief` divides the workloads' fixed sizes by this.
const BRIEF_DIVISOR: u64 = 250;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct CompareOptions {
    /// A postgres:// or mysql:// URL whose user may create schemas (on MySQL, databases)
    #[arg(long, value_name = "URL")]
    pub database: DatabaseUrl,
    /// A redis:// URL, for a server with `appendfsync always`. Without it, the Redis peers are left out
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,
    /// [default: all but soak and million-items]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    workloads: Vec<Workload>,
    /// The peers to run, or with no list, none [default: those that matter to each workload]
    #[arg(long, value_delimiter = ',', value_name = "LIST", num_args = 0..=1)]
    peers: Option<Vec<Peer>>,
    /// Leave hotrow out
    #[arg(long)]
    peers_only: bool,
    #[arg(long, default_value = "512", default_value_if("brief", "true", "32"))]
    pub connections: NonZeroUsize,
    /// The further connection counts of the curve workload
    #[arg(long, value_delimiter = ',', value_name = "LIST", default_value = "1,8,64,4096")]
    #[arg(default_value_if("brief", "true", "1"))]
    curve: Vec<NonZeroUsize>,
    /// How long each trial measures, after a warm-up of a quarter of that
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "2", value_parser = parse_seconds)]
    #[arg(default_value_if("brief", "true", "0.2"))]
    pub duration: Duration,
    /// Trials of each case, interleaved with those of the others
    #[arg(long, default_value = "3", default_value_if("brief", "true", "1"))]
    pub repeats: NonZeroU32,
    /// Requests a second in the open loops [default: a share of what hotrow sustains]
    #[arg(long, default_value_if("brief", "true", "1000"))]
    pub rate: Option<NonZeroU32>,
    /// Pool sizes to use in place of a probe, such as conditional=2,redis-stream=1
    #[arg(long, value_delimiter = ',', value_name = "PEER=SIZE", value_parser = parse_pool)]
    pub pools: Vec<(Peer, NonZeroUsize)>,
    /// hotrow's pool_size for each store [default: hotrow's]
    #[arg(long, value_name = "SIZE")]
    pub hotrow_pool_size: Option<NonZeroUsize>,
    /// hotrow's queue.width [default: hotrow's]
    #[arg(long, value_name = "WIDTH")]
    pub hotrow_width: Option<NonZeroUsize>,
    /// Threads of the load generator
    #[arg(long, default_value_t = load::default_threads())]
    pub threads: NonZeroUsize,
    /// Run every workload once, small and short, to check correctness alone
    #[arg(long)]
    pub brief: bool,
    #[command(flatten)]
    pub output: ReportFiles,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=600.0).contains(&seconds), "give between 0.01 and 600 seconds");
    Ok(Duration::from_secs_f64(seconds))
}

fn parse_pool(text: &str) -> Result<(Peer, NonZeroUsize)> {
    let (peer, size) = text.split_once('=').context("write it as PEER=SIZE")?;
    Ok((Peer::from_str(peer, false).map_err(anyhow::Error::msg)?, size.parse()?))
}

impl CompareOptions {
    /// The case as the command line has it, before any probe.
    pub fn spec(&self, case: Case) -> TrialSpec {
        TrialSpec {
            case,
            pool_size: None,
            rate: None,
            duration: self.duration,
            repeats: self.repeats.get(),
            threads: self.threads.get(),
            size_divisor: if self.brief { BRIEF_DIVISOR } else { 1 },
        }
    }

    /// In the order in which one round tries them.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let redis_peer = self.peers.iter().flatten().find(|peer| peer.needs_redis());
        if let Some(peer) = redis_peer
            && self.redis.is_none()
        {
            bail!("the peer {} needs --redis URL", name_of(peer));
        }
        let chosen = |workload: &&Workload| match &self.workloads[..] {
            [] => self.brief || !workload.is_optional(),
            named => named.contains(workload),
        };
        let mut cases = Vec::new();
        for &workload in Workload::value_variants().iter().filter(chosen) {
            let counts = match workload {
                Workload::Curve => &self.curve[..],
                Workload::Bulk => &[BULK_CONNECTIONS],
                _ => &[self.connections],
            };
            for connections in counts.iter().map(|count| count.get()) {
                for contender in self.contenders(workload) {
                    cases.push(Case { workload, contender, connections });
                }
            }
        }
        ensure!(!cases.is_empty(), "none of these peers can run these workloads");
        Ok(cases)
    }

    fn contenders(&self, workload: Workload) -> Vec<Contender> {
        // Correctness shows best in a sale, with its repeat clicks and its last unit.
        let usual = if self.brief && workload == Workload::Sale { Peer::value_variants() } else { workload.peers() };
        let mut contenders = Vec::new();
        if !self.peers_only {
            contenders.push(Contender::Hotrow);
        }
        for &peer in self.peers.as_deref().unwrap_or(usual) {
            let has_its_servers = self.redis.is_some() || !peer.needs_redis();
            if workload.suits(peer) && has_its_servers {
                contenders.push(Contender::Peer(peer));
            }
        }
        contenders
    }
}
