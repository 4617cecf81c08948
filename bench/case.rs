//! What can be measured. A case is one workload, for one contender, at one number of connections.

use std::fmt::{self, Display};

use clap::ValueEnum;
use serde::Serialize;

use crate::peers::Peer::{self, Conditional, RedisLua, RedisStream, Semaphore, SkipLocked, SplitStock, Unguarded};

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Case {
    pub workload: Workload,
    pub contender: Contender,
    pub connections: usize,
}

impl Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} at {}, {}", name_of(&self.workload), self.connections, self.contender)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Hotrow,
    /// Another build of hotrow.
    Baseline,
    Peer(Peer),
}

impl Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hotrow => formatter.write_str("hotrow"),
            Self::Baseline => formatter.write_str("baseline"),
            Self::Peer(peer) => formatter.write_str(&name_of(peer)),
        }
    }
}

impl Serialize for Contender {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The value's name on the command line.
pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// One item with ample stock
    HotRow,
    /// The same at other connection counts
    Curve,
    /// The same at a set rate, by default half of hotrow's capacity
    OpenLoop,
    /// The same with 20% repeat clicks
    RepeatClicks,
    /// The same in 10 sizes
    TenSizes,
    /// The same in 200 sizes
    ManySizes,
    /// The same on 4 instances
    FourInstances,
    /// The same on 4 instances, with 2% repeat clicks
    FourInstancesRepeats,
    /// The same on 16 instances
    SixteenInstances,
    /// The same with 1,000 orders to a request
    Bulk,
    /// The same with 2,000,000 orders already stored
    Aged,
    /// 1,000 units, 20% repeat clicks, and the refusals after the last unit
    Sale,
    /// 300,000 units sell out on 2 instances, with 10% repeat clicks and 1,000,000 earlier orders
    RealSale,
    /// GET /healthz: the most that the HTTP server and the generator can do
    Healthz,
    /// New buyers for an item that is sold out
    SoldOut,
    /// The same after 2,000,000 buyers
    SoldOutAged,
    /// Reads of an item's public view
    PublicView,
    /// 10,000 items, popular by Zipf's law
    Zipf,
    /// 10,000 items, equally popular
    Uniform,
    /// The latency of normal items during heavy load on a hot one
    Isolation,
    /// Orders that start as holds
    Holds,
    /// Holds placed with buyer tokens
    Tokens,
    /// Confirms of holds
    Confirms,
    /// 100,000 holds that expire at one instant
    Expiry,
    /// How late abandoned holds come back in a storm of them, also on a quiet item
    ExpiryStorm,
    /// The same while the item moves
    ExpiryInMove,
    /// The hot row with 20 followers of its events
    Followers,
    /// The same with 2,000
    ManyFollowers,
    /// Other items' latency while clients filter 3,000,000 orders, and then an audit
    LargeItem,
    /// An audit of 1,000,000 items
    LargeCatalogue,
    /// Moves of an item with 10,000 orders, idle and under load
    MoveSmall,
    /// The same with 1,000,000 orders
    MoveLarge,
    /// Bulk orders in an open loop at five times the rate that hotrow stores
    Overload,
    /// Memory over ten minutes on one item
    Soak,
    /// Memory over orders for 1,000,000 distinct items
    MillionItems,
}

/// The orders that a workload needs to be stored before its first trial.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HistoryKind {
    SameItem,
    OtherItems,
}

impl Workload {
    /// Those that run unless others are named. Empty where the workload measures hotrow against itself.
    pub fn peers(self) -> &'static [Peer] {
        match self {
            Self::HotRow => Peer::value_variants(),
            Self::Curve => &[Conditional, SkipLocked, SplitStock, RedisLua, RedisStream],
            Self::Sale => &[Unguarded, Conditional, RedisLua],
            Self::RealSale => &[RedisLua, RedisStream],
            Self::OpenLoop | Self::Zipf | Self::Uniform => &[Conditional, RedisStream],
            Self::Isolation => &[Conditional, Semaphore],
            _ => &[],
        }
    }

    pub fn suits(self, peer: Peer) -> bool {
        if self == Self::RealSale {
            return self.peers().contains(&peer);
        }
        // A row for every unit of ample stock for 10,000 items would take longer to write than the whole run.
        let too_many_rows = peer == SkipLocked && matches!(self, Self::Zipf | Self::Uniform | Self::Isolation);
        (!self.peers().is_empty() || self == Self::RepeatClicks) && !too_many_rows
    }

    /// The workload whose best pool size this one uses.
    pub fn probed_as(self) -> Self {
        if matches!(self, Self::Zipf | Self::Uniform) { self } else { Self::HotRow }
    }

    /// Its open loop's default rate, as a share of what hotrow sustains on one hot row.
    pub fn share_of_capacity(self) -> Option<f64> {
        match self {
            Self::OpenLoop | Self::Isolation => Some(0.5),
            // The item grows while it is copied, and more would soon far exceed its stated size.
            Self::MoveSmall | Self::MoveLarge => Some(0.2),
            _ => None,
        }
    }

    pub fn instances(self) -> usize {
        match self {
            Self::RealSale => 2,
            Self::FourInstances | Self::FourInstancesRepeats => 4,
            Self::SixteenInstances => 16,
            _ => 1,
        }
    }

    pub fn history(self) -> Option<HistoryKind> {
        match self {
            Self::Aged | Self::SoldOutAged => Some(HistoryKind::SameItem),
            Self::RealSale => Some(HistoryKind::OtherItems),
            _ => None,
        }
    }

    pub fn has_callers_without_a_key(self) -> bool {
        matches!(self, Self::PublicView | Self::Tokens)
    }

    pub fn is_optional(self) -> bool {
        matches!(self, Self::Overload | Self::Soak | Self::MillionItems)
    }

    pub fn is_long(self) -> bool {
        let is_large = matches!(self, Self::MoveSmall | Self::MoveLarge | Self::LargeItem | Self::LargeCatalogue);
        self.is_optional() || is_large || matches!(self, Self::Expiry | Self::ExpiryStorm | Self::ExpiryInMove)
    }
}
