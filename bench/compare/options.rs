//! The `compare` command's arguments, and the cases that they ask for.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::case::{Case, Contender, Workload, name_of};
use crate::database::{DatabaseUrl, SqlDialect};
use crate::load;
use crate::peers::Peer;
use crate::report::ReportFiles;
use crate::report::targets::{self, TargetSet};
use crate::terminal;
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
    /// [default: all but overload, soak and million-items]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    workloads: Vec<Workload>,
    /// The peers to run, or with no list, none [default: those that matter to each workload]
    #[arg(long, value_delimiter = ',', value_name = "LIST", num_args = 0..=1)]
    peers: Option<Vec<Peer>>,
    /// A folder with another build's hotrow, to run on hot-row and bulk, or on the workloads that are named
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    /// Run only the cases that these targets need
    #[arg(long, value_name = "SET", num_args = 0..=1, default_missing_value = "main")]
    #[arg(conflicts_with_all = ["peers", "peers_only"])]
    targets: Option<TargetSet>,
    /// Leave hotrow out
    #[arg(long)]
    peers_only: bool,
    #[arg(long, default_value = "512", default_value_if("brief", "true", "32"))]
    pub connections: NonZeroUsize,
    /// The further connection counts of the curve workload
    #[arg(long, value_delimiter = ',', value_name = "LIST", default_value = "1,8,64,4096")]
    #[arg(default_value_if("brief", "true", "1"))]
    curve: Vec<NonZeroUsize>,
    /// How long each trial measures, after its warm-up
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "5", value_parser = parse_seconds)]
    #[arg(default_value_if("brief", "true", "0.2"))]
    pub duration: Duration,
    /// Trials of each case, interleaved with those of the others
    #[arg(long = "repeats", value_name = "TRIALS", default_value = "7", default_value_if("brief", "true", "1"))]
    pub trials: NonZeroU32,
    /// Requests a second in the open loops [default: a share of what hotrow sustains]
    #[arg(long, default_value_if("brief", "true", "1000"))]
    pub rate: Option<NonZeroU32>,
    /// Pool sizes to use in place of a probe, such as conditional=2,uniform:conditional=16
    #[arg(long, value_delimiter = ',', value_name = "[WORKLOAD:]PEER=SIZE", value_parser = parse_pool)]
    pools: Vec<PoolChoice>,
    /// Allocate PostgreSQL's WAL up to min_wal_size, and checkpoint before each trial. For a throwaway server
    #[arg(long)]
    pub prepare_wal: bool,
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

#[derive(Clone)]
struct PoolChoice {
    workload: Option<Workload>,
    peer: Peer,
    size: NonZeroUsize,
}

fn parse_pool(text: &str) -> Result<PoolChoice> {
    let (mut name, size) = text.split_once('=').context("write it as PEER=SIZE or WORKLOAD:PEER=SIZE")?;
    let mut workload = None;
    if let Some((workload_name, peer_name)) = name.split_once(':') {
        let named = Workload::from_str(workload_name, false).map_err(anyhow::Error::msg)?;
        ensure!(named.probed_as() == named, "{workload_name} uses the pool sizes of {}", name_of(&named.probed_as()));
        workload = Some(named);
        name = peer_name;
    }
    let peer = Peer::from_str(name, false).map_err(anyhow::Error::msg)?;
    Ok(PoolChoice { workload, peer, size: size.parse()? })
}

impl CompareOptions {
    /// The case as the command line has it, before any probe.
    pub fn spec(&self, case: Case) -> TrialSpec {
        TrialSpec {
            case,
            pool_size: None,
            rate: None,
            duration: self.duration,

            threads: self.threads.get(),
            size_divisor: if self.brief { BRIEF_DIVISOR } else { 1 },
        }
    }

    /// A size that was given for this workload wins over one for all.
    pub fn pool_size(&self, peer: Peer, workload: Workload) -> Option<usize> {
        let given_for = |workload| self.pools.iter().rfind(|pool| pool.peer == peer && pool.workload == workload);
        let choice = given_for(Some(workload)).or(given_for(None))?;
        Some(choice.size.get())
    }

    /// The long workloads run once. So do the points of the curve that only the plots use, unless it is named.
    pub fn is_worth_repeating(&self, case: &Case) -> bool {
        if case.workload == Workload::Curve && self.workloads.is_empty() {
            return targets::needs(TargetSet::All, SqlDialect::Postgres, case);
        }
        !case.workload.is_long()
    }

    /// In the order in which one round tries them.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let redis_peer = self.peers.iter().flatten().find(|peer| peer.needs_redis());
        if let Some(peer) = redis_peer
            && self.redis.is_none()
        {
            bail!("the peer {} needs --redis URL", name_of(peer));
        }
        ensure!(!self.prepare_wal || self.database.dialect == SqlDialect::Postgres, "--prepare-wal is for PostgreSQL");
        let chosen = |workload: &&Workload| match &self.workloads[..] {
            [] => self.brief || self.targets.is_some() || !workload.is_optional(),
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
        if let Some(set) = self.targets {
            cases.retain(|case| targets::needs(set, self.database.dialect, case));
            if self.baseline.is_none() {
                terminal::log("without --baseline, the targets against it are left out");
            }
        }
        ensure!(!cases.is_empty(), "these options leave no case to run");
        Ok(cases)
    }

    fn contenders(&self, workload: Workload) -> Vec<Contender> {
        // Correctness shows best in a sale, with its repeat clicks and its last unit.
        let usual = if self.brief && workload == Workload::Sale { Peer::value_variants() } else { workload.peers() };
        let mut contenders = Vec::new();
        if !self.peers_only {
            contenders.push(Contender::Hotrow);
        }
        let wants_baseline = !self.workloads.is_empty() || matches!(workload, Workload::HotRow | Workload::Bulk);
        if self.baseline.is_some() && wants_baseline {
            contenders.push(Contender::Baseline);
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

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn options(arguments: &str) -> CompareOptions {
        let command = CompareOptions::augment_args(clap::Command::new("compare").no_binary_name(true));
        CompareOptions::from_arg_matches(&command.try_get_matches_from(arguments.split(' ')).unwrap()).unwrap()
    }

    fn cases(arguments: &str) -> Vec<String> {
        options(arguments).cases().unwrap().iter().map(Case::to_string).collect()
    }

    #[test]
    fn the_targets_pick_their_cases_and_no_others() {
        let on_mysql = cases("--database mysql://db --baseline old --targets");
        assert_eq!(on_mysql, ["hot-row at 512, hotrow", "hot-row at 512, baseline"]);
        let curve = cases("--database postgres://db --baseline old --targets --workloads curve");
        assert_eq!(curve, ["curve at 1, hotrow", "curve at 1, conditional", "curve at 4096, hotrow"]);
    }

    #[test]
    fn the_baseline_runs_where_a_target_needs_it_or_a_workload_is_named() {
        let mut unnamed = cases("--database postgres://db --baseline old");
        unnamed.retain(|case| case.ends_with("baseline"));
        assert_eq!(unnamed, ["hot-row at 512, baseline", "bulk at 4, baseline"]);
        let named = cases("--database postgres://db --workloads zipf --peers --baseline old");
        assert_eq!(named, ["zipf at 512, hotrow", "zipf at 512, baseline"]);
    }

    #[test]
    fn a_pool_size_for_one_workload_wins_there_only() {
        let options = options("--database postgres://db --pools uniform:conditional=16,conditional=2");
        assert_eq!(options.pool_size(Peer::Conditional, Workload::Uniform), Some(16));
        assert_eq!(options.pool_size(Peer::Conditional, Workload::HotRow), Some(2));
        assert_eq!(options.pool_size(Peer::Semaphore, Workload::HotRow), None);
    }
}
