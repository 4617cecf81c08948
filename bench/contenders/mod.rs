//! A contender as a trial sees it: started on empty scratch space, and gone with it when dropped.

pub mod hotrow;
pub mod peer;
mod process;

use std::time::Duration;

use anyhow::{Result, bail};

use self::hotrow::Hotrow;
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

    /// The most that any one of its processes has had resident, where the system tells.
    fn peak_memory_mb(&self) -> Option<f64>;

    /// The end of what it has logged.
    fn log(&self) -> String;

    fn hotrow(&self) -> Result<&Hotrow> {
        bail!("only hotrow can run this workload")
    }
}

fn random_secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}
