//! Compares what buyers were told with what was stored.

use serde::Serialize;

use crate::items::ItemSet;
use crate::load::tally::{AcknowledgedOrder, OutcomeCounts};

/// What a contender has stored about some [`ItemSet`].
pub struct StoredSales {
    /// By the item's index.
    pub items: Vec<StockCount>,
    /// Every order's id, unless there are too many items or orders to list.
    pub order_ids: Option<Vec<u64>>,
}

#[derive(Clone, Copy, Default)]
pub struct StockCount {
    pub available: i64,
    /// Units held by orders.
    pub taken: i64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Reconciliation {
    /// Whether ids were compared, or only each item's counts.
    pub by_id: bool,
    pub acknowledged: u64,
    pub stored: u64,
    /// Acknowledged, and not stored.
    pub lost: u64,
    /// Stored, beyond what was acknowledged or left in doubt.
    pub unexplained: u64,
    /// Second orders for one key, and second keys for one order id.
    pub duplicated: u64,
    /// Units sold beyond those taken from the stock.
    pub oversold: u64,
    /// Units taken from the stock for no order.
    pub leaked: u64,
    /// Units still on sale although a buyer was told `sold_out`.
    pub withheld: u64,
}

impl Reconciliation {
    /// Holds only for orders of one unit, and for sales in which no unit returns after a refusal.
    pub fn new(
        items: &ItemSet,
        outcomes: &OutcomeCounts,
        mut acknowledged: Vec<AcknowledgedOrder>,
        stored_sales: StoredSales,
    ) -> Self {
        acknowledged.sort_unstable();
        acknowledged.dedup();
        let mut ids: Vec<u64> = acknowledged.iter().map(|each| each.order).collect();
        ids.sort_unstable();
        ids.dedup();
        let second_orders = acknowledged.windows(2).filter(|pair| pair[0].click == pair[1].click).count();
        let second_keys = acknowledged.len() - ids.len();
        let mut found = Self {
            by_id: stored_sales.order_ids.is_some(),
            acknowledged: ids.len() as u64,
            duplicated: (second_orders + second_keys) as u64,
            ..Self::default()
        };

        if let Some(mut stored) = stored_sales.order_ids {
            stored.sort_unstable();
            found.stored = stored.len() as u64;
            found.lost = ids.iter().filter(|id| stored.binary_search(id).is_err()).count() as u64;
        } else {
            let mut missing: Vec<i64> = stored_sales.items.iter().map(|count| -count.taken).collect();
            for order in &acknowledged {
                missing[order.click.item as usize] += 1;
            }
            found.stored = stored_sales.items.iter().map(|count| positive(count.taken)).sum();
            found.lost = missing.into_iter().map(positive).sum();
        }
        let explained = found.acknowledged + outcomes.in_doubt();
        found.unexplained = (found.stored + found.lost).saturating_sub(explained);

        for StockCount { available, taken } in &stored_sales.items {
            let surplus = taken + available.max(&0) - items.stock as i64;
            found.oversold += positive(surplus);
            found.leaked += positive(-surplus);
        }
        if outcomes.refused.contains_key("sold_out") {
            found.withheld = stored_sales.items.iter().map(|count| positive(count.available)).min().unwrap_or(0);
        }
        found
    }

    pub fn faults(&self) -> Vec<String> {
        let faults = [
            (self.lost, "acknowledged orders are not stored"),
            (self.unexplained, "stored orders were never acknowledged"),
            (self.duplicated, "orders share a key or an id"),
            (self.oversold, "units were oversold"),
            (self.leaked, "units left the stock without an order"),
            (self.withheld, "units are left although buyers were told sold_out"),
        ];
        faults.iter().filter(|(count, _)| *count > 0).map(|(count, fault)| format!("{count} {fault}")).collect()
    }
}

fn positive(number: i64) -> u64 {
    number.max(0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::tally::{Click, NO_ANSWER};

    /// A sale of 3 units. `told` is (buyer, order id), and `problem` is one further answer.
    fn faults(
        told: &[(u64, u64)],
        problem: Option<(u16, &str)>,
        stored: &[u64],
        available: i64,
        by_id: bool,
    ) -> String {
        let acknowledged =
            told.iter().map(|&(buyer, order)| AcknowledgedOrder { click: Click { buyer, item: 0 }, order }).collect();
        let mut outcomes = OutcomeCounts::default();
        if let Some((status, code)) = problem {
            outcomes.add_problem(status, code);
        }
        let count = StockCount { available, taken: stored.len() as i64 };
        let stored_sales = StoredSales { items: vec![count], order_ids: by_id.then(|| stored.to_vec()) };
        Reconciliation::new(&ItemSet::one("item", 3), &outcomes, acknowledged, stored_sales).faults().join("; ")
    }

    #[test]
    fn each_fault_is_found_and_no_other() {
        let sold_out = Some((409, "sold_out"));
        let doubt = Some((0, NO_ANSWER));
        let four = [(1, 10), (2, 20), (3, 30), (4, 40)];
        for by_id in [true, false] {
            let check = |told: &[_], problem, stored: &[_], available, expected: &str| {
                assert_eq!(faults(told, problem, stored, available, by_id), expected);
            };
            check(&four[..3], sold_out, &[10, 20, 30], 0, "");
            check(&[(1, 10), (1, 10)], None, &[10], 2, "");
            check(&four[..1], doubt, &[10, 20], 1, "");
            check(&four[..2], doubt, &[10], 2, "1 acknowledged orders are not stored");
            check(&four[..1], None, &[10, 20], 1, "1 stored orders were never acknowledged");
            check(&[(1, 10), (1, 20)], None, &[10, 20], 1, "1 orders share a key or an id");
            check(&four, None, &[10, 20, 30, 40], -1, "1 units were oversold");
            check(&four[..2], None, &[10, 20], 2, "1 units were oversold");
            check(&four[..1], None, &[10], 1, "1 units left the stock without an order");
            check(&four[..1], sold_out, &[10], 2, "2 units are left although buyers were told sold_out");
        }
    }

    #[test]
    fn equal_counts_do_not_hide_other_ids() {
        let expected = "1 acknowledged orders are not stored; 1 stored orders were never acknowledged";
        assert_eq!(faults(&[(1, 10)], None, &[11], 2, true), expected);
        assert_eq!(faults(&[(1, 10), (2, 10)], None, &[10], 2, true), "1 orders share a key or an id");
    }
}
