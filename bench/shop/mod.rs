//! A contender as a trial sees it: started on empty scratch space, and gone with it when dropped.

pub mod hotrow;
pub mod peer;
mod process;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;

use self::hotrow::Hotrow;
use crate::items::Items;
use crate::load::Endpoint;
use crate::peers::Peer;
use crate::reconcile::Books;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Hotrow,
    Peer(Peer),
}

impl fmt::Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hotrow => formatter.write_str("hotrow"),
            Self::Peer(peer) => formatter.write_str(&name_of(peer)),
        }
    }
}

impl serde::Serialize for Contender {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The value's name on the command line.
pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

pub trait Shop {
    fn endpoints(&self) -> Vec<Endpoint>;

    fn api_key(&self) -> &str;

    fn create(&self, items: &Items) -> Result<()>;

    /// Waits until every acknowledged order is where it will stay, and returns how long that took.
    fn settle(&self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    fn books(&self, items: &Items) -> Result<Books>;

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
