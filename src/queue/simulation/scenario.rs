//! What kind of sale a seed stands for. Any twelve seeds in a row have every theme at both widths.

use std::num::NonZeroUsize;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::domain::{Details, NewItem, NewVariant, Rules};

/// Named for the rules that they start with.
pub const ITEMS: [&str; 2] = ["limited", "unlimited"];
pub const SCARCE_STOCK: i64 = 25;
const AMPLE_STOCK: i64 = 2000;
/// From this seed on, one instance has its items to itself, and so keeps two commits in flight.
pub const ONE_BUSY_INSTANCE: u64 = 1000;
/// From this seed on, items have variants, and are refunded in parts, counted and paused.
pub const WITH_VARIANTS: u64 = 2000;

/// One thing that clients do.
#[derive(Clone, Copy)]
pub enum Deed {
    /// By a buyer who has not been seen before.
    FirstPurchase,
    /// By one of a few buyers, who share a few keys.
    RegularPurchase,
    /// A first purchase whose client polls for the answer.
    PolledPurchase,
    /// A recent purchase again, on another instance if there is one.
    RepeatedPurchase,
    /// A few dozen first purchases at once on one instance, and often more while those are committed.
    Burst,
    /// First purchases that each get a commit of their own. After these, a lane trusts that it has no other writer.
    Trickle,
    ChangeOrder,
    AdjustStock,
    ChangeRule,
    ChangeWindow,
    /// Opens the sale, to end in a few milliseconds.
    OpenBriefly,
    Refund,
    CountStock,
    EditVariant,
    PauseOrResume,
}

pub struct Scenario {
    pub instances: usize,
    pub width: NonZeroUsize,
    pub stock: i64,
    /// In a thousand reads and commits.
    pub fault_rate: u32,
    pub steps: usize,
    /// What a step may be, each with its weight.
    pub deeds: &'static [(Deed, u32)],
}

impl Scenario {
    pub fn of(seed: u64, random: &mut StdRng) -> Self {
        use Deed::*;

        let width = if seed % 3 == 2 { 2 } else { 1 };
        let sell_out = Self {
            instances: random.random_range(1..=3),
            width: NonZeroUsize::new(width).unwrap(),
            stock: SCARCE_STOCK,
            fault_rate: random.random_range(0..300),
            steps: 400,
            deeds: &[(FirstPurchase, 5), (RegularPurchase, 5), (PolledPurchase, 1), (ChangeOrder, 9), (AdjustStock, 2)],
        };
        if seed >= WITH_VARIANTS && seed % 4 != 3 {
            return Self {
                deeds: &[
                    (FirstPurchase, 8),
                    (RegularPurchase, 10),
                    (PolledPurchase, 2),
                    (RepeatedPurchase, 3),
                    (ChangeOrder, 12),
                    (Refund, 12),
                    (AdjustStock, 3),
                    (CountStock, 4),
                    (EditVariant, 2),
                    (PauseOrResume, 2),
                    (ChangeRule, 2),
                ],
                ..sell_out
            };
        }
        if seed >= ONE_BUSY_INSTANCE {
            return Self {
                instances: 1,
                width: NonZeroUsize::MIN,
                // Half of these sell out, with two commits in flight.
                stock: if seed % 4 < 2 { AMPLE_STOCK } else { AMPLE_STOCK / 3 },
                fault_rate: sell_out.fault_rate / 5,
                steps: 150,
                deeds: &[
                    (Burst, 8),
                    (Trickle, 1),
                    (FirstPurchase, 4),
                    (RegularPurchase, 6),
                    (RepeatedPurchase, 6),
                    (ChangeOrder, 1),
                ],
            };
        }
        match seed % 4 {
            0 => sell_out,
            // The rules change under the buyers.
            1 => Self {
                stock: 3 * SCARCE_STOCK,
                deeds: &[
                    (FirstPurchase, 4),
                    (RegularPurchase, 12),
                    (PolledPurchase, 2),
                    (RepeatedPurchase, 3),
                    (ChangeOrder, 12),
                    (AdjustStock, 2),
                    (ChangeRule, 6),
                    (ChangeWindow, 2),
                ],
                ..sell_out
            },
            // The lanes are busy, and the stock lasts.
            2 => Self {
                stock: AMPLE_STOCK,
                // After a failure a lane reads before each commit for a while, so half of these runs have few.
                fault_rate: if seed % 8 == 2 { sell_out.fault_rate / 10 } else { sell_out.fault_rate },
                steps: 80,
                deeds: &[
                    (Burst, 3),
                    (FirstPurchase, 12),
                    (RegularPurchase, 6),
                    (PolledPurchase, 4),
                    (RepeatedPurchase, 12),
                    (ChangeOrder, 6),
                    (AdjustStock, 1),
                    (ChangeRule, 1),
                ],
                ..sell_out
            },
            // Sales keep ending while commits are in doubt.
            _ => Self {
                stock: AMPLE_STOCK,
                fault_rate: random.random_range(150..400),
                steps: 300,
                deeds: &[(FirstPurchase, 3), (PolledPurchase, 8), (RepeatedPurchase, 2), (OpenBriefly, 3)],
                ..sell_out
            },
        }
    }
}

/// With variants, the first item has only their stock. The second has a capacity or, for some seeds, stays plain.
pub fn new_items(seed: u64, stock: i64) -> [NewItem; 2] {
    let [mut sizes, mut hall] = ITEMS.map(|id| new_item(id, stock));
    let variant = |id: &str, stock: Option<i64>| NewVariant {
        id: id.parse().unwrap(),
        stock: stock.map(|stock| stock.try_into().unwrap()),
        title: None,
        price: None,
    };
    if seed >= WITH_VARIANTS {
        sizes.stock = None;
        sizes.variants = vec![variant("a", Some(stock / 5)), variant("b", Some(stock))];
        if !seed.is_multiple_of(5) {
            hall.variants = vec![variant("a", Some(stock / 5)), variant("b", None)];
        }
    }
    [sizes, hall]
}

pub fn new_item(id: &str, stock: i64) -> NewItem {
    let mut rules = Rules { hold_seconds: Some(1.try_into().unwrap()), ..Rules::default() };
    if id == "limited" {
        rules.per_buyer_limit = Some(3.try_into().unwrap());
        rules.price = Some(100.try_into().unwrap());
        rules.public = true;
    }
    NewItem {
        id: id.parse().unwrap(),
        stock: stock.try_into().ok(),
        variants: vec![],
        rules,
        details: Details::default(),
        store: None,
    }
}
