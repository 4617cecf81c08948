//! A contender as a trial sees it: processes on scratch data, which end when it is dropped.

mod data;
pub mod hotrow;
mod keys;
pub mod peer;
mod process;

use std::time::Duration;

use anyhow::{Result, bail};

pub use self::data::ScratchData;
use self::hotrow::Hotrow;
use self::peer::RunningPeer;
use self::process::Process;
use crate::items::ItemSet;
use crate::load::HttpEndpoint;
use crate::reconcile::StoredSales;

pub trait RunningContender {
    fn endpoints(&self) -> Vec<HttpEndpoint>;

    fn api_key(&self) -> &str;

    fn create(&self, items: &ItemSet) -> Result<()>;

    /// Waits until every acknowledged order is where it will stay, and returns how long that took.
    fn drain(&self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    fn stored_sales(&self, items: &ItemSet) -> Result<StoredSales>;

    /// One for each instance.
    fn processes(&self) -> Vec<&Process>;

    /// The most that any one of its processes has had resident, where the system tells.
    fn peak_memory_mb(&self) -> Option<f64> {
        self.processes().into_iter().filter_map(Process::peak_memory_mb).reduce(f64::max)
    }

    /// Of all its processes, since they started.
    fn cpu_time(&self) -> Option<Duration> {
        self.processes().into_iter().map(Process::cpu_time).sum()
    }

    /// The end of what it has logged.
    fn log(&self) -> String {
        self.processes().into_iter().map(Process::log).collect::<Vec<_>>().join("\n")
    }

    fn peer(&self) -> Option<&RunningPeer> {
        None
    }

    fn hotrow(&self) -> Result<&Hotrow> {
        bail!("only hotrow can run this workload")
    }
}

fn random_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}
